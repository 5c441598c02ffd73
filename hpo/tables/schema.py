"""The schema, which fixes how a table is read, and the table that reading gives."""

import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from hpo.data.cells import Cells, distinct, find_name, fold, spread, to_text
from hpo.data.columns import KINDS, Column, Context
from hpo.data.features import expand
from hpo.data.identifiers import names_identifier
from hpo.data.messages import TableError, aligned, listing, option
from hpo.data.reading import Inference
from hpo.tables.layout import Formats, Hints
from hpo.tables.sources import Source, read_cells

TaskName = Literal["binary", "multiclass", "regression"]
Label = str | int | bool
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Table:
    """Rows ready for a model, in the order of their source.

    Attributes:
        schema: How the rows were read.
        X: The features: floats, and categoricals. Those of the kind "category" have the categories
            of training, and those of the kind "text" their own.
        lines: Each row's line in the file, or its position in the DataFrame.
        notes: One line for each thing that was skipped, unreadable or suspicious.
        y: The target. This and the rest come only from `read_table`, if the table has them.
        weights: Each row's weight.
        times: Each row's time; for dates, in days since 1970.
        groups: The number of each row's group.
    """

    schema: "Schema" = field(repr=False)
    X: pd.DataFrame
    _identifying: dict[str, pd.Series] = field(repr=False)
    lines: np.ndarray = field(repr=False)
    notes: list[str]
    y: pd.Series | None = field(default=None, repr=False)
    weights: np.ndarray | None = field(default=None, repr=False)
    times: np.ndarray | None = field(default=None, repr=False)
    groups: np.ndarray | None = field(default=None, repr=False)

    @cached_property
    def identifiers(self) -> pd.DataFrame:
        """The identifier columns that the table has, as text, to go beside its predictions."""
        columns = {}
        for name, column in self._identifying.items():
            codes, cells = distinct(column)
            columns[name] = spread(np.array(list(map(to_text, cells)), object), codes, np.nan)
        return pd.DataFrame(columns, index=self.X.index)


