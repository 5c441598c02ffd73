"""What ties rows together: their order in time, and identifiers that repeat."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hpo.data import dates
from hpo.data.cells import distinct, spread, to_text, words
from hpo.data.columns import Column
from hpo.data.identifiers import names_individual
from hpo.data.messages import TableError, listing, option

_PIECES = {"year": "year", "yr": "year", "month": "month", "mnth": "month", "day": "day"}
_FEWEST_TIMES = 5
# Undated rows are never validated on, so with more of them the score would not stand for all.
_MOST_UNDATED = 1 / 3
# Enough rows to tell by whether the times drift along the table.
_DRIFT_ROWS = 5000
# Such a date says how old something is, and not when the row arose.
_OF_ORIGIN = re.compile(r"birth|geburt|naiss|nacim|\b(born|dob|bday|built|founded)\b")
# An entity that is typically seen at this many times has a history to forecast from.
_FEWEST_VISITS = 6
# With fewer times than these, a table of entities is a short panel.
_FEWEST_PERIODS = 10
# The target is compared between this many spans of time, on about this many rows at most. A drift
# counts if it explains this share of the target.
_SPANS, _TESTED_ROWS, _LEAST_DRIFT = 10, 20_000, 0.01


@dataclass(frozen=True, eq=False)
class Ties:
    """What a split must respect.

    Attributes:
        time_columns: The columns that order the rows in time.
        times: Each row's time; for dates, in days since 1970.
        group_column: The column whose values keep rows together.
        groups: The number of each row's group.
        is_time_stated: Whether the user named the time columns.
    """

    time_columns: tuple[str, ...] = ()
    times: np.ndarray | None = None
    group_column: str | None = None
    groups: np.ndarray | None = None
    is_time_stated: bool = False

    def with_groups(self, column: str | None, groups: np.ndarray) -> Self:
        """To keep apart both the times and groups that span them would leave most rows out."""
        times, grouped = self.times, replace(self, group_column=column, groups=groups)
        if times is None or self.is_time_stated:
            return grouped
        is_short = len(pd.unique(times)) < _FEWEST_PERIODS
        return grouped.without_time() if is_short or _span(groups, times) else grouped

    def without_time(self) -> Self:
        return replace(self, time_columns=(), times=None)


def find_ties(
    columns: list[Column],
    values: dict[str, Any],
    frame: pd.DataFrame,
    y: Any,
    classifies: bool,
    time_columns: tuple[str, ...] | None,
    group_column: str | None,
) -> Ties:
    """The user's `time_columns` and `group_column` hold. Where they are None, they are sought.

    `frame` has the tidy cells of `columns`, and `values` what was read from the features' cells.
    """
    by_name = {column.name: column for column in columns}
    entities = {
        name: group_codes(by_name[name].without_missing(frame[name]))
        for name in ([group_column] if group_column else _repeating_identifiers(columns, frame))
    }
    target = _as_target(y, classifies)
    ties = Ties()
    if time_columns:
        times = stated_times([by_name[name] for name in time_columns], values, frame)
        ties = Ties(time_columns, times, is_time_stated=True)
    elif time_columns is None:
        usable = [c for c in columns if c.kind != "ignored" and not _is_of_origin(c.name)]
        ties = Ties(*_find_times(usable, values, frame, target, list(entities.values())))
    for name, groups in entities.items():
        if group_column or ties.times is None:
            return ties.with_groups(name, groups)
        if _hardly_repeats(np.bincount(groups)):
            # A few rows that were entered twice are no reason to disregard time.
            return replace(ties, group_column=name, groups=groups)
        if not _are_known(groups, ties.times, target):
            return ties.with_groups(name, groups)
    return ties


def _is_of_origin(name: str) -> bool:
    return bool(_OF_ORIGIN.search(" ".join(words(name))))


def _as_target(y: Any, classifies: bool) -> pd.Series | None:
    """Numbers as they are, and classes as categories. None unless there is just one target."""
    try:
        target = pd.Series(np.asarray(y).reshape(len(y)))
        is_quantity = not classifies and target.dtype.kind in "iuf"
        return target if is_quantity else pd.Series(pd.factorize(target)[0], dtype="category")
    except (TypeError, ValueError):
        # An estimator may take none, several, or records such as those of survival.
        return None


def _span(groups: np.ndarray, times: np.ndarray) -> bool:
    """Whether the groups have long histories, and most of the latest rows continue one."""
    is_late = times >= np.nanquantile(times, 0.8)
    if np.isin(groups[is_late], groups[~is_late]).mean() < 0.5:
        return False
    return bool(pd.Series(times).groupby(groups).transform("nunique").median() >= _FEWEST_VISITS)


def _are_known(groups: np.ndarray, times: np.ndarray, target: pd.Series | None) -> bool:
    """Whether new rows will be of the same entities, as tomorrow's sales are of today's shops."""
    # A target that never changes, such as a diagnosis, is only worth predicting for new ones.
    return _span(groups, times) and (target is None or target.groupby(groups).nunique().max() > 1)


def _pieces(names: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yield the sets of columns named alike but for a last word: year, month, day."""
    sets: dict[tuple[str, ...], dict[str, str]] = {}
    for name in names:
        *prefix, last = words(name)
        if last in _PIECES:
            sets.setdefault(tuple(prefix), {})[_PIECES[last]] = name
    for stem, pieces in sets.items():
        if "year" in pieces and ("month" in pieces or not stem):
            yield pieces if "month" in pieces else {"year": pieces["year"]}


