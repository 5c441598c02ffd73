"""What ties rows together: their order in time, and identifiers that repeat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hpo.data import dates
from hpo.data.cells import TableError, distinct, listing, option, spread, to_text, words
from hpo.data.columns import Column
from hpo.data.identifiers import names_individual

_PIECES = {"year": "year", "yr": "year", "month": "month", "mnth": "month", "day": "day"}
_FEWEST_TIMES = 5
# Enough rows to tell by whether the times drift along the table.
_DRIFT_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Ties:
    """What a split must respect.

    Attributes:
        time_columns: The columns that order the rows in time.
        times: Each row's time; for dates, in days since 1970.
        group_column: The column whose values keep rows together.
        groups: The number of each row's group.
    """

    time_columns: tuple[str, ...] = ()
    times: np.ndarray | None = None
    group_column: str | None = None
    groups: np.ndarray | None = None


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
    names, times = time_columns or (), None
    if names:
        by_name = {column.name: column for column in columns}
        times = stated_times([by_name[name] for name in names], values, frame)
    elif time_columns is None:
        names, times = find_times([c for c in columns if c.kind != "ignored"], values, frame)
    group = group_column or find_group(columns, frame)
    if group is None:
        return Ties(names, times)
    [column] = [column for column in columns if column.name == group]
    return Ties(names, times, group, group_codes(column.without_missing(frame[group])))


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
    if len(known) < 0.9 * len(times) or not _has_enough(known):
        return False
    steps = np.diff(known)
    forward = (steps > 0).sum() / (steps != 0).sum()
    some = known[:: len(known) // _DRIFT_ROWS + 1]
    drift = np.corrcoef(pd.Series(some).rank(), np.arange(len(some)))[0, 1] if np.ptp(some) else 0
    return bool(max(forward, 1 - forward) >= 0.9 or (abs(drift) >= 0.95 and len(known) >= 20))


def _has_enough(times: np.ndarray) -> bool:
    return len(pd.unique(times)) >= _FEWEST_TIMES


def find_times(
    columns: list[Column], values: dict[str, Any], frame: pd.DataFrame
) -> tuple[tuple[str, ...], np.ndarray | None]:
    """Return the columns by which the rows are in date order, and each row's time."""
    for names, times in _timelines(columns, values, frame):
        # The hours of a shuffled run of days are in order too, so the days themselves must be.
        by_day = np.floor(times)
        if _is_ordered(times) and (not _has_enough(by_day) or _is_ordered(by_day)):
            return names, times
    return (), None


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


def find_group(columns: list[Column], frame: pd.DataFrame) -> str | None:
    """Return an identifier that repeats: one that names individuals, or else the first."""
    names = [column.name for column in columns if column.kind == "identifier"]
    for name in sorted(names, key=lambda name: not names_individual(name)):
        sizes = np.bincount(group_codes(frame[name]))
        if 1 < sizes.max() <= len(frame) / 2 and len(sizes) >= 5:
            return name
    return None
