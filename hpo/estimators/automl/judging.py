"""Score out-of-fold predictions."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from inspect import Parameter
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.metrics._scorer import _MultimetricScorer

from hpo.boosting.stages import Prediction
from hpo.data.dataset import Dataset, Rows, count_rows
from hpo.data.frames import as_pandas
from hpo.evaluation.scorers import Inside
from hpo.evaluation.scoring import (
    OF_PROBABILITIES,
    SINGLE,
    PredictedNumbers,
    Scores,
    Scoring,
    StageScorer,
    score_probabilities,
)
from hpo.models.target import TargetScale

# An array for each fold: numbers, or a probability for each class in its training rows.
Predictions = Sequence[np.ndarray]
# A lone fold is scored in this many parts, to show how much of a lead is chance.
PARTS = 10


class AutoScoring(Scoring):
    """One metric: by default log loss or RMSE. Its arguments need no metadata routing.

    Attributes:
        positive: Of two classes, the one that the metric is about.
        scale: That of the numbers which it is given, if they are not the target's own.
    """

    def __init__(self, estimator: Any, scoring: Any, classifies: bool) -> None:
        if isinstance(scoring, list | tuple | set | dict | _MultimetricScorer):
            raise ValueError(f"AutoML follows one metric, so name one; got scoring={scoring!r}.")
        default = "neg_log_loss" if classifies else "neg_root_mean_squared_error"
        self.spec = default if scoring is None else scoring
        super().__init__(estimator, self.spec)
        self.inside = Inside(self.spec)
        self.positive: Any = None
        self.scale: TargetScale | None = None
        if isinstance(self.spec, str) and self.spec in OF_PROBABILITIES:
            self.scorer = partial(score_probabilities, self.spec)

    def detect(self, positive: Any) -> None:
        """scikit-learn takes the label 1 for the positive class, or refuses to guess."""
        self.positive = positive
        if self.spec != "neg_brier_score":
            self.scorer = self.inside.with_positive(positive) or self.scorer

    def own_params(self, metadata: dict[str, Any], rows: int) -> dict[str, Any]:
        """The further arguments of `fit` or `score`, by the metric's names for them."""
        requests = self.inside.requests()
        for name, value in metadata.items():
            if name not in requests:
                raise TypeError(
                    f"Got an unexpected argument {name!r}, which the scorer does not ask for. "
                    "Give your metric a parameter of that name, and wrap it in make_scorer."
                )
            if count_rows(value) not in (None, rows):
                raise ValueError(f"X has {rows} rows, but {name} has {count_rows(value)}.")
        for alias, name in requests.items():
            is_needed = self.inside.arguments.get(name) is Parameter.empty
            if is_needed and alias not in (*metadata, "sample_weight"):
                raise ValueError(f"The metric needs {name!r}. Pass {alias}=... beside X and y.")
        return {requests[name]: as_pandas(value) for name, value in metadata.items()}

    def score(self, model: Any, rows: Rows) -> Scores:
        if self.scale is not None:
            model = PredictedNumbers(self.scale.predictions(model.predict(rows.X)))
            rows = replace(rows, y=self.scale.back(rows.y))
        if rows.score_params.keys() <= {"sample_weight"}:
            return super().score(model, rows)
        with config_context(enable_metadata_routing=True):
            return super().score(model, rows)


class Fold:
    """One fold's validation rows. `truth` is a number, or the column of the right probability."""

    def __init__(self, data: Dataset, scoring: Scoring, index: int) -> None:
        train, test = data.splits[index]
        y = np.asarray(data.rows.y)
        self.classes = np.unique(y[train]) if data.classifies else None
        self._scoring, self._rows = scoring, Rows(y, y, {}, data.rows.score_params).take(test)
        self._scorer = StageScorer(scoring, self._rows, self.classes)
        self.truth = y[test]
        #: They sum to 1, because each fold counts alike in a trial's score.
        self.weights = np.array(
            self._rows.score_params.get("sample_weight", [1] * len(test)), float
        )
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
        scorer = StageScorer(self._scoring, self._rows.take(np.flatnonzero(rows)), self.classes)
        try:
            with warnings.catch_warnings(action="ignore"):
                return scorer.score(Prediction(predicted[rows]), True, None)[SINGLE]
        except (ValueError, ZeroDivisionError):
            # A part may lack a class, or any weight.
            return math.nan

    def outcomes(self, predicted: np.ndarray) -> np.ndarray:
        """For each row, its number or the probability of its class. Both average as models do."""
        if self.classes is None:
            return predicted.astype(float)
        return predicted[np.arange(len(predicted)), self.truth]


def mean_score(folds: Sequence[Fold], predictions: Predictions) -> float:
    return float(np.mean([f.score(p) for f, p in zip(folds, predictions, strict=True)]))
