"""Plain gradient boosting that picks its own number of rounds by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from hpo.boosting.stages import probabilities
from hpo.estimators.boosting_base import BaseBoosting


@dataclass(kw_only=True, eq=False, repr=False)
class BoostingClassifier(ClassifierMixin, BaseBoosting):
    """Gradient boosting for classes, with the number of rounds chosen by cross-validation.

    Args:
        loss: "log_loss" (LogitBoost) or, for two classes, "exponential" (AdaBoost).
        learning_rate: The shrinkage, above 0 and at most 1.
        n_estimators: The rounds to try. With `cv=None`, the rounds to use.
        max_depth: 1 gives stumps.
        subsample: The share of the rows that each tree sees.
        l2_regularization: The penalty on leaf values.
        min_samples_leaf: The fewest rows in a leaf. Only scikit-learn's boosters count them
            exactly under every loss.
        min_split_gain: The least that a split must gain.
        cv: As in GridSearchCV, but None turns cross-validation off.
        library: "xgboost", "lightgbm", "catboost", "gradient_boosting" or
            "hist_gradient_boosting".
        n_jobs: Cores. By default, all of them.

    Attributes:
        cv_curve_: A Series of the mean validation loss, named after the loss and indexed by the
            number of rounds, from 1 to `n_estimators`. None if `cv` is.
        best_iteration_: The number of rounds in the fitted model.
        relative_influence_: A Series of each column's per cent of the gain, largest first.
    """

    _losses = ("log_loss", "exponential")

    loss: str = "log_loss"

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second class, under either loss, or a logit for each of several."""
        return self._margins(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self._margins(X))

    def predict(self, X: Any) -> np.ndarray:
        return self._labels(self._margins(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Like the other staged methods, it gives the answer after 1, 2, ... rounds."""
        return self._staged_margins(X)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return map(probabilities, self._staged_margins(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return map(self._labels, self._staged_margins(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss != "exponential"
        return tags

    def _labels(self, logits: np.ndarray) -> np.ndarray:
        return self.classes_[
            (logits > 0).astype(int) if logits.ndim == 1 else logits.argmax(axis=1)
        ]

    def _target(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if self.loss == "exponential" and len(self.classes_) > 2:
            raise ValueError(
                "Only binary classification is supported with loss='exponential', but y has "
                f"{len(self.classes_)} classes. Use loss='log_loss'."
            )
        return codes

    def _shares(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = np.bincount(y, weights)
        if np.count_nonzero(totals) < 2:
            raise ValueError("y has only one class with any weight. A classifier needs two.")
        return totals / totals.sum()


@dataclass(kw_only=True, eq=False, repr=False)
class BoostingRegressor(RegressorMixin, BaseBoosting):
    """Gradient boosting for numbers, with the number of rounds chosen by cross-validation.

    `loss` is "squared_error" or "absolute_error". All else is as in BoostingClassifier.
    """

    _losses = ("squared_error", "absolute_error")

    loss: str = "squared_error"

    def predict(self, X: Any) -> np.ndarray:
        return self._margins(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The predictions after 1, 2, ... rounds."""
        return self._staged_margins(X)
