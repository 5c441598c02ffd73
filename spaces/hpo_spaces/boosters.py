"""Built-in spaces for the boosting libraries. The learning rate and the rounds are chosen apart."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hpo_spaces.dimensions import Float, Integer


@dataclass(frozen=True)
class Shape:
    """What a space must know of a table to hold only parameters that change the model."""

    classifies: bool
    rows: int
    columns: int
    #: The most levels in a category column, and the most distinct values in a column of numbers.
    levels: int
    distinct: int


def xgboost_space(shape: Shape) -> dict[str, Any]:
    space: dict[str, Any] = {
        "max_depth": Integer(1, 12),
        "subsample": Float(0.4, 1.0),
        "reg_lambda": Float(0.03, 100.0, log=True),
        # In regression every row weighs 1, so a lower minimum is no minimum.
        "min_child_weight": Float(0.01 if shape.classifies else 1.0, 50.0, log=True),
    }
    if shape.columns > 1:
        space["colsample_bytree"] = Float(0.3, 1.0)
        space["colsample_bynode"] = Float(0.1, 1.0, log=True)
    if shape.classifies:
        # In regression these are in the target's units, so that no one range would do.
        space["gamma"] = Float(0.003, 3.0, log=True)
        space["reg_alpha"] = Float(0.003, 3.0, log=True)
    if shape.distinct > 16:
        space["max_bin"] = Integer(16, min(shape.distinct, 1024), log=True)
    if shape.levels >= 4:
        # One level against the rest, or sets of levels.
        space["max_cat_to_onehot"] = [4, 100_000]
    return space


SPACES: dict[str, Callable[[Shape], dict[str, Any]]] = {"xgboost": xgboost_space}
