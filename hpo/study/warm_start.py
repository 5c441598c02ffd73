"""Begin a study with what an older one found."""

import warnings
from contextlib import suppress
from typing import Any

from hpo.study.front import SIGNS, spread
from hpo_spaces import Space, Vector
from hpo_strategies import State

WARM_STARTS = 5


def best_that_fit(old: Any, space: Space) -> list[Vector]:
    """Best first, or from all along a front. Parameters that the new space lacks are dropped."""
    if not hasattr(old, "trials"):
        raise TypeError(
            "warm_start takes an older study, such as search.study_ or hpo.load_study(path); "
            f"got a {type(old).__name__}."
        )
    sign = SIGNS[old.direction]
    complete = [trial for trial in old.trials if trial.state == State.COMPLETE]
    found: dict[Any, Vector] = {}
    ranked = sorted(complete, key=lambda trial: (not trial.can_win, sign * trial.values[0]))
    for trial in [*spread(old.pareto_front, WARM_STARTS), *old.pareto_front, *ranked]:
        with suppress(ValueError):
            vector = space.encode({k: v for k, v in trial.params.items() if k in space.names})
            found.setdefault(space.key(vector), vector)
        if len(found) == WARM_STARTS:
            break
    if not found:
        warnings.warn(
            f"None of the {len(complete)} complete trials of warm_start fits this space, so the "
            "search starts cold. Each needs a value, in range, for every parameter of the space.",
            stacklevel=3,
        )
    return list(found.values())
