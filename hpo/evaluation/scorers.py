"""Look inside a scorer from `make_scorer`, or try out one that cannot be looked into."""

import inspect
import math
import warnings
from copy import copy
from functools import partial
from typing import Any, NoReturn

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.metrics._scorer import _Scorer
from sklearn.utils import Tags, TargetTags
from sklearn.utils.metadata_routing import get_routing_for_object

from hpo.data.dataset import Rows
from hpo.data.labels import positive_position


class Inside:
    """A scorer's metric. Any other callable has no `function` that can be known.

    Attributes:
        name: The function's, if it is one of scikit-learn's.
        given: The arguments that the scorer sets.
        arguments: Those, and the defaults of all that follow the truth and the prediction.
    """

    def __init__(self, scoring: Any) -> None:
        self.scorer = get_scorer(scoring) if isinstance(scoring, str) else scoring
        self.function: Any = None
        self.name, self.reads_predict, self.is_loss = "", False, False
        self.given: dict[str, Any] = {}
        self.arguments: dict[str, Any] = {}
        if type(self.scorer) is not _Scorer:
            return
        function: Any = self.scorer._score_func
        self.function = function
        self.reads_predict = np.ravel(self.scorer._response_method)[0] == "predict"
        self.is_loss, self.given = self.scorer._sign < 0, self.scorer._kwargs
        parameters = list(inspect.signature(function).parameters.values())[2:]
        named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
        self.arguments = {each.name: each.default for each in named} | self.given
        if isinstance(function, partial):
            self.given, function = function.keywords | self.given, function.func
        if str(getattr(function, "__module__", "")).startswith("sklearn."):
            self.name = function.__name__

    def try_out(self, rows: Rows, predicted: np.ndarray, classes: Any = None) -> float:
        """The score of these predictions. NaN if the scorer fails, or wants more of the model."""
        model = _Answers(rows.X, predicted, classes)
        try:
            with warnings.catch_warnings(action="ignore"):
                score = float(self.scorer(model, rows.X, rows.y))
        except Exception:
            # It may need more arguments, or refuse such predictions. The trials report real faults.
            return math.nan
        return math.nan if model.was_not_enough else score

    def positive(self, y: np.ndarray) -> Any:
        """Of two classes, the scorer's own `pos_label` or else the usual one. None for more."""
        classes, sizes = (part.tolist() for part in np.unique(y, return_counts=True))
        if len(classes) != 2:
            return None
        if (own := self.arguments.get("pos_label")) in classes:
            return classes[classes.index(own)]
        if self.given.get("pos_label") is not None:
            raise ValueError(f"The scorer has pos_label={own!r}. Set it to one of {classes}.")
        return classes[positive_position(classes, sizes)]

    def with_positive(self, positive: Any) -> Any:
        """A scorer that knows the positive class, or None if this one needs no telling."""
        own = self.arguments.get("pos_label", positive)
        if own == positive or "pos_label" in self.given:
            return None
        if own is None and not isinstance(positive, str):
            return None
        is_mean = self.arguments.get("average", "binary") != "binary"
        if is_mean and self.reads_predict:
            positive = None
        elif positive is None:
            return None
        scorer = copy(self.scorer)
        scorer._kwargs = scorer._kwargs | {"pos_label": positive}
        return scorer

    def requests(self) -> dict[str, str]:
        """By the name that `fit` may be given, the argument of the metric that it is for."""
        if self.function is None:
            return {}
        asked = get_routing_for_object(self.scorer).score.requests
        unset = dict.fromkeys(self.arguments.keys() - self.given.keys())
        return {
            alias if isinstance(alias, str) else name: name
            for name, alias in (unset | asked).items()
            if alias is not False
        }


class _Answers:
    """A model that can only predict one X. It notes any other use, whose error may be caught."""

    def __init__(self, X: Any, predicted: np.ndarray, classes: Any) -> None:
        self._X, self._predicted, self.classes_ = X, predicted, classes
        self.was_not_enough = False

    def predict(self, X: Any) -> np.ndarray:
        return self._predicted.copy() if X is self._X else self.__getattr__("predict")

    def __sklearn_tags__(self) -> Tags:
        return Tags("regressor" if self.classes_ is None else "classifier", TargetTags(True))

    def __getattr__(self, name: object) -> NoReturn:
        self.was_not_enough = True
        raise AttributeError(name)

    # A scorer may weigh the pickled model.
    __reduce_ex__ = __getattr__
