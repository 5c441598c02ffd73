"""Score a booster's predictions at a checkpoint, where there is no fitted estimator to pass."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hpo.evaluation import metrics
from hpo.evaluation.dataset import Rows
from hpo.evaluation.scoring import SINGLE, Scores, Scoring


class PredictedClasses(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: np.ndarray, probabilities: np.ndarray) -> None:
        self.classes = self.classes_ = classes
        self.probabilities = probabilities

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.probabilities

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.probabilities.argmax(axis=1)]


class PredictedNumbers(RegressorMixin, BaseEstimator):
    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def predict(self, X: Any) -> np.ndarray:
        return self.values


class StageScorer:
    """Scores predictions for one set of rows. `classes` are those of the training rows."""

    def __init__(self, scoring: Scoring, rows: Rows, classes: np.ndarray | None) -> None:
        self._scoring, self._classes = scoring, classes
        self._rows = Rows(None, rows.y, score_params=rows.score_params)
        self._truth = np.ravel(rows.y)
        if classes is not None:
            self._truth = pd.Index(classes).get_indexer(self._truth)
        weights = rows.score_params.get("sample_weight")
        self._weights = None if weights is None else np.asarray(weights)
        self._quick = self._quick_metric()

    def _quick_metric(self) -> metrics.Metric | None:
        spec, distinct = self._scoring.specs.get(SINGLE), np.unique(self._truth)
        if (
            self._scoring.several
            or callable(spec)
            or self._rows.score_params.keys() - {"sample_weight"}
        ):
            return None
        # scikit-learn has its own answers for a constant target and for absent classes.
        if self._classes is None:
            return metrics.FOR_NUMBERS.get(spec) if len(distinct) > 1 else None
        if len(distinct) < 2 or not np.array_equal(distinct, range(len(self._classes))):
            return None
        return (metrics.FOR_TWO_CLASSES if len(distinct) == 2 else metrics.FOR_CLASSES).get(spec)

    def objective(self, predicted: np.ndarray) -> float:
        """Negative log loss or squared error, which moves even while a coarse metric does not."""
        metric = metrics.neg_squared_error if self._classes is None else metrics.neg_log_loss
        return metric(self._truth, predicted, self._weights)

    def score(self, predicted: np.ndarray, quickly: bool = False) -> Scores:
        if not self._scoring.uses_only_predictions:
            return {SINGLE: self.objective(predicted)}
        if quickly and self._quick is not None:
            return {SINGLE: self._quick(self._truth, predicted, self._weights)}
        if self._classes is None:
            return self._scoring.score(PredictedNumbers(predicted), self._rows)
        return self._scoring.score(PredictedClasses(self._classes, predicted), self._rows)
