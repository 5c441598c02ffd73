"""Dates and times of day as people write them, and the numbers that a model can use.

A column of dates is read as two timestamps a row: the instant, in UTC, which orders the rows, and
the local time, which gives the calendar parts. They differ only where a cell has an offset.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpo.data.cells import Cell, to_text

ORDERS = ("dmy", "mdy", "ymd")
NO_DATE = np.datetime64("NaT", "us")
# Without these, trees learn the seasons from `days`, which cannot carry them into the next year.
SEASONS = ("day of year", "season sine", "season cosine")
_EPOCH = np.datetime64("1970-01-01", "us")

# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
# The months in each numbered period, as in 2001M01, 2001Q1 (T1, K1) and 2001H1 (S1).
_PERIODS = {"m": 1, "q": 3, "qtr": 3, "quarter": 3, "t": 3, "k": 3, "h": 6, "s": 6}
_WEEKS = ("w", "wk", "week", "cw", "kw")

# The shape of a day after `_standard`, and the format of its numbers.
_FORMATS = (
    (r"\d{4}([/.:_ -]) ?\d\d?\1 ?\d\d?\.?", "%Y %m %d"),
    (r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d", "%Y %m %d"),
    (r"\d{8}", "%Y%m%d"),
    (r"(19|20)\d\d[/-]\d\d", "%Y %m"),
    (r"\d\d?[/-](19|20)\d\d", "%m %Y"),
    (r"M\d+ \d{4}", "%m %Y"),
    (r"M\d+ \d{4} \d\d?", "%m %Y %d"),
    (r"M\d+ \d\d? \d{4}", "%m %d %Y"),
    (r"M\d+ \d\d? \d\d", "%m %d %y"),
    (r"W\d{4} \d\d? \d", "%G %V %u"),
)
_YEAR_LAST = r"\d\d?([/.-]) ?\d\d?\1 ?"
_DAY_FIRST = (_YEAR_LAST + r"\d{4}\.?", "%d %m %Y"), (_YEAR_LAST + r"\d\d\.?", "%d %m %y")
_MONTH_FIRST = (_YEAR_LAST + r"\d{4}\.?", "%m %d %Y"), (_YEAR_LAST + r"\d\d\.?", "%m %d %y")
_FORMATS_BY_ORDER = {
    "dmy": _DAY_FIRST,
    "mdy": _MONTH_FIRST,
    "ymd": ((r"\d\d([/.-]) ?\d\d?\1 ?\d\d?\.?", "%y %m %d"), _DAY_FIRST[0], _MONTH_FIRST[0]),
    None: _DAY_FIRST + _MONTH_FIRST,
}
_CLOCK = r"\d\d?(?::\d\d|\.\d\d\.\d\d|\ ?[ap]\.?m)"
_ZONE = r"uhr|hrs|msk|mes?z|[a-z]{1,2}[cdeghkmrsz]t|[ecmp]t|[cew]at|[a-z]+/[a-z/_]+|[a-z ]+\ time"
# Every line matches. Its groups: day, hour, minute, second, a or p, offset, the rest of the day
# (a year after the time, or a day after it), and the whole line if it has no time.
_LINE = re.compile(
    rf"""^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ )?+
    (?:(.{{6,40}}?|^(?=\d\d?:\d\d))
        (?: ^ | ,?\ (?:at\ |a\ |um\ |-\ )?(?={_CLOCK}|\d\d?h\d\d) | (?<=[\d.])t(?=\d)
          | (?<=\d)[:_-](?=\d\d[.:]\d\d[.:]\d\d) | (?<=\d{{4}})[ _-](?=\d\d\.\d\d|\d{{6}}))
        (\d\d?) (?:[:.h]?(\d\d))? (?:[:.]?(\d\d(?:[.,]\d{{1,6}}+)?)\d*?)?
        \ ?(?:([ap])\.?m\.?(?!erica))? \ ?((?:z|utc|gmt)?\ ?[+-]\d\d?(?::?\d\d)?|z|utc?|gmt)?
        (?:\ ?(?:utc|gmt|{_ZONE}|[(\[].*[)\]]))? (,?\ .{{4,40}})?$
    |(.*))""",
    re.MULTILINE | re.VERBOSE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?Z?)?")
_NUMBER = re.compile(r"\+?\d+(?:[.,]\d*)?(?:[eE]\+?\d\d?)?")
_DIGITS = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2]))([0-3]\d)?([0-2]\d(?:[0-5]\d){0,2})?")
_DAY_IN_DIGITS = re.compile(
    r"^[^\d\n]*(?:\d\d?:\S+ (?:\w+,? )?)?((\d\d?)([/.-]) ?(\d\d?)\3 ?\d{1,4})", re.MULTILINE
)


class Evidence(NamedTuple):
    """How many cells are dates only day first, or only month first; a date that is both."""

    dmy: int
    mdy: int
    doubtful: str | None

    @property
    def order(self) -> str | None:
        """The order that nearly all telling cells have: a few may be slips."""
        return "dmy" if self.dmy > 9 * self.mdy else "mdy" if self.mdy > 9 * self.dmy else None


def evidence(cells: Sequence[Cell]) -> Evidence:
    texts = "\n".join(cell for cell in cells if isinstance(cell, str))
    dmy, mdy, doubtful = 0, 0, None
    for (day, first, _, second), times in Counter(_DAY_IN_DIGITS.findall(texts)).items():
        low, high = sorted((int(first), int(second)))
        if 1 <= low <= 12 and low < high <= 31:
            dmy, mdy = dmy + times * (int(first) > 12), mdy + times * (int(second) > 12)
            if high <= 12 and not doubtful:
                doubtful = next(cell for cell in map(str, cells) if day in cell)
    return Evidence(dmy, mdy, doubtful)


def month_number(name: str) -> int | None:
    return _MONTHS.get(_simple(name).rstrip("."))


def in_digits(cell: Cell) -> re.Match[str] | None:
    """The month, day and time of 202401, 20240131 up to 20240131183000, 2024.01 or 01.2024."""
    text = to_text(cell)
    if pointed := re.fullmatch(r"(\d+)[.,](\d+)", text):
        # As numbers, 2024.10 and 01.2020 have lost their outer zeros.
        before, after = pointed.groups()
        is_year_first = len(before) == 4
        text = before + f"{after:0<2}" if is_year_first else f"{after:0<4}{before:0>2}"
        return _DIGITS.fullmatch(text) if len(text) == 6 else None
    return _DIGITS.fullmatch(text)


def _simple(text: str) -> str:
    if not text.isascii():
        text = re.sub("月$|日", "", text, flags=re.MULTILINE).replace("年", "-").replace("月", "-")
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return text.lower()


def parse(
    cells: Sequence[Cell], order: str | None, short: bool = False, zone: str = ""
) -> np.ndarray:
    """Return each cell's instant and local time, with NaT for what is no date.

    `order` decides only dates written in digits that do not begin with a four-digit year. `short`
    admits forms that a lone cell does not prove to be dates: Jan-01, 2001Q1, 200101. Cells with
    an offset get the local time of `zone`, or without one the time as written.
    """
    values = np.array(cells, dtype=object)
    stamps, offsets = np.full(len(cells), NO_DATE), np.full(len(cells), np.nan)
    iso = np.array([isinstance(c, str) and bool(_ISO.fullmatch(c)) for c in cells], dtype=bool)
    if iso.any():
        common = pd.to_datetime(values[iso], format="ISO8601", utc=True, errors="coerce")
        stamps[iso] = common.tz_localize(None).to_numpy()
        offsets[iso] = [0 if cell[-1] == "Z" else np.nan for cell in values[iso]]
    if (left := np.isnat(stamps)).any():
        texts, seconds = _spell_numbers(values[left].tolist(), short)
        written, offsets[left] = _read(texts, order, short)
        stamps[left] = np.where(np.isnan(seconds), written, _EPOCH + _duration(seconds))
    return _with_local(stamps - _duration(np.nan_to_num(offsets)), stamps, ~np.isnan(offsets), zone)


def parse_times(cells: Sequence[Cell], zone: str = "") -> np.ndarray:
    """Return times of day as on 1 January 1970."""
    texts = [f"1970-01-01 {c}" if re.match(_CLOCK, _simple(str(c))) else "" for c in cells]
    return parse(texts, None, zone=zone)


def of_timestamps(cells: pd.Series, zone: str = "") -> np.ndarray:
    """As `parse`, for a column that holds timestamps already."""
    instants = cells.to_numpy(NO_DATE.dtype)
    written = cells.dt.tz_localize(None).to_numpy(NO_DATE.dtype)
    return _with_local(instants, written, np.full(len(cells), cells.dt.tz is not None), zone)


def _with_local(instants: np.ndarray, local: np.ndarray, rows: np.ndarray, zone: str) -> np.ndarray:
    stamps = np.column_stack([instants, local])
    if zone and rows.any():
        moved = pd.to_datetime(instants[rows], utc=True).tz_convert(zone)
        stamps[rows, 1] = moved.tz_localize(None).to_numpy()
    return stamps


def _duration(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _spell_numbers(cells: list[Cell], short: bool) -> tuple[list[str], np.ndarray]:
    """Their sizes tell years and 20240131, which become text, from counts of days or seconds."""
    texts, seconds = list(map(to_text, cells)), np.full(len(cells), np.nan)
    for i in [i for i, text in enumerate(texts) if _NUMBER.fullmatch(text)]:
        value, texts[i] = float(texts[i].replace(",", ".")), ""
        if short and (digits := in_digits(value)):
            texts[i] = f"{digits[1]}{digits[2] or '01'}t{digits[3] or '00'}"
        elif 1500 <= value <= 2200 and value.is_integer():
            texts[i] = f"{value:.0f}0101"
        elif 15_000_101 <= value <= 22_001_231:
            texts[i] = str(int(value))
        elif 2200 < value < 110_000:  # A spreadsheet's day 25,569 is 1 January 1970.
            seconds[i] = round(value * 86_400) - 25_569 * 86_400
        elif 1e8 <= value < 1e13:
            seconds[i] = value if value < 1e10 else value / 1000
    return texts, seconds


def _read(texts: list[str], order: str | None, short: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the times as written, and their offsets in seconds.

    A million timestamps have few distinct days, so only these go through the table of formats.
    """
    pieces = _LINE.split(_simple("\n".join(texts)))
    day, hour, minute, second, half, offset, rest, alone = (pieces[i::9] for i in range(1, 9))
    day = [a or (d or "") + (r or "") for d, r, a in zip(day, rest, alone, strict=True)]
    codes, found = pd.factorize(np.array(day, object))
    midnights = _days([_standard(text.strip(", "), short) for text in found], order)[codes]
    hours, minutes, seconds = (
        np.array([float(text.replace(",", ".")) if text else 0.0 for text in field])
        for field in (hour, minute, second)
    )
    am, pm = (np.array(half, object) == letter for letter in "ap")
    midnights[(hours > np.where(am | pm, 12, 24)) | (minutes > 59) | (seconds >= 61)] = NO_DATE
    hours = np.where(am | pm, hours % 12 + 12 * pm, hours)
    shifts = {text: _offset(text) if text else np.nan for text in set(offset)}
    offsets = np.array([shifts[text] for text in offset], float)
    return midnights + _duration(3600 * hours + 60 * minutes + seconds), offsets


