"""How much validation a table needs, and a time budget can afford, when the user gave no `cv`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils.multiclass import type_of_target

from hpo.data.dataset import Dataset, Split

# More validation rows than these, in all and of the second most frequent class, hardly change
# which trial wins.
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 12_000, 500
# A fold validates on this many rows, but on at most a fifth of the table and at least a twentieth.
FOLD_ROWS, MOST_PARTS = 20_000, 20
# Folds are given up until the budget buys the first number of trials, or, once they would
# validate on less than this share of enough, the second.
MANY_TRIALS, FEW_TRIALS, LEAST_SHARE = 8, 4, 1 / 6
# Rows of one group say much the same, so a fold needs this many groups to stand for the others.
FOLD_GROUPS = 100
# Balancing the classes takes a pass in Python for each group. So many groups balance themselves,
# if a fold can expect the second number of them for each class.
MANY_GROUPS, GROUPS_OF_A_CLASS = 5_000, 50


@dataclass(frozen=True)
class SomeFolds:
    splitter: Any
    count: int

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[Split]:
        # If the rows are in time order, the last folds have the least of their future to learn.
        skipped = 0 if self.splitter.shuffle else self.splitter.n_splits - self.count
        return islice(self.splitter.split(X, y, groups), skipped, skipped + self.count)


def fewer_folds(data: Dataset, usual: Any, groups: Any, fits: float) -> SomeFolds | None:
    """None if all folds of the `usual` splitter are worth running. The budget buys so many `fits`.

    Shuffling what `usual` leaves in order would let a model score by looking up a row's neighbours.
    """
    rows, folds, labels = data.row_count, usual.n_splits, _labels(data)
    unit_count = rows if groups is None else len(pd.unique(np.ravel(groups)))
    if groups is not None and unit_count < FOLD_GROUPS * folds:
        return None
    enough, rarest = _enough_rows(data, labels), _size_of_rarest_class(labels, groups)
    # Every fold must have each class on both sides, wherever the usual ones would.
    limits = rows // max(FOLD_ROWS, enough), MOST_PARTS, unit_count // FOLD_GROUPS, rarest
    parts = int(max(min(limits), folds))
    wanted, least = (math.ceil(share * enough * parts / rows) for share in (1, LEAST_SHARE))
    count = int(max(min(wanted, fits / MANY_TRIALS), min(least, fits / FEW_TRIALS), 1))
    if count >= folds:
        return None
    if groups is None:
        kind = KFold if labels is None else StratifiedKFold
        return SomeFolds(kind(parts, shuffle=usual.shuffle or _is_sorted_by_target(data)), count)
    is_balanced = labels is None or (
        unit_count >= MANY_GROUPS and rarest >= GROUPS_OF_A_CLASS * parts
    )
    return SomeFolds((GroupKFold if is_balanced else StratifiedGroupKFold)(parts), count)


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
