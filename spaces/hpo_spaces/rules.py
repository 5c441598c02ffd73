"""Conditions and forbidden clauses as plain data, tested on many vectors at once.

A rule is one of
    ["and" | "or", rule, ...]
    ["in" | "not in", column, coordinates]
    [comparison, column, coordinate]
    ["relation", comparison, column, column], which compares values, not coordinates.
"""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpo_spaces.dimensions import Vector

Rule: TypeAlias = list[Any]

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}


def holds(rule: Rule, vectors: Vector, dimensions: Sequence[Any]) -> NDArray[np.bool_]:
    """Which rows meet the rule. As in ConfigSpace, an inactive value meets only "not in"."""
    match rule:
        case ["and" | "or" as word, *parts]:
            join = np.logical_and if word == "and" else np.logical_or
            return join.reduce([holds(part, vectors, dimensions) for part in parts])
        case ["in" | "not in" as word, column, coordinates]:
            found = (vectors[:, column, None] == np.array(coordinates)).any(axis=1)
            return found if word == "in" else ~found
        case ["relation", sign, left, right]:
            met = ~np.isnan(vectors[:, left] + vectors[:, right])
            sides = [dimensions[side].values(vectors[met, side]) for side in (left, right)]
            met[met] = _COMPARISONS[sign](*sides)
            return met
        case [sign, column, coordinate]:
            return _COMPARISONS[sign](vectors[:, column], coordinate)
    raise ValueError(f"{rule!r} is not a rule.")


def columns_of(rule: Rule) -> set[int]:
    if rule[0] in ("and", "or"):
        return set().union(*map(columns_of, rule[1:]))
    return set(rule[2:]) if rule[0] == "relation" else {rule[1]}
