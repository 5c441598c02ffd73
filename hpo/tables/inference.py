"""Reading a table for the first time: the one place where anything is inferred."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from hpo.tables import dates, numbers, structure, suspects
from hpo.tables.cells import (
    Cells,
    TableError,
    clean,
    count,
    distinct,
    find_name,
    fold,
    is_text,
    listing,
    locate,
    option,
    quote,
)
from hpo.tables.columns import KINDS, Column, Context, Kind
from hpo.tables.kinds import Conventions, Profile, infer_format, infer_kind
from hpo.tables.layout import Formats, Hints
from hpo.tables.schema import Label, Schema, Table, TaskName, expand, identifying
from hpo.tables.sources import Source, read_cells
from hpo_spaces import did_you_mean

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
        types: Kinds by column name: "number", "category", "date", "identifier" or "ignored".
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
    _check_choices(task, types)
    exact = {fold(name) for name, kind in types.items() if kind in ("category", "identifier")}
    names = [name for name in (target, group_column, weight_column, *types) if name]
    cells = read_cells(source, Hints(formats, names, lambda name: fold(name) in exact))
    if cells.frame.empty:
        raise TableError("The table has no rows of data.")
    roles = _roles(cells, target, time_column, group_column, weight_column, missing)
    stated = {_resolve(name, cells, "types"): cast(Kind, kind) for name, kind in types.items()}
    reading = _Inference(cells, roles, decimal, date_order)
    if roles.target is not None:
        task = task or {"number": "regression", "category": "classification"}.get(
            stated.get(roles.target, "")
        )
        reading.read_target(roles.target, task, cells.booleans)
    reading.read_columns(stated)
    return reading.table(find_times=time_column is None)


def _check_choices(task: str | None, types: Mapping[str, str]) -> None:
    if task not in (None, *_TASKS):
        raise TableError(f"{option('task')} takes {listing(_TASKS)}, not {task!r}.")
    for name, kind in types.items():
        if kind not in KINDS:
            given = option("types", {name: str(kind)})
            raise TableError(f"{given}: the kinds are {listing(KINDS, len(KINDS))}.")


def _resolve(name: str, cells: Cells, argument: str) -> str:
    names = list(cells.frame.columns)
    if found := find_name(str(name), names):
        return found
    hint = did_you_mean(name, names).strip() or f"It has {listing(map(repr, names), 20)}."
    raise TableError(f"The table has no column {name!r} ({option(argument)}). {hint}")


def _roles(
    cells: Cells,
    target: str | None,
    time: str | Sequence[str] | None,
    group: str | None,
    weight: str | None,
    missing: Codes | Mapping[str, Codes],
) -> Schema:
    """Return a schema that holds only what the user said, under the table's own names."""
    stated = {"target": target, "group_column": group, "weight_column": weight}
    target, group, weight = (
        None if name is None else _resolve(name, cells, role) for role, name in stated.items()
    )
    times = [time] if isinstance(time, str) else time or ()
    times = tuple(_resolve(name, cells, "time_column") for name in times)
    if target is not None and target in (group, weight, *times):
        raise TableError(f"The target {target!r} cannot also give the time, groups or weights.")
    if isinstance(missing, Mapping):
        codes = {_resolve(name, cells, "missing"): own for name, own in missing.items()}
    else:
        codes = dict.fromkeys(cells.frame, missing)
    columns = tuple(Column(name, "ignored", _texts(codes.get(name, ()))) for name in cells.frame)
    return Schema(columns, target, None, (), times, group, weight, cells.header)


def _texts(codes: Codes) -> tuple[str, ...]:
    listed = [codes] if isinstance(codes, str | int | float) else codes
    return tuple(clean(str(code)) for code in listed)


