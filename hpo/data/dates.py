"""Dates and times of day as people write them, and the numbers that a model can use."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpo.data import numbers
from hpo.data.cells import Cell

ORDERS = ("dmy", "mdy", "ymd")
EPOCH = np.datetime64("1970-01-01", "us")
NO_DATE = np.datetime64("NaT", "us")
DAY = np.timedelta64(1, "D")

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
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?")
_CLOCK = (
    r"(?P<hour>\d\d?)(?:(?::|\.(?=\d\d\.\d\d))(?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?|(?= ?[ap]\.?m))"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?"
)
_TIME = re.compile(_CLOCK)
_DATE_AND_TIME = re.compile(rf"(?P<date>.{{6,40}}?)(?:,? at |,? |t){_CLOCK}")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_NUMERIC = re.compile(r"(\d{1,4})([/.-]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_VERSION = re.compile(r"(\d\. ?\d\d?|\d\d\. ?\d)\. ?\d\d\.?")
_SHORT_START = r"\d\d?([/.-]) ?\d\d?\1 ?"
# The shape of a day, and its format. A month's name has become M1 to M12, and stands first.
_FORMATS = (
    (r"\d{4}([/.-]) ?\d\d?\1 ?\d\d?\.?", "%Y %m %d"),
    (r"(19|20)\d\d[/-]\d\d", "%Y %m"),
    (r"\d\d?[/-](19|20)\d\d", "%m %Y"),
    (r"M\d+ \d{4}", "%m %Y"),
    (r"M\d+ \d{4} \d\d?", "%m %Y %d"),
    (r"M\d+ \d\d? \d{4}", "%m %d %Y"),
    (r"M\d+ \d\d? \d\d", "%m %d %y"),
)
_DAY_FIRST = (_SHORT_START + r"\d{4}\.?", "%d %m %Y"), (_SHORT_START + r"\d\d\.?", "%d %m %y")
_MONTH_FIRST = (_SHORT_START + r"\d{4}\.?", "%m %d %Y"), (_SHORT_START + r"\d\d\.?", "%m %d %y")
_FORMATS_BY_ORDER = {
    "dmy": _DAY_FIRST,
    "mdy": _MONTH_FIRST,
    "ymd": ((r"\d\d([/.-]) ?\d\d?\1 ?\d\d?\.?", "%y %m %d"), _DAY_FIRST[0], _MONTH_FIRST[0]),
    None: _DAY_FIRST + _MONTH_FIRST,
}


class Evidence(NamedTuple):
    """The cells that are dates only day first, only month first, or differently in both."""

    dmy: list[Cell]
    mdy: list[Cell]
    doubtful: list[Cell]

    @property
    def order(self) -> str | None:
        """The order that nearly all telling cells have: a few may be slips."""
        if len(self.dmy) > 9 * len(self.mdy):
            return "dmy"
        return "mdy" if len(self.mdy) > 9 * len(self.dmy) else None


def evidence(cells: Sequence[Cell]) -> Evidence:
    found = Evidence([], [], [])
    for cell in cells:
        match = _NUMERIC.search(cell) if isinstance(cell, str) else None
        if match and len(match[1]) <= 2:
            first, second = int(match[1]), int(match[3])
            if 1 <= min(first, second) <= 12 and first != second and max(first, second) <= 31:
                side = found.dmy if first > 12 else found.mdy if second > 12 else found.doubtful
                side.append(cell)
    return found


def month_number(name: str) -> int | None:
    return _MONTHS.get(_simple(name).rstrip("."))


def _simple(text: str) -> str:
    if not text.isascii():
        text = re.sub("[年月]", "-", text).replace("日", "")
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return text.lower()


def parse(cells: Sequence[Cell], order: str | None) -> np.ndarray:
    """Return timestamps (UTC where a cell has an offset), with NaT for what is no date.

    `order` decides only dates written in digits that do not begin with a four-digit year.
    """
    iso = np.array([isinstance(c, str) and bool(_ISO.fullmatch(c)) for c in cells], dtype=bool)
    values = np.array(cells, dtype=object)
    stamps = np.full(len(cells), NO_DATE)
    common = pd.to_datetime(values[iso], format="ISO8601", utc=True, errors="coerce")
    stamps[iso] = common.tz_localize(None).as_unit("us").to_numpy()
    # This also gets the years that pandas gives up on when it counts in nanoseconds.
    left = np.isnat(stamps)
    stamps[left] = np.array([_timestamp(cell, order) for cell in values[left]], NO_DATE.dtype)
    return stamps


def parse_times(cells: Sequence[Cell]) -> np.ndarray:
    """Return times of day as timestamps on 1 January 1970."""
    return np.array([_time(cell) for cell in cells], dtype="datetime64[us]")


def _time(cell: Cell) -> datetime | None:
    match = _TIME.fullmatch(_simple(cell)) if isinstance(cell, str) else None
    try:
        return datetime(1970, 1, 1) + _since_midnight(match) if match else None
    except ValueError:
        return None


def _timestamp(cell: Cell, order: str | None) -> datetime | None:
    try:
        if not isinstance(cell, str):
            return _from_number(cell)
        if numbers.is_plain(cell, ".") or numbers.is_plain(cell, ","):
            return _from_number(float(cell.replace(",", ".")))
        text = _WEEKDAY.sub("", _simple(cell))
        match = _DATE_AND_TIME.fullmatch(text)
        day = _day(match["date"] if match else text, order)
        return day + _since_midnight(match) if day and match else day
    except (ValueError, OverflowError):
        return None


def _from_number(value: float) -> datetime | None:
    """Read a year, a spreadsheet's day count, 20240131 or Unix time: their sizes differ."""
    if 1500 <= value <= 2200 and value == int(value):
        return datetime(int(value), 1, 1)
    if 2200 < value < 110_000:
        return datetime(1899, 12, 30) + timedelta(seconds=round(value * 86_400))
    if 15_000_101 <= value <= 22_001_231:
        return datetime.strptime(str(int(value)), "%Y%m%d")
    if 1e8 <= value < 1e13:
        return datetime(1970, 1, 1) + timedelta(seconds=value if value < 1e10 else value / 1000)
    return None


