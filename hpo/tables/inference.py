"""Reading a table for the first time: the one place where anything is inferred."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hpo.data import numbers
from hpo.data.cells import clean, distinct, fold, locate
from hpo.data.columns import Column, Context
from hpo.data.features import expand
from hpo.data.kinds import Conventions, Profile, infer_format
from hpo.data.messages import TableError, count, listing, option, quote
from hpo.data.reading import Inference, Stated, resolve
from hpo.tables import suspects
from hpo.tables.layout import Formats, Hints
from hpo.tables.schema import Label, Schema, Table, TaskName, identifying
from hpo.tables.sources import Source, read_cells

Codes = str | float | Sequence[str | float]
_TASKS = ("binary", "multiclass", "classification", "regression")
# Whole numbers with more values than this are a quantity, such as a grade from 0 to 20.
_MOST_NUMBERED_CLASSES = 10
_MOST_CLASSES = 1000


def read_table(
    source: Source,
    target: str | None = None,
    *,
    task: str | None = None,
    types: Mapping[str, str] | None = None,
    missing: Codes | Mapping[str, Codes] = (),
    time_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    weight_column: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a table, and infer the kind, format and use of each of its columns.

    Each option settles something that would otherwise be inferred. Whatever is skipped, unreadable
    or suspicious gets a line in the result's `notes`.

    Args:
        source: The path of a CSV or TSV file (gzipped or not), of a Parquet file or of an xlsx
            workbook, or a DataFrame of pandas or polars.
        target: The column to predict. Rows without a value for it are left out.
        task: "binary", "multiclass", "classification" (either of those) or "regression".
        types: Kinds by column name: "number", "category", "text", "date", "identifier" or
            "ignored".
        missing: Codes that stand for a missing value, for all columns or by column name.
        time_column: The column of dates or numbers that orders the rows in time, or several: a
            date and a time, or year, month and day. `[]` disregards the order of the rows.
        group_column: Rows that share its value stay on one side of every split.
        weight_column: The weight of each row, zero or more.
        decimal: The decimal mark, "." or ",".
        date_order: How to read 01/02/03: "dmy", "mdy" or "ymd".
        header: Whether the columns are named. If not, they are `column_1`, `column_2` and so on.
        separator: One character, "tab" or "space".
        encoding: Any name that Python knows. By default UTF-8, UTF-16 or Windows-1252.
        sheet: The sheet of a workbook. By default the first that has the expected names.

    Returns:
        The features `X`, the target `y`, and the `schema` that reads later rows in the same way.

    Raises:
        TableError: The table cannot be read, or can be read in more than one way. The message
            names the line, the value and the option that settles it.

    Example:
        >>> import hpo
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"price": ["$5", "$7.50", "?"], "sold": ["yes", "no", "yes"]})
        >>> table = hpo.read_table(rows, target="sold")
        >>> table.X["price"].tolist(), table.schema.task
        ([5.0, 7.5, nan], 'binary')
    """
    formats = Formats(decimal, date_order, header, separator, encoding, sheet)
    types = types or {}
    if task not in (None, *_TASKS):
        raise TableError(f"{option('task')} takes {listing(_TASKS)}, not {task!r}.")
    exact = {fold(name) for name in types if types[name] in ("category", "text", "identifier")}
    names = [name for name in (target, group_column, weight_column, *types) if name]
    cells = read_cells(source, Hints(formats, names, lambda name: fold(name) in exact))
    if cells.frame.empty:
        raise TableError("The table has no rows of data.")
    names = list(cells.frame.columns)
    target = None if target is None else resolve(target, names, "target")
    stated = Stated.of(names, types, time_column, group_column, weight_column)
    others = (stated.group_column, stated.weight_column, *(stated.time_columns or ()))
    if target is not None and target in others:
        raise TableError(f"The target {target!r} cannot also give the time, groups or weights.")
    inference = Inference(cells, _with_missing(names, missing), stated, decimal, date_order)
    schema, y = Schema((), target, header=cells.header), None
    if target is not None:
        by_kind = {"number": "regression", "category": "classification", "text": "classification"}
        task = task or by_kind.get(stated.kinds.get(target, ""))
        y = _read_target(inference, target, task, cells.booleans)
        found, classes = _task_and_classes(y, inference.columns[target], cells.notes)
        schema = replace(schema, task=found, classes=classes)
    inference.read_features([name for name in names if name != target], y, bool(schema.classes))
    inference.settle_identifiers(lambda name: name == inference.ties.group_column)
    return _table(inference, schema, y)


