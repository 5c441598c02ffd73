"""An estimator of numbers, together with the preprocessing that it needs."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.svm import SVC
from sklearn.utils import Tags, gen_batches, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hpo.data.columns import Column
from hpo.data.frame_reading import instructions_for
from hpo.data.frames import as_pandas
from hpo.data.text import Lesson
from hpo.evaluation.scoring import sorted_probabilities
from hpo.models.calibration import Calibration, calibrate, probabilities_from_margins
from hpo.models.matrix import MatrixEncoder

MARGINS_AT_ONCE = 1_000_000


class TakesTables(MetaEstimatorMixin, BaseEstimator):
    """What the models that AutoML returns have in common."""

    predict: Any

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def _note_input(self, X: Any) -> None:
        self.n_features_in_ = np.shape(X)[1]
        if isinstance(X, pd.DataFrame):
            self.feature_names_in_ = np.asarray(X.columns, dtype=object)


class Prepared(TakesTables):
    """Takes text, categories, dates and missing values. `estimator_` is the fitted estimator.

    Args:
        scaling: "standard", "ranks", or "none" for trees.
        calibration: A classifier's (sharpness, floor), or None to leave its probabilities alone.
        columns: As in `EncodedBooster`.
    """

    # For models saved in format 1.
    columns: Sequence[Column] | None = None

    def __init__(
        self,
        estimator: Any,
        scaling: str = "standard",
        calibration: Calibration | None = None,
        columns: Sequence[Column] | None = None,
    ) -> None:
        self.estimator = estimator
        self.scaling = scaling
        self.calibration = calibration
        self.columns = columns

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, sample_weight = map(as_pandas, (X, y, sample_weight))
        self._note_input(X)
        self.encoder_, matrix = self.encode(X, y, sample_weight)
        return self.fit_matrix(matrix, y, sample_weight)

    def encode(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[MatrixEncoder, np.ndarray]:
        encoder, lesson = MatrixEncoder(self.scaling), Lesson(y, is_classifier(self), sample_weight)
        columns = instructions_for(X) if self.columns is None else self.columns
        return encoder, encoder.fit_transform(X, lesson, columns)

    def fit_matrix(self, matrix: np.ndarray, y: Any, sample_weight: Any = None) -> Self:
        model = clone(self.estimator)
        if isinstance(model, SVC):
            model.set_params(decision_function_shape="ovo")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        with warnings.catch_warnings():
            # A fit that stopped early is judged by its score, like any other.
            warnings.simplefilter("ignore", ConvergenceWarning)
            self.estimator_ = model.fit(matrix, y, **weights)
        if is_classifier(self):
            self.classes_, codes = np.unique(y, return_inverse=True)
            totals = np.bincount(codes, sample_weight)
            self.shares_ = np.maximum(totals / totals.sum(), 1e-9)
        return self

    def raw_output(self, matrix: np.ndarray) -> np.ndarray:
        """Numbers, or probabilities before their calibration."""
        model = self.estimator_
        if not is_classifier(self):
            return model.predict(matrix)
        if hasattr(model, "predict_proba"):
            return sorted_probabilities(model, matrix)
        # Each row has a margin for every pair of classes.
        classes = len(self.classes_)
        blocks = gen_batches(matrix.shape[0], max(MARGINS_AT_ONCE // classes**2, 1))
        margins = (model.decision_function(matrix[rows]) for rows in blocks)
        return np.vstack([probabilities_from_margins(block, classes) for block in margins])

    def _gives_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba") or isinstance(self.estimator, SVC)

    def predict(self, X: Any) -> np.ndarray:
        if not self._gives_probabilities():
            return self.estimator_.predict(self._matrix(X))
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return calibrate(self.raw_output(self._matrix(X)), self.shares_, self.calibration)

    @available_if(lambda s: not s._gives_probabilities() and s.estimator.decision_function)
    def decision_function(self, X: Any) -> np.ndarray:
        return self.estimator_.decision_function(self._matrix(X))

    def _matrix(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.encoder_.transform(as_pandas(X))

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)
