"""The surrogate with one part taken out."""

from dataclasses import replace
from typing import Any

from hpo_strategies import Strategy, Surrogate


def changed(exploration: float = Surrogate.exploration, **changes: Any) -> Strategy:
    class Changed(Surrogate):
        design = replace(Surrogate.design, **changes)

    return Changed(exploration=exploration)


ABLATIONS = {
    "no-leaves": changed(leaf_weight=0.0),
    "no-additive": changed(additive_weight=0.0),
    "no-kernel-fit": changed(fit_kernel=False),
    "no-saturation": changed(saturate=False),
    "no-centre": changed(centre=False),
    "no-local": changed(n_local=0, n_refined=0, n_random=450),
    "no-exploration": changed(exploration=0.0),
}
