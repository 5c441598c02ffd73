"""Hash tables and plain values, alike in every process."""

import hashlib
import sys
from typing import Any

import numpy as np

from hpo_spaces.plain import label_of


def digest_data(value: Any) -> str:
    """Reads a table a column at a time, without turning its cells into text."""
    hasher = hashlib.sha256()
    _feed(hasher, value)
    return hasher.hexdigest()[:12]


def _feed(hasher: Any, value: Any) -> None:
    # If pandas has not been imported, the value is none of its tables.
    pd = sys.modules.get("pandas")
    if pd and isinstance(value, pd.DataFrame):
        hasher.update(repr(list(value.columns)).encode())
        for _, column in value.items():
            # Boosters split on a category of numbers otherwise than on the numbers.
            hasher.update(b"category" if column.dtype == "category" else b"")
            _feed(hasher, column)
    elif hasattr(value, "tocsr"):
        rows = value.tocsr()
        _feed(hasher, [rows.data, rows.indices, rows.indptr, rows.shape])
    elif hasattr(value, "__array__") and not (array := np.asarray(value)).dtype.hasobject:
        hasher.update(f"{array.dtype} {array.shape}".encode())
        hasher.update(np.ascontiguousarray(array).view(np.uint8))
    elif pd and isinstance(value, pd.Series) and value.dtype != object:
        _feed(hasher, pd.util.hash_pandas_object(value, index=False).to_numpy())
    elif isinstance(value, dict):
        _feed(hasher, sorted(value.items(), key=lambda pair: label_of(pair[0])))
    elif isinstance(value, list | tuple):
        hasher.update(f"[{len(value)}".encode())
        for item in value:
            _feed(hasher, item)
    else:
        hasher.update(f"{label_of(value)},".encode(errors="replace"))
