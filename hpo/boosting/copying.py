"""Unfitted copies of models, also of those that hold a CatBoost estimator.

CatBoost's `get_params` returns deep copies, so `sklearn.clone` takes any list or dict among them
for a parameter that the constructor has changed, and raises.
"""

import sys
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

# The lists for which CatBoost takes a tuple too.
TUPLE_NAMES = (
    "cat_features text_features embedding_features ignored_features class_weights class_names"
)


def copy_model(model: Any) -> Any:
    """An unfitted copy of an estimator, or of each one in a dict or list."""
    return clone(clonable(model), safe=False)


def clonable(value: Any) -> Any:
    """`value`, or a shallow copy with stand-ins that is good for nothing but being cloned."""
    catboost = sys.modules.get("catboost.core")
    if catboost is None or not hasattr(catboost, "CatBoost"):
        return value
    if isinstance(value, catboost.CatBoost):
        return _StandIn(value)
    if type(value) in (list, tuple):
        return type(value)(items.values()) if (items := _swap(dict(enumerate(value)))) else value
    if type(value) is dict:
        return _swap(value) or value
    if isinstance(value, BaseEstimator):
        held = {name: v for name, v in vars(value).items() if "_" not in (name[0], name[-1])}
        if items := _swap(held):
            value = copy(value)
            vars(value).update(items)
    return value


def _swap(items: dict[Any, Any]) -> dict[Any, Any] | None:
    """None if no item needs a stand-in."""
    swapped = {key: clonable(item) for key, item in items.items()}
    return swapped if any(swapped[key] is not items[key] for key in items) else None


class _StandIn:
    def __init__(self, booster: Any) -> None:
        self._booster = booster

    def __sklearn_clone__(self) -> Any:
        return type(self._booster)(**clonable_settings(self._booster.get_params()))


def clonable_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """CatBoost's settings, in forms that scikit-learn itself can clone."""
    return {name: _clonable_setting(name, value) for name, value in settings.items()}


def _clonable_setting(name: str, value: Any) -> Any:
    if name in TUPLE_NAMES.split() and isinstance(value, np.ndarray | pd.Index | pd.Series | list):
        return tuple(value if isinstance(value, list) else value.tolist())
    return _SharedDict(value) if isinstance(value, dict) else value


class _SharedDict(dict[Any, Any]):
    """Like a tuple, it is its own deep copy. Its pickle is a plain dict, which needs no hpo."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
