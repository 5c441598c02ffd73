"""Which rows to hold back and how to cross-validate the rest, given what ties them together."""

import warnings
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from hpo.data.cells import TableError, count, option
from hpo.tables.schema import Table

Split = tuple[np.ndarray, np.ndarray]
# Of the groups with rows on both sides of a point in time, the share that is tested.
_TESTED_GROUPS = 0.25
# Groups differ in size, so of several draws the one nearest to the share of rows is held back.
_GROUP_DRAWS = 20


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """Which rows are held back, and the folds of the others.

    Attributes:
        train: The positions in the table of the rows to search on.
        test: The positions in the table of the rows that are held back.
        splits: Training and test positions within `train` for each fold, to pass as `cv`.
        description: A sentence that says how the rows were split.
    """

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
    rows from its future. Rows without times are shuffled, and stratified by the target. A fold
    without weight is left out.

    Args:
        table: From `read_table`, whose `times` and `groups` say what ties the rows together.
        test_size: The share of the rows to hold back, from 0 to below 1.
        n_splits: The most folds to make. A rare class, or few groups or times, give fewer.
        random_state: The seed of the shuffling.
        ranks: Whether the metric ranks rows, as AUC does. Then a fold that would test a single
            class is left out too.

    Returns:
        The `train` and `test` rows, the `splits` of `train`, and a `description`.

    Raises:
        TableError: There are too few rows, groups or times for two folds.

    Example:
        >>> import pandas as pd
        >>> from hpo.tables import plan_validation, read_table
        >>> days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20), "y": [3, 8] * 10})
        >>> plan_validation(read_table(days, "y")).test.tolist()
        [16, 17, 18, 19]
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
        ties = {"different times": table.times, "groups": table.groups}
        scarce = " and ".join(name for name, own in ties.items() if own is not None) or "rows"
        raise TableError(
            f"The table has too few {scarce} to hold some back and cross-validate the "
            f"rest.{_scarcest(table)} Add rows, or check {option('time_column')}, "
            f"{option('group_column')} and {option('types')}"
            f"{', or choose a metric such as log_loss' if ranks else ''}."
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

    def hold_back(self, rows: np.ndarray, share: float) -> Split:
        if self.times is not None:
            start = _cuts(self.times, [1 - share])
            return self._at_time(rows, start[0], np.inf) if start else (rows, rows[:0])
        held = self._draw(rows, share)
        if self.classes is not None:
            held = self._keep_classes(rows, held)
        return rows[~held], rows[held]

    def folds(self, rows: np.ndarray, n_splits: int) -> list[Split]:
        if self.times is not None:
            # Training starts with half of the rows: shorter histories favour other settings.
            starts = _cuts(self.times[rows], list(np.linspace(0.5, 1, n_splits + 1)[:-1]))
            splits = [self._at_time(rows, *span) for span in pairwise([*starts, np.inf])]
        else:
            splits = self._shuffled_folds(rows, self._affordable(rows, n_splits))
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

    def _draw(self, rows: np.ndarray, share: float) -> np.ndarray:
        """Mark whole units of each stratum, which hold about `share` of the rows."""
        # Imported late, since reading a table does not need scikit-learn.
        from sklearn.model_selection import StratifiedShuffleSplit

        units, strata, sizes = self._units(rows)
        if len(sizes) < 2:
            return np.zeros(len(rows), dtype=bool)
        n_test = int(np.clip(round(share * len(sizes)), 1, len(sizes) - 1))
        # scikit-learn needs two units in each stratum, and room for each stratum on both sides.
        members = np.bincount(strata)
        strata = np.where(members[strata] < 2, members.argmax(), strata)
        if len(np.unique(strata)) > min(n_test, len(sizes) - n_test):
            strata = np.zeros_like(strata)
        n_draws = 1 if self.groups is None else _GROUP_DRAWS
        splitter = StratifiedShuffleSplit(n_draws, test_size=n_test, random_state=self._seed())
        draws = (test for _, test in splitter.split(sizes, strata))
        return np.isin(units, min(draws, key=lambda d: abs(sizes[d].sum() / len(rows) - share)))

    def _shuffled_folds(self, rows: np.ndarray, n_splits: int) -> list[Split]:
        """Split the units: StratifiedGroupKFold would loop over the groups in Python."""
        from sklearn.model_selection import StratifiedKFold

        units, strata, sizes = self._units(rows)
        if (n_splits := min(n_splits, len(sizes))) < 2:
            return []
        if np.bincount(strata).max() < n_splits:
            strata = np.zeros_like(strata)
        splitter = StratifiedKFold(n_splits, shuffle=True, random_state=self._seed())
        # The table's notes already name the classes that cannot reach every fold.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            tested = [np.isin(units, test) for _, test in splitter.split(sizes, strata)]
        return [(rows[~held], rows[held]) for held in tested]

    def _seed(self) -> int:
        return int(self.rng.integers(2**32))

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
