"""Permutation importance.

scikit-learn's function takes no time limit, and calls the model once for each column.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

BATCH_CELLS = 2_000_000


def shuffled_scores(
    X: Any,
    score_each: Callable[[list[Any]], list[float]],
    rng: np.random.Generator,
    seconds: float = math.inf,
) -> list[float]:
    """The score with each column shuffled in turn. Empty if `seconds` are too few.

    `score_each` gets several copies of `X` at a time, so that it can predict them in one call.
    """
    (rows, columns), deadline = X.shape, time.perf_counter() + seconds
    scores: list[float] = []
    batches = min(rows * columns**2 // BATCH_CELLS + 1, columns)
    for batch in np.array_split(range(columns), batches):
        if time.perf_counter() > deadline:
            return []
        scores += score_each([_shuffled(X, j, rng.permutation(rows)) for j in batch.tolist()])
    return scores


def _shuffled(X: Any, column: int, order: np.ndarray) -> Any:
    """An array, or a frame of pandas or polars."""
    if not isinstance(X, pd.DataFrame | np.ndarray):
        return X.with_columns(X[:, column].gather(order))
    X = X.copy()
    if isinstance(X, pd.DataFrame):
        X.isetitem(column, X.iloc[:, column].array.take(order))
    else:
        X[:, column] = X[order, column]
    return X
