"""When time is too short for a search, spend it on the trial that the memory expects most of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo.planning.costs import OVERSHOOT, Allowance, CostModel
from hpo.planning.effort import Effort
from hpo_spaces import Vector
from hpo_strategies.candidates import FROM_AFAR, climb
from hpo_strategies.shipped import Shipped

# Time is short if an exploring trial would take this share of it.
SHORT = 0.15
# The memory's seconds may be too low by this factor, on another machine.
SLOWER = 3.0
# Tables that need more rounds than most also lose most by a fit that is cut short.
MORE_ROUNDS = 1.5
HIGHEST_RATE = 0.5
# Times a few rounds of a configuration, and gives the seconds of a fit with so many rounds.
Timer = Callable[[dict[str, Any], int], float]


@dataclass(frozen=True)
class Shortcut:
    """`spare` seconds are left for the first fold of the estimator as given."""

    params: dict[str, Any]
    effort: float
    spare: float


def find_shortcut(
    memory: Shipped,
    effort: Effort,
    costs: CostModel,
    allowance: Callable[[], Allowance],
    timer: Timer,
    seed: int,
) -> Shortcut | None:
    """None if there is time to search. The memory chooses the configuration and knows its best
    round count. Its pace on this machine then sets the learning rate.
    """
    time, space, rng = allowance(), memory.space, np.random.default_rng(seed)
    if not time.is_timed:
        return None
    short, candidates = costs.longest_fit(SHORT * time.total, time.workers), space.sample(150, rng)
    if SLOWER * np.median(np.prod(memory.boosting(candidates), axis=0)) * effort.first < short:
        return None

    def rates(steps: Any, rounds: Any) -> Any:
        return np.maximum(MORE_ROUNDS * OVERSHOOT * steps / np.maximum(rounds, 1), 1 / effort.most)

    def merits(vectors: Vector) -> Vector:
        steps, pace = memory.boosting(vectors)
        needed = rates(steps, costs.longest_fit(time.left, time.workers) / (SLOWER**0.5 * pace))
        # Beyond the highest rate a fit would be cut short, which the memory is not asked about.
        excess = np.log(np.maximum(needed / HIGHEST_RATE, 1))
        return -memory.predict(vectors, np.minimum(needed, HIGHEST_RATE)).mean(axis=1) - excess

    best = climb(space, candidates, merits, FROM_AFAR, rng)[:1]
    params, ([steps], [expected]) = space.decode(best[0]), memory.boosting(best)
    # The first timing prepares the fold, and the second finds it prepared.
    preparing, pace = timer(params, 1), timer(params, 100) / 100
    if not pace or preparing + pace * steps * effort.first * OVERSHOOT < short:
        return None
    # If it is slow, the estimator as given ends at its best round, for which half is a fair guess.
    spare = preparing + min(memory.seconds_as_given() * pace / expected / 2, SHORT * time.total)
    seconds = costs.longest_fit(allowance().left - spare, time.workers) - preparing
    return Shortcut(params, 1 / min(float(rates(steps, seconds / pace)), HIGHEST_RATE), spare)
