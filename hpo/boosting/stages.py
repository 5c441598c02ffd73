"""What goes into a boosting run, and what it reports on the way."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from hpo.workers import check_cancelled

# Early rounds are often the slowest, so a fit's end is foreseen only to within this factor.
FORESIGHT = 1.5


@dataclass(frozen=True)
class Training:
    """Rows to boost on, in a form that the plain estimator accepts, and rows to predict."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    #: The sorted classes of `y`, or None for a regressor.
    classes: np.ndarray | None
    #: (X, y) pairs. The first is the validation fold.
    watched: Sequence[tuple[Any, np.ndarray]]


@dataclass(frozen=True)
class Prediction:
    """What a fresh fit with so many rounds would answer for one set of rows."""

    #: From `predict_proba` for a classifier, and from `predict` for a regressor.
    values: np.ndarray
    #: From `decision_function`, if there is one. It still ranks rows whose probability is 1.
    margins: np.ndarray | None = None
    #: From `predict`, as columns of `values`, if that is not the first of the largest.
    chosen: np.ndarray | None = None

    @property
    def choices(self) -> np.ndarray:
        return self.values.argmax(axis=1) if self.chosen is None else self.chosen


@dataclass(frozen=True)
class Stage:
    rounds: int
    #: One for each watched set.
    predictions: list[Prediction]
    #: When training got this far, on `time.monotonic`.
    reached: float = field(default_factory=time.monotonic)


class TooSlow(Exception):
    """The fit would not end within its time limit."""


@dataclass
class TimeLimit:
    """Ends a fit as soon as its pace shows that it will be late, so that little time is lost."""

    start: float = 0.0
    seconds: float = math.inf
    _first_round: float | None = None

    def check(self, done: int, rounds: int) -> None:
        spent = time.monotonic() - self.start
        if self._first_round is None:
            # It includes setting up, which says nothing of the pace.
            self._first_round = spent
        since = spent - self._first_round
        foreseen = spent + since / max(done - 1, 1) * (rounds - done) / FORESIGHT
        if done < rounds and (foreseen if since > self.seconds / 20 else spent) > self.seconds:
            raise TooSlow


@dataclass(frozen=True)
class Run:
    """Hand `report` a stage at each checkpoint in turn, until it returns False.

    A library that cannot predict while it trains must guess how far `report` will want to go.
    It does so from `patience` (rounds without progress), `at_least` and `deadline`.
    """

    checkpoints: Sequence[int]
    report: Callable[[Stage], bool]
    threads: int
    #: Stands in for NumPy's global seed.
    seed: int
    patience: int | None = None
    at_least: int = 0
    deadline: float = math.inf
    limit: TimeLimit = field(default_factory=TimeLimit)

    def after_round(self, done: int) -> None:
        """Raises if the fit is no longer wanted."""
        check_cancelled()
        self.limit.check(done, self.checkpoints[-1])


def both_classes(positive: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - positive, positive])


def probabilities(logits: np.ndarray) -> np.ndarray:
    """A column for each class, from one logit a row or from one for each class."""
    return both_classes(expit(logits)) if logits.ndim == 1 else softmax(logits, axis=1)
