"""From what a user wrote to a `Space`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpo_spaces.built_in import BuiltIn
from hpo_spaces.choice import Choice
from hpo_spaces.configspace import dimension_of, from_configspace
from hpo_spaces.dimensions import Dimension, Integer, is_finite_number
from hpo_spaces.distributions import from_distribution
from hpo_spaces.files import read_configspace
from hpo_spaces.limits import MAX_BRANCHES, MAX_CHOICES, check_dimensions, check_limit
from hpo_spaces.space import Branch, Product, Space, Union


def as_space(spec: Any, *, grid: bool = False) -> Space:
    """Read a dict, a list of dicts, a `ConfigurationSpace` or the path of a file that holds one.

    With `grid`, the space must be finite, it may be empty, and a pair of numbers is two choices.
    """
    space = _parse(spec, grid)
    if grid:
        space.check_grid()
    elif not space.width:
        raise ValueError(
            "The search space is empty. Give at least one parameter, "
            "such as {'x': hpo.Float(0, 1)}."
        )
    return space


def _parse(spec: Any, grid: bool) -> Space:
    if isinstance(spec, Space):
        return spec
    if isinstance(spec, BuiltIn):
        raise TypeError("Only an estimator has a built-in space. Pass BuiltIn's dict by itself.")
    if isinstance(spec, str | os.PathLike):
        return from_configspace(read_configspace(spec))
    if _is_configspace(spec, "ConfigurationSpace"):
        return from_configspace(spec)
    dicts = [spec] if isinstance(spec, Mapping) else spec
    if not isinstance(dicts, Sequence) or not all(isinstance(item, Mapping) for item in dicts):
        raise TypeError(
            "A search space is a dict, a list of dicts, a ConfigurationSpace or the path of a "
            f"ConfigSpace file, but got {spec!r:.100}."
        )
    if not dicts:
        raise ValueError("The search space is an empty list. Give at least one dict.")
    check_limit(len(dicts), MAX_BRANCHES, "dicts", "List several values in each dict.")
    branches = [_read_dict(item, grid) for item in dicts]
    if len(branches) == 1:
        return Product(list(branches[0]), list(branches[0].values()))
    return _merge(branches)


def _is_configspace(value: Any, class_name: str) -> bool:
    # Its import takes a second, which those who do not use it should not pay.
    ours = (kind for kind in type(value).__mro__ if kind.__module__.startswith("ConfigSpace"))
    return any(kind.__name__ == class_name for kind in ours)


def _read_dict(spec: Mapping[str, Any], grid: bool) -> dict[str, Dimension]:
    if _is_configspace(spec, "ConfigurationSpace"):
        raise TypeError("A ConfigurationSpace cannot be part of a list. Join them by conditions.")
    check_dimensions(len(spec))
    for name in spec:
        if not isinstance(name, str):
            raise TypeError(f"Parameter names must be strings, but the search space has {name!r}.")
    return {name: _read_values(name, spec[name], grid) for name in sorted(spec)}


def _read_values(name: str, values: Any, grid: bool) -> Dimension:
    if isinstance(values, Dimension):
        return values
    if _is_configspace(values, "Hyperparameter"):
        return dimension_of(values)
    if hasattr(values, "rvs"):
        return from_distribution(name, values)
    if isinstance(values, np.ndarray) and values.ndim != 1:
        raise ValueError(f"The array for {name!r} has shape {values.shape}. Give a flat one.")
    if isinstance(values, str | bytes) or not isinstance(values, Sequence | np.ndarray):
        raise TypeError(
            f"{name!r} needs a list, hpo.Float, hpo.Integer or a SciPy distribution, but got "
            f"{values!r:.100}. To fix it at one value, put that value in a list."
        )
    if (
        not grid
        and isinstance(values, tuple)
        and len(values) == 2
        and all(map(is_finite_number, values))
    ):
        kind = "Integer" if all(isinstance(value, int) for value in values) else "Float"
        raise ValueError(
            f"{name!r}: {values} could be a range or two choices. "
            f"Write hpo.{kind}{values} for the range, or {list(values)} for the choices."
        )
    if isinstance(values, range) and values.step == 1 and values[MAX_CHOICES:]:
        return Integer(values[0], values[-1])
    if not len(values[:1]):
        raise ValueError(f"{name!r} has no values. List at least one, or leave it out.")
    count = len(values[: MAX_CHOICES + 1])
    check_limit(count, MAX_CHOICES, f"values for {name!r}", "Use hpo.Integer or hpo.Float.")
    return Choice.of(values)


def _merge(dicts: list[dict[str, Dimension]]) -> Union:
    """One column for all the listed values of a name, and one for each of its distinct ranges."""
    columns: list[str] = []
    dimensions: list[Dimension] = []
    branches: list[Branch] = [[] for _ in dicts]
    for name in sorted({name for item in dicts for name in item}):
        users = [(b, item[name]) for b, item in zip(branches, dicts, strict=True) if name in item]
        if lists := [(branch, values) for branch, values in users if isinstance(values, Choice)]:
            merged = Choice.of(values.decode(i) for _, values in lists for i in values.listed)
            ends = np.cumsum([values.walk_length for _, values in lists])
            parts = np.split(merged.listed.astype(int), ends)
            for (branch, _), listed in zip(lists, parts, strict=False):
                branch.append([len(columns), listed.tolist()])
            columns.append(name)
            dimensions.append(_weighted(merged, [values for _, values in lists]))
        ranges: dict[str, int] = {}
        for branch, values in users:
            if not isinstance(values, Choice):
                column = ranges.setdefault(repr(values.describe()), len(columns))
                branch.append([column, None])
                if column == len(columns):
                    columns.append(name)
                    dimensions.append(values)
    return Union(columns, dimensions, branches)


def _weighted(merged: Choice, lists: list[Choice]) -> Choice:
    """`merged`, with the weights that any of the lists gave its options."""
    if all(values.weights is None for values in lists):
        return merged
    weights = np.ones(merged.size)
    for values in lists:
        if values.weights is not None:
            places = np.array([merged.encode(option) for option in values.options], dtype=int)
            weights[places] = values.weights / values.weights.mean()
    return Choice(merged.options, ranks=merged.ranks, weights=weights)
