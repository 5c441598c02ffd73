"""Look for the configuration with the most merit, where judging many at once is cheap."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from hpo_spaces import Space, Vector
from hpo_strategies.history import Mask

Merits = Callable[[Vector], Vector]
# A number of candidates, and the least and the most size of their steps.
Round = tuple[int, tuple[float, float]]
# From random candidates alone, with no good trials to start from.
FROM_AFAR: Sequence[Round] = ((80, (0.1, 0.5)), (80, (0.05, 0.3)), (80, (0.05, 0.3)))


def climb(
    space: Space,
    candidates: Vector,
    merits_of: Merits,
    rounds: Sequence[Round],
    rng: Generator,
    free: Mask | bool = True,
) -> Vector:
    """Best first, after some rounds of more candidates around the best so far."""
    if not (len(candidates) and space.width):
        return candidates
    merits = merits_of(candidates)
    for count, steps in rounds:
        best = candidates[np.argsort(-merits, kind="stable")[:5]]
        if len(refined := around(space, best, count, steps, rng, free)):
            candidates = np.vstack([candidates, refined])
            merits = np.append(merits, merits_of(refined))
    return candidates[np.argsort(-merits, kind="stable")]


def around(
    space: Space,
    centres: Vector,
    count: int,
    steps: tuple[float, float],
    rng: Generator,
    free: Mask | bool = True,
) -> Vector:
    """Candidates that differ from a centre in a few `free` parameters, by steps of varied size."""
    starts = centres[rng.integers(len(centres), size=count)]
    sizes = np.exp(rng.uniform(math.log(steps[0]), math.log(steps[1]), size=(count, 1)))
    moved = rng.random(starts.shape) < np.clip(4 / space.width, 0.1, 0.7)
    return space.perturb(starts, sizes * moved * free, rng)
