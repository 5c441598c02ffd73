"""Built-in spaces for scikit-learn's estimators other than its boosters, and for hpo's own."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hpo_spaces.boosters import Shape
from hpo_spaces.dimensions import Float, Integer, Range

Params = Mapping[str, Any]
FEW_COLUMNS = 20


@dataclass(frozen=True)
class Units:
    """Some ranges are in the units of the data. The defaults are those of standardised data."""

    #: The variance of a column, on average.
    variance: float = 1.0
    #: The standard deviation of the target.
    target: float = 1.0
    #: The mean weight of a row.
    weight: float = 1.0


@dataclass(frozen=True)
class BuiltInSpace:
    """
    Attributes:
        starts: Parts of the configurations that are worth trying first.
        settings: What the space needs set in every trial.
        bounds: Settings that bound a fit's time, at the price of a warning when they do.
        trees: The parameter for the size of a forest, which is not searched but planned.
        growth: The power of the row count with which a fit's time grows.
        target_unit: What to divide the target by, if the estimator cannot take its own units.
        needs: For a parameter, the setting under whose other values it is an error.
    """

    space: dict[str, Any]
    starts: list[dict[str, Any]]
    settings: dict[str, Any] = field(default_factory=dict)
    bounds: dict[str, Any] = field(default_factory=dict)
    trees: str | None = None
    growth: float = 1.15
    target_unit: float = 1.0
    needs: dict[str, str] = field(default_factory=dict)

    def without(self, *names: str) -> "BuiltInSpace":
        return replace(
            self,
            space={k: v for k, v in self.space.items() if k not in names},
            settings={k: v for k, v in self.settings.items() if k not in names},
            trees=None if self.trees in names else self.trees,
        )

    def portfolio(self) -> list[dict[str, Any]]:
        """The starts, each moved to the nearest point of the space."""
        moved = [nearest(start, self.space) for start in self.starts]
        return [start for index, start in enumerate(moved) if start not in moved[:index]]


def nearest(start: dict[str, Any], space: dict[str, Any]) -> dict[str, Any]:
    return {name: _nearest(start.get(name), values) for name, values in space.items()}


def _nearest(value: Any, values: Any) -> Any:
    if not isinstance(values, Range):
        if value is None and len(values) > 2:
            return values[len(values) // 2]
        if type(value) is int and all(type(option) is int for option in values):
            return min(values, key=lambda option: abs(np.log((option + 1) / (value + 1))))
        return value if value in values else values[0]
    if value is None:
        return values.decode(values.from_unit(np.array([0.5]))[0])
    return min(max(value, values.low), values.high)


def _around(centre: float, below: float, above: float) -> Float:
    low, high = (float(f"{end:.1g}") for end in (centre / below, centre * above))
    return Float(low, high, log=True)


def _leaf_sizes(shape: Shape, most: int) -> Integer:
    return Integer(1, min(max(shape.rows // 10, 2), most), log=True)


def inverse_penalty(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    # From scikit-learn 1.10, LogisticRegression has alpha = 1 / C, and warns if C is set.
    if "alpha" in params and params.get("C", "deprecated") == "deprecated":
        return ridge(shape, units, params)
    centre = 1 / (units.variance * units.weight)
    return BuiltInSpace({"C": _around(centre, 1e4, 1e3)}, [{"C": centre}, {"C": centre / 30}])


def ridge(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    centre = units.variance * units.weight
    starts = [{"alpha": centre}, {"alpha": 100 * centre}]
    return BuiltInSpace({"alpha": _around(centre, 1e3, 1e4)}, starts)


def tweedie(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    # Its penalty stands beside the mean deviance, where Ridge's stands beside a sum.
    most = units.variance * units.target ** (2 - params["power"])
    starts = [{"alpha": most / shape.rows}, {"alpha": 100 * most / shape.rows}]
    return BuiltInSpace({"alpha": _around(most, 1e6, 10)}, starts)


def lasso(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    # At about this penalty every coefficient is zero.
    most = units.target * units.variance**0.5
    return BuiltInSpace({"alpha": _around(most, 1e4, 1)}, [{"alpha": most / 100}])


def elastic_net(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    # The squared penalty, unlike the other, does not grow with the target's units.
    ends = (units.target * units.variance**0.5, units.variance)
    alpha = _around(min(ends), 1e4, max(ends) / min(ends))
    return BuiltInSpace({"alpha": alpha, "l1_ratio": Float(0.05, 1.0)}, [{}])


def _unit_for_trees(units: Units) -> float:
    """scikit-learn takes a node whose variance is below 2e-16 for pure."""
    return units.target if units.target < 1e-5 else 1.0


def tree(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    space = {"max_depth": Integer(1, 30, log=True), "min_samples_leaf": _leaf_sizes(shape, 300)}
    return BuiltInSpace(
        space, [{"max_depth": 8, "min_samples_leaf": 20}], target_unit=_unit_for_trees(units)
    )


def forest(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    space: dict[str, Any] = {"min_samples_leaf": _leaf_sizes(shape, 50)}
    if shape.columns > FEW_COLUMNS:
        space["max_features"] = Float(max(1 / shape.columns, 0.02), 1.0, log=True)
    elif shape.columns > 1:
        # A share is rounded down to whole columns, so others would only repeat these.
        counts = range(1, shape.columns + 1)
        space["max_features"] = [_whole_columns(n / shape.columns, shape) for n in counts]
    if params["bootstrap"] and shape.rows >= 50:
        space["max_samples"] = Float(0.3, 1.0)
    # Random splits are weaker, so each needs more columns to choose from.
    share = (1 if params["bootstrap"] else 1.5) * shape.columns**-0.5
    share = share if shape.classifies else max(share, 0.4)
    starts = [
        {"max_features": _whole_columns(share, shape), "min_samples_leaf": 1, "max_samples": 1.0},
        {"max_features": _whole_columns(1.5 * share, shape), "min_samples_leaf": 8},
    ]
    unit, needs = _unit_for_trees(units), {"max_samples": "bootstrap"}
    return BuiltInSpace(space, starts, trees="n_estimators", target_unit=unit, needs=needs)


def _whole_columns(share: float, shape: Shape) -> float:
    count = min(max(round(share * shape.columns), 1), shape.columns)
    return math.ceil(100 * count / shape.columns) / 100


def svm(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    size = 1.0 if shape.classifies else units.target
    width = 1 / (shape.columns * units.variance)
    # Without a radial kernel, a high C or gamma can make one fit take hours.
    is_radial = params["kernel"] == "rbf"
    penalty = size / units.variance if params["kernel"] == "linear" else size
    penalty /= units.weight
    space = {"C": _around(penalty, 30, 300) if is_radial else _around(penalty, 1000, 10)}
    if params["kernel"] in ("rbf", "poly", "sigmoid"):
        space["gamma"] = _around(width, 50, 20 if is_radial else 2)
    if not shape.classifies:
        space["epsilon"] = _around(size, 100, 0.6)
    pairs = [(3, 0.7), (3, 0.15), (10, 3)]
    starts = [{"C": c * penalty, "gamma": g * width, "epsilon": size / 8} for c, g in pairs]
    settings = {} if shape.classifies else {"tol": float(f"{1e-3 * size:.1g}")}
    # An SVM that has not settled by then seldom scores well, and may take hours.
    bounds = {"max_iter": 10 * shape.rows + 10_000}
    return BuiltInSpace(space, starts, settings, bounds, growth=2)


def neighbours(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    space = {
        "n_neighbors": Integer(1, min(max(shape.rows // 3, 2), 200), log=True),
        "weights": ["distance", "uniform"],
    }
    if params["metric"] == "minkowski":
        space["p"] = [2, 1]
    return BuiltInSpace(space, [{"n_neighbors": 15}, {"n_neighbors": 60}], growth=1.7)


def plain_boosting(shape: Shape, units: Units, params: Params) -> BuiltInSpace:
    """For hpo's own boosting estimators, which choose their rounds themselves."""
    space: dict[str, Any] = {
        "learning_rate": Float(0.02, 0.3, log=True),
        "max_depth": Integer(1, 8, log=True),
        "min_samples_leaf": _leaf_sizes(shape, 100),
    }
    if params["library"] != "hist_gradient_boosting":
        space["subsample"] = Float(0.4, 1.0)
    weight = 1.0 if params["library"] == "catboost" else units.weight
    if params["library"] != "gradient_boosting":
        space["l2_regularization"] = Float(0.03 * weight, 30.0 * weight, log=True)
    start = {"learning_rate": 0.05, "max_depth": 4, "subsample": 0.7, "l2_regularization": weight}
    return BuiltInSpace(space, [start])


# By the name of the class. Each is also given the estimator's own parameters.
BUILT_IN: dict[str, Callable[[Shape, Units, Params], BuiltInSpace]] = {
    "LogisticRegression": inverse_penalty,
    "LinearSVC": inverse_penalty,
    "Ridge": ridge,
    "RidgeClassifier": ridge,
    "QuantileRidge": ridge,
    "TweedieRegressor": tweedie,
    "Lasso": lasso,
    "ElasticNet": elastic_net,
    "DecisionTreeClassifier": tree,
    "DecisionTreeRegressor": tree,
    "RandomForestClassifier": forest,
    "RandomForestRegressor": forest,
    "ExtraTreesClassifier": forest,
    "ExtraTreesRegressor": forest,
    "SVC": svm,
    "SVR": svm,
    "KNeighborsClassifier": neighbours,
    "KNeighborsRegressor": neighbours,
    "BoostingClassifier": plain_boosting,
    "BoostingRegressor": plain_boosting,
}
