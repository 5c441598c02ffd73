"""Built-in spaces for the boosting libraries. The learning rate and the rounds are chosen apart."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hpo_spaces.dimensions import Float, Integer

FEWEST_BINS = 32
MANY_ROWS, MANY_CLASSES = 50_000, 10
MANY_CATEGORIES, ROWS_A_CATEGORY = 32, 100


def are_thin(categories: int, rows: int) -> bool:
    """Among many categories of few rows each, some set always seems to fit the target."""
    return categories > max(MANY_CATEGORIES, rows / ROWS_A_CATEGORY)


@dataclass(frozen=True)
class Shape:
    """What a space must know of a table to hold only parameters that change the model."""

    classifies: bool
    rows: int
    columns: int
    #: The most categories in a column, and the most distinct values in a column of numbers.
    categories: int
    distinct: int
    classes: int = 2

    @property
    def is_large(self) -> bool:
        """Whether a fit that takes several times the table's memory is to be avoided."""
        return self.rows >= MANY_ROWS and self.columns > 20


def xgboost_space(shape: Shape) -> dict[str, Any]:
    space: dict[str, Any] = {
        "max_depth": Integer(2, 14, log=True),
        "subsample": Float(0.4, 1.0),
        "sampling_method": ["uniform", "gradient_based"],
        "reg_lambda": Float(0.03, 30.0, log=True),
        # In regression every row weighs 1, so a lower minimum is no minimum.
        "min_child_weight": Float(0.01 if shape.classifies else 1.0, 40.0, log=True),
    }
    if shape.columns > 1:
        space["colsample_bytree"] = Float(0.3, 1.0)
        space["colsample_bynode"] = _columns_a_split(shape)
    if shape.classifies:
        # In regression this is in the target's units, so that no one range would do.
        space["gamma"] = Float(0.003, 3.0, log=True)
    if shape.categories >= 4:
        # Sets of categories, or one category against the rest.
        space["max_cat_to_onehot"] = [4, 100_000]
    if shape.categories > 8:
        space["max_cat_threshold"] = Integer(2, min(shape.categories, 64), log=True)
    return space | _bins("max_bin", shape, 1024)


def lightgbm_space(shape: Shape) -> dict[str, Any]:
    space: dict[str, Any] = {
        "num_leaves": Integer(3, 200, log=True),
        "min_child_samples": Integer(1, min(max(shape.rows // 10, 2), 100), log=True),
        "subsample": Float(0.4, 1.0),
        "reg_lambda": Float(0.03, 50.0, log=True),
        "extra_trees": [False, True],
    }
    if shape.columns > 1:
        space["colsample_bytree"] = Float(0.3, 1.0)
        space["feature_fraction_bynode"] = _columns_a_split(shape)
    if shape.categories > 4:
        space["max_cat_to_onehot"] = [4, 100_000]
    return space | _bins("max_bin", shape, 1023)


def catboost_space(shape: Shape) -> dict[str, Any]:
    # Its histograms double with each level, and no setting limits them.
    deepest = min(int(math.log2(shape.rows / 500)), 9) if shape.is_large else 9
    space: dict[str, Any] = {
        "depth": Integer(3, deepest),
        "l2_leaf_reg": Float(0.1, 30.0, log=True),
        "random_strength": Float(0.1, 10.0, log=True),
    }
    if shape.classifies:
        # Left unset, this would depend on the round count.
        space["leaf_estimation_iterations"] = [1, 5]
    if shape.columns > 1:
        space["rsm"] = _columns_a_split(shape)
    if shape.categories > 2:
        # One-hot columns are several times quicker to fit than target statistics.
        space["one_hot_max_size"] = [255, 2]
    return space | _bins("border_count", shape, 96 if shape.is_large else 255)


def gradient_boosting_space(shape: Shape) -> dict[str, Any]:
    space: dict[str, Any] = {
        "max_depth": Integer(2, 10, log=True),
        "min_samples_leaf": Integer(1, min(max(shape.rows // 10, 2), 100), log=True),
        "subsample": Float(0.4, 1.0),
    }
    return space | ({"max_features": _columns_a_split(shape)} if shape.columns > 1 else {})


def hist_gradient_boosting_space(shape: Shape) -> dict[str, Any]:
    space: dict[str, Any] = {
        "max_leaf_nodes": Integer(3, 128, log=True),
        "min_samples_leaf": Integer(1, min(max(shape.rows // 10, 2), 100), log=True),
        "l2_regularization": Float(0.03, 50.0, log=True),
    }
    if shape.columns > 1:
        space["max_features"] = _columns_a_split(shape)
    # Its bins also limit a column's categories.
    return space | (_bins("max_bins", shape, 255) if shape.categories <= FEWEST_BINS else {})


def _columns_a_split(shape: Shape) -> Float:
    """Never so low a share that it would mean less than one column."""
    return Float(max(min(1 / shape.columns, 0.5), 0.05), 1.0, log=True)


def _bins(name: str, shape: Shape, most: int) -> dict[str, Any]:
    if shape.distinct <= FEWEST_BINS * 2:
        return {}
    # On a small table more than 255 gain nothing, and make deep trees slow.
    most = most if shape.rows >= 6000 else min(most, 255)
    most = min(most, 255) if shape.is_large else most
    # A round costs about columns times bins, and each column of a wide table matters less.
    most = most if shape.columns <= 100 else 96
    # Few values, since each needs its own prepared copy of the folds.
    counts = [count for count in (FEWEST_BINS, 96, 255) if count < min(shape.distinct, most)]
    return {name: [*counts, min(shape.distinct, most)]}


SPACES: dict[str, Callable[[Shape], dict[str, Any]]] = {
    "xgboost": xgboost_space,
    "lightgbm": lightgbm_space,
    "catboost": catboost_space,
    "gradient_boosting": gradient_boosting_space,
    "hist_gradient_boosting": hist_gradient_boosting_space,
}
