"""Choose one round count for all folds from their validation curves."""

import math
from collections.abc import Sequence

import numpy as np

# A curve changes on the scale of the rounds so far, so checkpoints can grow apart.
CHECKPOINT_GROWTH = 0.07
# Rounds past a fold's best, as a share of it. Other folds may peak that much later.
MARGIN = 0.3


def checkpoints(cap: int, rate: float) -> list[int]:
    """Rounds at which to score. A lower cap gives the same ones, but for the last."""
    least_step, chosen = max(min(round(0.3 / rate), cap // 25), 1), [1]
    while chosen[-1] < cap:
        # A fit that is out of time ends at its next checkpoint, so that must not be far off.
        step = min(least_step, max(chosen[-1] // 6, 4))
        step = max(step, int(CHECKPOINT_GROWTH * chosen[-1]))
        chosen.append(min(chosen[-1] + step, cap))
    return chosen


def default_patience(rate: float) -> int:
    return max(math.ceil(2 / rate), 10)


def most_rounds(rate: float) -> int:
    return int(np.clip(300 / rate, 1500, 20_000))


def horizon(best: int, patience: int) -> int:
    """How far to boost, when `best` is the best round so far."""
    return best + max(patience, int(MARGIN * best))


class EarlyStopping:
    """Stops once none of several scores has improved for a while.

    Accuracy and its like stay flat for long stretches, so callers add the training objective.
    """

    def __init__(self, patience: int, at_least: int = 0) -> None:
        self._patience, self._at_least = patience, at_least
        self._best: np.ndarray | float = -math.inf
        self._best_round = 0

    def should_stop(self, rounds: int, scores: Sequence[float]) -> bool:
        if np.any(np.greater(scores, self._best)):
            self._best, self._best_round = np.fmax(scores, self._best), rounds
        return rounds >= max(horizon(self._best_round, self._patience), self._at_least)


def mean_curve(curves: Sequence[Sequence[float]]) -> np.ndarray:
    """Over the checkpoints that every fold reached."""
    shared = min(len(curve) for curve in curves)
    return np.mean([curve[:shared] for curve in curves], axis=0)


def best_checkpoint(curves: Sequence[Sequence[float]]) -> int:
    """The first position at which the mean score is highest."""
    return int(np.nan_to_num(mean_curve(curves), nan=-np.inf).argmax())
