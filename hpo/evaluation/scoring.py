"""The user's metrics, read as GridSearchCV reads them, for models and for stored predictions."""

import inspect
import math
import warnings
from collections.abc import Mapping
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn import metrics as sklearn_metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.utils.metaestimators import available_if

from hpo.boosting.nesting import core_of
from hpo.boosting.stages import Prediction
from hpo.data.dataset import Rows
from hpo.evaluation import metrics
from hpo.evaluation.ranking import NDCG, QUERIES, QueryScorer, mean_ndcg
from hpo.evaluation.scorers import Inside
from hpo_spaces import did_you_mean

Scores = dict[str, float]
SINGLE = "score"


class Scoring:
    """One metric or several. The search follows the one that `refit` names, or else the first."""

    #: Stands in for the one scorer at a booster's rounds, if that has no quick form by its name.
    quick: metrics.Metric | None = None

    def __init__(self, estimator: Any, scoring: Any, refit: Any = True) -> None:
        self.several = isinstance(scoring, list | tuple | set | dict)
        if isinstance(scoring, set):
            scoring = sorted(scoring)
        self.specs: dict[str, Any] = {SINGLE: scoring}
        if self.several:
            self.specs = dict(scoring) if isinstance(scoring, dict) else {s: s for s in scoring}
        for spec in self.specs.values():
            _check_name(spec)
        core = core_of(estimator)
        self.ranks = core.ranks
        if self.ranks:
            for name, spec in self.specs.items():
                scorer = check_scoring(estimator, NDCG if spec is None else spec)
                self.specs[name] = QueryScorer(scorer, core)
            scoring = self.specs if self.several else self.specs[SINGLE]
        self.scorer = check_scoring(estimator, scoring, raise_exc=not self.several)
        self.scorers = {name: check_scoring(estimator, spec) for name, spec in self.specs.items()}
        self._refit = refit
        if self.several:
            self.check_refit(self.specs)

    def check_refit(self, names: Mapping[str, Any]) -> None:
        if self._refit is not False and not callable(self._refit) and self._refit not in names:
            raise ValueError(
                f"For multi-metric scoring, refit must name the metric to optimise, one of "
                f"{list(names)}, or be a callable or False; got {self._refit!r}."
            )

    def followed(self, names: Mapping[str, Any]) -> str:
        is_named = isinstance(self._refit, str) and self._refit in names
        return self._refit if is_named else next(iter(names))

    @cached_property
    def objective(self) -> metrics.Metric | None:
        """For a quantile. Its squared error falls the more it overfits, so no fit would stop."""
        metric = Inside(self.scorers[self.followed(self.scorers)])
        is_pinball = "pinball" in metric.name
        return partial(metrics.neg_pinball_loss, metric.arguments["alpha"]) if is_pinball else None

    @property
    def uses_only_predictions(self) -> bool:
        """Any other callable may look inside the model, so it must be given a real one."""
        return all(map(_uses_only_predictions, self.scorers.values()))

    def takes_weights(self) -> bool:
        refusing = [name for name, scorer in self.scorers.items() if not _takes_weights(scorer)]
        for name in refusing:
            warnings.warn(
                f"The scorer {self.scorers[name]} does not support sample_weight, so the weights "
                "are used to fit but not to score.",
                stacklevel=2,
            )
        return len(refusing) < len(self.scorers)

    def subject(self, model: Any, X: Any) -> Any:
        """The model, or a stand-in with its predictions if its classes are out of order.

        scikit-learn's metrics take the order for granted. A booster that hpo knows is encoded
        to keep it, but one inside another estimator, or a subclass, is out of reach.
        """
        classes = getattr(model, "classes_", None)
        if not isinstance(classes, np.ndarray) or pd.Index(classes.ravel()).is_monotonic_increasing:
            return model
        has_own_score = None in self.specs.values()
        if has_own_score or not (self.uses_only_predictions and hasattr(model, "predict_proba")):
            return model
        chosen = np.searchsorted(np.sort(classes), np.ravel(model.predict(X)))
        return stand_in(Prediction(sorted_probabilities(model, X), chosen=chosen), np.sort(classes))

    def score(self, model: Any, rows: Rows) -> Scores:
        """A metric that fails beside others is NaN, unless the search follows it."""
        data = (rows.X,) if rows.y is None else (rows.X, rows.y)
        scorer = _sharing_weights(self.scorer) if rows.score_params else self.scorer
        result = scorer(self.subject(model, rows.X), *data, **rows.score_params)
        scores = result if isinstance(result, dict) else {SINGLE: result}
        for name, value in scores.items():
            if self.several and isinstance(value, str):
                if name == self.followed(scores):
                    raise ValueError(f"The metric {name!r} failed: {value}")
                warnings.warn(f"Scoring failed for {name!r}: {value}", stacklevel=2)
                scores[name] = math.nan
        return {name: _as_score(value) for name, value in scores.items()}


def sorted_probabilities(model: Any, X: Any) -> np.ndarray:
    """With the classes in sorted order, which a model of the user's need not keep."""
    chances = model.predict_proba(X)
    return chances[:, np.argsort(model.classes_)] if hasattr(model, "classes_") else chances


def _uses_only_predictions(scorer: Any) -> bool:
    if type(scorer) is _MultimetricScorer:
        return all(map(_uses_only_predictions, scorer._scorers.values()))
    if type(scorer) is QueryScorer:
        return _uses_only_predictions(scorer.scorer)
    return type(scorer) in (_Scorer, _PassthroughScorer)


