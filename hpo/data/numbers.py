"""Numbers as people write them: decimal commas, thousands marks, signs and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from hpo.data.cells import Cell

OTHER_MARK = {".": ",", ",": "."}
MARKERS = frozenset(
    {"?", "-", "--", "\u2013", "\u2014", ".", "..", "na", "n/a", "n.a.", "#n/a", "<na>", "nan"}
    | {"null", "none", "nil", "missing", "\\n"}
)

_FAILED_SUM = re.compile(r"#(div/0|value|num|ref|null)!|#name\?|[+-]?inf(inity)?", re.IGNORECASE)
_EXPONENT = r"(?:[eE][+-]?[0-9]{1,3})?"
PLAIN = {
    mark: re.compile(rf"[+-]?(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}")
    for mark in ".,"
}
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d\d)*(?:[, ']\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?"),
}
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|(?:USD|EUR|GBP|CHF|INR|Rs\.?|kr\.?)(?= )"
_DRESSED = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner>[+-]?)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{{0,40}}[0-9])?{_EXPONENT})(?P<minus>-?)"
    r" ?(?P<unit>[%‰$€£¥₹₽]|(?:°|[^\W\d_]){1,12}(?:/[^\W\d_]{1,4})?[23]?)?"
)
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_CODE = re.compile(r"0\d{2,}|\d{16,}")

#: The ways to write a quantity, besides a plain number with a unit.
NOTATIONS = BOUNDS, MULTIPLES, DURATIONS = "bounds", "multiples", "durations in seconds"
_BOUND = re.compile(r"^([<>]=?|[≤≥~≈]|(over|under|about|less than|more than) ) ?|(?<=\w)\+", re.I)
_MULTIPLES = {
    **dict.fromkeys(("k", "thousand", "tsd"), 1e3),
    **dict.fromkeys(("m", "mn", "mio", "million"), 1e6),
    **dict.fromkeys(("b", "bn", "mrd", "billion"), 1e9),
    **{"t": 1e12, "trillion": 1e12, "lakh": 1e5, "lac": 1e5, "crore": 1e7, "cr": 1e7},
}
_MULTIPLE = re.compile(rf"(?<=\d) ?({'|'.join(_MULTIPLES)})s?\b\.?(?!/)", re.IGNORECASE)
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **{"ms": 0.001, "d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800},
}
_SPAN = re.compile(r"(\d+(?:,\d\d?|\.\d+)?) ?([A-Za-z]+)\.?,? ?(?:and )?")


def is_marker(cell: Cell) -> bool:
    """Whether a cell of a number or date column says that it has no value."""
    return isinstance(cell, str) and cell.lower() in MARKERS


def is_failed_sum(cell: Cell) -> bool:
    """Whether a program wrote this where it had no number to give."""
    return isinstance(cell, str) and _FAILED_SUM.fullmatch(cell) is not None


def is_plain(text: str, mark: str) -> bool:
    return PLAIN[mark].fullmatch(text) is not None


def is_code(cell: Cell) -> bool:
    """Whether digits would lose something as a float: leading zeros, or their last places."""
    return isinstance(cell, str) and _CODE.fullmatch(cell) is not None


def spells_number(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(marks(cell))


def _undress(text: str) -> tuple[str, str]:
    """Return the signed digits and the unit, or two empty strings."""
    if is_plain(text, ".") or is_plain(text, ","):
        return text, ""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    bracketed = text.startswith("(") and text.endswith(")")
    match = _DRESSED.fullmatch(text[1:-1] if bracketed else text)
    if not match:
        return "", ""
    sign = "-" * bracketed + match["sign"] + match["inner"] + match["minus"]
    return sign + match["digits"], (match["currency"] or "") + (match["unit"] or "")


def _fits(digits: str, mark: str) -> bool:
    return is_plain(digits, mark) or _GROUPED[mark].fullmatch(digits) is not None


def marks(text: str) -> str:
    """Return the decimal marks with which `text` is a number: none, one or both."""
    digits = _undress(text)[0]
    return "." * _fits(digits, ".") + "," * _fits(digits, ",")


def _punctuated(cells: Iterable[Cell]) -> list[str]:
    return [cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]


def proven_mark(cells: Iterable[Cell]) -> str | None:
    """Return the decimal mark of most cells that can be read in only one way."""
    votes = Counter(map(marks, _punctuated(cells)))
    return None if votes["."] == votes[","] else max(".,", key=lambda mark: votes[mark])


def doubtful(cells: Iterable[Cell]) -> list[str]:
    """Return the cells, such as 1.234, whose value depends on the decimal mark."""
    likely = (text for text in _punctuated(cells) if re.search(r"[.,]\d{3}(?!\d)", text))
    return [text for text in likely if marks(text) == ".," and _punctuated(_undress(text)[:1])]


def uses_thousands(cells: Iterable[Cell], mark: str) -> bool:
    return any(OTHER_MARK[mark] in text and mark in marks(text) for text in _punctuated(cells))


def usual_unit(cells: Sequence[Cell], notation: str = "") -> str:
    """Return the unit of most cells. A symbol counts even where most cells leave it out."""
    bare = (_bare(cell, notation)[0] for cell in cells)
    units = Counter(_undress(cell)[1] for cell in bare if isinstance(cell, str))
    for unit, times in units.most_common():
        if unit and (times > len(cells) / 2 or not any(map(str.isalpha, unit))):
            return unit
    return ""


def parse(cells: Sequence[Cell], mark: str, unit: str = "", notation: str = "") -> np.ndarray:
    """Return floats, with NaN for what is no finite number or has another unit.

    `mark` decides only the cells that can be read in two ways.
    """
    if notation and len(cells):
        bare, factors = zip(*(_bare(cell, notation) for cell in cells), strict=True)
        return parse(bare, mark, unit) * factors
    standard = [_standard(cell, mark, unit) if isinstance(cell, str) else cell for cell in cells]
    # pandas' conversion, not float(): the last bit must agree with what read_csv gives.
    values = np.asarray(pd.to_numeric(np.array(standard, dtype=object), errors="coerce"), float)
    return np.where(np.isfinite(values), values, np.nan)


def any_in(texts: Sequence[str], notation: str) -> bool:
    """Whether any of them is a number in that notation."""
    bare = (_bare(text, notation)[0] for text in texts)
    return any(spells_number(cell) and cell == cell for cell in bare)


def has_multiples(cells: Sequence[Cell]) -> bool:
    """Whether K, M and B scale these numbers: 5m alone is a length, and 12B a house."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    scaled = [match for text in texts if (match := _MULTIPLE.search(text))]
    used = {match[1] for match in scaled}
    bare = [len(text) > 4 for text in texts if not re.search(r"[^\d,]", text)]
    is_sure = any(len(m[1]) > 1 or m[1] in "kK" or re.search(_CURRENCY, m.string) for m in scaled)
    is_sure = is_sure or used >= {"M", "B"} or ("M" in used and sum(bare) > len(bare) / 2)
    # 400m, 5k and 10k are races.
    is_terse = all(re.fullmatch(r"\d+[A-Za-z]", text) for text in texts)
    is_sure = is_sure and not (is_terse and len(texts) <= 10)
    # One multiple throughout is just a unit.
    return is_sure and (len(used) > 1 or len(scaled) < len(texts))


