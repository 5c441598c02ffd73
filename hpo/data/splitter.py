"""Our own way to split rows, for the folds of every search and for the held-back rows."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from hpo.data.blocks import dealt
from hpo.data.copies import find_copies
from hpo.data.dataset import Split
from hpo.data.messages import count
from hpo.data.ties import Ties

USUAL_FOLDS = 5
# Up to this many groups are balanced one by one, in Python. More of them balance themselves.
FEW_GROUPS = 200
# Of the groups with rows on both sides of a point in time, the share that is tested.
TESTED_GROUPS = 0.25
# Few groups differ in size, so of several draws the one nearest to the share is held back.
GROUP_DRAWS = 20


@dataclass(frozen=True, eq=False)
class Splitter:
    """Its splits name rows in ascending order, and follow from the seed and these alone.

    Attributes:
        copies: A number that the copies of a row share.
        classes: Each row's class, as a number from 0.
        complete_sides: On how many sides a fold needs every class: none, in training, or both.
    """

    ties: Ties
    copies: np.ndarray | None
    classes: np.ndarray | None
    weights: np.ndarray | None
    seed: int
    complete_sides: int = 0

    @classmethod
    def of(cls, X: Any, y: Any, ties: Ties, *others: Any) -> Self:
        """Finds the copies. A table that has been read comes as a dict, a feature for each column.

        So the parts of a date count as one column. `others` are the attributes after `copies`.
        """
        if isinstance(X, dict):
            # A copy may have been entered at another time.
            X = pd.DataFrame({n: X[n] for n in X if n not in ties.time_columns}, copy=False)
        return cls(ties, find_copies(X, y), *others)

    @cached_property
    def units(self) -> np.ndarray | None:
        """A number for the rows that stay together. In time, each fold sees to its copies."""
        return joined(self.ties.groups, self.copies if self.ties.times is None else None)

    def hold_back(self, rows: np.ndarray, share: float) -> Split:
        if self.ties.times is not None:
            start = _cuts(self._times(rows), [1 - share])
            return self._at_time(rows, start[0], np.inf) if start else (rows, rows[:0])
        units, strata = self._units_and_strata(rows)
        rng, sizes = np.random.default_rng([self.seed, 1]), np.bincount(strata)
        # Every stratum keeps a unit for training.
        wanted = np.minimum(np.diff(np.ceil(sizes.cumsum() * share - 1e-9), prepend=0), sizes - 1)

        def draw() -> np.ndarray:
            order = dealt(len(strata), max(round(1 / share), 2), rng)
            places = pd.Series(order).groupby(strata[order]).cumcount().to_numpy()
            return np.isin(units, order[places < wanted[strata[order]]])

        draws = [draw() for _ in range(GROUP_DRAWS if len(strata) <= FEW_GROUPS else 1)]
        held = min(draws, key=lambda held: abs(held.mean() - share))
        if self.classes is not None:
            is_lost = ~np.isin(self.classes[rows], self.classes[rows][~held])
            held &= ~np.isin(units, units[is_lost])
        return rows[~held], rows[held]

    def folds(self, rows: np.ndarray, most: int, ranks: bool = True) -> list[Split]:
        """As many as can all be scored, or else those of `most` that can. Unless the metric
        `ranks` rows, that last resort may test a single class."""
        if self.classes is not None:
            second = np.sort(np.bincount(self.classes[rows], minlength=2))[-2]
            most = min(most, max(int(second), 2))
        for parts in range(most, 1, -1):
            splits = list(self.split(rows, parts))
            if len(splits) > 1 and all(map(self.serves, splits)):
                return splits
        return [split for split in self.split(rows, most) if self.serves(split, ranks)]

    def split(self, rows: np.ndarray, parts: int) -> Iterator[Split]:
        """At most `parts` folds. Those in time come from the earliest to the latest."""
        if self.ties.times is not None:
            # Training starts with half of the rows: shorter histories favour other settings.
            # Looking three times as far ahead gave truer scores on six series, but 4% worse models.
            starts = _cuts(self._times(rows), list(np.linspace(0.5, 1, parts + 1)[:-1]))
            yield from (self._at_time(rows, *span) for span in pairwise([*starts, np.inf]))
            return
        units, strata = self._units_and_strata(rows)
        if (parts := min(parts, len(strata))) < 2:
            return
        order = dealt(len(strata), parts, np.random.default_rng(self.seed))
        stratifies = self.classes is not None and np.bincount(strata).max() >= parts
        # A class that cannot reach every fold is for `serves` to judge.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            if self.ties.groups is not None and len(strata) <= FEW_GROUPS:
                by_group = (StratifiedGroupKFold if stratifies else GroupKFold)(parts)
                labels = None if self.classes is None else self.classes[rows]
                tests = [units[test] for _, test in by_group.split(rows, labels, order[units])]
            else:
                in_order = (StratifiedKFold if stratifies else KFold)(parts)
                tests = [order[test] for _, test in in_order.split(order, strata[order])]
        for test in tests:
            is_tested = np.isin(units, test, kind="table")
            yield rows[~is_tested], rows[is_tested]

    def serves(self, split: Split, ranks: bool = True) -> bool:
        """Whether a model can be fitted on one side and scored on the other."""
        train, test = (s if self.weights is None else s[self.weights[s] > 0] for s in split)
        # R² needs two rows, which a short span of time may lack.
        if not len(train) or len(test) < (2 if ranks and self.ties.times is not None else 1):
            return False
        if self.classes is None:
            return True
        sizes = np.bincount(self.classes)
        learnt, tested = (np.bincount(self.classes[s], minlength=len(sizes)) for s in (train, test))
        # No more is asked than stratified folds would give.
        lacking = [sizes[learnt == 0] > 1, sizes[tested == 0] >= USUAL_FOLDS][: self.complete_sides]
        has_two = np.count_nonzero(learnt) > 1 and np.count_nonzero(tested) > ranks
        return bool(has_two) and not any(side.any() for side in lacking)

    def describe(self, folds: int, held_back: Split | None = None) -> str:
        ties, in_time = self.ties, self.ties.times is not None
        group = "group" if ties.group_column is None else repr(ties.group_column)
        what, remarks = count(folds, "fold"), []
        if held_back is not None:
            train, test = map(len, held_back)
            total = len(ties.times) if ties.times is not None else train + test
            held = f"{'the latest ' * in_time}{test:,} of {count(total, 'row')} held back"
            what = f"{held}, {what}{' on the rest' * (not in_time)}"
        if ties.times is None:
            kept = [f"the rows of each {group}"] * (ties.groups is not None)
            kept += ["the copies of a row"] * (self.units is not ties.groups)
            how = [f"{' and '.join(kept)} kept together"] * bool(kept)
            how += ["blocks of neighbouring rows dealt round the folds"] * (ties.groups is None)
            how += ["stratified by class"] * (self.classes is not None)
            return f"Validation with {', '.join(how)}: {what}."
        if ties.groups is not None:
            remarks.append(f"; no {group} is on both sides")
            if held_back is not None:
                remarks.append(f", which leaves {count(total - train - test, 'row')} out")
        if self.copies is not None:
            remarks.append("; no copy of a tested row is trained on")
        if undated := int(np.isnan(ties.times).sum()):
            remarks.append(f"; {count(undated, 'row')} without a time only used for training")
        names = " + ".join(map(repr, ties.time_columns))
        trains = "trains" if folds == 1 else "each train"
        return (
            f"Validation in time order by {names}: {what} that {trains} on earlier rows"
            f"{''.join(remarks)}."
        )

    def _units_and_strata(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's unit, numbered down the table, and each unit's class."""
        tied = self.units
        classes = np.zeros(len(rows), int) if self.classes is None else self.classes[rows]
        if tied is None:
            return np.arange(len(rows)), classes
        units = pd.factorize(tied[rows])[0]
        # A unit stands for its rarest class, so that rare classes reach every fold.
        rarest = pd.Series(np.bincount(classes)[classes]).groupby(units).idxmin()
        return units, classes[rarest]

    def _times(self, rows: np.ndarray) -> np.ndarray:
        """Undated rows count as the oldest, so no score rests on them."""
        assert self.ties.times is not None
        return np.nan_to_num(self.ties.times[rows], nan=-np.inf)

    def _at_time(self, rows: np.ndarray, start: float, end: float) -> Split:
        times, groups = self._times(rows), self.ties.groups
        train, test = rows[times < start], rows[(times >= start) & (times < end)]
        if self.copies is not None:
            originals = train[~np.isin(self.copies[train], self.copies[test])]
            train = originals if len(originals) >= len(train) / 4 else train
        if groups is None:
            return train, test
        # A ranker needs whole queries, so groups that cross a cut are left out while they are few.
        sizes = np.bincount(groups)
        wholes = [
            side[(np.bincount(groups[side], minlength=len(sizes)) == sizes)[groups[side]]]
            for side in (train, test)
        ]
        if len(wholes[0]) >= len(train) / 2 and len(wholes[1]) >= len(test) / 2:
            return wholes[0], wholes[1]
        # Otherwise a group on both sides keeps its rows on one side only.
        both = pd.unique(groups[test][np.isin(groups[test], groups[train])])
        both = np.random.default_rng(self.seed).permutation(both)
        tested, trained = np.split(both, [math.ceil(TESTED_GROUPS * len(both))])
        return train[~np.isin(groups[train], tested)], test[~np.isin(groups[test], trained)]


def joined(groups: np.ndarray | None, others: np.ndarray | None) -> Any:
    """Groups that keep both kinds together, unless `others` would chain the groups into a lump."""
    if groups is None or others is None:
        return others if groups is None else groups
    size = groups.max() + others.max() + 2
    links = sparse.coo_array((np.ones(len(groups)), (groups, size - 1 - others)), (size, size))
    merged = connected_components(links, directed=False)[1][groups]
    before, after = np.bincount(groups), np.bincount(merged)
    is_lump = after.max() > max(before.max(), len(groups) / USUAL_FOLDS)
    return groups if is_lump or np.count_nonzero(after) == np.count_nonzero(before) else merged


def _cuts(times: np.ndarray, shares: list[float]) -> list[float]:
    """The distinct times that have closest to these shares of the rows before them."""
    values, sizes = np.unique(times, return_counts=True)
    before = np.cumsum(sizes)[:-1] / len(times)
    if not len(before):
        return []
    return sorted({values[1 + np.abs(before - share).argmin()] for share in shares})
