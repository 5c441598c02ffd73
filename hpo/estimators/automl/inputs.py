"""Check the table and the target."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from hpo.data.frames import as_csr, as_pandas


def checked_table(X: Any) -> Any:
    X = as_pandas(X)
    if sparse.issparse(X):
        X = as_csr(X) if X.ndim == 2 else X
    elif not isinstance(X, pd.DataFrame):
        # A list may mix text and numbers, which NumPy would make all text.
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X must be a table with rows and columns, but has shape {X.shape}. "
            "For a single column, pass a DataFrame or X.reshape(-1, 1)."
        )
    return X


def checked_weights(weights: Any) -> np.ndarray:
    weights = np.asarray(weights, dtype=float)
    if weights.ndim != 1 or not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must hold one finite number a row, none of them negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be above zero.")
    return weights


def checked_target(y: Any, classifies: bool) -> np.ndarray:
    if y is None:
        raise ValueError("AutoML requires y to be passed, but the target y is None.")
    y = column_or_1d(np.asarray(as_pandas(y)), warn=True)
    if y.dtype == object:
        y = np.asarray(pd.Series(y).infer_objects())
    if pd.isna(y).any():
        # The check that all estimators share reports these.
        return y
    if not classifies:
        if y.dtype.kind not in "biuf":
            raise ValueError("y does not hold numbers. For labels, use AutoMLClassifier.")
        return y.astype(float)
    if y.dtype.kind == "f" and (y != y.round()).any():
        raise ValueError("y holds continuous numbers, not labels. Use AutoMLRegressor.")
    if len({type(label) for label in pd.unique(y)}) > 1:
        raise ValueError("y mixes labels of several types. Make them all text: y.astype(str).")
    if len(pd.unique(y)) < 2:
        raise ValueError("y holds only one class. A classifier needs at least two.")
    return y
