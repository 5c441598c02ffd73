"""Find the copies of a row, and tell them from rows that are equal by chance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hpo.data.frames import as_frame

# Most tables have no two rows alike in one column, or in this many, which saves reading the others.
_FIRST_COLUMNS = 8
# Fewer different rows than these are the cells of a design, and too few to fill the folds.
_FEWEST_ORIGINALS = 20
# Copies come a few at a time.
_FEW_COPIES = 10


def find_copies(X: Any, y: Any) -> np.ndarray | None:
    """Number the rows so that copies share a number. None if there are none."""
    try:
        halves = _hashed_halves(X)
        if halves is None:
            return None
        target = np.zeros_like(halves[0]) if y is None else _hashed(as_frame(y))
    except (TypeError, ValueError):
        # An estimator may take any objects as its rows.
        return None
    codes = pd.factorize(_joined(*halves))[0]
    sizes = np.bincount(codes)
    if not _FEWEST_ORIGINALS <= len(sizes) < len(codes) or not _are_copies(*halves, target):
        return None
    # So large a set is a common answer, such as all blanks, and would fill a fold by itself.
    is_common = sizes[codes] > max(len(codes) / 20, 2 * _FEW_COPIES)
    return np.where(is_common, len(sizes) + np.arange(len(codes)), codes)


def _are_copies(left: np.ndarray, right: np.ndarray, target: np.ndarray) -> bool:
    """A few columns of a few values give equal rows by chance. New rows will then equal old ones
    too, so to keep them together would make the score too low. Two of three signs rule that out.
    """
    rows, count = _joined(left, right), len(left)
    shuffled = np.random.default_rng(0).permutation(count)
    originals = _distinct(rows)
    sizes = np.bincount(pd.factorize(_joined(rows, target))[0])
    # Halves, rather than single columns, keep most of what the columns have to do with each other.
    by_chance = count - _distinct(_joined(left, right[shuffled]))
    is_unlikely = by_chance < (count - originals) / 4
    conflicts_by_chance = _distinct(_joined(rows, target[shuffled])) - originals
    targets_agree = len(sizes) - originals < conflicts_by_chance / 3
    are_few = count <= _FEW_COPIES * originals
    # Chance does not repeat a whole table either.
    return sum([is_unlikely, targets_agree, are_few]) >= 2 or bool(np.gcd.reduce(sizes) > 1)


def _hashed_halves(X: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """For each row, a hash of its first columns and one of the rest. None if all rows differ."""
    if sparse.issparse(X):
        X = X.tocsr()
        # The hash of zero is zero, so a stored zero counts as an absent one.
        cells = sparse.csr_array((pd.util.hash_array(X.data), X.indices, X.indptr), X.shape)
        places = np.arange(X.shape[1])
        factors, is_left = pd.util.hash_array(places + 1), places < X.shape[1] // 2
        return cells @ (factors * is_left), cells @ (factors * ~is_left)
    is_array = isinstance(X, np.ndarray)
    frame = pd.DataFrame(X.reshape(len(X), -1), copy=False) if is_array else as_frame(X)
    width = frame.shape[1]
    for step in (max(width, 1), width // _FIRST_COLUMNS + 1):
        if _distinct(_hashed(frame.iloc[:, ::step])) == len(frame):
            return None
    return _hashed(frame.iloc[:, : width // 2]), _hashed(frame.iloc[:, width // 2 :])


def _hashed(frame: pd.DataFrame) -> np.ndarray:
    if frame.empty:
        return np.zeros(len(frame), np.uint64)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(first) + second


def _distinct(hashes: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + bool(len(hashes))
