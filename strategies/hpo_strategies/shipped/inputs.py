"""From a model's own parameters and a table's shape to the inputs of the shipped memory.

Models of one group share a memory, in which parameters that do the same thing are one input.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from hpo_spaces import Vector
from hpo_spaces.boosters import Shape
from hpo_spaces.dimensions import is_finite_number
from hpo_spaces.families import Units

UNLIMITED = 1000.0
WORDS = {"gradient_based": 1, "entropy": 1, "log_loss": 1, "distance": 1}
WORDS |= {"linear": 1, "poly": 2, "sigmoid": 3}


@dataclass(frozen=True)
class Facts:
    """All that the memory is told of a task. `is_calibrated`: the metric judges probabilities."""

    shape: Shape
    units: Units = field(default_factory=Units)
    is_calibrated: bool = True


_BOOSTING = {"learning_rate": ("rate", 0.1), "max_depth": ("depth", UNLIMITED)}
_SAMPLED = {"n_estimators": ("rounds", 100), "subsample": ("subsample", 1)}
_SHARED = _BOOSTING | _SAMPLED | {"colsample_bytree": ("by_tree", 1), "reg_alpha": ("l1", 0)}
_SHARED |= {"max_bin": ("bins", 255), "max_cat_to_onehot": ("one_hot", 4)}
_LEAVES = {"min_samples_leaf": ("leaf_rows", 1), "max_features": ("by_node", 1)}
_TREE = _LEAVES | {"max_depth": ("depth", UNLIMITED), "min_samples_split": ("split_rows", 2)}
_TREE |= {"criterion": ("entropy", 0)}
_FOREST = _TREE | {"n_estimators": ("trees", 100), "max_samples": ("subsample", 1)}

# Each model's group, and for each of its parameters the input and the library's default.
MODELS: dict[str, tuple[str, Mapping[str, tuple[str, float]]]] = {
    "xgboost": (
        "boosters",
        _SHARED
        | {"learning_rate": ("rate", 0.3), "max_depth": ("depth", 6), "gamma": ("gain", 0)}
        | {"min_child_weight": ("leaf_weight", 1), "reg_lambda": ("l2", 1)}
        | {"colsample_bylevel": ("by_level", 1), "colsample_bynode": ("by_node", 1)}
        | {"sampling_method": ("by_gradient", 0), "max_cat_threshold": ("set_size", 64)},
    ),
    "lightgbm": (
        "boosters",
        _SHARED
        | {"num_leaves": ("leaves", 31), "min_child_samples": ("leaf_rows", 20)}
        | {"min_child_weight": ("leaf_weight", 1e-3), "reg_lambda": ("l2", 0)}
        | {"feature_fraction_bynode": ("by_node", 1), "min_split_gain": ("gain", 0)}
        | {"extra_trees": ("extra_trees", 0)},
    ),
    "catboost": (
        "boosters",
        {"learning_rate": ("rate", 0.03), "iterations": ("rounds", 1000), "depth": ("depth", 6)}
        | {"l2_leaf_reg": ("l2", 3), "random_strength": ("noise", 1), "rsm": ("by_level", 1)}
        | {"leaf_estimation_iterations": ("newton_steps", 1), "border_count": ("bins", 254)}
        | {"one_hot_max_size": ("one_hot", 2)},
    ),
    "gradient_boosting": ("boosters", _BOOSTING | _SAMPLED | _LEAVES),
    "hist_gradient_boosting": (
        "boosters",
        _BOOSTING
        | _LEAVES
        | {"max_iter": ("rounds", 100), "max_leaf_nodes": ("leaves", UNLIMITED)}
        | {"l2_regularization": ("l2", 0), "max_bins": ("bins", 255)},
    ),
    "random_forest": ("forests", _FOREST | {"bootstrap": ("bootstrap", 1)}),
    "extra_trees": ("forests", _FOREST | {"bootstrap": ("bootstrap", 0)}),
    "tree": ("tree", _TREE),
    "svm": (
        "svm",
        {"C": ("C", 1), "gamma": ("width", np.nan), "epsilon": ("epsilon", 0.1)}
        | {"kernel": ("kernel", 0), "degree": ("degree", 3)},
    ),
    "knn": (
        "neighbours",
        {"n_neighbors": ("count", 5), "weights": ("weighted", 0), "p": ("p", 2)},
    ),
    "logistic": ("linear", {"C": ("inverse_penalty", 1), "alpha": ("penalty", np.nan)}),
    "ridge": ("linear", {"alpha": ("penalty", 1)}),
    "elastic_net": ("linear", {"alpha": ("mean_penalty", 1), "l1_ratio": ("l1_share", 1)}),
}


def number(model: str, name: str, facts: Facts, value: Any) -> float:
    """One meaning for the several ways in which a library lets a parameter be written."""
    (role, default), (rows, columns) = (
        MODELS[model][1][name],
        (facts.shape.rows, facts.shape.columns),
    )
    if isinstance(value, str):
        shares = {"sqrt": columns**0.5 / columns, "log2": max(np.log2(columns), 1) / columns}
        widths = {"scale": 1 / (columns * facts.units.variance), "auto": 1 / columns}
        by_word = {"by_node": shares, "width": widths}.get(role)
        return float(WORDS.get(value, 0) if by_word is None else by_word.get(value, default))
    if isinstance(value, bool | np.bool_):
        return float(value)
    if not is_finite_number(value):
        return default
    if role in ("depth", "leaves") and value <= 0:
        return UNLIMITED
    if name in ("max_features", "max_samples") and isinstance(value, Integral):
        return int(value) / (columns if name == "max_features" else rows)
    is_share = name.startswith("min_samples") and not isinstance(value, Integral)
    return float(value * rows if is_share else value)


def inputs(model: str, facts: Facts, numbers: Mapping[str, Any]) -> dict[str, Any]:
    """`numbers` has one, or a column, for each parameter. Rounds of NaN are the best rounds."""
    (group, parameters), shape = MODELS[model], facts.shape
    members = [name for name in MODELS if MODELS[name][0] == group]
    roles = {role: np.nan for each in members for role, _ in MODELS[each][1].values()}
    roles |= {role: numbers[name] for name, (role, _) in parameters.items()}
    found = {
        "model": members.index(model),
        "is_calibrated": facts.is_calibrated or not shape.classifies,
    }
    # Coarse, and no more than this, or the trees would know each practice task by its shape. The
    # columns and the categories count through the inputs that are derived from them.
    found["table_rows"] = round(math.log(shape.rows))
    found["classes"] = min(shape.classes, 3) * shape.classifies
    with np.errstate(all="ignore"):
        return found | _DERIVED[group](roles, shape, facts.units)


def as_matrix(columns: Mapping[str, Any], count: int) -> Vector:
    matrix = np.empty((count, len(columns)))
    for index, column in enumerate(columns.values()):
        matrix[:, index] = column
    # XGBoost has single precision, and refuses infinity.
    return matrix.clip(-1e30, 1e30)


def _boosters(x: dict[str, Any], shape: Shape, units: Units) -> dict[str, Any]:
    """A ratio or a product says in one input what trees would need many splits for."""
    x |= {name: x[name] / units.weight for name in ("leaf_weight", "l2")}
    x["l1"] = x["l1"] / (units.weight * units.target)
    x["gain"] = x["gain"] / (units.weight * units.target**2)
    x["one_hot"] = np.where(shape.categories > 2, x["one_hot"] >= shape.categories, np.nan)
    x["set_size"] = np.where(x["one_hot"] == 0, x["set_size"], np.nan)
    rows = shape.rows * np.fmin(x["subsample"], 1)
    # In classification a row weighs p (1 - p).
    leaf = np.fmax(x["leaf_rows"], x["leaf_weight"] * (7 if shape.classifies else 1))
    share = np.fmin(x["by_tree"], 1) * np.fmin(x["by_level"], 1) * np.fmin(x["by_node"], 1)
    leaves = np.fmin(2.0 ** np.minimum(x["depth"], 20), x["leaves"])
    return x | {
        "steps": x["rate"] * x["rounds"],
        "damped_steps": x["rate"] * x["rounds"] / (1 + x["l2"] * leaves**0.5 / rows * 10),
        "is_stopped": np.isnan(x["rounds"]),
        "share": share,
        "columns": share * shape.columns,
        "leaf": leaf,
        "leaf_share": leaf / rows,
        "size": np.fmin(leaves, rows / np.fmax(leaf, 2)),
    }


def _trees(x: dict[str, Any], shape: Shape, units: Units) -> dict[str, Any]:
    leaf = np.maximum(x["leaf_rows"], x["split_rows"] / 3)
    rows = shape.rows * np.fmin(x.get("subsample", 1), 1)
    size = np.minimum(2.0 ** np.minimum(x["depth"], 20), rows / leaf)
    return x | {"leaf": leaf, "size": size, "columns": x["by_node"] * shape.columns}


def _svm(x: dict[str, Any], shape: Shape, units: Units) -> dict[str, Any]:
    is_linear = np.equal(x["kernel"], WORDS["linear"])
    penalty = x["C"] * units.weight / units.target * np.where(is_linear, units.variance, 1)
    width = np.where(is_linear, np.nan, x["width"] * shape.columns * units.variance)
    x["epsilon"] = np.nan if shape.classifies else x["epsilon"] / units.target
    x["degree"] = np.where(np.equal(x["kernel"], WORDS["poly"]), x["degree"], np.nan)
    return x | {"C": penalty, "width": width, "slope": penalty * width}


def _neighbours(x: dict[str, Any], shape: Shape, units: Units) -> dict[str, Any]:
    return x | {"share": x["count"] / shape.rows}


def _linear(x: dict[str, Any], shape: Shape, units: Units) -> dict[str, Any]:
    penalty = np.where(np.isnan(x["penalty"]), np.divide(1, x["inverse_penalty"]), x["penalty"])
    l1 = x["mean_penalty"] * x["l1_share"] / (units.target * units.variance**0.5)
    l2 = np.fmax(penalty / units.weight, x["mean_penalty"] * (1 - x["l1_share"]) * shape.rows)
    return {"l1": l1, "l2": l2 / units.variance, "mean_l2": l2 / units.variance / shape.rows}


_DERIVED = {"boosters": _boosters, "forests": _trees, "tree": _trees, "svm": _svm}
_DERIVED |= {"neighbours": _neighbours, "linear": _linear}
