"""How the table that an estimator is given in Python is read."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from hpo.data.cells import cells_of, distinct, is_text
from hpo.data.columns import Column, Kind, in_python
from hpo.data.dataset import Split
from hpo.data.features import settled_kinds
from hpo.data.frames import as_frame, has_text, is_category, is_foreign, is_number
from hpo.data.kinds import Profile
from hpo.data.messages import TableError
from hpo.data.reading import Inference, Stated
from hpo.data.ties import Ties


class Reading(Inference):
    """As `read_table` would read the frame. `settle` ends it, once the folds are known."""

    def __init__(self, frame: pd.DataFrame, y: Any, classifies: bool, *options: Any) -> None:
        cells = cells_of(frame)
        names = list(cells.frame)
        self._given = {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}
        super().__init__(cells, (Column(n, "ignored") for n in names), Stated.of(names, *options))
        # As for pandas, 43,811 has a thousands mark unless the table shows a decimal comma.
        self.conventions = replace(
            self.conventions, seen_decimal=self.conventions.seen_decimal or "."
        )
        self.read_features(names, y, classifies)

    def settle(self, splits: Sequence[Split] = (), ties: Ties | None = None) -> None:
        """The folds show which values new rows will share with the training rows.

        `ties` are those that they heed, which the schema is to show.
        """
        self.ties = ties or Ties()
        self.settle_identifiers(lambda name: bool(splits) and not self._recurring(name, splits))
        for name, column in self.columns.items():
            if column.kind == "text" and splits:
                cells = self.frame[name].dropna()
                repeated = cells.duplicated(keep=False).sum() / len(self.frame)
                recurs = self._recurring(name, splits) >= repeated / 3
                self.columns[name] = replace(column, recurs=bool(recurs))
        # A column of text is as large as the rest of a table.
        del self.frame, self.values, self.profiles

    def _recurring(self, name: str, splits: Sequence[Split]) -> float:
        """The share of the validation rows whose value is among their training rows."""
        codes = distinct(self.frame[name])[0]
        seen = [np.isin(codes[test], codes[train]) & (codes[test] >= 0) for train, test in splits]
        return float(np.concatenate(seen).mean())

    def instructions(self) -> tuple[Column, ...]:
        """For an encoder: the columns that are not what their dtype says.

        It learns the categories itself, from its training rows.
        """
        unusual = (c for c in self.columns.values() if not _is_as_typed(c, self._given[c.name]))
        return tuple(replace(column, levels=(), has_blanks=False) for column in unusual)

    def read(self, column: Column) -> Any:
        """Only for the ties and the notes, so a large table of numbers is not copied."""
        cells = self.frame[column.name]
        if column.kind == "text":
            return cells.array
        is_read = column.kind == "number" and cells.dtype.kind in "iuf"
        return cells.to_numpy() if is_read else super().read(column)

    def _kind(self, profile: Profile) -> Kind:
        kind, given = super()._kind(profile), self._given[profile.name]
        if given.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: split {given.name!r} into two columns.")
        if kind == "identifier" and len(self.columns) == 1:
            kind = "category" if is_text(profile.cells) else "number"
        return "category" if kind == "number" and is_category(given.dtype) else kind

    def _complete(self, name: str, kind: Kind) -> None:
        try:
            super()._complete(name, kind)
        except TableError as error:
            if name in self.stated.kinds:
                raise in_python(error) from None
            self.notes.append(f"{in_python(error)} Until then, it is taken for a category.")
            warnings.warn(self.notes[-1], stacklevel=1)
            super()._complete(name, "category")


def read_frame(
    X: Any,
    y: Any = None,
    classifies: bool = False,
    types: Mapping[str, str] | None = None,
    time_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
) -> Reading | None:
    """None for what has no columns to read: a matrix of numbers, or a list of documents."""
    is_stated = bool(types) or time_column not in (None, [], ()) or group_column is not None
    is_frame = isinstance(X, pd.DataFrame) or is_foreign(X)
    if is_stated and sparse.issparse(X):
        raise ValueError(
            "types, time_column and group_column name the columns of a frame, but X is a sparse "
            "matrix. Leave them out, and pass cv or groups to choose the folds."
        )
    if not (is_frame or is_stated or (_is_rectangle(X) and has_text(X))) or len(np.shape(X)) != 2:
        return None
    frame = as_frame(X)
    types = {**settled_kinds(frame), **(types or {})}
    return None if frame.empty else Reading(frame, y, classifies, types, time_column, group_column)


def instructions_for(X: Any) -> tuple[Column, ...]:
    """For an encoder that is fitted outside a search."""
    if (reading := read_frame(X, time_column=())) is None:
        return ()
    reading.settle()
    return reading.instructions()


def _is_rectangle(X: Any) -> bool:
    if isinstance(X, list):
        return all(isinstance(row, list | tuple) and len(row) == len(X[0]) for row in X)
    return isinstance(X, np.ndarray)


def _is_as_typed(column: Column, given: pd.Series) -> bool:
    if column.is_numeric:
        return is_number(given.dtype) or given.dtype.kind == "m"
    if column.kind == "category":
        return is_category(given.dtype) or infer_dtype(given) in ("string", "boolean")
    # No model learns anything from it, and other rows may make it vary.
    return column.kind == "constant"
