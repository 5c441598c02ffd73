"""Inferring the kind and format of one column from its name and all of its cells."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hpo.data import dates, numbers
from hpo.data.cells import Cell, distinct, is_text, tally, to_text, words
from hpo.data.columns import Column, Kind, decimal_error, order_error, spellings
from hpo.data.identifiers import kind_of_numbers, kind_of_text
from hpo.data.messages import listing, quote

_DATE_WORDS = {"date", "datum", "fecha", "datetime", "timestamp", "dob"}
_PERIOD_WORDS = {"day", "dt", "month", "monat", "yearmonth", "yyyymm", "ym", "period", "time"}
_LABEL_WORDS = {"version", "ver", "firmware", "sku"}
# Sizes and the like, which would pass for numbers with a unit.
_LABEL = re.compile(r"\d\d?X+[LS]|\d(WD|[DG])")
# Enough distinct cells to rule a kind out without parsing all of them, and to settle it.
_GLANCE, _SAMPLE = 200, 5000
# Numbers with up to this many values, some of them written oddly, are more likely categories.
_FEW = 10
# One or two numbers, each written as #, with signs and short units.
_QUANTITY = re.compile(
    r"([<>~$€£]{0,2} ?#( ?[a-z]{1,8}| [A-Za-z]{1,8}|[KMGT]B?|[%'\"+$€£])?"
    r"($| ?[-\u2013] ?| to |,? |(?<=')))"
    "{1,2}"
)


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
    def sample(self) -> tuple[list[Cell], np.ndarray]:
        """As `valued`, but of evenly spread rows if there are very many cells."""
        found, counts = self.valued
        if len(found) <= _SAMPLE:
            return found, counts
        rows = np.linspace(1, counts.sum(), _SAMPLE)
        kept, counts = np.unique(np.searchsorted(counts.cumsum(), rows), return_counts=True)
        return [found[i] for i in kept], counts

    @cached_property
    def glance(self) -> list[str]:
        """The first cells with a digit. None if the name says that such cells are labels."""
        if not is_text(self.cells) or words(self.name)[-1] in _LABEL_WORDS:
            return []
        return [text for text in map(str, self.counted[0][:_GLANCE]) if re.search(r"\d", text)]

    def mostly(self, readable: np.ndarray) -> bool:
        """Whether the unreadable cells are slips, not categories such as "3+" beside 0, 1 and 2."""
        counts = self.sample[1]
        good, bad = counts[readable].sum(), counts[~readable].sum()
        if readable.sum() > _FEW:
            return bool(good >= 4 * bad)
        return bool(good > 2 * bad and bad <= max(1, good / 100))

    def unit(self, notation: str = "") -> str:
        return numbers.usual_unit(self.valued[0][:2000], notation) if is_text(self.cells) else ""

    @cached_property
    def notation(self) -> str | None:
        """The plainest notation that reads the most cells; None if they are no numbers."""
        if not is_text(self.cells):
            return None if self.cells.dtype.kind == "M" else ""
        tried = [n for n in ("", *numbers.NOTATIONS) if numbers.any_in(self.glance, n)]
        found = self.sample[0] if tried else []
        if numbers.MULTIPLES in tried and not numbers.has_multiples(found):
            tried.remove(numbers.MULTIPLES)
        elif numbers.MULTIPLES in tried:
            # 950 beside 1.2K is not 950 in the unit K.
            tried.sort(key=lambda notation: notation != numbers.MULTIPLES)
        if numbers.DURATIONS in tried and numbers.has_months(found):
            tried.remove(numbers.DURATIONS)
        best, most = None, 0
        for notation in tried:
            values = numbers.parse(found, ".", self.unit(notation), notation)
            readable = ~np.isnan(values)
            is_fit = self.mostly(readable) and not (notation and _are_bands(found, values))
            if is_fit and readable.sum() > most:
                best, most = notation, readable.sum()
            if most == len(found):
                break
        return None if best is None or self._is_codes() else best

    @property
    def is_numbers(self) -> bool:
        return self.notation is not None

    def _is_codes(self) -> bool:
        found = self.valued[0] if is_text(self.cells) else []
        whole = (not isinstance(c, str) or not re.search("[.,]", c) for c in found)
        labels = (_LABEL.fullmatch(str(cell)) for cell in found)
        return bool(found) and (all(labels) or (any(map(numbers.is_code, found)) and all(whole)))

    def _is_named(self, names: set[str]) -> bool:
        *others, last = words(self.name)
        # Sales to date are an amount.
        is_amount = others[-1:] == ["to"] and len(others) > 1 and last == "date"
        return (last in names | {"at"} and not is_amount) or bool(names.intersection(others[:1]))

    @cached_property
    def short_dates(self) -> bool | None:
        """The `short` with which `dates.parse` reads most cells; None if it does with neither."""
        if self.is_numbers:
            found = self.sample[0]
            is_spelt = all(map(dates.in_digits, found)) and not _are_tenths(found)
            return (is_spelt and "week" not in words(self.name)) or None
        return next(filter(self._reads_as_dates, (False, True)), None)

    @cached_property
    def is_dates(self) -> bool:
        if self.cells.dtype.kind == "M":
            return True
        named = self._is_named(_DATE_WORDS | _PERIOD_WORDS)
        if not self.is_numbers:
            return self.short_dates is not None and not _are_coded(self.sample[0], named)
        # Digits alone are dates only under a name that says so.
        if not (named and self.sample[0]):
            return False
        return self.short_dates or (self._is_named(_DATE_WORDS) and self._counts_days())

    def _reads_as_dates(self, short: bool) -> bool:
        texts = [text for text in self.glance[:20] if re.search(r"[^\d.,]|\..*\.", text)]
        if not texts or np.isnat(dates.parse(texts, None, short)).all():
            return False
        readings = (dates.parse(self.sample[0], order, short)[:, 0] for order in (None, "ymd"))
        return any(self.mostly(~np.isnat(stamps)) for stamps in readings)

    def _counts_days(self) -> bool:
        found = self.sample[0]
        years = dates.part(dates.parse(found, None), "year")
        likely = (years >= 1930) & (years <= 2100) & (numbers.parse(found, ".") > 10_000)
        return bool(likely.all())

    @cached_property
    def is_times(self) -> bool:
        # 09:00-17:00 is a range, though it could be a time with an offset.
        texts = [t for t in self.glance[:20] if not re.fullmatch(r"\d+:\d\d ?-\d+(:\d\d)?", t)]
        if not texts or np.isnat(dates.parse_times(texts)).all():
            return False
        readable = ~np.isnat(dates.parse_times(self.sample[0])[:, 0])
        # 10.03.04 is both; a date is likelier, unless the name says otherwise.
        return self.mostly(readable) and (not self.is_dates or words(self.name) == ["time"])


def _are_bands(cells: list[Cell], values: np.ndarray) -> bool:
    """Whether a few quantities are labels: <65 beside 65+, or 3+ beside 0, 1 and 2."""
    plain = sum(not re.search(r"[^\d.,]", str(cell)) for cell in cells)
    is_series = len(set(values)) == len(cells) > max(2, 2 * plain) and not np.isnan(values).any()
    return len(cells) <= _FEW and not is_series


def _are_tenths(cells: list[Cell]) -> bool:
    """2001.1 is October, and 3.2 is March 2000, only beside months that are written in full."""
    return bool(cells) and all(re.fullmatch(r"\d+[.,]\d", to_text(cell)) for cell in cells)


def _are_coded(cells: list[Cell], named: bool) -> bool:
    """Whether cells that can be read as months are seasons, codes, or days without a year."""
    texts = "\n".join(map(str, cells))
    seasons = re.findall(r"^\d\d(\d\d)[/-](\d\d)$", texts, re.MULTILINE)
    if len(seasons) > 2 and all((int(a) + 1) % 100 == int(b) for a, b in seasons):
        return True
    pairs = re.findall(r"^([A-Za-z]+\d?)[\W_]*(\d\d|\d{4})$", texts, re.MULTILINE)
    pairs += [pair[::-1] for pair in re.findall(r"^(\d\d)\W*([A-Za-z]+)$", texts, re.MULTILINE)]
    if len(pairs) <= len(cells) / 2:
        return False
    stems, years = {stem for stem, _ in pairs}, sorted(int(number) for _, number in pairs)
    if years[0] >= 1000:
        return len(stems) == 1 and not 1800 <= years[0] <= years[-1] <= 2100
    return (1 <= years[0] <= 7 and 28 <= years[-1] <= 31) or (len(stems) < 3 and not named)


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
        if profile.notation or profile.unit():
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
    if column.kind == "number" and profile.notation:
        return _quantity_format(column, profile, conventions, notes)
    if column.kind == "number":
        return _number_format(column, profile, conventions)
    if column.kind == "date":
        return _date_format(column, profile, conventions)
    if column.kind != "ignored" and (examples := _unread_quantities(profile)):
        notes.append(
            f"{column.name!r} seems to hold quantities ({listing(map(quote, examples), 3)}), but "
            "is not read as numbers. To use their size, write them as numbers of one unit."
        )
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
    return replace(column, decimal=mark, thousands=thousands, unit=profile.unit())


def _quantity_format(
    column: Column, profile: Profile, conventions: Conventions, notes: list[str]
) -> Column:
    """The note shows how they are read, so a mark that nothing proves need not be an error."""
    found, notation = profile.sample[0], profile.notation or ""
    digits = re.findall(r"\d[\d.,]*", " ".join(map(str, found)))
    round_marks = {numbers.OTHER_MARK[d[-4]] for d in digits if d.endswith((".000", ",000"))}
    mark = conventions.decimal or numbers.proven_mark(digits) or min(round_marks, default=None)
    mark, unit = mark or conventions.seen_decimal or ".", profile.unit(notation)
    values = numbers.parse(found, mark, unit, notation)
    odd = np.flatnonzero(~np.isnan(values) & (values != numbers.parse(found, mark, unit)))
    examples = [f"{quote(str(found[i]))} as {values[i]:.12g}" for i in odd[:2]]
    notes.append(f"{column.name!r} is read as numbers, with {notation}: {listing(examples)}.")
    return replace(column, decimal=mark, unit=unit, notation=notation)


def _unread_quantities(profile: Profile) -> list[str]:
    """Return cells such as "5 kg", "300 g" and "$10-$20", if the column has little else."""
    texts = profile.glance
    if len(texts) <= max(_FEW, 0.8 * min(len(profile.counted[0]), _GLANCE)) or profile.is_numbers:
        return []
    shapes = [re.sub(r"(?<!\d)(0|[1-9]\d*)([.,]\d+)?(,\d{3})*", "#", text) for text in texts]
    usual = {shape for shape, _ in Counter(shapes).most_common(_FEW) if _QUANTITY.fullmatch(shape)}
    found = [text for text, shape in zip(texts, shapes, strict=True) if shape in usual]
    return found if len(found) >= 0.8 * len(texts) and usual != {"#"} else []


def _date_format(column: Column, profile: Profile, conventions: Conventions) -> Column:
    if profile.is_times:
        return replace(column, parts=("hour",), zone="")
    order = _date_order(profile, conventions) if is_text(profile.cells) else None
    if profile.cells.dtype.kind == "M":
        # Later rows may come in another zone, such as a database's UTC.
        stamps, name = dates.of_timestamps(profile.cells), str(profile.cells.dt.tz)
        column = replace(column, zone=name if re.fullmatch(r"UTC|\w+/[\w/+-]+", name) else "")
    else:
        column = replace(column, zone="", short_dates=bool(profile.short_dates))
        stamps = dates.parse(profile.sample[0], order, column.short_dates)
    timed = ("hour",) if (dates.part(stamps, "hour") > 0).any() else ()
    parts = ("days", "year", "month", "day", "weekday", *timed, *dates.SEASONS)
    return replace(column, date_order=order, parts=parts)


def _monthly_order(profile: Profile) -> str | None:
    """Over several years, the one number that never changes is the day and not the month."""
    stamps = dates.parse(profile.sample[0], "dmy")
    years, first, second = (
        pd.Series(dates.part(stamps, p)).nunique() for p in ("year", "day", "month")
    )
    if years > 1 and min(first, second) == 1 and max(first, second) > 3:
        return "dmy" if first == 1 else "mdy"
    return None


def _date_order(profile: Profile, conventions: Conventions) -> str | None:
    found = profile.valued[0]
    seen = dates.evidence(found)
    if not any(seen):
        return None
    if conventions.date_order:
        return conventions.date_order
    mixed = seen.dmy and seen.mdy
    order = seen.order or (None if mixed else conventions.seen_order)
    if order is None and seen.doubtful and (mixed or not (order := _monthly_order(profile))):
        raise order_error(profile.cells, seen.doubtful)
    # 24-01-31 is a date with the day first, too, but read so the dates scatter over decades.
    usual, year_first = (dates.parse(found[:_GLANCE], reading) for reading in (order, "ymd"))
    short = all(re.match(r"\d\d\D\d\d\D\d\d(?!\d)", str(cell)) for cell in found[:_GLANCE])
    if short and not np.isnat(year_first).any() and not np.ptp(usual) <= np.ptp(year_first):
        raise order_error(profile.cells, found[0])
    return order
