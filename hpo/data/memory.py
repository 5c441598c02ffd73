"""Keep down what the copies of a large table cost."""

import ctypes
import sys
from typing import Any

import numpy as np
import pandas as pd

from hpo.data.frames import in_single_precision

BLOCK_ROWS = 4096


def take_in_single_precision(X: Any, rows: np.ndarray) -> Any:
    """Those rows, without ever holding them all in double precision."""
    # Imported late, since reading a table does not need scikit-learn.
    from sklearn.utils import _safe_indexing

    if isinstance(X, pd.DataFrame):
        return in_single_precision(X, rows)
    if not isinstance(X, np.ndarray) or X.dtype != np.float64:
        return _safe_indexing(X, rows)
    single = np.empty((len(rows), *X.shape[1:]), np.float32)
    for start in range(0, len(rows), BLOCK_ROWS):
        single[start : start + BLOCK_ROWS] = X[rows[start : start + BLOCK_ROWS]]
    return single


def release_freed_memory() -> None:
    """glibc keeps freed columns for later ones, while the libraries ask for larger blocks.

    So does Arrow, which holds pandas' text.
    """
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
