"""The user's metrics, read as GridSearchCV reads them."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, check_scoring, get_scorer_names, r2_score

from hpo.data.dataset import Rows
from hpo_spaces import did_you_mean

Scores = dict[str, float]
SINGLE = "score"


class Scoring:
    """One metric or several. The search follows the one that `refit` names, or else the first."""

    def __init__(self, estimator: Any, scoring: Any, refit: Any = True) -> None:
        self.several = isinstance(scoring, list | tuple | set | dict)
        if isinstance(scoring, set):
            scoring = sorted(scoring)
        self.specs: dict[str, Any] = {SINGLE: scoring}
        if self.several:
            self.specs = dict(scoring) if isinstance(scoring, dict) else {s: s for s in scoring}
        for spec in self.specs.values():
            _check_name(spec)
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

    @property
    def uses_only_predictions(self) -> bool:
        """Any other callable may look inside the model, so it must be given a real one."""
        return all(type(s).__module__.startswith("sklearn.") for s in self.scorers.values())

    def takes_weights(self) -> bool:
        refusing = [name for name, scorer in self.scorers.items() if not _takes_weights(scorer)]
        for name in refusing:
            warnings.warn(
                f"The scorer {self.scorers[name]} does not support sample_weight, so the weights "
                "are used to fit but not to score.",
                stacklevel=2,
            )
        return len(refusing) < len(self.scorers)

    def score(self, model: Any, rows: Rows) -> Scores:
        """A metric that fails beside others is NaN, unless the search follows it."""
        data = (rows.X,) if rows.y is None else (rows.X, rows.y)
        is_simple = not (self.several or rows.score_params or rows.y is None)
        if is_simple and (metric := self._default_metric(model)):
            return {SINGLE: metric(rows.y, model.predict(rows.X))}
        result = self.scorer(model, *data, **rows.score_params)
        scores = result if isinstance(result, dict) else {SINGLE: result}
        for name, value in scores.items():
            if self.several and isinstance(value, str):
                if name == self.followed(scores):
                    raise ValueError(f"The metric {name!r} failed: {value}")
                warnings.warn(f"Scoring failed for {name!r}: {value}", stacklevel=2)
                scores[name] = math.nan
        return {name: _as_score(value) for name, value in scores.items()}

    def _default_metric(self, model: Any) -> Callable[[Any, Any], float] | None:
        """Accuracy or R², if the scorer comes down to that."""
        own = _DEFAULTS.get(getattr(type(model), "score", None))
        return own[1] if own and self.specs[SINGLE] in (None, own[0]) else None


def _accuracy(y: Any, predicted: Any) -> float:
    if _are_vectors_of("biu", y, predicted):
        return float(np.mean(np.asarray(y) == predicted))
    return float(accuracy_score(y, predicted))


def _r2(y: Any, predicted: Any) -> float:
    if _are_vectors_of("d", y, predicted):
        truth = np.asarray(y)
        error, spread = np.sum((truth - predicted) ** 2), np.sum((truth - truth.mean()) ** 2)
        if error < math.inf and spread > 0:
            return float(1 - error / spread)
    return float(r2_score(y, predicted))


def _are_vectors_of(kinds: str, y: Any, predicted: Any) -> bool:
    arrays = np.asarray(y), predicted
    is_plain = type(predicted) is np.ndarray and arrays[0].shape == predicted.shape
    return is_plain and all(
        a.ndim == 1 and {a.dtype.kind, a.dtype.char} & set(kinds) for a in arrays
    )


# scikit-learn's checks of plain arrays can take as long as a small fit. These skip them.
_DEFAULTS: dict[Any, tuple[str, Callable[[Any, Any], float]]] = {
    ClassifierMixin.score: ("accuracy", _accuracy),
    RegressorMixin.score: ("r2", _r2),
}


def _check_name(spec: Any) -> None:
    if isinstance(spec, str) and spec not in (names := get_scorer_names()):
        hint = did_you_mean(f"neg_{spec}" if f"neg_{spec}" in names else spec, names)
        raise ValueError(
            f"scoring={spec!r} is not a known scorer. {hint}"
            "sklearn.metrics.get_scorer_names() lists them all."
        )


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in inspect.signature(scorer).parameters


def _as_score(value: Any) -> float:
    value = value.item() if getattr(value, "size", None) == 1 else value
    if not isinstance(value, Real):
        raise ValueError(f"scoring must return a number, but returned {value!r:.80}.")
    return float(value)
