"""Turn any table into columns of numbers and categories, with names that the library takes."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy import sparse

# Levels are many if they outnumber half the rows, taken within these bounds.
MANY_LEVELS = (20, 1000)
NUMBER_KINDS = ("floating", "integer", "mixed-integer-float", "decimal")
LARGEST = np.finfo(np.float32).max


def is_number(dtype: Any) -> bool:
    return bool(is_numeric_dtype(dtype)) and dtype.kind != "c"


def is_category(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype)


def category_codes(frame: pd.DataFrame) -> pd.DataFrame:
    """Categories of integers as plain numbers."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), float))


def in_single_precision(frame: pd.DataFrame, rows: Any = slice(None)) -> pd.DataFrame:
    """Those rows, without ever holding them all in double precision."""
    columns = {}
    for position, (_, column) in enumerate(frame.items()):
        dtype = np.float32 if column.dtype == float else column.dtype
        columns[position] = pd.Series(column.array[rows], dtype=dtype, copy=False)
    return pd.DataFrame(columns, copy=False).set_axis(frame.columns, axis=1)


def positions(selection: Any, names: pd.Index) -> set[int]:
    """The columns that a list of names, of positions or of flags picks out."""
    chosen = [] if selection is None else list(selection)
    if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
        return set(np.flatnonzero(chosen).tolist())
    labels = [str(name) for name in names]
    if unknown := [item for item in chosen if isinstance(item, str) and item not in labels]:
        raise ValueError(
            f"The estimator names {unknown} as categories, but its input has no such columns. "
            "Correct the names, or leave the setting out: text columns are found anyway."
        )
    return {labels.index(item) if isinstance(item, str) else int(item) for item in chosen}


def has_text(X: Any) -> bool:
    """For input that is not a DataFrame."""
    if not isinstance(X, np.ndarray | list):
        return False
    values = np.asarray(X)
    if values.dtype == object:
        is_mixed = infer_dtype(values.ravel()) not in NUMBER_KINDS
        return is_mixed and any(isinstance(value, str) for value in values.flat)
    return values.dtype.kind in "US"


def most_levels(X: Any) -> int:
    columns = X.items() if isinstance(X, pd.DataFrame) else ()
    return max((column.nunique() for _, column in columns if _has_levels(column)), default=0)


def has_infinity(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return bool(np.isinf(X.select_dtypes("floating")).any(axis=None))
    return isinstance(X, np.ndarray) and X.dtype.kind == "f" and bool(np.isinf(X).any())


def overflow_as_gaps(values: Any) -> Any:
    """Infinity becomes a gap, and so does what single precision would turn into infinity."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "f"):
        return values
    overflows = (values > LARGEST) | (values < -LARGEST)
    return np.where(overflows, np.nan, values) if overflows.any() else values


def check_width(X: Any, width: int) -> None:
    if X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} features, but had {width} in fit.")


class ColumnEncoder:
    """Learns the levels of text columns from training rows. An unseen level becomes missing.

    So does infinity. The columns at the positions `categories` have levels even if they hold
    numbers. Unless `keeps_names`, the result's columns are f0, f1, ...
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
            self._levels(column) if position in self.categories or _has_levels(column) else None
            for position, (_, column) in enumerate(as_frame(X).items())
        ]
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        pairs = zip(self._in_order(X).items(), self.levels, strict=True)
        columns = [_encode(column, levels) for (_, column), levels in pairs]
        names = [f"f{index}" for index in range(len(columns))]
        if self.keeps_names and self.names is not None:
            names = [str(name) for name in self.names]
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)

    def _levels(self, column: pd.Series) -> pd.Index:
        counts = column.value_counts(sort=False)
        counts = counts[counts > 0]
        if len(counts) > np.clip(len(column) / 2, *MANY_LEVELS):
            # Much like an id. A level of one row is slow to prepare, and can only be memorised.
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


def as_csr(X: Any) -> sparse.csr_matrix:
    """The sparse form that every library takes. Infinity becomes a gap, as in other tables."""
    matrix = sparse.csr_matrix(X if sparse.issparse(X) else np.asarray(X, dtype=float))
    is_float = matrix.dtype.kind == "f"
    values = overflow_as_gaps(matrix.data) if is_float else matrix.data.astype(np.float32)
    # Building it anew picks 32-bit indices where they will do.
    matrix = sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)
    if not (matrix.has_canonical_format and values.all()):
        # XGBoost would tell a stored zero from an absent one.
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def as_frame(X: Any) -> pd.DataFrame:
    X = X.toarray() if sparse.issparse(X) else X
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False).infer_objects()


def _has_levels(column: pd.Series) -> bool:
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {column.name!r} into two columns.")
    if column.dtype == object:
        return infer_dtype(column) not in NUMBER_KINDS
    return not (is_number(column.dtype) or column.dtype.kind in "mM")


def _encode(column: pd.Series, levels: pd.Index | None) -> Any:
    if levels is not None:
        codes = _positions_in(levels, column)
        return pd.Categorical.from_codes(codes, categories=range(max(len(levels), 1)))
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        # Plain floats are passed on without a copy.
        is_plain = column.dtype in (np.float32, np.float64)
        numbers = column.to_numpy() if is_plain else _as_floats(column)
    except ValueError as error:
        raise ValueError(f"The column {column.name!r} held numbers in fit. Now: {error}") from error
    return overflow_as_gaps(numbers)


def _as_floats(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column).to_numpy(float, na_value=np.nan)


def _positions_in(levels: pd.Index, column: pd.Series) -> np.ndarray:
    """-1 for a gap or an unknown level."""
    if is_category(column.dtype):
        codes, found = column.array.codes, column.array.categories
    else:
        codes, found = pd.factorize(column.array)
    return np.append(levels.get_indexer(found.to_numpy(object)), -1)[codes]


def align_categories(X: Any, dtypes: dict[Any, pd.CategoricalDtype]) -> Any:
    """Give category columns the levels that they had in fit, for a library that refuses others."""
    if not (dtypes and isinstance(X, pd.DataFrame)):
        return X
    X = X.copy(deep=False)
    for name, dtype in dtypes.items():
        if name in X and not _has_levels_of(X[name], dtype):
            codes = _positions_in(dtype.categories, X[name])
            X[name] = pd.Categorical.from_codes(codes, dtype=dtype)
    return X


def _has_levels_of(column: pd.Series, dtype: pd.CategoricalDtype) -> bool:
    """Equal dtypes may list their levels in another order."""
    return is_category(column.dtype) and column.dtype.categories.identical(dtype.categories)