def _offset(text: str) -> int:
    number = int(re.sub(r"\D", "", text) or 0)
    hours, minutes = divmod(number, 100) if sum(map(str.isdigit, text)) > 2 else (number, 0)
    return (-60 if "-" in text else 60) * (60 * hours + minutes)


def _standard(day: str, short: bool) -> str:
    """Turn "31st of january, 2024" into "M1 31 2024", and "2024q2" into "M4 2024"."""
    plain = re.sub(r"(?<=\d)(st|nd|rd|th|er)\b| (of|de)\b|\bfy", "", day)
    word, numbers = " ".join(re.findall(r"[^\W\d_]+", plain)), re.findall(r"\d+", plain)
    if short and numbers and len(numbers[-1]) == 2 and len(numbers) == 1 + (word == "q"):
        # Months are history more often than forecasts: Jan-49 is not in 2049.
        century = "19" if numbers[-1] >= "40" else "20"
        numbers[-1] = century * (max(map(len, numbers)) == 2) + numbers[-1]
    if word in _MONTHS:
        return " ".join([f"M{_MONTHS[word]}", *numbers])
    year, *others = sorted(numbers, key=lambda number: len(number) != 4) or [""]
    if short and re.fullmatch(r"(19|20)\d\d", year) and others and len(others[0]) <= 2:
        if word in _WEEKS:
            return "W" + " ".join([year, *others, "1"][:3])
        if word in _PERIODS and len(others) == 1:
            return f"M{(int(others[0]) - 1) * _PERIODS[word] + 1} {year}"
    return day