def _with_missing(names: list[str], missing: Codes | Mapping[str, Codes]) -> list[Column]:
    if isinstance(missing, Mapping):
        codes = {resolve(name, names, "missing"): own for name, own in missing.items()}
    else:
        codes = dict.fromkeys(names, missing)
    return [Column(name, "ignored", _texts(codes.get(name, ()))) for name in names]


def _texts(codes: Codes) -> tuple[str, ...]:
    listed = [codes] if isinstance(codes, str | int | float) else codes
    return tuple(clean(str(code)) for code in listed)


def _read_target(
    inference: Inference, name: str, task: str | None, booleans: frozenset[str] | None
) -> pd.Series:
    """Rows without a value are taken out of the table."""
    given, profile = inference.columns[name], inference.profiles[name]
    column = _target_column(given, profile, task, inference.conventions, inference.notes)
    inference.columns[name], values = column, inference.read(column)
    known = ~pd.isna(values)
    if not known.all():
        lines = inference.frame.index[~known]
        inference.notes.append(
            f"Left out {count(len(lines), 'row')} without a value for {name!r} "
            f"({lines.name} {listing(lines, 3)})."
        )
        inference.keep_rows(known)
    if column.kind == "number":
        return pd.Series(values[known], name=name)
    return _labels(column, values[known], booleans)


def _table(inference: Inference, schema: Schema, y: pd.Series | None) -> Table:
    frame, notes, ties = inference.frame, inference.notes, inference.ties
    schema = replace(
        schema,
        columns=tuple(inference.columns.values()),
        time_columns=ties.time_columns,
        group_column=ties.group_column,
        weight_column=inference.stated.weight_column,
    )
    if not schema.inputs:
        kinds = listing(f"{name!r} ({kind})" for name, kind in schema.kinds.items())
        raise TableError(
            f"No column is left to learn from among {kinds}. Check {option('separator')}, or "
            f"keep a column with {option('types', {'COLUMN': 'KIND'})}."
        )
    features = expand(schema.inputs, inference.values, len(frame))
    numeric = {n: v for n, v in inference.values.items() if inference.columns[n].kind == "number"}
    if y is not None and not schema.classes:
        numeric = {str(y.name): y.to_numpy()} | numeric
    notes += suspects.sentinel_notes(numeric)
    if y is not None:
        plain = features[[c.name for c in schema.inputs if c.name in features and c.kind != "text"]]
        notes += suspects.leak_notes(
            plain, y, schema.task == "regression", frame[[c.name for c in schema.inputs]]
        )
    return Table(
        schema,
        features,
        identifying(schema, frame),
        frame.index.to_numpy(),
        notes,
        y=y,
        weights=_weights(inference),
        times=ties.times,
        groups=ties.groups,
    )


def _weights(inference: Inference) -> np.ndarray | None:
    name = inference.stated.weight_column
    if name is None:
        return None
    if not inference.columns[name].is_numeric:
        raise TableError(f"The weight column {name!r} must have the kind number.")
    weights = inference.values[name]
    wrong = ~(weights >= 0)
    if wrong.any() or not weights.any():
        raise TableError(
            f"{option('weight_column', name)} needs a number, zero or more, in every row and "
            f"not only zeros; see {locate(inference.frame[name], int(wrong.argmax()))}."
        )
    return weights


def _target_column(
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


def _labels(column: Column, values: pd.Categorical, booleans: frozenset[str] | None) -> pd.Series:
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


def _task_and_classes(
    y: pd.Series, column: Column, notes: list[str]
) -> tuple[TaskName, tuple[Label, ...]]:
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
