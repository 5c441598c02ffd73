"""Successive halving: stop a trial whose steps lag behind those of the trials before it.

The rungs lie at the powers of 2, so the number of steps need not be known. A trial is judged by
the first value that it reports at or past each rung, and no trial waits for another.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hpo_strategies import State, Strategy, Trial

Steps = Sequence[tuple[float, float]]

# The share that passes a rung grows with each trial. Strictness finds a good region fast, and
# would then keep the search from the late bloomers in it.
FIRST_SHARE, SHARE_A_TRIAL, LAST_SHARE = 0.1, 0.01, 0.5
LEAST_RIVALS = 4
LEADERS = 10
# In shares of the longest complete trial. Earlier values say little of the end, and to stop later
# saves too little for the loss of a real result.
EARLIEST, LATEST = 1 / 16, 3 / 4
# Until a trial has shown how many steps there are.
EARLIEST_STEP = 4


def should_race(racing: bool | None, strategy: Strategy, objectives: int) -> bool:
    if not isinstance(racing, bool | np.bool_ | None):
        raise ValueError(f"racing must be True, False or None; got {racing!r}.")
    if racing and objectives > 1:
        raise ValueError(
            "racing=True needs a single objective: a trial that lags on one may yet be the best "
            "on another. Leave it out, or put limits on the others instead."
        )
    if racing is None:
        return objectives == 1 and getattr(strategy, "adaptive", True)
    return bool(racing)


def _rung(step: float) -> int | None:
    """None for step 0, which may well come before any training."""
    return math.floor(math.log2(step)) if step > 0 else None


def enters_rung(steps: Steps) -> bool:
    """Whether the last of these steps is the first of its rung. A trial's very first never is."""
    return len(steps) > 1 and _rung(steps[-1][0]) != _rung(steps[-2][0])


def _by_rung(steps: Steps, sign: float) -> dict[int, float]:
    first = {_rung(step): sign * value for step, value in reversed(steps)}
    return {rung: loss for rung, loss in first.items() if rung is not None}


class Leader(NamedTuple):
    final: float
    number: int
    at_rung: dict[int, float]


@dataclass(frozen=True)
class Cutoffs:
    """The most loss that a trial may have at each rung. It goes with the trial to its worker."""

    sign: float = 1.0
    losses: dict[int | None, float] = field(default_factory=dict)
    earliest: float = EARLIEST_STEP
    latest: float = math.inf
    leaders: Sequence[Leader] = ()

    def is_behind(self, steps: Steps) -> bool:
        """Whether the trial should stop after the last of these steps."""
        step, value = steps[-1]
        is_judged = self.earliest <= step <= self.latest and enters_rung(steps)
        return is_judged and self.sign * value > self.losses.get(_rung(step), math.inf)

    def stop(self, trial: Trial) -> Trial:
        """The trial as stopped, with an estimate of its final value for the strategy to learn.

        It ends as far behind the best as it is now, less by as much as the leaders drew together.
        """
        step, value = trial.steps[-1]
        rung, loss = _rung(step), self.sign * value
        if pairs := [(one.at_rung[rung], one.final) for one in self.leaders if rung in one.at_rung]:
            early, final = np.array(pairs).T
            shrinkage = np.clip(final.std() / early.std(), 0.1, 1) if early.std() else 1
            loss = float(final[0] + shrinkage * (loss - early[0]))
        return replace(trial, state=State.STOPPED, values=(self.sign * loss,))


class Halving:
    """What the ended trials had at each rung. `sign` turns values into losses."""

    def __init__(self, sign: float) -> None:
        self._sign = sign
        self._losses: dict[int, list[float]] = defaultdict(list)
        self._leaders: list[Leader] = []
        self._longest = 0.0
        self._count = 0

    def observe(self, trial: Trial) -> None:
        # A pace that leads to a failure or an infeasible end is none that others must keep.
        if not trial.steps or not (trial.can_win or trial.state == State.STOPPED):
            return
        self._count += 1
        at_rung = _by_rung(trial.steps, self._sign)
        for rung, loss in at_rung.items():
            bisect.insort(self._losses[rung], loss)
        if trial.can_win:
            leader = Leader(self._sign * trial.values[0], trial.number, at_rung)
            self._leaders = sorted([*self._leaders, leader])[:LEADERS]
            self._longest = max(self._longest, trial.steps[-1][0])

    def cutoffs(self, running: Iterable[Trial] = ()) -> Cutoffs:
        rivals = dict(self._losses)
        for trial in running:
            for rung, loss in _by_rung(trial.steps, self._sign).items():
                rivals[rung] = sorted([*rivals.get(rung, ()), loss])
        losses: dict[int | None, float] = {
            rung: self._cutoff(rung, known)
            for rung, known in rivals.items()
            if len(known) >= LEAST_RIVALS
        }
        if not self._longest:
            return Cutoffs(self._sign, losses)
        span = EARLIEST * self._longest, LATEST * self._longest
        return Cutoffs(self._sign, losses, *span, self._leaders)

    def _cutoff(self, rung: int, known: list[float]) -> float:
        share = min(FIRST_SHARE + SHARE_A_TRIAL * self._count, LAST_SHARE)
        usual = known[int(share * len(known))]
        best = next((one.at_rung[rung] for one in self._leaders if rung in one.at_rung), known[0])
        # If the best trial started slowly, a slower one may be better still, as with low learning
        # rates. So a trial may lag by twice as much as the best did.
        return max(usual, best + (best - known[0]))