def _check_name(spec: Any) -> None:
    if isinstance(spec, str) and spec not in (names := get_scorer_names()):
        hint = did_you_mean(f"neg_{spec}" if f"neg_{spec}" in names else spec, names)
        raise ValueError(
            f"scoring={spec!r} is not a known scorer. {hint}"
            "sklearn.metrics.get_scorer_names() lists them all."
        )


def _sharing_weights(scorer: Any) -> Any:
    """scikit-learn asks each of several scorers whether it takes weights. A function cannot say."""
    if type(scorer) is not _MultimetricScorer or get_config()["enable_metadata_routing"]:
        return scorer
    scorers = dict(scorer._scorers)
    for name, own in scorer._scorers.items():
        if not hasattr(own, "_accept_sample_weight"):
            scorers[name] = partial(own)
            scorers[name]._accept_sample_weight = partial(_takes_weights, own)
    return _MultimetricScorer(scorers=scorers, raise_exc=scorer._raise_exc)


def _takes_weights(scorer: Any) -> bool:
    if type(scorer) is _MultimetricScorer:
        return any(map(_takes_weights, scorer._scorers.values()))
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in inspect.signature(scorer).parameters


def _as_score(value: Any) -> float:
    value = value.item() if getattr(value, "size", None) == 1 else value
    if not isinstance(value, Real):
        raise ValueError(f"scoring must return a number, but returned {value!r:.80}.")
    return float(value)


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


def stand_in(predicted: Prediction, classes: np.ndarray | None) -> Any:
    """An estimator for a scorer to call, which answers with these predictions whatever its X."""
    if classes is None:
        return PredictedNumbers(predicted.values)
    return PredictedClasses(classes, predicted)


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
        self._quick = scoring.quick or self._quick_metric()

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
        if self._scoring.ranks:
            # A ranker's predictions are on no scale.
            gains = self._truth - self._truth.min(initial=0)
            return mean_ndcg(gains, predicted.values, self._rows.score_params[QUERIES])
        metric = metrics.neg_squared_error if self._classes is None else metrics.neg_log_loss
        return (self._scoring.objective or metric)(self._truth, predicted, self._weights)

    def score(self, predicted: Prediction, quickly: bool, metric: metrics.Metric | None) -> Scores:
        if metric := metric or (self._quick if quickly else None):
            return {SINGLE: metric(self._truth, predicted, self._weights)}
        if not self._scoring.uses_only_predictions:
            return {SINGLE: self.objective(predicted)}
        return self._scoring.score(stand_in(predicted, self._classes), self._rows)


def score_probabilities(name: str, model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """scikit-learn's scorers refuse a fold that lacks a class, as one with a rare class will.

    Rows of a class that the model never saw are left out, since they would cost all models alike.
    """
    truth = pd.Index(model.classes_).get_indexer(np.ravel(y))
    seen = truth >= 0
    if name in _OF_MANY_CLASSES and len(model.classes_) == 2 and seen.all():
        return get_scorer(name)(model, X, y, sample_weight=sample_weight)
    weights = None if sample_weight is None else np.asarray(sample_weight)[seen]
    return OF_PROBABILITIES[name](truth[seen], model.predict_proba(X)[seen], weights)


def _neg_log_loss(truth: np.ndarray, chances: np.ndarray, weights: Any) -> float:
    return metrics.neg_log_loss(truth, Prediction(chances), weights)


def _neg_brier_score(truth: np.ndarray, chances: np.ndarray, weights: Any) -> float:
    labels = np.arange(chances.shape[1])
    return -sklearn_metrics.brier_score_loss(truth, chances, sample_weight=weights, labels=labels)


def _each_against_the_rest(
    metric: Any, truth: np.ndarray, chances: np.ndarray, weights: Any, **options: Any
) -> float:
    """The mean over the classes that these rows have."""
    present = np.unique(truth)
    return metric(truth[:, None] == present, chances[:, present], sample_weight=weights, **options)


def _with_all_labels(
    metric: Any, truth: np.ndarray, chances: np.ndarray, weights: Any, **options: Any
) -> float:
    # With only two columns, the metric would take the problem for a binary one.
    chances = np.pad(chances, ((0, 0), (0, int(chances.shape[1] == 2))))
    labels = np.arange(chances.shape[1])
    return metric(truth, chances, sample_weight=weights, labels=labels, **options)


# For two classes, scikit-learn's own scorers do.
_OF_MANY_CLASSES = {
    "average_precision": partial(_each_against_the_rest, sklearn_metrics.average_precision_score),
    "roc_auc_ovr_weighted": partial(
        _each_against_the_rest, sklearn_metrics.roc_auc_score, average="weighted"
    ),
    "roc_auc_ovo": partial(_with_all_labels, sklearn_metrics.roc_auc_score, multi_class="ovo"),
    "roc_auc_ovo_weighted": partial(
        _with_all_labels, sklearn_metrics.roc_auc_score, multi_class="ovo", average="weighted"
    ),
    "top_k_accuracy": partial(_with_all_labels, sklearn_metrics.top_k_accuracy_score),
    **{
        name: partial(_with_all_labels, getattr(sklearn_metrics, name))
        for name in ("d2_brier_score", "d2_log_loss_score")
        # Older releases of scikit-learn lack the first.
        if hasattr(sklearn_metrics, name)
    },
}
OF_PROBABILITIES: dict[str, Any] = {
    "neg_log_loss": _neg_log_loss,
    "neg_brier_score": _neg_brier_score,
    "roc_auc_ovr": partial(_each_against_the_rest, sklearn_metrics.roc_auc_score),
    **_OF_MANY_CLASSES,
}
