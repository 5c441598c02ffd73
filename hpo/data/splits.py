"""Make a search's folds once, and keep them with its study."""

import copy
import io
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv

from hpo.data.dataset import Split, count_rows, seeded
from hpo.store.log import StoreError


def splitter_for(cv: Any, y: Any, classifies: bool, groups: Any) -> Any:
    splitter = check_cv(cv, y, classifier=classifies)
    if groups is None or not (cv is None or isinstance(cv, Integral)):
        return splitter
    # scikit-learn would ignore the groups, and the score would leak across them.
    by_group = StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold
    return by_group(splitter.n_splits)


def is_unseeded(splitter: Any) -> bool:
    """Whether its folds differ from call to call."""
    shuffles = getattr(splitter, "shuffle", True) and hasattr(splitter, "random_state")
    return shuffles and not isinstance(splitter.random_state, Integral)


def make_splits(splitter: Any, X: Any, y: Any, params: dict[str, Any], seed: int) -> list[Split]:
    if is_unseeded(splitter):
        # A generator inside it would otherwise move on with each fit.
        splitter = copy.deepcopy(splitter)
    with seeded(seed):
        splits = [
            (_indices(train), _indices(test)) for train, test in splitter.split(X, y, **params)
        ]
    if not splits:
        raise ValueError("cv gave no folds. A generator can be read only once: pass a list of it.")
    count = count_rows(X)
    for rows in (rows for split in splits for rows in split):
        if count and len(rows) and not -count <= rows.min() <= rows.max() < count:
            raise ValueError(
                f"cv names rows from {rows.min()} to {rows.max()}, but X has {count}. Give "
                "positions, not the labels of an index."
            )
    return splits


def _indices(rows: Any) -> np.ndarray:
    rows = np.asarray(rows)
    return (np.flatnonzero(rows) if rows.dtype == bool else rows).astype(np.int32)


def pack(splits: list[Split]) -> bytes:
    buffer = io.BytesIO()
    # Differences of sorted indices are nearly all 1, and compress to almost nothing.
    np.savez_compressed(buffer, *(np.diff(rows, prepend=0) for split in splits for rows in split))
    return buffer.getvalue()


def unpack(content: bytes) -> list[Split]:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            sides = [_indices(arrays[f"arr_{index}"].cumsum()) for index in range(len(arrays))]
    except Exception as error:
        raise StoreError(
            "The folds in this store are damaged. Restore it from a copy, or name another store."
        ) from error
    return list(zip(sides[::2], sides[1::2], strict=True))
