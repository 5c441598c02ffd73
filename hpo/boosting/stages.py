"""What goes into a booster's fit, and what it reports on the way."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from hpo.boosting.clock import Clock
from hpo.workers import check_cancelled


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
    #: For a ranker, the sizes of the queries, whose rows follow each other.
    group: np.ndarray | None = None
    #: The margins before the first tree, of these rows and then of each watched set.
    starts: Sequence[np.ndarray] = ()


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

    def take(self, rows: np.ndarray) -> "Prediction":
        parts = (None if part is None else part[rows] for part in (self.margins, self.chosen))
        return Prediction(self.values[rows], *parts)


@dataclass(frozen=True)
class Stage:
    rounds: int
    #: One for each watched set.
    predictions: list[Prediction]
    #: When training got this far, on `time.monotonic`.
    reached: float = field(default_factory=lambda: time.monotonic())
    #: Once the fit has ended, gives the library's own model as it was at this stage.
    trees: Callable[[], Any] | None = None


@dataclass(frozen=True)
class FitControl:
    """Hand `report` a stage at each checkpoint in turn, until it returns False.

    A library that cannot predict while it trains must guess how far `report` will want to go.
    It does so from `patience` (rounds without progress), `at_least` and the clock's deadline.
    """

    checkpoints: Sequence[int]
    report: Callable[[Stage], bool]
    threads: int
    #: Stands in for NumPy's global seed.
    seed: int
    patience: int | None = None
    at_least: int = 0
    clock: Clock = field(default_factory=Clock)
    #: Every round is a checkpoint, and only the predictions' values are read.
    traces: bool = False

    def after_round(self, done: int) -> None:
        """Raises if the fit is no longer wanted."""
        check_cancelled()
        self.clock.note_round(done)

    def run(self, boost: Callable[[int], Any], stage: Callable[[int], Stage]) -> None:
        """The whole fit, for a library that adds one round at a time. They count from 0."""
        for done, checkpoint in pairwise([0, *self.checkpoints]):
            for index in range(done, checkpoint):
                boost(index)
                self.after_round(index + 1)
            if not self.report(stage(checkpoint)):
                return


def both_classes(chances: np.ndarray) -> np.ndarray:
    """Of two classes, the libraries give only the second's probability."""
    return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances


def probabilities(logits: np.ndarray) -> np.ndarray:
    """A column for each class, from one logit a row or from one for each class."""
    return both_classes(expit(logits)) if logits.ndim == 1 else softmax(logits, axis=1)
