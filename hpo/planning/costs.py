"""What fits have cost, and what others will."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from hpo_strategies import Trial

# Timings vary, and to end a little early is better than to end late.
SAFETY = 1.1
# A boosting fit runs this far past its best round.
OVERSHOOT = 1.3
# A curve that was cut off while it rose is taken to need up to this multiple of its rounds.
MOST_STRETCH = 8.0


@dataclass(frozen=True)
class Allowance:
    """The time that one model's search has. Without a time budget, all of it is infinite.

    Attributes:
        total, left: Seconds on the clock, for the trials and the refit.
        trial: The seconds for an exploring trial, where they are not the planner's usual share.
        needs_result: Whether the search has no other model to return.
    """

    total: float = math.inf
    left: float = math.inf
    workers: int = 1
    trial: float | None = None
    needs_result: bool = False

    @property
    def is_timed(self) -> bool:
        return self.total < math.inf


@dataclass(frozen=True)
class Reserve:
    """What follows the search within its time budget.

    Attributes:
        refits: For each fit of the winner, its rows over those of the search.
        untuned_fits: Fits of the first model with its own settings.
        seconds: For all else.
    """

    refits: Sequence[float] = (1.0,)
    untuned_fits: float = 0.0
    seconds: float = 0.0


@dataclass(frozen=True)
class CostModel:
    """Turns the seconds of one fold's fit into seconds on the clock, and back.

    Attributes:
        refits: For each fit that follows the search, its rows over a fold's training rows.
        growth: The power of the row count with which a fit's time grows.
        fits_a_fold: 2 where a fold is fitted once to choose the rounds, and again to be scored.
    """

    folds: int
    refits: Sequence[float] = ()
    growth: float = 1.0
    fits_a_fold: int = 1

    def refit_seconds(self, fit: float) -> float:
        return SAFETY * fit * sum(rows**self.growth for rows in self.refits)

    def trial_seconds(self, fit: float, workers: int) -> float:
        """The first fold runs before the others, which it may spare."""
        return SAFETY * fit * self.fits_a_fold * (1 + math.ceil((self.folds - 1) / workers))

    def longest_fit(self, seconds: float, workers: int) -> float:
        """With which a trial and its refit end within `seconds`."""
        return seconds / (self.trial_seconds(1, workers) + self.refit_seconds(1))


def extrapolate(samples: Sequence[tuple[float, float]], share: float, growth: float) -> float:
    """A fit's seconds on a `share` of the rows, from the (share, seconds) of smaller samples.

    Small fits are mostly a fixed overhead, which takes two samples to tell from the rest.
    """
    last, seconds = samples[-1]
    growing = seconds
    if len(samples) > 1:
        before, earlier = samples[-2]
        # One slow timing must not make a fit look as if it did not grow at all.
        growing = float(np.clip((seconds - earlier) / (1 - (before / last) ** growth), 0, seconds))
        growing = max(growing, seconds / 10)
    return seconds + growing * ((share / last) ** growth - 1)


def mean_seconds(trial: Trial, part: str = "fit_time") -> float:
    """Over the folds that it ran. `part` may also be "prepare_time" or "score_time"."""
    times = [fold[part] for fold in trial.details.get("folds", ()) if fold]
    return float(np.mean(times)) if times else 0.0


def learning_seconds(trial: Trial) -> float:
    """A fit's time on a fold that has been prepared already."""
    return max(mean_seconds(trial) - mean_seconds(trial, "prepare_time"), 1e-6)


def recent_fit_seconds(ended: Sequence[Trial]) -> list[float]:
    """With the scoring, which is where some models spend their time."""
    timed = (trial for trial in reversed(ended) if "folds" in trial.details and not trial.error)
    return [mean_seconds(trial) + mean_seconds(trial, "score_time") for trial in islice(timed, 9)]


def was_cut(trial: Trial) -> bool:
    """Whether the clock ended a boosting trial while its score was still rising."""
    return "cut" in trial.details and max(trial.steps, key=lambda step: step[1]) == trial.steps[-1]


def converged_seconds(trial: Trial) -> float:
    """What a fit of this trial takes when nothing cuts it short."""
    if not trial.steps:
        return learning_seconds(trial)
    return OVERSHOOT * learning_seconds(trial) * (_stretch(trial) if was_cut(trial) else 1)


def _stretch(trial: Trial) -> float:
    """Judged by the share of the curve's rise that came in its second half."""
    rounds, scores = np.transpose(trial.steps)
    rise, late = scores[-1] - scores[0], scores[-1] - np.interp(rounds[-1] / 2, rounds, scores)
    return max(MOST_STRETCH * math.sqrt(min(late / rise, 1) if rise > 0 else 1), 1)
