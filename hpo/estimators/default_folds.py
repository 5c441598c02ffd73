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

from hpo.evaluation.dataset import Dataset, Split

# More validation rows than these, in all and of the second most frequent class, hardly change
# which trial wins.
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 12_000, 500
# A fold validates on this many rows, but on at most a fifth of the table and at least a twentieth.
FOLD_ROWS, MOST_PARTS = 20_000, 20
# Folds are given up until the budget buys the first number of trials, or, once they would
# validate on less than this share of enough, the second.
MANY_TRIALS, FEW_TRIALS, LEAST_SHARE = 8, 4, 1 / 6
# Balancing the classes takes a pass in Python for each group, and so many balance themselves.
MANY_GROUPS = 5_000


@dataclass(frozen=True)
class FirstFolds:
    splitter: Any
    count: int

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[Split]:
        return islice(self.splitter.split(X, y, groups), self.count)


def fewer_folds(data: Dataset, folds: int, groups: Any, fits: float) -> FirstFolds | None:
    """None if all of the usual `folds` are worth running. The budget buys about so many `fits`."""
    rows, counts = data.row_count, _class_counts(data)
    second_class = counts[1] / rows if len(counts) > 1 else 1
    enough = max(ENOUGH_ROWS, ENOUGH_OF_A_CLASS / second_class)
    group_count = rows if groups is None else len(pd.unique(np.ravel(groups)))
    # Every fold must have each class on both sides, wherever the usual ones would.
    limits = [rows // max(FOLD_ROWS, enough), MOST_PARTS, group_count // 100, *counts[-1:]]
    parts = int(max(min(limits), folds))
    wanted, least = (math.ceil(share * enough * parts / rows) for share in (1, LEAST_SHARE))
    if groups is not None and group_count < 100 * folds:
        # Rows of one group say much the same, so few groups are little evidence.
        wanted = least = folds
    count = max(min(wanted, fits / MANY_TRIALS), min(least, fits / FEW_TRIALS), 1)
    if count >= folds:
        return None
    kind: Any = StratifiedKFold if counts else KFold
    if groups is not None:
        needs_balancing = counts and (group_count < MANY_GROUPS or counts[-1] < 50 * parts)
        kind = StratifiedGroupKFold if needs_balancing else GroupKFold
    # One block of a sorted table would be no fair sample of it.
    return FirstFolds(kind(parts, shuffle=True), int(count))


def _class_counts(data: Dataset) -> list[int]:
    """Largest first. Empty where there is nothing to stratify by."""
    y = data.rows.y
    if not data.classifies or y is None or type_of_target(y) not in ("binary", "multiclass"):
        return []
    return pd.Series(np.ravel(y)).value_counts().tolist()
