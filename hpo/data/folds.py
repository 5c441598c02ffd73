"""Choose a search's folds, and keep them with its study."""

import copy
import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import (
    GroupKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.multiclass import type_of_target

from hpo.data.dataset import Dataset, Split, count_rows, seeded
from hpo.store.log import StoreError

USUAL_FOLDS = 5
# More validation rows than these, in all and of the second most frequent class, hardly change
# which trial wins.
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 12_000, 500
# A fold validates on this many rows, but on at most a fifth of the table and at least a twentieth.
FOLD_ROWS, MOST_PARTS = 20_000, 20
# Time is a reason for fewer folds, but a weaker one below this share of enough rows.
LEAST_SHARE = 1 / 6
# Rows of one group say much the same, so a fold needs this many groups to stand for the others.
FOLD_GROUPS = 100
# Balancing the classes takes a pass in Python for each group. So many groups balance themselves,
# if a fold can expect the second number of them for each class.
MANY_GROUPS, GROUPS_OF_A_CLASS = 5_000, 50


@dataclass
class Folds:
    """How a table's rows are split.

    Attributes:
        cv: As the user gave it.
        params: The arguments of its `split`, such as the groups.
        shuffles: Whether a number of folds means shuffled ones.
        may_drop: Whether to run only as many of them as are worth their time. `cv` must then
            be None or a list of splits.
    """

    cv: Any
    params: dict[str, Any]
    seed: int
    shuffles: bool = False
    may_drop: bool = False

    def __post_init__(self) -> None:
        if not (self.cv is None or isinstance(self.cv, Integral)):
            # A generator can be read only once.
            self.cv = check_cv(self.cv)

    def splitter(self, data: Dataset) -> Any:
        cv, groups = self.cv, self.params.get("groups")
        if cv is None and self.shuffles:
            cv = _most_folds(data, groups)
        splitter = check_cv(cv, data.rows.y, classifier=data.classifies)
        if not (cv is None or isinstance(cv, Integral)):
            return splitter
        if groups is None:
            return type(splitter)(splitter.n_splits, shuffle=self.shuffles)
        # scikit-learn would ignore the groups, and the score would leak across them.
        by_group = StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold
        return by_group(splitter.n_splits)

    def splits(self, data: Dataset, choose: Callable[[int, int], int] = max) -> list[Split]:
        """`choose` picks a count, given how many folds are worth having and how many are few."""
        splitter, kept = self.splitter(data), slice(None)
        if self.may_drop and data.row_count:
            splitter, kept = self._fewer(data, splitter, choose)
        return make_splits(splitter, data.rows.X, data.rows.y, self.params, self.seed, kept)

    def _fewer(
        self, data: Dataset, usual: Any, choose: Callable[[int, int], int]
    ) -> tuple[Any, slice]:
        groups, labels = self.params.get("groups"), _labels(data)
        rows, folds = data.row_count, usual.get_n_splits()
        units = rows if groups is None else len(pd.unique(np.ravel(groups)))
        enough, rarest = _enough_rows(data, labels), _size_of_rarest_class(labels, groups)
        # Every fold must have each class on both sides, wherever the usual ones would.
        limits = rows // max(FOLD_ROWS, enough), MOST_PARTS, units // FOLD_GROUPS, rarest
        parts = int(max(min(limits), folds)) if self.cv is None else folds
        size = rows / parts if self.cv is None else len(next(usual.split())[1])
        wanted, least = (math.ceil(share * enough / size) for share in (1, LEAST_SHARE))
        if not has_many_groups(groups, folds):
            wanted = least = folds
        count = choose(min(wanted, folds), min(least, folds))
        if count >= folds:
            return usual, slice(None)
        splitter = usual
        if self.cv is None and groups is None:
            # To shuffle what was in order would let a model score by a row's neighbours.
            splitter = type(usual)(parts, shuffle=usual.shuffle or _is_sorted_by_target(data))
        elif self.cv is None:
            is_balanced = units >= MANY_GROUPS and rarest >= GROUPS_OF_A_CLASS * parts
            splitter = (GroupKFold if is_balanced else type(usual))(parts)
        # If the rows are in time order, the last folds have the least of their future to learn.
        skipped = 0 if getattr(splitter, "shuffle", False) else parts - count
        return splitter, slice(skipped, skipped + count)


def has_many_groups(groups: Any, folds: int) -> bool:
    """Whether one fold can stand for the others. With no groups, each row is its own."""
    return groups is None or len(pd.unique(np.ravel(groups))) >= FOLD_GROUPS * folds


def _most_folds(data: Dataset, groups: Any) -> int:
    """Fewer than usual where a fold would otherwise lack a row, a group or a second class."""
    limits = [USUAL_FOLDS, data.row_count]
    if data.classifies:
        limits += pd.Series(data.rows.y).value_counts().head(2).tolist()
    if groups is not None:
        limits.append(len(pd.unique(np.ravel(groups))))
    return max(min(limits), 2)


def _labels(data: Dataset) -> np.ndarray | None:
    """Each row's class as a number. None where there is nothing to stratify by."""
    y = data.rows.y
    if not data.classifies or y is None or type_of_target(y) not in ("binary", "multiclass"):
        return None
    return pd.factorize(np.ravel(y))[0]


def _enough_rows(data: Dataset, labels: np.ndarray | None) -> float:
    enough: float = ENOUGH_ROWS
    if labels is not None and labels.any():
        enough = max(enough, ENOUGH_OF_A_CLASS * len(labels) / np.sort(np.bincount(labels))[-2])
    weights = np.asarray(data.rows.score_params.get("sample_weight", 0), dtype=float)
    if weights.sum() > 0:
        # Uneven weights leave the score to fewer rows (Kish's effective sample size).
        enough *= np.mean(weights**2) / np.mean(weights) ** 2
    return enough


def _size_of_rarest_class(labels: np.ndarray | None, groups: Any) -> float:
    """In groups, if there are any, and else in rows."""
    if labels is None:
        return math.inf
    if groups is None:
        return int(np.bincount(labels).min())
    return int(pd.Series(np.ravel(groups)).groupby(labels).nunique().min())


def _is_sorted_by_target(data: Dataset) -> bool:
    """Its last rows would all lie beyond the range of the training rows."""
    y = data.rows.y
    target = pd.Series(np.ravel(y) if hasattr(y, "shape") else y)
    is_sorted = target.is_monotonic_increasing or target.is_monotonic_decreasing
    return is_sorted and not data.classifies and len(target) == data.row_count


def is_unseeded(splitter: Any) -> bool:
    """Whether its folds differ from call to call."""
    shuffles = getattr(splitter, "shuffle", True) and hasattr(splitter, "random_state")
    return shuffles and not isinstance(splitter.random_state, Integral)


def make_splits(
    splitter: Any, X: Any, y: Any, params: dict[str, Any], seed: int, kept: slice = slice(None)
) -> list[Split]:
    if is_unseeded(splitter):
        # A generator inside it would otherwise move on with each fit.
        splitter = copy.deepcopy(splitter)
    with seeded(seed):
        pairs = islice(splitter.split(X, y, **params), kept.start, kept.stop)
        splits = [(_indices(train), _indices(test)) for train, test in pairs]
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
