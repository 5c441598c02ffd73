"""Questions about a table, and conversions that learn nothing from it."""

from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy import sparse

NUMBER_KINDS = ("floating", "integer", "mixed-integer-float", "decimal")
LARGEST = np.finfo(np.float32).max
#: A converted frame notes under this key of its `attrs` what its source held besides numbers.
CONVERTED = "hpo.converted"


def is_number(dtype: Any) -> bool:
    return bool(is_numeric_dtype(dtype)) and dtype.kind != "c"


def is_category(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype)


def category_codes(frame: pd.DataFrame) -> pd.DataFrame:
    """Categories of integers as plain numbers."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), float))


def as_matrix(frame: pd.DataFrame) -> np.ndarray:
    """Numbers and the codes of categories, in single precision. What is missing is NaN."""
    matrix = np.empty(frame.shape, np.float32, order="F")
    for values, (_, column) in zip(matrix.T, frame.items(), strict=True):
        if is_category(column.dtype):
            values[:] = np.where(column.array.codes < 0, np.nan, column.array.codes)
        else:
            values[:] = column.to_numpy()
    return matrix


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


def has_infinity(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return bool(np.isinf(X.select_dtypes("floating")).any(axis=None))
    return isinstance(X, np.ndarray) and X.dtype.kind == "f" and bool(np.isinf(X).any())


def overflow_as_missing(values: Any) -> Any:
    """Infinity becomes a missing value, as does what single precision would make infinite."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "f"):
        return values
    overflows = (values > LARGEST) | (values < -LARGEST)
    return np.where(overflows, np.nan, values) if overflows.any() else values


def check_width(X: Any, width: int) -> None:
    if X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} features, but had {width} in fit.")


def as_csr(X: Any) -> sparse.csr_matrix:
    """The sparse form that every library takes. Infinity becomes missing, as in other tables."""
    matrix = sparse.csr_matrix(X if sparse.issparse(X) else np.asarray(X, dtype=float))
    is_float = matrix.dtype.kind == "f"
    values = overflow_as_missing(matrix.data) if is_float else matrix.data.astype(np.float32)
    # Building it anew picks 32-bit indices where they will do.
    matrix = sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)
    if not (matrix.has_canonical_format and values.all()):
        # XGBoost would tell a stored zero from an absent one.
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def as_frame(X: Any) -> pd.DataFrame:
    X = X.toarray() if sparse.issparse(X) else as_pandas(X)
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False).infer_objects()


def column_names(X: Any) -> list[Any]:
    """Empty for a table without names."""
    if isinstance(X, pd.DataFrame):
        return list(X.columns)
    return nw.from_native(X).columns if is_foreign(X) and len(X.shape) == 2 else []


def in_column_order(X: Any, names: Iterable[Any]) -> Any:
    """A frame that has just these columns, in this order. Anything else stays as it is."""
    names, given = list(names), column_names(X)
    is_shuffled = names != given and len(names) == len(given) and set(names) == set(given)
    return nw.from_native(X)[:, [*map(given.index, names)]].to_native() if is_shuffled else X


def is_foreign(data: Any) -> bool:
    """Whether it is a polars frame, lazy frame or series, or a pyarrow table."""
    kinds = nw.dependencies
    is_frame = kinds.is_polars_dataframe(data) or kinds.is_polars_lazyframe(data)
    return is_frame or kinds.is_polars_series(data) or kinds.is_pyarrow_table(data)


def collected(data: Any) -> Any:
    """The result of a lazy frame's query. Anything else stays as it is."""
    return data.collect() if nw.dependencies.is_polars_lazyframe(data) else data


def as_pandas(data: Any) -> Any:
    """A frame or series of another library as that of pandas. Anything else stays as it is.

    polars' own `to_pandas` needs pyarrow, turns flags with nulls into objects, and orders
    categories by what the process happened to read first.
    """
    if not is_foreign(data):
        return data
    data = nw.from_native(collected(data), allow_series=True)
    if isinstance(data, nw.Series):
        return _as_series(data)
    frame = pd.DataFrame({column.name: _as_series(column) for column in data.iter_columns()})
    frame.attrs[CONVERTED] = sorted({*map(_kind, data.schema.dtypes())} - {"numbers"})
    return frame


def _kind(dtype: Any) -> str:
    if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean:
        return "numbers"
    if isinstance(dtype, nw.Enum):
        return "enums"
    return "categories" if isinstance(dtype, nw.Categorical) else "others"


def _as_series(column: nw.Series[Any]) -> pd.Series:
    dtype, name = column.dtype, column.name or None
    if isinstance(dtype, nw.Enum | nw.Categorical):
        order = list(dtype.categories) if isinstance(dtype, nw.Enum) else None
        return pd.Series(pd.Categorical(column.to_list(), order, order is not None), name=name)
    if dtype == nw.Boolean and column.null_count():
        return pd.Series(column.to_list(), dtype="boolean", name=name)
    if dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object, name=name)
    is_beyond_numpy = dtype in (nw.Decimal, nw.Int128)
    values = pd.Series((column.cast(nw.Float64) if is_beyond_numpy else column).to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        values = pd.to_datetime(values, utc=True).dt.tz_convert(dtype.time_zone)
    return values.rename(name)
