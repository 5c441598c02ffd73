"""Turn any table into columns of numbers and categories, with names that the library takes."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from hpo.data.frames import (
    NUMBER_KINDS,
    as_frame,
    check_width,
    is_category,
    is_number,
    overflow_as_missing,
)

# Categories are many if they outnumber half the rows, taken within these bounds.
MANY_CATEGORIES = (20, 1000)


def most_categories(X: Any) -> int:
    columns = X.items() if isinstance(X, pd.DataFrame) else ()
    return max((column.nunique() for _, column in columns if _has_categories(column)), default=0)


class ColumnEncoder:
    """Learns the categories of text columns from training rows. An unseen one becomes missing.

    So does infinity. The columns at the positions `categories` count as text even if they hold
    numbers. Unless `keeps_names`, the result's columns are f0, f1, ...
    Saved models hold its attributes, so `levels` (each column's categories) keeps that name.
    """

    def __init__(
        self,
        max_levels: int | None = None,
        categories: Collection[int] = (),
        keeps_names: bool = False,
    ) -> None:
        self.max_levels, self.categories, self.keeps_names = max_levels, categories, keeps_names

    def fit(self, X: Any) -> Self:
        self.names = list(X.columns) if isinstance(X, pd.DataFrame) else None
        self.levels = [
            self._categories(column)
            if position in self.categories or _has_categories(column)
            else None
            for position, (_, column) in enumerate(as_frame(X).items())
        ]
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        pairs = zip(self._in_order(X).items(), self.levels, strict=True)
        columns = [_encode(column, known) for (_, column), known in pairs]
        names = [f"f{index}" for index in range(len(columns))]
        if self.keeps_names and self.names is not None:
            names = [str(name) for name in self.names]
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)

    def _categories(self, column: pd.Series) -> pd.Index:
        counts = column.value_counts(sort=False)
        counts = counts[counts > 0]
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
            if missing := [name for name in self.names or () if name not in frame]:
                raise ValueError(f"X lacks the columns {missing}, which it had in fit. Add them.")
            frame = frame[self.names]
        check_width(frame, len(self.levels))
        return frame


def _has_categories(column: pd.Series) -> bool:
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {column.name!r} into two columns.")
    if column.dtype == object:
        return infer_dtype(column) not in NUMBER_KINDS
    return not (is_number(column.dtype) or column.dtype.kind in "mM")


def _encode(column: pd.Series, categories: pd.Index | None) -> Any:
    if categories is not None:
        codes = _positions_in(categories, column)
        return pd.Categorical.from_codes(codes, categories=range(max(len(categories), 1)))
    if column.dtype.kind == "M":
        # In nanoseconds, a date past 2262 would overflow.
        column = column - pd.Timestamp(0, tz=column.dt.tz).as_unit("s")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        # Plain floats are passed on without a copy.
        is_plain = column.dtype in (np.float32, np.float64)
        numbers = column.to_numpy() if is_plain else _as_floats(column)
    except ValueError as error:
        raise ValueError(f"The column {column.name!r} held numbers in fit. Now: {error}") from error
    return overflow_as_missing(numbers)


def _as_floats(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column).to_numpy(float, na_value=np.nan)


def _positions_in(categories: pd.Index, column: pd.Series) -> np.ndarray:
    """-1 for a missing value or an unknown category."""
    if is_category(column.dtype):
        codes, found = column.array.codes, column.array.categories
    else:
        codes, found = pd.factorize(column)
    return np.append(categories.get_indexer(found.to_numpy(object)), -1)[codes]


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
