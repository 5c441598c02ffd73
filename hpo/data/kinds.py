"""Inferring the kind and format of one column from its name and all of its cells."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hpo.data import dates, numbers
from hpo.data.cells import Cell, distinct, is_text, listing, quote, tally, words
from hpo.data.columns import Column, Kind, decimal_error, order_error, spellings
from hpo.data.identifiers import kind_of_numbers, kind_of_text

_DATE_WORDS = {"date", "datum", "fecha", "datetime", "timestamp", "dob"}
# Enough distinct cells to rule a kind out without parsing all of them.
_GLANCE = 200


@dataclass(frozen=True)
class Conventions:
    """How the file as a whole writes numbers and dates: stated by the user, or seen in it."""

    decimal: str | None
    date_order: str | None
    seen_decimal: str | None
    seen_order: str | None
    point_is_usual: bool


class Profile:
    """A column's distinct cells and how often each occurs."""

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells
        self.name = str(cells.name)

    @cached_property
    def counted(self) -> tuple[list[Cell], np.ndarray]:
        codes, found = distinct(self.cells)
        return found, tally(codes, len(found))

    @cached_property
    def valued(self) -> tuple[list[Cell], np.ndarray]:
        """As `counted`, without the cells that do not speak against numbers or dates."""
        found, counts = self.counted
        keep = [
            i
            for i, cell in enumerate(found)
            if not (numbers.is_marker(cell) or numbers.is_failed_sum(cell))
        ]
        return [found[i] for i in keep], counts[keep]

    @cached_property
    def glance(self) -> list[Cell]:
        return self.counted[0][:_GLANCE]

    def mostly(self, readable: np.ndarray) -> bool:
        """Whether the unreadable cells are slips, not categories such as "3+" beside 0, 1 and 2."""
        counts = self.valued[1]
        good, bad = counts[readable].sum(), counts[~readable].sum()
        if readable.sum() > 10:
            return bool(good >= 4 * bad)
        return bool(good > 2 * bad and bad <= max(1, good / 100))

    @cached_property
    def unit(self) -> str:
        return numbers.usual_unit(self.valued[0][:2000]) if is_text(self.cells) else ""

    @cached_property
    def is_numbers(self) -> bool:
        if not is_text(self.cells):
            return self.cells.dtype.kind != "M"
        if not any(map(numbers.spells_number, self.glance)):
            return False
        readable = ~np.isnan(numbers.parse(self.valued[0], ".", self.unit))
        return self.mostly(readable) and not self._is_codes()

    def _is_codes(self) -> bool:
        found = self.valued[0]
        whole = (not isinstance(c, str) or not re.search("[.,]", c) for c in found)
        return any(map(numbers.is_code, found)) and all(whole)

    @cached_property
    def is_dates(self) -> bool:
        if self.cells.dtype.kind == "M":
            return True
        if self.is_numbers:
            *others, last = words(self.name)
            named = last in _DATE_WORDS | {"at"} or _DATE_WORDS.intersection(others[:1])
            return bool(named) and self._counts_days()
        # Digits alone are dates only under a name that says so.
        texts = [cell for cell in self.glance[:20] if not numbers.spells_number(cell)]
        if np.isnat(dates.parse(texts, None)).all():
            return False
        found = self.valued[0]
        return any(self.mostly(~np.isnat(dates.parse(found, order))) for order in (None, "ymd"))

    def _counts_days(self) -> bool:
        found = self.valued[0]
        stamps = dates.parse(found, None)
        years = dates.part(stamps, "year")
        likely = (years >= 1930) & (years <= 2100) & (numbers.parse(found, ".") > 10_000)
        return bool(len(found) and likely.all())

    @cached_property
    def is_times(self) -> bool:
        if not is_text(self.cells) or np.isnat(dates.parse_times(self.glance[:20])).all():
            return False
        readable = ~np.isnat(dates.parse_times(self.valued[0]))
        # 10.03.04 is both; a date is likelier, unless the name says otherwise.
        return self.mostly(readable) and (not self.is_dates or words(self.name) == ["time"])


