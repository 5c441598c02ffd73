"""Score out-of-fold predictions."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics._scorer import _MultimetricScorer

from hpo.boosting.stages import Prediction
from hpo.data.dataset import Dataset, Rows
from hpo.evaluation.scoring import (
    OF_PROBABILITIES,
    SINGLE,
    Scoring,
    StageScorer,
    score_probabilities,
)

# An array for each fold: numbers, or a probability for each class in its training rows.
Predictions = Sequence[np.ndarray]
# A lone fold is scored in this many parts, to show how much of a lead is chance.
PARTS = 10


class AutoScoring(Scoring):
    """One metric: by default log loss or RMSE."""

    def __init__(self, estimator: Any, scoring: Any, classifies: bool) -> None:
        if isinstance(scoring, list | tuple | set | dict | _MultimetricScorer):
            raise ValueError(f"AutoML follows one metric, so name one; got scoring={scoring!r}.")
        default = "neg_log_loss" if classifies else "neg_root_mean_squared_error"
        self.spec = default if scoring is None else scoring
        super().__init__(estimator, self.spec)
        if isinstance(self.spec, str) and self.spec in OF_PROBABILITIES:
            self.scorer = partial(score_probabilities, self.spec)


class Fold:
    """One fold's validation rows. `truth` is a number, or the column of the right probability."""

    def __init__(self, data: Dataset, scoring: Scoring, index: int) -> None:
        train, test = data.splits[index]
        y, weights = np.asarray(data.rows.y), data.rows.score_params.get("sample_weight")
        given = {} if weights is None else {"sample_weight": np.asarray(weights)[test]}
        self.classes = np.unique(y[train]) if data.classifies else None
        self._scoring, self._rows = scoring, Rows(None, y[test], score_params=given)
        self._scorer = StageScorer(scoring, self._rows, self.classes)
        self.truth = y[test]
        #: They sum to 1, because each fold counts alike in a trial's score.
        self.weights = given.get("sample_weight", np.ones(len(test))).astype(float)
        if self.classes is not None:
            self.truth = pd.Index(self.classes).get_indexer(self.truth)
            self.weights[self.truth < 0] = 0
        self.weights /= self.weights.sum() or 1

    def score(self, predicted: np.ndarray) -> float:
        return self._scorer.score(Prediction(predicted), True, None)[SINGLE]

    def part_scores(self, predicted: np.ndarray) -> list[float]:
        """On separate parts of the rows, each a run of every class, so neighbours stay together."""
        strata = np.zeros(len(self.truth)) if self.classes is None else self.truth
        by_class = pd.Series(strata).groupby(strata)
        parts = (PARTS * by_class.cumcount() // by_class.transform("size")).to_numpy()
        return [self._score_rows(predicted, parts == part) for part in np.unique(parts)]

    def _score_rows(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        weights = {name: values[rows] for name, values in self._rows.score_params.items()}
        scorer = StageScorer(
            self._scoring, Rows(None, self._rows.y[rows], {}, weights), self.classes
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                return scorer.score(Prediction(predicted[rows]), True, None)[SINGLE]
        except (ValueError, ZeroDivisionError):
            # A part may lack a class, or any weight.
            return math.nan

    def outcomes(self, predicted: np.ndarray) -> np.ndarray:
        """For each row, its error or the probability of its class. Both average as models do."""
        if self.classes is None:
            return predicted - self.truth
        return predicted[np.arange(len(predicted)), self.truth]


def mean_score(folds: Sequence[Fold], predictions: Predictions) -> float:
    return float(np.mean([f.score(p) for f, p in zip(folds, predictions, strict=True)]))