def _day(text: str, order: str | None) -> datetime | None:
    if order != "ymd" and _VERSION.fullmatch(text):
        return None
    text = _with_month_first(text)
    for shape, spelling in _FORMATS + _FORMATS_BY_ORDER[order]:
        if re.fullmatch(shape, text):
            # strptime takes only ASCII digits.
            fields = (str(int(digits)).zfill(len(digits)) for digits in re.findall(r"\d+", text))
            with suppress(ValueError):
                return datetime.strptime(" ".join(fields), spelling)
    return None


def _with_month_first(text: str) -> str:
    """Turn "31st of january, 2024" into "M1 31 2024". Text without a month's name stays."""
    plain = re.sub(r"(?<=\d)(st|nd|rd|th)\b| (of|de)\b", "", text)
    month = _MONTHS.get(" ".join(re.findall(r"[^\W\d_]+", plain)))
    return " ".join([f"M{month}", *re.findall(r"\d+", plain)]) if month else text


def _since_midnight(match: re.Match[str]) -> timedelta:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    second = float((match["second"] or "0").replace(",", "."))
    if hour > (12 if match["half"] else 24) or minute > 59 or second >= 61:
        raise ValueError(match[0])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    if offset := (match["offset"] or "").replace(":", ""):
        hour, minute = hour - int(offset[:3]), minute - int(offset[0] + (offset[3:] or "0"))
    return timedelta(hours=hour, minutes=minute, seconds=second)


def days(stamps: np.ndarray) -> np.ndarray:
    """Return the days since 1970, which carry a trend as the calendar parts cannot."""
    return (stamps - EPOCH) / DAY


def part(stamps: np.ndarray, name: str) -> np.ndarray:
    """Return `days`, `year`, `month`, `day`, `weekday` (Monday is 0) or `hour`, as floats."""
    if name == "days":
        return days(stamps)
    if name == "hour":
        return (stamps - stamps.astype("datetime64[D]")) / np.timedelta64(1, "h")
    attribute = "day_of_week" if name == "weekday" else name
    return np.asarray(getattr(pd.DatetimeIndex(stamps), attribute), dtype=float)
