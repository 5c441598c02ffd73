"""The user's metrics, read as GridSearchCV reads them."""

import inspect
import math
import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import check_scoring, get_scorer_names

from hpo.evaluation.dataset import Rows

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
        if (accuracy := self._plain_accuracy(model, rows)) is not None:
            return {SINGLE: accuracy}
        result = self.scorer(model, *data, **rows.score_params)
        scores = result if isinstance(result, dict) else {SINGLE: result}
        for name, value in scores.items():
            if self.several and isinstance(value, str):
                if name == self.followed(scores):
                    raise ValueError(f"The metric {name!r} failed: {value}")
                warnings.warn(f"Scoring failed for {name!r}: {value}", stacklevel=2)
                scores[name] = math.nan
        return {name: _as_score(value) for name, value in scores.items()}

    def _plain_accuracy(self, model: Any, rows: Rows) -> float | None:
        """On whole-number labels. scikit-learn's checks of them can take as long as a small fit."""
        spec = self.specs.get(SINGLE, "")
        is_usual = getattr(type(model), "score", None) is ClassifierMixin.score
        if self.several or rows.score_params or not is_usual or spec not in (None, "accuracy"):
            return None
        truth = np.asarray(rows.y)
        if truth.ndim != 1 or truth.dtype.kind not in "biu":
            return None
        predicted = np.asarray(model.predict(rows.X))
        is_alike = predicted.shape == truth.shape and predicted.dtype.kind in "biu"
        return float(np.mean(predicted == truth)) if is_alike else None


def _check_name(spec: Any) -> None:
    if isinstance(spec, str) and spec not in (names := get_scorer_names()):
        close = [f"neg_{spec}"] if f"neg_{spec}" in names else get_close_matches(spec, names, 1)
        hint = f"Did you mean {close[0]!r}? " if close else ""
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
