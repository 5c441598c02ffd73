"""A weighted mean of models, and the way from that mean to a prediction."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hpo.boosting.libraries import copy_model
from hpo.boosting.nesting import core_of
from hpo.boosting.threads import fit_threads, fitting_on, useful_threads, within_limit
from hpo.data.cache import sharing
from hpo.data.dataset import count_cells
from hpo.data.frames import as_pandas
from hpo.evaluation.scoring import sorted_probabilities
from hpo.models.families import weight_params
from hpo.models.prepared import TakesTables
from hpo.models.target import TargetScale
from hpo.workers import usable_cores


class Ensemble(TakesTables):
    """Averages probabilities or numbers. `estimators_` are the fitted members.

    scikit-learn's voting estimators would recode the labels, and cannot take fitted members. Its
    FixedThresholdClassifier takes two classes only, and `sample_weight` only by metadata routing.

    Args:
        scale: The members learn the target on this scale, and are averaged on it.
        threshold: `predict` gives `pos_label` from this probability on. None gives the likeliest
            class. It can be changed without fitting again.
        class_weights: By label. `predict` gives the class with the most probability times weight.
    """

    # For models saved in format 1.
    scale: TargetScale | None = None
    threshold: float | None = None
    pos_label: Any = None
    class_weights: Mapping[Any, float] | None = None

    def __init__(
        self,
        estimators: Sequence[Any],
        weights: Sequence[float],
        scale: TargetScale | None = None,
        threshold: float | None = None,
        pos_label: Any = None,
        class_weights: Mapping[Any, float] | None = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.scale = scale
        self.threshold = threshold
        self.pos_label = pos_label
        self.class_weights = class_weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, sample_weight = map(as_pandas, (X, y, sample_weight))
        y = y if self.scale is None else self.scale.forward(y)
        with config_context(enable_metadata_routing=False), sharing():
            fitted = [
                fit_copy(member, X, y, weight_params(member, sample_weight, y, self.scale))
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
            chances = self.predict_proba(X)
            return self.classes_[choices(chances, self.classes_, **self.decision)]
        mean = self._mean(lambda member, X: member.predict(X), X)
        return mean if self.scale is None else self.scale.predictions(mean)

    @property
    def decision(self) -> dict[str, Any]:
        """The parameters that turn probabilities into labels, as far as they are set."""
        names = ("threshold", "pos_label", "class_weights")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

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


def fit_copy(model: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
    """Its boosters get one thread for a small table, and else as many as are allowed."""
    model = copy_model(model)
    threads = useful_threads(count_cells(X), fit_threads.get() or usable_cores())
    with fitting_on(threads), within_limit(core_of(model).adapter):
        model.fit(X, y, **params)
    return model


def choices(
    chances: np.ndarray,
    classes: np.ndarray,
    threshold: float | None = None,
    pos_label: Any = None,
    class_weights: Mapping[Any, float] | None = None,
) -> np.ndarray:
    """For each row, the column of the class to predict."""
    labels = classes.tolist()
    if threshold is None:
        weights = [(class_weights or {}).get(label, 1.0) for label in labels]
        return (chances * weights).argmax(axis=1)
    if not 0 <= threshold <= 1 or (pos_label is None and len(labels) > 2):
        raise ValueError(
            f"A threshold is a probability, from 0 to 1, for one of two classes; got {threshold} "
            f"for {len(labels)} classes."
        )
    # A refit on other rows may meet a third class, or only one.
    is_positive = classes == (classes[-1] if pos_label is None else pos_label)
    others = np.where(is_positive, -1, chances).argmax(axis=1)
    return np.where(chances @ is_positive >= threshold, is_positive.argmax(), others)
