"""A weighted mean of models."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hpo.boosting.libraries import copy_model
from hpo.data.cache import sharing
from hpo.data.frames import as_pandas
from hpo.evaluation.scoring import sorted_probabilities
from hpo.models.families import weight_params
from hpo.models.prepared import TakesTables


class Ensemble(TakesTables):
    """Averages probabilities or numbers. `estimators_` are the fitted members.

    scikit-learn's voting estimators would recode the labels, and cannot take fitted members.
    """

    def __init__(self, estimators: Sequence[Any], weights: Sequence[float]) -> None:
        self.estimators = estimators
        self.weights = weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, sample_weight = map(as_pandas, (X, y, sample_weight))
        with config_context(enable_metadata_routing=False), sharing():
            fitted = [
                copy_model(member).fit(X, y, **weight_params(member, sample_weight))
                for member in self.estimators
            ]
        return self.adopt(fitted, X)

    def adopt(self, fitted: list[Any], X: Any) -> Self:
        """Take members that have been fitted on X already."""
        self.estimators_ = fitted
        self._note_input(X)
        if is_classifier(self):
            self.classes_ = np.sort(fitted[0].classes_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        if is_classifier(self):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self._mean(lambda member, X: member.predict(X), X)

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> np.ndarray:
        mean = self._mean(sorted_probabilities, X)
        # Some members work in single precision.
        return mean / mean.sum(axis=1, keepdims=True)

    def _mean(self, output: Callable[[Any, Any], np.ndarray], X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = as_pandas(X)
        with sharing():
            outputs = [output(member, X) for member in self.estimators_]
        return np.average(outputs, axis=0, weights=self.weights)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimators[0])
