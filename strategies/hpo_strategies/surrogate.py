"""The default strategy."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hpo_spaces import Space, Vector
from hpo_strategies.history import History
from hpo_strategies.model import Model
from hpo_strategies.simple import Random, first_useful


@dataclass(frozen=True)
class Surrogate:
    n_initial: int = 8

    def propose(self, space: Space, history: History, rng: Generator) -> Vector | None:
        if len(history.vectors) < self.n_initial or not history.scored.any() or not space.width:
            return Random().propose(space, history, rng)
        model = Model(history)
        starts = model.leaders[rng.integers(len(model.leaders), size=500)]
        moved = space.perturb(starts, 0.15 * (rng.random(starts.shape) < 0.5), rng)
        candidates = np.vstack([space.sample(200, rng), moved])
        mean, deviation = model.predict(candidates)
        return first_useful(candidates[np.argsort(mean - 0.7 * deviation)], history, rng)
