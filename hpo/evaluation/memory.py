"""Keep down what the copies of a large table cost."""

import ctypes
import sys
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

BLOCK_ROWS = 4096


def take_in_single_precision(X: Any, rows: np.ndarray) -> Any:
    """Those rows, without ever holding them all in double precision."""
    if isinstance(X, pd.DataFrame):
        columns = {at: _narrowed(column, rows) for at, (_, column) in enumerate(X.items())}
        return pd.DataFrame(columns, copy=False).set_axis(X.columns, axis=1)
    if not isinstance(X, np.ndarray) or X.dtype != np.float64:
        return _safe_indexing(X, rows)
    single = np.empty((len(rows), *X.shape[1:]), np.float32)
    for start in range(0, len(rows), BLOCK_ROWS):
        single[start : start + BLOCK_ROWS] = X[rows[start : start + BLOCK_ROWS]]
    return single


def _narrowed(column: pd.Series, rows: np.ndarray) -> pd.Series:
    dtype = np.float32 if column.dtype == np.float64 else column.dtype
    return pd.Series(column.array.take(rows), dtype=dtype, copy=False)


def release_freed_memory() -> None:
    """glibc keeps freed columns for later ones, while the libraries ask for larger blocks."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
