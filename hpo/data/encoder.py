"""Turn any table into columns of numbers and categories, learning only from training rows."""

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from hpo.data.cache import shared
from hpo.data.cells import in_seconds, name_columns, spread, tidy, to_cell, to_text
from hpo.data.columns import Column, Context, Matcher, in_python, spellings
from hpo.data.features import feature_name, features_of
from hpo.data.frames import (
    NUMBER_KINDS,
    as_frame,
    check_width,
    is_category,
    is_number,
    overflow_as_missing,
)
from hpo.data.messages import TableError
from hpo.data.text import Lesson, TextEncoder, learn_text

# Categories are many if they outnumber half the rows, taken within these bounds.
MANY_CATEGORIES = (20, 1000)
# A feature's column by its position, and the part that it is of that column.
Source = tuple[int, str]
Match = Callable[[np.ndarray], np.ndarray]


def most_categories(X: Any) -> int:
    columns = X.items() if isinstance(X, pd.DataFrame) else ()
    counts = (tidy(column).nunique() for _, column in columns if _has_categories(column))
    return max(counts, default=0)


class ColumnEncoder:
    """Dates give their parts, and text its n-gram features. An unseen category becomes missing.

    So does infinity. Saved models hold its attributes, so `levels` (each feature's categories)
    keeps that name.

    Args:
        columns: Those that are not what their dtype says.
        categories: The positions of the columns that are categories whatever they hold.
        single: The positions of those that must give exactly one feature, under their own name.
        keeps_names: Whether the features are named after their columns, and not f0, f1, ...
    """

    # For models saved in format 1, which give each column one feature and match spellings exactly.
    _sources: list[Source] | None = None
    _read: dict[int, Column] | None = None

    def __init__(
        self,
        columns: Sequence[Column] = (),
        max_levels: int | None = None,
        categories: Collection[int] = (),
        single: Collection[int] = (),
        keeps_names: bool = False,
    ) -> None:
        self.columns, self.max_levels, self.keeps_names = columns, max_levels, keeps_names
        self.categories, self.single = categories, single

    def fit_transform(self, X: Any, lesson: Lesson) -> pd.DataFrame:
        """The text features of these rows are those that they would have as unseen rows."""
        frame = as_frame(X)
        self.names = list(X.columns) if isinstance(X, pd.DataFrame) else None
        self.width, self._read = frame.shape[1], self._instructions(frame.columns)
        self._texts: dict[int, TextEncoder] = {}
        features = self._features(frame, lesson)
        self._sources = list(features)
        self.levels = [
            self._categories(feature)
            if position in self.categories or _has_categories(feature)
            else None
            for (position, _), feature in features.items()
        ]
        return self._encoded(features, len(frame))

    def transform(self, X: Any) -> pd.DataFrame:
        frame = self._in_order(X)
        return self._encoded(self._features(frame), len(frame))

    @property
    def sources(self) -> list[Source]:
        if self._sources is None:
            return [(position, "") for position in range(len(self.levels))]
        return self._sources

    @property
    def moves_columns(self) -> bool:
        return bool(self._read) and self.sources != [(i, "") for i in range(self.width)]

    def feature_names(self) -> list[str]:
        if self.keeps_names and self.names is not None:
            names = [feature_name(self.names[position], part) for position, part in self.sources]
            if len(set(names)) == len(names):
                return names
        return [f"f{index}" for index in range(len(self.levels))]

    def by_column(self, amounts: np.ndarray) -> np.ndarray:
        """Add up an amount for each feature, such as its importance, to one for each column."""
        if not self.moves_columns:
            return amounts
        positions = [position for position, _ in self.sources]
        return np.bincount(positions, amounts[: len(positions)], self.width)

    def _instructions(self, names: pd.Index) -> dict[int, Column]:
        by_name = {column.name: column for column in self.columns}
        found = enumerate(name_columns(list(names)) if by_name else ())
        read = {i: by_name[name] for i, name in found if name in by_name}
        for position in read.keys() & {*self.single, *self.categories}:
            if position in self.categories or read[position].kind in ("text", "identifier"):
                del read[position]
        return read

    def _features(self, frame: pd.DataFrame, lesson: Lesson | None = None) -> dict[Source, Any]:
        features: dict[Source, Any] = {}
        for position, (_, given) in enumerate(frame.items()):
            if self._read and position in self._read:
                parts = self._parts(position, self._read[position], given, lesson)
                features |= {(position, part): pd.Series(parts[part], copy=False) for part in parts}
            else:
                features[position, ""] = given
        return features

    def _parts(
        self, position: int, column: Column, given: pd.Series, lesson: Lesson | None
    ) -> dict[str, Any]:
        if not column.is_feature:
            return {"": np.zeros(len(given))} if position in self.single else {}
        values = shared(
            lambda: (column, joblib.hash(given.array)), lambda: _values(column, given), len(given)
        )
        if column.kind != "text":
            parts = features_of(column, values)
            return {"": next(iter(parts.values()))} if position in self.single else parts
        if lesson is None:
            return self._texts[position].transform(values)
        self._texts[position], parts = learn_text(values, lesson, column.recurs)
        return parts

    def _encoded(self, features: dict[Source, pd.Series], rows: int) -> pd.DataFrame:
        columns = [
            _encode(feature, known, None if self._read is None else partial(self._match, index))
            for index, (feature, known) in enumerate(
                zip(features.values(), self.levels, strict=True)
            )
        ]
        named = dict(zip(self.feature_names(), columns, strict=True))
        # No estimator takes a table without columns, which is what identifiers alone leave.
        return pd.DataFrame(named or {"f0": np.zeros(rows)}, copy=False)

    def _match(self, feature: int, values: np.ndarray) -> np.ndarray:
        """Among many categories, to set this up takes longer than to predict a few rows."""
        if feature not in self._matchers:
            self._matchers[feature] = Matcher(_texts_of(self.levels[feature]))
        return self._matchers[feature].positions(_texts_of(values))

    @cached_property
    def _matchers(self) -> dict[int, Matcher]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_matchers"}

    def _categories(self, column: pd.Series) -> pd.Index:
        counts = column.value_counts(sort=False)
        counts = _with_one_spelling(counts[counts > 0])
        if len(counts) > np.clip(len(column) / 2, *MANY_CATEGORIES):
            # Much like an id. A category of one row is slow to prepare, and is only memorised.
            counts = counts[counts > 1]
        if not is_category(column.dtype):
            counts = counts.sort_index(key=lambda index: index.map(str))
        if self.max_levels is not None and len(counts) > self.max_levels:
            counts = counts.nlargest(self.max_levels)
        return pd.Index(list(counts.index), dtype=object, tupleize_cols=False)

    def _in_order(self, X: Any) -> pd.DataFrame:
        frame = as_frame(X)
        if isinstance(X, pd.DataFrame) and self.names not in (None, list(frame.columns)):
            used = {position for position, _ in self.sources}
            absent = {i: name for i, name in enumerate(self.names or ()) if name not in frame}
            if missing := [absent[position] for position in sorted(used & absent.keys())]:
                raise ValueError(f"X lacks the columns {missing}, which it had in fit. Add them.")
            frame = frame.reindex(columns=self.names) if absent else frame[self.names]
        check_width(frame, self.width if self._read else len(self.levels))
        return frame