@dataclass(frozen=True)
class Schema:
    """The kind, format and use of every column. `read_table` infers one.

    A schema reads later rows without inferring anything, so any part of a table gets the values
    that it has in the whole. Printed, it is a table with a line for each column.

    Attributes:
        columns: Each column's `name`, `kind` and format, in the table's order.
        target: The name of the column to predict, if there is one.
        task: "binary", "multiclass" or "regression", if there is a target.
        classes: The target's labels, sorted. Empty for regression.
        time_columns: The columns that order the rows in time, if any do.
        group_column: The column whose values keep rows together in a split, if there is one.
        weight_column: The column of row weights, if there is one.
        header: Whether the table names its columns. If not, they are known by position.

    Example:
        >>> import hpo
        >>> import pandas as pd
        >>> schema = hpo.read_table(pd.DataFrame({"weight": ["1.200,5", "7,5"]})).schema
        >>> schema.kinds
        {'weight': 'number'}
        >>> schema.transform(pd.DataFrame({"weight": ["2.000"]}))["weight"].tolist()
        [2000.0]
    """

    columns: tuple[Column, ...]
    target: str | None = None
    task: TaskName | None = None
    classes: tuple[Label, ...] = ()
    time_columns: tuple[str, ...] = ()
    group_column: str | None = None
    weight_column: str | None = None
    header: bool = True

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each column, by name."""
        return {column.name: column.kind for column in self.columns}

    @property
    def inputs(self) -> list[Column]:
        """The columns that a table to predict must have."""
        reserved = (self.target, self.weight_column)
        return [c for c in self.columns if c.is_feature and c.name not in reserved]

    def read(
        self,
        source: Source,
        *,
        decimal: str | None = None,
        date_order: str | None = None,
        header: bool | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> Table:
        """Read rows to predict, from a file or a DataFrame. The arguments are as in `read_table`.

        The columns may be in another order, among others, and without the target. An unreadable
        cell or an unseen category becomes a missing value, and gets a note.

        Raises:
            TableError: An input column is absent, or the file contradicts the schema's formats.
        """
        header = self.header if header is None else header
        marks = [column.decimal for column in self.inputs if column.is_numeric]
        mark = decimal or max(".,", key=marks.count)
        exact = {fold(c.name) for c in self.columns if not c.is_numeric}
        exact |= {fold(c.name) for c in self.columns if not decimal and c.decimal != mark}
        formats = Formats(mark, date_order, header, separator, encoding, sheet)
        hints = Hints(formats, list(self.kinds), lambda name: not header or fold(name) in exact)
        cells = read_cells(source, hints)
        from_frame = not isinstance(source, str | os.PathLike)
        context = Context(cells.notes, decimal, date_order, cells.decimal, from_frame)
        return self._table(self._own_columns(cells, by_position=not header), context)

    def transform(self, source: Source) -> pd.DataFrame:
        """Return the features alone. A DataFrame keeps all of its rows, and any index."""
        features = self.read(source).X
        return features.set_axis(source.index) if isinstance(source, pd.DataFrame) else features

    def _own_columns(self, cells: Cells, by_position: bool) -> pd.DataFrame:
        """Return the columns that the schema knows, under its names."""
        frame = cells.frame
        if by_position and not (cells.header and all(c.name in frame for c in self.inputs)):
            return self._name_by_position(frame)
        kinds = self.kinds
        others = [name for name in frame if name not in kinds]
        found = {name: name if name in frame else find_name(name, others) for name in kinds}
        if absent := [column.name for column in self.inputs if found[column.name] is None]:
            raise TableError(
                f"The table lacks {listing(map(repr, absent), 20)}, which the model needs. "
                f"It has {listing(map(repr, frame), 8)}; if those are data, pass "
                f"{option('header', False)}."
            )
        columns = {name: frame[own] for name, own in found.items() if own is not None}
        return pd.DataFrame(columns, index=frame.index, copy=False)

    def _name_by_position(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = list(self.kinds)
        if frame.shape[1] == len(names) - 1 and self.target:
            names.remove(self.target)
        if frame.shape[1] != len(names):
            raise TableError(
                f"The table has {frame.shape[1]} columns and training had {len(names)}. Without a "
                "header they must be in the same order, with or without the target; with one, "
                f"pass {option('header', True)}."
            )
        return frame.set_axis(names, axis=1)

    def _table(self, frame: pd.DataFrame, context: Context) -> Table:
        values = {column.name: column.read(frame[column.name], context) for column in self.inputs}
        features = expand(self.inputs, values, len(frame))
        return Table(
            self, features, identifying(self, frame), frame.index.to_numpy(), context.notes
        )

    def rows(self) -> list[tuple[str, str, str, str]]:
        """Return (name, kind, use, format) for each column, as plain text."""
        uses: dict[str | None, list[str]] = {name: [] for name in (None, *self.kinds)}
        for column in self.inputs:
            uses[column.name].append("feature")
        for name in self.time_columns:
            uses[name].append("time order")
        uses[self.target].append(f"target ({self.task})")
        uses[self.group_column].append("groups")
        uses[self.weight_column].append("weights")
        return [
            (c.name, c.kind, ", ".join(uses[c.name]) or "left out", c.describe_format())
            for c in self.columns
        ]

    def __str__(self) -> str:
        return aligned([("column", "kind", "use", "format"), *self.rows()])

    def to_json(self) -> str:
        """Return the schema as text that `from_json` reads."""
        plain = asdict(Column("", "ignored"))
        columns = [
            {"name": c.name, "kind": c.kind} | {k: v for k, v in asdict(c).items() if v != plain[k]}
            for c in self.columns
        ]
        return json.dumps({"version": FORMAT_VERSION, **vars(self), "columns": columns}, indent=1)

    @classmethod
    def from_json(cls, text: str) -> "Schema":
        """Return the schema that `to_json` wrote, or raise `TableError`."""
        try:
            fields = json.loads(text)
            version = fields.pop("version")
            if version != FORMAT_VERSION:
                raise ValueError(f"its format is {version}, and this hpo reads {FORMAT_VERSION}")
            columns = tuple(Column(**_tuples(column)) for column in fields.pop("columns"))
            if unknown := {column.kind for column in columns} - set(KINDS):
                raise ValueError(f"{listing(map(repr, unknown))} is no kind of column")
            return cls(columns, **_tuples(fields))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise TableError(f"The schema cannot be read: {error}.") from None


def schema_and_notes(reading: Inference | None) -> tuple[Schema | None, list[str]]:
    """What an estimator shows of how it read its table."""
    if reading is None:
        return None, []
    ties, columns = reading.ties, tuple(reading.columns.values())
    schema = Schema(columns, time_columns=ties.time_columns, group_column=ties.group_column)
    return schema, reading.notes


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def identifying(schema: Schema, frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Also those that are features, such as a person's name or the shop whose sales are sought."""
    kinds = ("identifier", "text")
    names = [c.name for c in schema.columns if c.kind in kinds or names_identifier(c.name)]
    return {name: frame[name] for name in names if name in frame and name != schema.target}
