"""From ConfigSpace's objects to ours, which work on many vectors at once and can be stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpo_spaces.choice import Choice
from hpo_spaces.dimensions import Dimension, Float, Integer, Range
from hpo_spaces.limits import MAX_CHOICES, check_dimensions, check_limit
from hpo_spaces.rules import Rule
from hpo_spaces.space import Product

# What is left of a class name without "Forbidden", "Condition", "Clause" and "Relation".
_SIGNS = {
    "Equals": "==",
    "LessThan": "<",
    "LessThanEquals": "<=",
    "GreaterThan": ">",
    "GreaterThanEquals": ">=",
}


def from_configspace(source: Any) -> Product:
    check_dimensions(len(source))
    names = list(source)
    dimensions = [dimension_of(source[name]) for name in names]
    columns = {name: (column, dimensions[column]) for column, name in enumerate(names)}
    conditions = [
        ["and", *(_rule(condition, columns) for condition in parents)] if parents else None
        for parents in (source.parent_conditions_of[name] for name in names)
    ]
    forbidden = [_rule(clause, columns) for clause in source.forbidden_clauses]
    space = Product(names, dimensions, conditions, forbidden)
    if forbidden:
        # Raises now, not at the first trial, if nothing is left to draw.
        space.sample(1, np.random.default_rng(0))
    return space


def dimension_of(parameter: Any) -> Dimension:
    from ConfigSpace import hyperparameters as kinds

    if isinstance(parameter, kinds.Constant):
        return Choice([parameter.value])
    if isinstance(parameter, kinds.OrdinalHyperparameter | kinds.CategoricalHyperparameter):
        what = f"values for {parameter.name!r}"
        check_limit(parameter.size, MAX_CHOICES, what, "Use a numeric range.")
        if isinstance(parameter, kinds.OrdinalHyperparameter):
            return Choice(parameter.sequence, ranks=range(len(parameter.sequence)))
        return Choice(parameter.choices, weights=parameter.weights)
    if not isinstance(parameter, kinds.FloatHyperparameter | kinds.IntegerHyperparameter):
        raise TypeError(f"{parameter.name!r} is a {type(parameter).__name__}, which is unknown.")
    # Normal and beta parameters keep their distribution over [0, 1] here and nowhere public.
    prior = getattr(parameter._vector_dist, "rv", None)
    # ConfigSpace has no steps of its own, but keeps `meta`, in its files too.
    step = parameter.meta.get("step") if isinstance(parameter.meta, Mapping) else None
    is_whole = isinstance(parameter, kinds.IntegerHyperparameter)
    make, cast = (Integer, int) if is_whole else (Float, float)
    return make(cast(parameter.lower), cast(parameter.upper), parameter.log, step=step, prior=prior)


def _rule(clause: Any, columns: dict[str, tuple[int, Dimension]]) -> Rule:
    kind = type(clause).__name__.removeprefix("Forbidden")
    test = kind.removesuffix("Condition").removesuffix("Clause").removesuffix("Relation")
    if kind in ("AndConjunction", "OrConjunction"):
        word = kind.removesuffix("Conjunction").lower()
        return [word, *(_rule(part, columns) for part in clause.components)]
    if test not in (*_SIGNS, "In", "NotEquals"):
        raise TypeError(f"The search space has a {type(clause).__name__}, which is unknown.")
    if kind.endswith("Relation"):
        return [
            "relation",
            _SIGNS[test],
            columns[clause.left.name][0],
            columns[clause.right.name][0],
        ]
    parameter = clause.parent if kind.endswith("Condition") else clause.hyperparameter
    column, dimension = columns[parameter.name]
    if test in _SIGNS:
        return [_SIGNS[test], column, _coordinate(clause.value, dimension)]
    values = clause.values if test == "In" else [clause.value]
    return ["in" if test == "In" else "not in", column, [_coordinate(v, dimension) for v in values]]


def _coordinate(value: Any, dimension: Dimension) -> float:
    """ConfigSpace matches by equality, so a clause may say 2.0 for 2."""
    if isinstance(dimension, Choice):
        return float(dimension.options.index(value))
    coordinate = dimension.encode(int(value) if isinstance(dimension, Integer) else value)
    if coordinate is None and isinstance(dimension, Range) and dimension.step:
        # Between two steps, it equals no value and still divides them.
        return float(dimension.coordinates(value))
    if coordinate is None:
        raise ValueError(f"A clause of the search space has {value!r}, outside {dimension}.")
    return coordinate