class _Inference:
    """The state of one `read_table` call, as the schema is filled in."""

    def __init__(
        self, cells: Cells, roles: Schema, decimal: str | None, date_order: str | None
    ) -> None:
        self.frame, self.notes, self.schema = cells.frame, cells.notes, roles
        self.columns = {column.name: column for column in roles.columns}
        self.values: dict[str, Any] = {}
        self.y: pd.Series | None = None
        self.profiles = self._profiles()
        texts = [profile for profile in self.profiles.values() if is_text(profile.cells)]
        marked = (cell for p in texts if p.is_numbers for cell in p.valued[0])
        dated = [cell for p in texts if p.is_dates and not p.is_times for cell in p.valued[0]]
        seen = cells.decimal or numbers.proven_mark(marked)
        self.conventions = Conventions(
            decimal, date_order, decimal or seen, dates.evidence(dated).order, cells.point_is_usual
        )

    def _profiles(self) -> dict[str, Profile]:
        return {
            name: Profile(column.without_missing(self.frame[name]))
            for name, column in self.columns.items()
        }

    def _read(self, column: Column) -> Any:
        context = Context(self.notes, column.decimal, column.date_order)
        return column.read(self.frame[column.name], context)

    def read_target(self, name: str, task: str | None, booleans: frozenset[str] | None) -> None:
        column = _target_column(
            self.columns[name], self.profiles[name], task, self.conventions, self.notes
        )
        self.columns[name], values = column, self._read(column)
        known = ~pd.isna(values)
        if not known.all():
            lines = self.frame.index[~known]
            self.notes.append(
                f"Left out {count(len(lines), 'row')} without a value for {name!r} "
                f"({lines.name} {listing(lines, 3)})."
            )
            self.frame, values = self.frame[known], values[known]
            self.profiles = self._profiles()
        if column.kind == "number":
            self.values[name], self.y = values, pd.Series(values, name=name)
        else:
            self.y = _labels(column, values, booleans)
        found, classes = _task_and_classes(self.y, column, self.notes)
        self.schema = replace(self.schema, task=found, classes=classes)

    def read_columns(self, stated: Mapping[str, Kind]) -> None:
        names = [name for name in self.columns if name != self.schema.target]
        for name in names:
            profile = self.profiles[name]
            kind = stated.get(name) or self._kind(profile)
            blanks = kind == "category" and self.frame[name].hasnans
            column = replace(self.columns[name], kind=kind, has_blanks=blanks)
            self.columns[name] = infer_format(column, profile, self.conventions, self.notes)
        structure.mark_split_dates(self.columns, self.frame, [n for n in names if n not in stated])
        for column in map(self.columns.__getitem__, names):
            if column.kind in ("number", "category", "date"):
                self.values[column.name] = values = self._read(column)
                if column.name in stated and pd.isna(values).all():
                    raise TableError(
                        f"No cell of {column.name!r} is a {column.kind} ({option('types')})."
                    )
        for kind, reason in (("identifier", "identifiers"), ("constant", "constant or empty")):
            if found := [n for n in names if self.columns[n].kind == kind and n not in stated]:
                self.notes.append(
                    f"Not used as features, being {reason}: {listing(map(repr, found), 10)}. "
                    f"{option('types', {'COLUMN': 'KIND'})} overrides this."
                )

    def _kind(self, profile: Profile) -> Kind:
        if profile.name == self.schema.weight_column:
            return "number"
        if profile.name == self.schema.group_column:
            return "identifier"
        kind = infer_kind(profile)
        counter = kind == "identifier" and profile.is_numbers
        return "number" if counter and profile.name in self.schema.time_columns else kind

    def table(self, find_times: bool) -> Table:
        schema = replace(self.schema, columns=tuple(self.columns.values()))
        if not schema.inputs:
            kinds = listing(f"{name!r} ({kind})" for name, kind in schema.kinds.items())
            raise TableError(
                f"No column is left to learn from among {kinds}. Check {option('separator')}, or "
                f"keep a column with {option('types', {'COLUMN': 'KIND'})}."
            )
        names, times = self._times(find_times)
        group = schema.group_column or structure.find_group(list(schema.columns), self.frame)
        schema = replace(schema, time_columns=names, group_column=group)
        features = expand(schema, self.values, len(self.frame))
        numeric = {n: v for n, v in self.values.items() if self.columns[n].kind == "number"}
        self.notes += suspects.sentinel_notes(numeric)
        if self.y is not None:
            plain = features[[c.name for c in schema.inputs if c.name in features]]
            self.notes += suspects.leak_notes(plain, self.y, schema.task == "regression")
        return Table(
            schema,
            features,
            identifying(schema, self.frame),
            self.frame.index.to_numpy(),
            self.notes,
            y=self.y,
            weights=self._weights(),
            times=times,
            groups=None if group is None else structure.group_codes(self.profiles[group].cells),
        )

    def _times(self, find: bool) -> tuple[tuple[str, ...], np.ndarray | None]:
        if names := self.schema.time_columns:
            stated = [self.columns[name] for name in names]
            return names, structure.stated_times(stated, self.values, self.frame)
        columns = [c for c in self.columns.values() if c.name != self.schema.target]
        columns = [column for column in columns if column.kind != "ignored"]
        return structure.find_times(columns, self.values, self.frame) if find else ((), None)

    def _weights(self) -> np.ndarray | None:
        name = self.schema.weight_column
        if name is None:
            return None
        if not self.columns[name].is_numeric:
            raise TableError(f"The weight column {name!r} must have the kind number.")
        weights = self.values[name]
        wrong = ~(weights >= 0)
        if wrong.any() or not weights.any():
            raise TableError(
                f"{option('weight_column', name)} needs a number, zero or more, in every row and "
                f"not only zeros; see {locate(self.frame[name], int(wrong.argmax()))}."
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
