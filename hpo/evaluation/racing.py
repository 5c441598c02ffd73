"""Stop a trial that is clearly behind the best on the folds that both have run.

A trial's `running` scores are its mean after one fold, two folds and so on. Among the leading
trials, the gap between a running score and the final one shows how easy those folds are (its
mean) and how much the remaining folds can still change (its spread). That needs nothing but
fold scores, so it works for any metric and survives a restart.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpo_strategies import Trial

LEADERS = 10
STANDARD_ERRORS = 1.3
# The variance of the gap between two trials on a fold, as a share of that of a trial's folds.
PAIRED_VARIANCE = 0.5


@dataclass(frozen=True)
class Race:
    """The leaders, best first, as they stood when a trial began."""

    leaders: Sequence[Trial] = ()
    #: How far behind, in standard errors, a trial may be and yet go on.
    margin: float = STANDARD_ERRORS

    def joined_by(self, trial: Trial) -> "Race":
        ranked = sorted([*self.leaders, trial], key=lambda t: (-t.values[0], t.number))
        return Race(ranked[:LEADERS])

    def next_stage(self, done: int, folds: int) -> int:
        """How many folds should be done at the next verdict."""
        if not self.leaders:
            return folds
        return min(max(done + 1, done * 3 // 2, math.ceil(folds / 10)), folds)

    def estimate_if_behind(self, done: int, score: float) -> float | None:
        """The likely final score of a trial that should stop, or None if it may go on."""
        running = np.array([leader.details["running"] for leader in self.leaders])
        gaps = running[:, done - 1] - running[:, -1]
        estimate = float(score - gaps.mean())
        variance = gaps.var(ddof=1) if len(gaps) > 1 else 0.0
        # A few leaders give a poor spread. Until there are more, lean on that of the folds.
        folds = running.shape[1]
        fold_scores = np.diff(running[0] * np.arange(1, folds + 1), prepend=0)
        variance += PAIRED_VARIANCE * fold_scores.var() * (1 / done - 1 / folds) / len(gaps) ** 2
        margin = self.margin * math.sqrt(variance)
        is_behind = score < running[0, done - 1] and estimate + margin < running[0, -1]
        return estimate if is_behind else None