def _days(texts: list[str], order: str | None) -> np.ndarray:
    stamps = np.full(len(texts), NO_DATE)
    # 1.2.10 is a version, unless the user says that the year comes first.
    version = re.compile(r"(\d\. ?\d\d?|\d\d\. ?\d)\. ?\d\d\.?")
    left = [i for i, text in enumerate(texts) if order == "ymd" or not version.fullmatch(text)]
    for shape, spelling in _FORMATS + _FORMATS_BY_ORDER[order]:
        fits = re.compile(shape).fullmatch
        if rows := [i for i in left if fits(texts[i])]:
            stamps[rows] = _by_format([texts[i] for i in rows], spelling)
            left = [i for i in left if np.isnat(stamps[i])]
    return stamps


def _by_format(texts: list[str], spelling: str) -> np.ndarray:
    # pandas takes only ASCII digits.
    texts = [" ".join(f"{int(n):0{len(n)}}" for n in re.findall(r"\d+", t)[:3]) for t in texts]
    stamps = np.array(pd.to_datetime(texts, format=spelling, errors="coerce"), NO_DATE.dtype)
    # pandas 2 counts in nanoseconds, which reach only from 1677 to 2262.
    for i in np.flatnonzero(np.isnat(stamps)):
        with suppress(ValueError):
            stamps[i] = datetime.strptime(texts[i], spelling)
    return stamps


def days(stamps: np.ndarray) -> np.ndarray:
    """Return the days since 1970, which carry a trend as the calendar parts cannot."""
    return ((stamps if stamps.ndim == 1 else stamps[:, 0]) - _EPOCH) / np.timedelta64(1, "D")


def part(stamps: np.ndarray, name: str) -> np.ndarray:
    """Return `days`, `year`, `month`, `day`, `weekday` (Monday is 0), `hour` or a season."""
    if name == "days":
        return days(stamps)
    local = stamps if stamps.ndim == 1 else stamps[:, 1]
    if name == "hour":
        return (local - local.astype("datetime64[D]")) / np.timedelta64(1, "h")
    if name in ("season sine", "season cosine"):
        angle = 2 * np.pi * part(local, "day of year") / 365.25
        return np.sin(angle) if name == "season sine" else np.cos(angle)
    attribute = "day_of_week" if name == "weekday" else name.replace(" ", "_")
    return np.asarray(getattr(pd.DatetimeIndex(local), attribute), dtype=float)