def infer_kind(profile: Profile) -> Kind:
    cells = profile.cells
    if is_text(cells):
        single = len((profile.valued if profile.is_numbers else profile.counted)[0]) <= 1
    else:
        single = not cells.min() < cells.max()
    # One value beside blanks is a tick box, and tells rows apart.
    if single and (not cells.hasnans or cells.isna().all()):
        return "constant"
    if profile.is_times or profile.is_dates:
        return "date"
    if profile.is_numbers:
        return kind_of_numbers(profile.name, _whole_numbers(profile))
    return kind_of_text(profile.name, *profile.counted)


def _whole_numbers(profile: Profile) -> np.ndarray | None:
    cells = profile.cells
    if is_text(cells):
        if profile.unit:
            return None
        codes, found = distinct(cells)
        values = numbers.parse(found, ".")[codes[codes >= 0]]
    else:
        values = cells.to_numpy()
    if values.dtype.kind != "f":
        return values
    values = values[np.isfinite(values)]
    return values if (values == np.floor(values)).all() else None


def infer_format(
    column: Column, profile: Profile, conventions: Conventions, notes: list[str]
) -> Column:
    """Complete a column whose kind is settled."""
    if column.kind == "number":
        return _number_format(column, profile, conventions)
    if column.kind == "date":
        return _date_format(column, profile, conventions)
    if column.kind != "category":
        return column
    groups = spellings(*profile.counted)
    if merged := [" = ".join(map(quote, group)) for group in groups if len(group) > 1]:
        notes.append(f"In {column.name!r}, these are read as one category: {listing(merged, 3)}.")
    return replace(column, levels=tuple(group[0] for group in groups))


def _number_format(column: Column, profile: Profile, conventions: Conventions) -> Column:
    found = profile.valued[0] if is_text(profile.cells) else []
    mark = conventions.decimal or numbers.proven_mark(found) or conventions.seen_decimal
    if mark is None:
        for text in numbers.doubtful(found):
            if "," in text or not conventions.point_is_usual:
                raise decimal_error(profile.cells, text)
    mark = mark or "."
    thousands = numbers.uses_thousands(found, mark)
    return replace(column, decimal=mark, thousands=thousands, unit=profile.unit)


def _date_format(column: Column, profile: Profile, conventions: Conventions) -> Column:
    if profile.is_times:
        return replace(column, parts=("hour",))
    order = _date_order(profile, conventions) if is_text(profile.cells) else None
    typed = profile.cells.dtype.kind == "M"
    stamps = profile.cells.to_numpy() if typed else dates.parse(profile.valued[0], order)
    timed = ("hour",) if (dates.part(stamps, "hour") > 0).any() else ()
    parts = ("days", "year", "month", "day", "weekday", *timed)
    return replace(column, date_order=order, parts=parts)


def _date_order(profile: Profile, conventions: Conventions) -> str | None:
    found = profile.valued[0]
    seen = dates.evidence(found)
    if not any(seen):
        return None
    if conventions.date_order:
        return conventions.date_order
    mixed = seen.dmy and seen.mdy
    order = seen.order or (None if mixed else conventions.seen_order)
    if order is None and seen.doubtful:
        raise order_error(profile.cells, seen.doubtful[0])
    # 24-01-31 is a date with the day first, too, but read so the dates scatter over decades.
    usual, year_first = (dates.parse(found[:_GLANCE], reading) for reading in (order, "ymd"))
    short = all(re.match(r"\d\d\D\d\d\D\d\d(?!\d)", str(cell)) for cell in found[:_GLANCE])
    if short and not np.isnat(year_first).any() and not np.ptp(usual) <= np.ptp(year_first):
        raise order_error(profile.cells, found[0])
    return order
