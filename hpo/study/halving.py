"""Successive halving: stop a trial whose steps lag behind those of the trials before it.

The rungs lie at the powers of FACTOR, so the number of steps need not be known. A trial is judged
by the first value that it reports at or past each rung. No trial waits for another.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hpo_strategies import State, Strategy, Trial

Steps = Sequence[tuple[float, float]]

FACTOR = 2
KEPT_SHARE = 0.33
LEAST_RIVALS = 2
LEADERS = 1
LATEST_SHARE = 0.75
ESTIMATE = "near"
NEAR = 3
FLOOR = 0.0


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


def rung_of(step: float) -> int | None:
    """None for step 0, which may well come before any training."""
    return math.floor(math.log(step, FACTOR) + 1e-9) if step > 0 else None


def enters_rung(steps: Steps) -> bool:
    """Whether the last of these steps is the first of its rung."""
    return rung_of(steps[-1][0]) != (rung_of(steps[-2][0]) if len(steps) > 1 else None)


def _by_rung(steps: Steps, sign: float) -> dict[int, float]:
    first = {rung_of(step): sign * value for step, value in reversed(steps)}
    return {rung: loss for rung, loss in first.items() if rung is not None}


@dataclass(frozen=True)
class Cutoffs:
    """The most loss that a trial may have at each rung. It travels with the trial to its worker."""

    sign: float = 1.0
    losses: dict[int, float] = field(default_factory=dict)
    latest: float = math.inf
    examples: Sequence[tuple[float, int, dict[int, float]]] = ()

    def is_behind(self, steps: Steps) -> bool:
        """Whether the trial should stop after the last of these steps."""
        step, value = steps[-1]
        rung = rung_of(step)
        if rung is None or step > self.latest or not enters_rung(steps):
            return False
        return self.sign * value > self.losses.get(rung, math.inf)

    def stop(self, trial: Trial) -> Trial:
        step, value = trial.steps[-1]
        rung, loss = rung_of(step), self.sign * value
        pairs = np.array([(at[rung], final) for final, _, at in self.examples if rung in at])
        if len(pairs) and ESTIMATE != "raw":
            early, final = pairs.T
            if ESTIMATE == "near":
                near = np.argsort(abs(early - loss))[:NEAR]
                loss = loss + np.mean((final - early)[near])
            elif ESTIMATE == "lead":
                loss = loss + np.mean((final - early)[:NEAR])
            elif ESTIMATE == "shrunk":
                loss = final[0] + FLOOR * (loss - early[0])
            loss = max(loss, final[0])
        return replace(trial, state=State.STOPPED, values=(self.sign * float(loss),))


class Halving:
    """What the ended trials had at each rung. `sign` turns values into losses."""

    def __init__(self, sign: float) -> None:
        self._sign = sign
        self._losses: dict[int, list[float]] = defaultdict(list)
        self._complete: list[tuple[float, int, dict[int, float]]] = []
        self._longest = 0.0

    def observe(self, trial: Trial) -> None:
        # A pace that leads to a failure or an infeasible end is none that others must keep.
        if not trial.steps or not (trial.can_win or trial.state == State.STOPPED):
            return
        losses = _by_rung(trial.steps, self._sign)
        for rung, loss in losses.items():
            bisect.insort(self._losses[rung], loss)
        if trial.can_win:
            bisect.insort(self._complete, (self._sign * trial.values[0], trial.number, losses))
            self._longest = max(self._longest, trial.steps[-1][0])

    def cutoffs(self, running: Iterable[Trial] = ()) -> Cutoffs:
        rivals = dict(self._losses)
        for trial in running:
            for rung, loss in _by_rung(trial.steps, self._sign).items():
                rivals[rung] = sorted([*rivals.get(rung, ()), loss])
        leaders = [at for _, _, at in self._complete[:LEADERS]]
        losses = {
            rung: max(
                [known[int(KEPT_SHARE * len(known))], *(at[rung] for at in leaders if rung in at)]
            )
            for rung, known in rivals.items()
            if len(known) >= LEAST_RIVALS
        }
        latest = LATEST_SHARE * self._longest or math.inf
        return Cutoffs(self._sign, losses, latest, list(self._complete))