def _values(column: Column, given: pd.Series) -> Any:
    """A few unreadable cells are slips, as in training. More are a change of format."""
    cells = _cells(given, column.name)
    # Which categories there are is for the training rows to say.
    column = replace(column, kind="text") if column.kind == "category" else column
    try:
        values = column.read(cells, context := Context([], from_frame=True))
    except TableError as error:
        raise in_python(error) from None
    if _is_mostly_unread(cells, values, context):
        warnings.warn(context.notes[0], stacklevel=1)
    return values


def _cells(given: pd.Series, name: str) -> pd.Series:
    return tidy(given.set_axis(pd.RangeIndex(len(given), name="row")).rename(name))


def _is_mostly_unread(cells: pd.Series, values: Any, context: Context) -> bool:
    unread = context.notes and pd.DataFrame(values).isna().all(axis=1).sum() - cells.isna().sum()
    return bool(unread and unread > cells.count() / 2)


def _texts_of(values: Any) -> list[str]:
    return [to_text(to_cell(value)) for value in values]


def _with_one_spelling(counts: pd.Series) -> pd.Series:
    """The commonest spelling of a category gets the rows of the others. A blank is no category."""
    texts, sizes = _texts_of(counts.index), counts.to_numpy()
    groups = spellings(texts, sizes)
    if len(groups) == len(texts) and all(texts):
        return counts
    usual = {text: group[0] for group in groups for text in group}
    merged = pd.Series(sizes).groupby([usual[text] for text in texts], sort=False)
    totals, commonest = merged.sum().drop("", errors="ignore"), merged.idxmax()
    return pd.Series(totals.to_numpy(), counts.index[commonest[totals.index].to_numpy(int)])


