"""Choose a search's folds, and keep them with its study."""

import copy
import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.multiclass import type_of_target

from hpo.data.dataset import Dataset, Split, count_rows, seeded
from hpo.data.messages import count
from hpo.data.reading import Inference
from hpo.data.splitter import USUAL_FOLDS, Splitter, joined
from hpo.data.ties import Ties
from hpo.store.log import StoreError

# More validation rows than these, in all and of the second most frequent class, hardly change
# which trial wins.
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 12_000, 500
# A fold validates on this many rows, but on at most a fifth of the table and at least a twentieth.
FOLD_ROWS, MOST_PARTS = 20_000, 20
# Time is a reason for fewer folds, but a weaker one below this share of enough rows.
LEAST_SHARE = 1 / 6
# Rows of one group say much the same, so a fold needs this many groups to stand for the others.
FOLD_GROUPS = 100


@dataclass
class Folds:
    """How a table's rows are split.

    Attributes:
        cv: As the user gave it.
        params: The arguments of its `split`, such as the groups.
        reading: Of the columns, if the table has any.
        is_ours: Whether None or a number as `cv` means our folds, and not scikit-learn's.
        may_drop: Whether to run only as many of them as are worth their time. They must then
            be ours, or a list of splits.
        complete_sides: As in `Splitter`.
    """

    data: Dataset
    cv: Any
    params: dict[str, Any]
    seed: int
    reading: Inference | None = None
    is_ours: bool = False
    may_drop: bool = False
    complete_sides: int = 0

    def __post_init__(self) -> None:
        is_number = self.cv is None or isinstance(self.cv, Integral)
        self.is_ours = self.is_ours and is_number and bool(self.data.row_count)
        if not is_number:
            # A generator can be read only once.
            self.cv = check_cv(self.cv)

    @cached_property
    def given(self) -> Any:
        """What `cv` stands for in scikit-learn. A stored study knows its folds by this."""
        splitter = check_cv(self.cv, self.data.rows.y, classifier=self.data.classifies)
        if splitter is self.cv:
            return splitter
        if self.params.get("groups") is None:
            return type(splitter)(splitter.n_splits, shuffle=self.is_ours)
        # scikit-learn would ignore the groups, and the score would leak across them.
        by_group = StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold
        return by_group(splitter.n_splits)

    @cached_property
    def given_splits(self) -> list[Split]:
        return make_splits(self.given, self.data.rows.X, self.data.rows.y, self.params, self.seed)

    def splits(self, choose: Callable[[int, int], int] = max) -> list[Split]:
        """`choose` picks a count, given how many folds are worth having and how many are few."""
        splitter, usual = self._ours[:2] if self.is_ours else (None, self.given_splits)
        groups = splitter.ties.groups if splitter else None
        if not (self.may_drop and has_many_groups(groups, len(usual))):
            return usual
        rows, enough = self.data.row_count, self._enough_rows()
        parts, size = len(usual), float(len(usual[-1][1]))
        if splitter is not None and splitter.ties.times is None:
            parts = max(parts, int(min(rows // max(FOLD_ROWS, enough), _most_parts(splitter))))
            size = rows / parts
        wanted, least = (math.ceil(share * enough / size) for share in (1, LEAST_SHARE))
        kept = choose(min(wanted, len(usual)), min(least, len(usual)))
        if splitter is not None and parts > len(usual):
            smaller = list(islice(splitter.split(np.arange(rows, dtype=np.int32), parts), kept))
            if all(map(splitter.serves, smaller)):
                return smaller
        # Of folds in time order, the last are the most like the final model's task.
        return usual[-kept:]

    def describe(self, splits: list[Split]) -> str:
        if self.is_ours:
            splitter, _, excuse = self._ours
            return f"{splitter.describe(len(splits)).removesuffix('.')}{excuse}."
        name = type(self.given).__name__
        source = "the given splits" if name == "_CVIterableWrapper" else name
        return f"Validation with {source}: {count(len(splits), 'fold')}."

    @cached_property
    def _ours(self) -> tuple[Splitter, list[Split], str]:
        """The splitter, its folds, and what it had to disregard to get any that can be scored."""
        most = check_scalar(USUAL_FOLDS if self.cv is None else self.cv, "cv", Integral, min_val=2)
        rows, ties, excuse = np.arange(self.data.row_count, dtype=np.int32), self._ties(), ""
        X = self.data.rows.X if self.reading is None else self.reading.first_features()
        known = self._classes, self._weights, self.seed, self.complete_sides
        splitter = Splitter.of(X, self.data.rows.y, ties, *known)
        if ties.times is not None:
            if splits := splitter.folds(rows, most):
                return splitter, splits, excuse
            excuse = "; the rows or a class are too scarce to run forwards in time"
        splitter = replace(splitter, ties=ties.without_time())
        if len(splits := splitter.folds(rows, most)) > 1:
            return splitter, splits, excuse
        is_stated = self.params.get("groups") is not None or (
            self.reading is not None and self.reading.stated.group_column is not None
        )
        if splitter.units is not None and not is_stated:
            excuse += "; the rows or a class are too scarce to keep related rows together"
            splitter = replace(splitter, ties=Ties(), copies=None)
            splits = splitter.folds(rows, most)
        # Whether such folds will do is left to the estimator and the metric.
        if len(splits) < 2 and len(splits := list(splitter.split(rows, 2))) < 2:
            found = count(len(rows), "sample") if len(rows) < 2 else "1 group"
            raise ValueError(f"Cross-validation needs two rows and two groups, but X has {found}.")
        return splitter, splits, excuse

    def _ties(self) -> Ties:
        ties = Ties() if self.reading is None else self.reading.ties
        if (groups := self.params.get("groups")) is None:
            return ties
        check_consistent_length(self.data.rows.X, groups := np.ravel(groups))
        codes = pd.factorize(groups, use_na_sentinel=False)[0]
        return ties.with_groups(None, joined(codes, ties.groups))

    @property
    def ties(self) -> Ties | None:
        """Those that our folds heed."""
        return self._ours[0].ties if self.is_ours else None

    @cached_property
    def _classes(self) -> np.ndarray | None:
        """None where there is nothing to stratify by."""
        y = self.data.rows.y
        if self.data.classifies and y is not None and type_of_target(y) in ("binary", "multiclass"):
            return pd.factorize(np.ravel(y))[0]
        return None

    @property
    def _weights(self) -> np.ndarray | None:
        weights = self.data.rows.score_params.get("sample_weight")
        return np.asarray(weights, float) if count_rows(weights) == self.data.row_count else None

    def _enough_rows(self) -> float:
        enough: float = ENOUGH_ROWS
        if (classes := self._classes) is not None and classes.any():
            second = np.sort(np.bincount(classes))[-2]
            enough = max(enough, ENOUGH_OF_A_CLASS * len(classes) / second)
        if (weights := self._weights) is not None and weights.sum() > 0:
            # Uneven weights leave the score to fewer rows (Kish's effective sample size).
            enough *= np.mean(weights**2) / np.mean(weights) ** 2
        return enough


def has_many_groups(groups: np.ndarray | None, folds: int) -> bool:
    """Whether one fold can stand for the others. With no groups, each row is its own."""
    return groups is None or len(pd.unique(groups)) >= FOLD_GROUPS * folds


def _most_parts(splitter: Splitter) -> int:
    """So that each part has enough groups, and every class."""
    limits, units, classes = [MOST_PARTS], splitter.units, splitter.classes
    if units is not None:
        limits.append(len(pd.unique(units)) // FOLD_GROUPS)
    if classes is not None and units is not None:
        limits.append(pd.Series(units).groupby(classes).nunique().min())
    elif classes is not None:
        limits.append(np.bincount(classes).min())
    return min(limits)


def is_unseeded(splitter: Any) -> bool:
    """Whether its folds differ from call to call."""
    shuffles = getattr(splitter, "shuffle", True) and hasattr(splitter, "random_state")
    return shuffles and not isinstance(splitter.random_state, Integral)


def make_splits(splitter: Any, X: Any, y: Any, params: dict[str, Any], seed: int) -> list[Split]:
    if is_unseeded(splitter):
        # A generator inside it would otherwise move on with each fit.
        splitter = copy.deepcopy(splitter)
    with seeded(seed):
        pairs = splitter.split(X, y, **params)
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
