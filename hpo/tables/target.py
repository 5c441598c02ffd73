"""The task, the classes and the labels of a target column."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from hpo.tables import numbers
from hpo.tables.cells import TableError, count, distinct, listing, option, quote
from hpo.tables.columns import Column, Context
from hpo.tables.kinds import Conventions, Profile, infer_format
from hpo.tables.schema import Label, TaskName

TASKS = ("binary", "multiclass", "classification", "regression")
# Whole numbers with more values than this are a quantity, such as a grade from 0 to 20.
_MOST_NUMBERED_CLASSES = 10
_MOST_CLASSES = 1000


def infer_target(
    column: Column, profile: Profile, task: str | None, conventions: Conventions, notes: list[str]
) -> Column:
    """Return the target as a number column for regression, and as a category otherwise."""
    name = column.name
    if profile.cells.isna().all():
        raise TableError(
            f"The target {name!r} has no values. Choose another as {option('target')}."
        )
    if task == "regression" and not profile.is_numbers and not _has_numbers(profile):
        raise TableError(
            f"The target {name!r} does not hold numbers ({_examples(profile)}), so "
            f"{option('task', 'regression')} cannot apply."
        )
    if task == "regression" or profile.is_numbers:
        number = infer_format(replace(column, kind="number"), profile, conventions, notes)
        values = number.read(profile.cells, Context([], decimal=number.decimal))
        if task == "regression" or (task is None and not _are_classes(values, name, notes)):
            return number
        # A cell such as "?" or "n/a" among numbered classes is no class.
        unread = distinct(profile.cells[np.isnan(values)])[1]
        column = replace(column, missing=(*column.missing, *map(str, unread)))
        profile = Profile(column.without_missing(profile.cells))
    column = infer_format(replace(column, kind="category"), profile, conventions, notes)
    n_classes, n_rows = len(column.levels), profile.cells.count()
    if n_classes > _MOST_CLASSES or (task is None and n_classes > max(20, n_rows / 2)):
        raise TableError(
            f"The target {name!r} has {n_classes:,} different values in {n_rows:,} rows "
            f"({_examples(profile)}): too many for classes. Check {option('target')}, or pass "
            f"{option('task')}."
        )
    if task == "binary" and n_classes > 2:
        found = listing(map(quote, column.levels))
        raise TableError(f"A binary task needs two classes, but {name!r} has {found}.")
    return column


def _has_numbers(profile: Profile) -> bool:
    found = profile.valued[0]
    return sum(map(numbers.spells_number, found)) > len(found) / 2


def _examples(profile: Profile) -> str:
    return ", ".join(quote(str(cell)) for cell in profile.counted[0][:3])


def _are_classes(values: np.ndarray, name: str, notes: list[str]) -> bool:
    values = values[~np.isnan(values)]
    found = pd.unique(values)
    if len(found) <= 2:
        return True
    few = len(found) <= min(_MOST_NUMBERED_CLASSES, len(values) / 3)
    if not few or (found != np.floor(found)).any():
        return False
    notes.append(
        f"The {len(found)} whole numbers in {name!r} are read as classes; if they are a quantity, "
        f"pass {option('task', 'regression')}."
    )
    return True


def labels(column: Column, values: pd.Categorical, booleans: frozenset[str] | None) -> pd.Series:
    """Return the labels as pandas would give them: integers, booleans or text."""
    texts = column.levels
    spelt = booleans is None and {text.lower() for text in texts} == {"true", "false"}
    if spelt or column.name in (booleans or ()):
        classes = np.array([text.lower() == "true" for text in texts])
    elif all(re.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0)?", text) for text in texts):
        classes = np.array([int(text.removesuffix(".0")) for text in texts])
    else:
        classes = np.array(texts, dtype=object)
    return pd.Series(classes.take(values.codes), name=column.name)


def describe(y: pd.Series, column: Column, notes: list[str]) -> tuple[TaskName, tuple[Label, ...]]:
    """Return the task and the sorted classes."""
    sizes = y.value_counts(sort=False)
    if len(sizes) < 2:
        raise TableError(
            f"The target {column.name!r} has the same value in every row, so there is nothing to "
            f"learn. Choose another as {option('target')}."
        )
    if column.kind == "number":
        return "regression", ()
    sizes = sizes.sort_index()
    if rare := [f"{label!r} ({count(n, 'row')})" for label, n in sizes.items() if n < 3]:
        notes.append(f"Some classes of {column.name!r} are too rare to validate: {listing(rare)}.")
    for label in filter(numbers.is_marker, sizes.index):
        notes.append(
            f"{label!r} is read as a class of {column.name!r}; if it means no value, pass "
            f"{option('missing', label)}."
        )
    return "binary" if len(sizes) == 2 else "multiclass", tuple(sizes.index.tolist())