def _join(pieces: dict[str, str], frame: pd.DataFrame) -> np.ndarray | None:
    """Return the dates that the pieces spell, if nearly every row spells one."""
    fields: dict[str, Any] = {"month": 1, "day": 1}
    for piece, name in pieces.items():
        codes, cells = distinct(frame[name])
        named = [dates.month_number(to_text(cell)) or cell for cell in cells]
        values = np.asarray(pd.to_numeric(np.array(named, object), errors="coerce"), float)
        lowest, highest = (1000, 2999) if piece == "year" else (1, 31)
        valid = (values >= lowest) & (values <= highest) & (values == np.floor(values))
        fields[piece] = spread(np.where(valid, values, np.nan), codes, np.nan)
    stamps = pd.to_datetime(pd.DataFrame(fields), errors="coerce").to_numpy("datetime64[us]")
    return stamps if np.isnat(stamps).mean() < 0.1 else None


def mark_split_dates(columns: dict[str, Column], frame: pd.DataFrame, free: list[str]) -> None:
    """Turn day, month and year columns among the `free` ones into pieces of a date."""
    for pieces in _pieces(free):
        if len(pieces) == 3 and _join(pieces, frame) is not None:
            for piece, name in pieces.items():
                if columns[name].kind == "number":
                    columns[name] = replace(columns[name], kind="date", piece=piece)


def _hours(column: Column, values: Any) -> np.ndarray | None:
    if column.is_time_of_day:
        return dates.part(values, "hour")
    named = column.kind == "number" and words(column.name) in (["hour"], ["hr"])
    return values if named and 0 <= np.nanmin(values) <= np.nanmax(values) <= 24 else None


def _timelines(
    columns: list[Column], values: dict[str, Any], frame: pd.DataFrame
) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Yield each way to date the rows, in days, and the columns it takes; finer ones first."""
    found: list[tuple[tuple[str, ...], np.ndarray]]
    found = [((c.name,), values[c.name]) for c in columns if "days" in c.parts]
    for pieces in _pieces([column.name for column in columns]):
        if (stamps := _join(pieces, frame)) is not None:
            found.append((tuple(pieces.values()), stamps))
    for names, stamps in found:
        for column in columns:
            hours = _hours(column, values[column.name]) if column.name in values else None
            if hours is not None and not (dates.part(stamps, "hour") > 0).any():
                yield (*names, column.name), dates.days(stamps) + np.nan_to_num(hours) / 24
        yield names, dates.days(stamps)


def _is_ordered(times: np.ndarray) -> bool:
    """Allow for late entries, and for blocks (a region, a shop) that each start again."""
    known = times[~np.isnan(times)]
    if len(known) < (1 - _MOST_UNDATED) * len(times) or not _has_enough(known):
        return False
    steps = np.diff(known)
    forward = (steps > 0).sum() / (steps != 0).sum()
    some = known[:: len(known) // _DRIFT_ROWS + 1]
    drift = np.corrcoef(pd.Series(some).rank(), np.arange(len(some)))[0, 1] if np.ptp(some) else 0
    return bool(max(forward, 1 - forward) >= 0.9 or (abs(drift) >= 0.95 and len(known) >= 20))


def _has_enough(times: np.ndarray) -> bool:
    return len(pd.unique(times)) >= _FEWEST_TIMES


def _find_times(
    columns: list[Column],
    values: dict[str, Any],
    frame: pd.DataFrame,
    target: pd.Series | None,
    entities: list[np.ndarray],
) -> tuple[tuple[str, ...], np.ndarray | None]:
    """Return the columns by which the rows run in time, and each row's time."""
    unordered = []
    for names, times in _timelines(columns, values, frame):
        # The hours of a shuffled run of days are in order too, so the days themselves must be.
        by_day = np.floor(times)
        if _is_ordered(times) and (not _has_enough(by_day) or _is_ordered(by_day)):
            return names, times
        if np.isnan(times).mean() <= _MOST_UNDATED and _has_enough(times):
            unordered.append((names, times))
    for names, times in unordered:
        if any(_are_known(groups, times, target) for groups in entities):
            return names, times
        # A year alone is as often a property, such as a car's, as the time of the row.
        is_year = len(names) == 1 and words(names[0]) in (["year"], ["yr"])
        if target is not None and not is_year:
            rows = _separate_rows(times, frame[list(values)], entities)
            if _drifts(target.iloc[rows], times[rows]):
                return names, times
    return (), None


