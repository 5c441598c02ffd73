"""Which rows to hold back and how to cross-validate the rest, given what ties them together."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from hpo.tables.cells import TableError, count
from hpo.tables.schema import Table

Split = tuple[np.ndarray, np.ndarray]
# Of the groups with rows on both sides of a point in time, the share that is tested.
_TESTED_GROUPS = 0.25


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """`train` and `test` are positions in the table; `splits` are positions within `train`."""

    train: np.ndarray = field(repr=False)
    test: np.ndarray = field(repr=False)
    splits: list[Split] = field(repr=False)
    description: str


def plan_validation(
    table: Table,
    *,
    test_size: float = 0.2,
    n_splits: int = 5,
    random_state: int = 0,
    ranks: bool = False,
) -> ValidationPlan:
    """Hold back about `test_size` of the rows, and split the rest at most `n_splits` times.

    No timestamp and no group is on both sides of any split, and no row is tested with training
    rows from its future. A fold that cannot be scored is left out: one without weight, or, for
    a metric that `ranks` the rows as AUC does, one that tests a single class.
    """
    if not 0 <= test_size < 1 or n_splits < 2:
        raise ValueError(
            f"test_size must be at least 0 and below 1, and n_splits at least 2; got {test_size} "
            f"and {n_splits}."
        )
    splitter = _Splitter(table, np.random.default_rng(random_state), ranks)
    rows = np.arange(len(table.X))
    train, test = splitter.hold_back(rows, test_size) if test_size else (rows, rows[:0])
    splits = splitter.folds(train, n_splits)
    if len(splits) < 2 or (test_size and not len(test)):
        raise TableError(
            f"The table has too few {splitter.units()} to hold some back and cross-validate the "
            f"rest.{_scarcest(table)} Add rows, or check --time-column, --group-column and --type"
            f"{', or choose a --metric such as log_loss' if ranks else ''}."
        )
    within = [(np.searchsorted(train, fit), np.searchsorted(train, check)) for fit, check in splits]
    return ValidationPlan(train, test, within, _describe(table, train, test, len(splits)))


class _Splitter:
    def __init__(self, table: Table, rng: np.random.Generator, ranks: bool) -> None:
        self.rng, self.groups, self.ranks = rng, table.groups, ranks
        self.counts = np.ones(len(table.X), bool) if table.weights is None else table.weights > 0
        # Undated rows count as the oldest, so no score rests on them.
        self.times = None if table.times is None else np.nan_to_num(table.times, nan=-np.inf)
        self.classes = pd.factorize(table.y)[0] if table.schema.classes else None
        self.strata = _strata(table.y, len(table.X)) if self.classes is None else self.classes

    def units(self) -> str:
        tied = ["different times"] * (self.times is not None) + ["groups"] * (
            self.groups is not None
        )
        return " and ".join(tied) or "rows"

    def hold_back(self, rows: np.ndarray, share: float) -> Split:
        if self.times is not None:
            start = _cuts(self.times, [1 - share])
            return self._at_time(rows, start[0], np.inf) if start else (rows, rows[:0])
        held = self._positions(rows) >= 1 - share
        if self.classes is not None:
            held = self._keep_classes(rows, held)
        return rows[~held], rows[held]

    def folds(self, rows: np.ndarray, n_splits: int) -> list[Split]:
        if self.times is not None:
            # Training starts with half of the rows: shorter histories favour other settings.
            starts = _cuts(self.times[rows], list(np.linspace(0.5, 1, n_splits + 1)[:-1]))
            splits = [self._at_time(rows, *span) for span in pairwise([*starts, np.inf])]
        else:
            folds = self._deal(rows, self._affordable(rows, n_splits))
            splits = [(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]
        return [split for split in splits if self._is_usable(*split)]

    def _is_usable(self, fit: np.ndarray, check: np.ndarray) -> bool:
        fit, check = fit[self.counts[fit]], check[self.counts[check]]
        if not len(fit) or not len(check):
            return False
        sides = (fit, check) if self.ranks else (fit,)
        return self.classes is None or all(np.ptp(self.classes[side]) > 0 for side in sides)

    def _affordable(self, rows: np.ndarray, n_splits: int) -> int:
        """Lower the fold count until each fold can test two classes."""
        if self.classes is not None:
            second = np.sort(np.bincount(self.classes[rows], minlength=2))[-2]
            n_splits = min(n_splits, max(2, int(second)))
        return n_splits

    def _units(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's unit (its group, or itself), and the units' strata and sizes."""
        if self.groups is None:
            return np.arange(len(rows)), self.strata[rows], np.ones(len(rows), dtype=int)
        units = pd.factorize(self.groups[rows])[0]
        # A group stands for its rarest class, so that rare classes reach every fold.
        rarity = np.bincount(self.strata[rows])[self.strata[rows]]
        order = np.lexsort((rarity, units))
        first = order[np.unique(units[order], return_index=True)[1]]
        return units, self.strata[rows][first], np.bincount(units)

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        """Spread the shuffled units of each stratum over [0, 1]; return each row's place."""
        units, strata, sizes = self._units(rows)
        order = self.rng.permutation(len(sizes))
        shuffled = pd.Series(sizes[order]).groupby(strata[order])
        # One offset a stratum, or every small stratum would round to the same side.
        offset = self.rng.random(strata.max() + 1)[strata[order]]
        within = (shuffled.cumsum() - sizes[order] * offset) / shuffled.transform("sum")
        order = order[np.argsort(within.to_numpy(), kind="stable")]
        places = np.empty(len(sizes))
        places[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / sizes.sum()
        places[order[-1]] = 1
        return places[units]

    def _deal(self, rows: np.ndarray, n_splits: int) -> np.ndarray:
        """Return each row's fold: the units, by stratum and size, go to the folds in turn."""
        units, strata, sizes = self._units(rows)
        order = np.lexsort((self.rng.random(len(sizes)), sizes, strata))
        folds = np.empty(len(sizes), dtype=int)
        folds[order] = np.arange(len(sizes)) % n_splits
        return folds[units]

    def _keep_classes(self, rows: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Return to training what it needs to see every class."""
        lost = held & ~np.isin(self.strata[rows], self.strata[rows][~held])
        units = self._units(rows)[0]
        return held & ~np.isin(units, units[lost])

    def _at_time(self, rows: np.ndarray, start: float, end: float) -> Split:
        assert self.times is not None
        times = self.times[rows]
        fit, check = rows[times < start], rows[(times >= start) & (times < end)]
        if self.groups is None:
            return fit, check
        # A group on both sides of the cut keeps its rows on one side only.
        both = self.rng.permutation(np.intersect1d(self.groups[fit], self.groups[check]))
        tested, trained = np.split(both, [int(np.ceil(_TESTED_GROUPS * len(both)))])
        return fit[~np.isin(self.groups[fit], tested)], check[~np.isin(self.groups[check], trained)]


def _scarcest(table: Table) -> str:
    if table.y is None or len(table.schema.classes) != 2:
        return ""
    [(label, size)] = table.y.value_counts().tail(1).items()
    return f" The class {label!r} has {count(size, 'row')}."


def _strata(y: pd.Series | None, n_rows: int) -> np.ndarray:
    """Bin a numeric target, so that each side gets its share of the extremes."""
    if y is None:
        return np.zeros(n_rows, dtype=int)
    n_bins = min(10, max(1, n_rows // 20))
    return ((y.rank(method="min").to_numpy() - 1) * n_bins // n_rows).astype(int)


def _cuts(times: np.ndarray, shares: list[float]) -> list[float]:
    """Return the distinct times that have closest to these shares of the rows before them."""
    values, sizes = np.unique(times, return_counts=True)
    before = np.cumsum(sizes)[:-1] / len(times)
    if not len(before):
        return []
    return sorted({values[1 + np.abs(before - share).argmin()] for share in shares})


def _describe(table: Table, train: np.ndarray, test: np.ndarray, n_splits: int) -> str:
    schema = table.schema
    held = f"{len(test):,} of {count(len(table.X), 'row')}"
    together = f"the rows of each {schema.group_column!r} kept together"
    if table.times is None:
        shuffled = "rows shuffled" + " and stratified by the target" * (table.y is not None)
        how = shuffled if table.groups is None else together
        return f"Validation with {how}: {held} held back, {n_splits} folds on the rest."
    clauses = [
        f"Validation in time order by {' + '.join(map(repr, schema.time_columns))}: the latest "
        f"{held} held back, {n_splits} folds that each train on earlier rows"
    ]
    if table.groups is not None:
        spare = count(len(table.X) - len(train) - len(test), "row")
        clauses.append(f"no {schema.group_column!r} is on both sides, which leaves {spare} out")
    if undated := int(np.isnan(table.times).sum()):
        clauses.append(f"{count(undated, 'row')} without a time only used for training")
    return "; ".join(clauses) + "."
