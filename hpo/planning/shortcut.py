"""When time is too short for a search, spend it on one trial of a booster's first start."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hpo.planning.costs import OVERSHOOT, Allowance, CostModel
from hpo.planning.effort import Effort
from hpo_spaces.boosters import MANY_ROWS
from hpo_strategies.shipped import Shipped

# Time is short if an exploring trial would take this share of it, and so be cut short.
SHORT = 0.2
# The memory's seconds may be too low by this factor, on another machine.
SLOWER = 4.0
# Tables that need more rounds than most also lose most by a fit that is cut short. On the others it
# stops early, and the time that is left goes to a search.
MORE_ROUNDS = 2.0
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
    start: dict[str, Any],
    effort: Effort,
    costs: CostModel,
    allowance: Callable[[], Allowance],
    timer: Timer,
) -> Shortcut | None:
    """None if there is time to search. The memory knows about how far the start must boost, and
    its pace on this machine then sets the learning rate.
    """
    time = allowance()
    if not time.is_timed or memory.facts.shape.rows >= MANY_ROWS:
        return None
    [steps], [expected] = memory.boosting(memory.space.encode(start)[None])
    rounds = OVERSHOOT * steps * effort.first
    short = costs.longest_fit(SHORT * time.total, time.workers)
    if SLOWER * expected * rounds < short:
        return None
    # The first timing prepares the fold, and the second finds it prepared.
    preparing, pace = timer(start, 1), timer(start, 100) / 100
    if not pace or preparing + pace * rounds < short:
        return None
    # If it is slow, the estimator as given ends at its best round, for which half is a fair guess.
    spare = preparing + min(memory.seconds_as_given() * pace / expected / 2, SHORT * time.total)
    seconds = costs.longest_fit(allowance().left - spare, time.workers) - preparing
    affordable = effort.first * seconds / (MORE_ROUNDS * rounds * pace)
    if affordable < MORE_ROUNDS * effort.least:
        # The estimator as given would win after all, and its folds would then overrun the time.
        return None
    return Shortcut(start, min(affordable, effort.most), spare)
