"""Starts for the boosters' built-in spaces. The surrogate's memory chooses those that follow."""

from typing import Any

from hpo_spaces.boosters import MANY_CLASSES, MANY_ROWS, SPACES, Shape, are_thin
from hpo_spaces.dimensions import Float
from hpo_spaces.families import BuiltInSpace

# These are poor on no kind of table. What is left out takes the middle of its range.
_SAMPLED = {"subsample": 0.75, "colsample_bytree": 1.0}
USUAL: dict[str, dict[str, Any]] = {
    "xgboost": _SAMPLED
    | {"max_depth": 5, "min_child_weight": 0.3, "gamma": 0.03, "colsample_bynode": 0.6},
    "lightgbm": _SAMPLED | {"num_leaves": 20, "feature_fraction_bynode": 0.6},
    "catboost": {"rsm": 0.6},
    "gradient_boosting": {"max_features": 0.6},
    "hist_gradient_boosting": {"max_features": 0.6},
}
# With many rows, time is scarcer than data: sampling rows only adds noise, and few bins do. Each
# list starts with what suits noisy tables, and then what suits those with little noise.
_XGBOOST = {"subsample": 1.0, "colsample_bytree": 1.0, "colsample_bynode": 1.0, "gamma": 0.003}
_XGBOOST |= {"min_child_weight": 30.0, "reg_lambda": 10.0, "max_cat_threshold": 16, "max_bin": 96}
_LIGHTGBM = {"subsample": 1.0, "colsample_bytree": 0.7, "feature_fraction_bynode": 1.0}
_LIGHTGBM |= {"min_child_samples": 100, "reg_lambda": 30.0, "max_bin": 96}
_CATBOOST = {"l2_leaf_reg": 5.0, "random_strength": 1.0, "rsm": 1.0, "border_count": 96}
ONE_HOT = {"max_cat_to_onehot": 100_000}
FOR_MANY_ROWS: dict[str, list[dict[str, Any]]] = {
    "xgboost": [
        _XGBOOST | ONE_HOT | {"max_depth": 6},
        _XGBOOST | {"max_depth": 11, "min_child_weight": 1.0, "reg_lambda": 1.0},
        _XGBOOST | {"max_depth": 4, "colsample_bynode": 0.6},
        _XGBOOST | ONE_HOT | {"max_depth": 8, "subsample": 0.85, "colsample_bynode": 0.3},
    ],
    "lightgbm": [
        _LIGHTGBM | ONE_HOT | {"num_leaves": 48},
        _LIGHTGBM | {"num_leaves": 200, "min_child_samples": 10, "reg_lambda": 1.0},
        _LIGHTGBM | {"num_leaves": 16},
        _LIGHTGBM | ONE_HOT | {"num_leaves": 64, "extra_trees": True},
    ],
    "catboost": [
        _CATBOOST | {"depth": 6},
        _CATBOOST | {"depth": 9, "l2_leaf_reg": 1.0},
        _CATBOOST | {"depth": 6, "one_hot_max_size": 2},
    ],
}
# A round grows a tree for each class, and each tree sees few rows of its own class.
FOR_MANY_CLASSES: dict[str, dict[str, Any]] = {
    "xgboost": _XGBOOST | ONE_HOT | {"max_depth": 3, "min_child_weight": 2.0, "reg_lambda": 3.0},
    "lightgbm": _LIGHTGBM | ONE_HOT | {"num_leaves": 8, "reg_lambda": 3.0},
}
# These are sums of the rows' weights, or stand beside such a sum. CatBoost scales its own.
IN_WEIGHT = {
    "xgboost": ("reg_lambda", "min_child_weight", "gamma"),
    "lightgbm": ("reg_lambda",),
    "hist_gradient_boosting": ("l2_regularization",),
}
DEFAULTS_IN_WEIGHT = {"lightgbm": {"min_child_weight": 1e-3, "cat_l2": 10.0}}


def booster_space(library: str, shape: Shape, weight: float = 1.0) -> BuiltInSpace:
    """`weight` is the mean weight of a row."""
    space, starts = SPACES[library](shape), _starts(library, shape)
    if weight == 1:
        return BuiltInSpace(space, starts)
    starts = BuiltInSpace(space, starts).portfolio()
    for name in space.keys() & IN_WEIGHT.get(library, ()):
        space[name] = Float(space[name].low * weight, space[name].high * weight, log=True)
    starts = [in_weight(start, library, weight) for start in starts]
    defaults = DEFAULTS_IN_WEIGHT.get(library, {})
    return BuiltInSpace(space, starts, {k: v * weight for k, v in defaults.items()})


def in_weight(params: dict[str, Any], library: str, weight: float) -> dict[str, Any]:
    """What suits rows of that mean weight, where `params` suit those of 1."""
    return params | {n: params[n] * weight for n in params.keys() & IN_WEIGHT.get(library, ())}


def _starts(library: str, shape: Shape) -> list[dict[str, Any]]:
    starts = [USUAL.get(library, {})]
    if shape.rows >= MANY_ROWS:
        starts = FOR_MANY_ROWS.get(library, starts)
    elif are_thin(shape.categories, shape.rows):
        # The last keeps to sets of categories, in case the categories do matter.
        starts = [starts[0] | ONE_HOT, starts[0]]
    if shape.classes >= MANY_CLASSES and library in FOR_MANY_CLASSES:
        starts = [FOR_MANY_CLASSES[library], *starts]
    return starts
