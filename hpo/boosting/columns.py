"""Turn any table into columns of numbers and categories, with names that every library takes."""

from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype


def is_number(dtype: Any) -> bool:
    return bool(is_numeric_dtype(dtype)) and dtype.kind != "c"


def has_text(X: Any) -> bool:
    """For input that is not a DataFrame."""
    if not isinstance(X, np.ndarray | list):
        return False
    values = np.asarray(X)
    if values.dtype == object:
        return infer_dtype(values.ravel()) in ("string", "mixed", "mixed-integer")
    return values.dtype.kind in "US"


class ColumnEncoder:
    """Learns the levels of text columns from training rows. An unseen level becomes missing."""

    def __init__(self, max_levels: int | None = None) -> None:
        self.max_levels = max_levels

    def fit(self, X: Any) -> Self:
        frame = _as_frame(X)
        self.names = list(X.columns) if isinstance(X, pd.DataFrame) else None
        self.levels = [self._levels(column) for _, column in frame.items()]
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        frame = self._in_order(X)
        pairs = zip(frame.items(), self.levels, strict=True)
        columns = [_encode(column, levels) for (_, column), levels in pairs]
        return pd.DataFrame({f"f{index}": values for index, values in enumerate(columns)})

    def _levels(self, column: pd.Series) -> pd.Index | None:
        if is_number(column.dtype) or column.dtype.kind in "mM":
            return None
        counts = column.value_counts(sort=False)
        counts = counts[counts > 0]
        if column.dtype == object and infer_dtype(column) in ("floating", "integer", "decimal"):
            return None
        if not isinstance(column.dtype, pd.CategoricalDtype):
            counts = counts.sort_index(key=lambda index: index.map(str))
        if self.max_levels is not None and len(counts) > self.max_levels:
            counts = counts.nlargest(self.max_levels)
        return pd.Index(list(counts.index), dtype=object, tupleize_cols=False)

    def _in_order(self, X: Any) -> pd.DataFrame:
        frame = _as_frame(X)
        if isinstance(X, pd.DataFrame) and self.names not in (None, list(frame.columns)):
            if missing := [name for name in self.names or () if name not in frame]:
                raise ValueError(f"X lacks the columns {missing}, which it had in fit. Add them.")
            frame = frame[self.names]
        if frame.shape[1] != len(self.levels):
            raise ValueError(f"X has {frame.shape[1]} features, but had {len(self.levels)} in fit.")
        return frame


def _as_frame(X: Any) -> pd.DataFrame:
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).infer_objects()


def _encode(column: pd.Series, levels: pd.Index | None) -> Any:
    if levels is not None:
        codes = levels.get_indexer(column.to_numpy(object))
        return pd.Categorical.from_codes(codes, categories=range(max(len(levels), 1)))
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        return pd.to_numeric(column).to_numpy(float, na_value=np.nan)
    except ValueError as error:
        raise ValueError(f"The column {column.name!r} held numbers in fit. Now: {error}") from error


def align_categories(X: Any, dtypes: dict[Any, pd.CategoricalDtype]) -> Any:
    """Give category columns the levels that they had in fit, for a library that refuses others."""
    if not (dtypes and isinstance(X, pd.DataFrame)):
        return X
    X = X.copy(deep=False)
    for name, dtype in dtypes.items():
        if name in X:
            codes = dtype.categories.get_indexer(X[name].to_numpy(object))
            X[name] = pd.Categorical.from_codes(codes, dtype=dtype)
    return X