def _separate_rows(
    times: np.ndarray, features: pd.DataFrame, entities: list[np.ndarray]
) -> np.ndarray:
    """A sample of the dated rows. Copies, or an entity's rows, would pass chance off as drift."""
    rows = np.flatnonzero(~np.isnan(times))
    rows = np.random.default_rng(0).permutation(rows)[:_TESTED_ROWS]
    keys = pd.Series(entities[0][rows]) if entities else features.iloc[rows]
    return rows[~keys.duplicated().to_numpy()]


def _drifts(target: pd.Series, times: np.ndarray) -> bool:
    """Pearson's test of the target's quartiles, or its commonest classes, against spans of time."""
    if target.dtype == "category":
        codes = target.cat.codes
        levels = codes.where(codes.isin(codes.value_counts(sort=False).nlargest(4).index), -1)
    else:
        levels = np.ceil(target.rank(pct=True) * 4)
    spans = np.ceil(pd.Series(times).rank(pct=True) * _SPANS)
    seen = pd.crosstab(spans.to_numpy(), levels.to_numpy()).to_numpy()
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / len(times)
    freedom = (seen.shape[0] - 1) * (seen.shape[1] - 1)
    excess = ((seen - expected) ** 2 / expected).sum() - freedom
    # Five standard deviations, which chance gives to about one table in several thousand.
    return bool(excess > max(5 * np.sqrt(2 * freedom), _LEAST_DRIFT * len(times)))


def stated_times(columns: list[Column], values: dict[str, Any], frame: pd.DataFrame) -> np.ndarray:
    """Return each row's time from the columns that the user named, in whatever order they are."""
    if len(columns) == 1 and columns[0].kind in ("number", "date"):
        own = values[columns[0].name]
        return own if columns[0].is_numeric else dates.days(own)
    for names, times in _timelines(columns, values, frame):
        if len(names) == len(columns):
            return times
    raise TableError(
        f"{listing(repr(column.name) for column in columns)} gives no time. As "
        f"{option('time_column')}, name a column of dates or numbers, a date and a time of day, "
        "or year, month and day columns."
    )


def group_codes(cells: pd.Series) -> np.ndarray:
    """Number the groups. A row with a blank belongs to no other row's group."""
    codes, found = distinct(cells)
    return np.where(codes < 0, len(found) + np.cumsum(codes < 0) - 1, codes.astype(int))


def _repeating_identifiers(columns: list[Column], frame: pd.DataFrame) -> list[str]:
    """Individuals come first, and a user before that user's sessions."""
    ranks = {}
    for name in (column.name for column in columns if column.kind == "identifier"):
        sizes = np.bincount(group_codes(frame[name]))
        if 1 < sizes.max() <= len(frame) / 2 and len(sizes) >= 5:
            ranks[name] = _hardly_repeats(sizes), not names_individual(name), len(sizes)
    return sorted(ranks, key=ranks.__getitem__)


def _hardly_repeats(sizes: np.ndarray) -> bool:
    return bool(len(sizes) > 0.95 * sizes.sum())
