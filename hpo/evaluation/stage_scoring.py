"""Score a booster's predictions at a checkpoint, where there is no fitted estimator to pass."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from hpo.boosting.stages import Prediction
from hpo.data.dataset import Rows
from hpo.evaluation import metrics
from hpo.evaluation.scoring import SINGLE, Scores, Scoring


class PredictedClasses(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: np.ndarray, predicted: Prediction) -> None:
        self.classes = self.classes_ = classes
        self.predicted = predicted

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predicted.choices]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.predicted.values

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predicted.values)

    @available_if(lambda self: self.predicted.margins is not None)
    def decision_function(self, X: Any) -> np.ndarray | None:
        return self.predicted.margins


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
        elif self._truth.dtype == object:
            self._truth = self._truth.astype(float)
        weights = rows.score_params.get("sample_weight")
        self._weights = None if weights is None else np.asarray(weights)
        self._quick = self._quick_metric()

    def _quick_metric(self) -> metrics.Metric | None:
        spec, classes = self._scoring.specs.get(SINGLE), self._classes
        has_other_params = self._rows.score_params.keys() - {"sample_weight"}
        if self._scoring.several or callable(spec) or has_other_params:
            return None
        # scikit-learn has its own answers for a constant target and for absent classes.
        counted = self._truth if self._weights is None else self._truth[self._weights > 0]
        distinct = np.unique(counted)
        if len(distinct) < 2:
            return None
        if classes is None:
            return metrics.FOR_NUMBERS.get(spec)
        if self._truth.min() < 0 or len(distinct) < len(classes):
            return None
        if len(classes) > 2:
            return metrics.FOR_MANY_CLASSES.get(spec)
        is_zero_and_one = classes.tolist() == [0, 1]
        return (metrics.FOR_ZERO_AND_ONE if is_zero_and_one else metrics.FOR_TWO_CLASSES).get(spec)

    def objective(self, predicted: Prediction) -> float:
        """Negative log loss or squared error, which moves even while a coarse metric does not."""
        metric = metrics.neg_squared_error if self._classes is None else metrics.neg_log_loss
        return metric(self._truth, predicted, self._weights)

    def score(self, predicted: Prediction, quickly: bool, metric: metrics.Metric | None) -> Scores:
        if metric := metric or (self._quick if quickly else None):
            return {SINGLE: metric(self._truth, predicted, self._weights)}
        if not self._scoring.uses_only_predictions:
            return {SINGLE: self.objective(predicted)}
        if self._classes is None:
            return self._scoring.score(PredictedNumbers(predicted.values), self._rows)
        return self._scoring.score(PredictedClasses(self._classes, predicted), self._rows)