def _has_categories(column: pd.Series) -> bool:
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {column.name!r} into two columns.")
    if column.dtype == object:
        return infer_dtype(column) not in NUMBER_KINDS
    return not (is_number(column.dtype) or column.dtype.kind in "mM")


def _encode(column: pd.Series, categories: pd.Index | None, match: Match | None) -> Any:
    if categories is not None:
        codes = _positions_in(categories, column, match)
        return pd.Categorical.from_codes(codes, categories=range(max(len(categories), 1)))
    if column.dtype.kind == "M":
        # In nanoseconds, a date past 2262 would overflow.
        column = column - pd.Timestamp(0, tz=column.dt.tz).as_unit("s")
    if column.dtype.kind == "m":
        column = in_seconds(column)
    # Plain floats are passed on without a copy.
    is_plain = column.dtype in (np.float32, np.float64)
    return overflow_as_missing(column.to_numpy() if is_plain else _as_floats(column))


def _as_floats(column: pd.Series) -> np.ndarray:
    """A blank or a ? makes text of a whole column of numbers."""
    if is_number(column.dtype):
        return column.to_numpy(float, na_value=np.nan)
    cells = _cells(column, str(column.name))
    values = Column(str(column.name), "number").read(cells, context := Context([]))
    if _is_mostly_unread(cells, values, context):
        raise ValueError(f"The column {column.name!r} held numbers in fit. Now {context.notes[0]}")
    return values


def _positions_in(
    categories: pd.Index, column: pd.Series, match: Match | None = None
) -> np.ndarray:
    """-1 for a missing value or an unknown category. `match` finds "Yes" from " YES"."""
    if is_category(column.dtype):
        codes, found = column.array.codes, column.array.categories
    else:
        codes, found = pd.factorize(column)
    found = found.to_numpy(object)
    positions = categories.get_indexer(found)
    if match and len(others := np.intersect1d(np.flatnonzero(positions < 0), pd.unique(codes))):
        positions[others] = match(found[others])
    return spread(positions, codes, -1)


def align_categories(X: Any, dtypes: dict[Any, pd.CategoricalDtype]) -> Any:
    """Give columns the categories that they had in fit, for a library that refuses others."""
    if not (dtypes and isinstance(X, pd.DataFrame)):
        return X
    X = X.copy(deep=False)
    for name, dtype in dtypes.items():
        if name in X and not _is_coded_as(X[name], dtype):
            codes = _positions_in(dtype.categories, X[name])
            X[name] = pd.Categorical.from_codes(codes, dtype=dtype)
    return X


def _is_coded_as(column: pd.Series, dtype: pd.CategoricalDtype) -> bool:
    """Equal dtypes may list their categories in another order."""
    return is_category(column.dtype) and column.dtype.categories.identical(dtype.categories)
