"""The surrogate with one part taken out."""

from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.random import Generator

from hpo_spaces import Space, Vector
from hpo_strategies import History, Strategy, Surrogate, kernel, model, surrogate


def patched(module: ModuleType, **changes: Any) -> Strategy:
    class Patched(Surrogate):
        def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
            with patch.multiple(module, **changes):
                return super().propose(space, history, rng)

    return Patched()


class OffCentre(Surrogate):
    def _initial(self, space: Space, history: History, rng: Generator) -> Vector:
        points = surrogate.latin_hypercube(self._first_trials(), space.width, history.seed)
        return space.from_unit(points[[len(history.vectors)]], rng)


def linear(losses: Vector, noise: float) -> Vector:
    excess = losses / 4 - np.nanmin(losses) / 4
    return np.nan_to_num(excess / (np.nanmax(excess) or 1.0), nan=1.0)


ABLATIONS = {
    "no-additive": patched(model, ADDITIVE_WEIGHT=0.0),
    "no-kernel-fit": patched(model, fit_theta=lambda x, y: kernel.usual_theta(x.shape[1])),
    "no-saturation": patched(model, _scaled=linear),
    "no-centre": OffCentre(),
    "no-local": patched(surrogate, N_LOCAL=0, N_REFINED=0, N_RANDOM=450),
    "no-exploration": Surrogate(exploration=0.0),
}