def has_months(cells: Sequence[Cell]) -> bool:
    """Whether the m of 3m is not minutes, as beside 1d and 2w, with no hours or seconds."""
    units = {unit for cell in cells for _, unit in _SPAN.findall(str(cell))}
    return "m" in units and bool(units & {"d", "w"}) and not units & {"h", "s"}


def _bare(cell: Cell, notation: str) -> tuple[Cell, float]:
    """Return what is left of a quantity without its notation, and what to multiply that by."""
    if not (notation and isinstance(cell, str)):
        return cell, 1
    text = _BOUND.sub("", cell)
    if notation == DURATIONS:
        return _seconds(text), 1
    match = _MULTIPLE.search(text) if notation == MULTIPLES else None
    return (_MULTIPLE.sub("", text, 1), _MULTIPLES[match[1].casefold()]) if match else (text, 1)


def _seconds(text: str) -> float:
    """Read 2h 50m, ISO 8601's PT2H50M, or pandas' 0 days 02:50:00."""
    text = text[2:].lower() if text.startswith("PT") else text
    text = re.sub(r"(?<=[ys,] )(\d+):(\d\d):([\d.]+)$", r"\1h \2m \3s", text)
    if not text or _SPAN.sub("", text):
        return 0 if text == "0" else np.nan
    total = 0.0
    for number, unit in _SPAN.findall(text):
        # 3M and 2D are no times.
        unit = unit.lower().removesuffix("s") if len(unit) > 2 else unit
        total += float(number.replace(",", ".")) * _SECONDS.get(unit, np.nan)
    return total


def _standard(text: str, mark: str, unit: str) -> str | None:
    if is_plain(text, mark):
        return text.replace(",", ".")
    digits, found = _undress(text)
    is_inflected = len(unit + found) > 6 and found.removesuffix("s") == unit.removesuffix("s")
    if found in ("", unit) or is_inflected:
        for point in (mark, OTHER_MARK[mark]):
            if _fits(digits, point):
                return re.sub(f"[ '{OTHER_MARK[point]}]", "", digits).replace(",", ".")
    return None
