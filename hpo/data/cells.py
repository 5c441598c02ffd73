"""What every source is turned into: named columns of tidy cells that know their line."""

import datetime
import decimal
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from hpo.data.memory import release_freed_memory
from hpo.data.messages import quote

Cell = str | int | float
_MANY_TEXTS = 100_000


_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\u200b\ufeff\x00-\x08\x0e-\x1f\x7f-\x9f]")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")


@dataclass
class Cells:
    """Columns of numbers, timestamps or (as categoricals) tidy cells, indexed by line."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    header: bool = True
    # The decimal mark that the first rows prove, if they prove one.
    decimal: str | None = None
    # False where a point may as well separate thousands, as beside semicolons.
    point_is_usual: bool = True
    # The columns that held True and False themselves. None where only their spelling can tell.
    booleans: frozenset[str] | None = None
    # Whether a frame holds fractions as numbers, so that whatever read it met decimal points.
    has_fractions: bool = False


def clean(text: str) -> str:
    """Remove what a reader cannot see: padding, control codes, odd spaces, split accents."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold(text: str) -> str:
    """Return a key that is equal for spellings differing in case, spacing or letter width."""
    return " ".join(unicodedata.normalize("NFKC", clean(text)).casefold().split())


def words(name: str) -> list[str]:
    """Split `customerID`, `customer_id` or `Customer Id` into lower-case words."""
    return [word.lower() for word in _WORD.findall(name)] or [""]


def to_cell(value: Any) -> Cell | None:
    """Return tidy text, a number, or None for a blank."""
    if isinstance(value, str):
        return clean(value) or None
    if value is None or value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating | decimal.Decimal):
        return float(value) if value == value else None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return to_cell(value.decode(errors="replace") if isinstance(value, bytes) else str(value))


def to_text(cell: Cell | None) -> str:
    """Spell a cell; 7.0 is "7", since one blank turns a column of integers into floats."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def name_columns(header: Sequence[object]) -> list[str]:
    """Return distinct, tidy names. A repeated name gets the suffix that pandas gives it."""
    given = [" ".join(to_text(to_cell(name)).split()) for name in header]
    names: dict[str, None] = {}
    taken = set(given)
    for position, name in enumerate(given, 1):
        base = name if name and not re.fullmatch(r"Unnamed: \d+", name) else f"column_{position}"
        unique, copies = base, 0
        while unique in names or (unique != name and unique in taken):
            copies += 1
            unique = f"{base}.{copies}"
        names[unique] = None
    return list(names)


def cells_of(frame: pd.DataFrame, first_row: int = 0) -> Cells:
    """Keep every row: the caller lines predictions up with the frame."""
    names = name_columns(list(frame.columns))
    frame = frame.set_axis(pd.RangeIndex(first_row, first_row + len(frame), name="row"))
    given = {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}
    columns = {name: tidy(column) for name, column in given.items()}
    booleans = frozenset(n for n, column in given.items() if infer_dtype(column) == "boolean")
    floats = (column.to_numpy()[:100] for column in columns.values() if column.dtype.kind == "f")
    has_fractions = any((values % 1 > 0).any() for values in map(np.nan_to_num, floats))
    frame = pd.DataFrame(columns, index=frame.index, copy=False)
    return Cells(frame, booleans=booleans, has_fractions=has_fractions)


def tidy(column: pd.Series) -> pd.Series:
    """Return a column in one of the three forms that `Cells` holds."""
    kind = column.dtype.kind
    if kind in "iuf":
        if isinstance(column.dtype, np.dtype):
            return column
        if kind != "f" and not column.hasnans:
            return column.astype(kind + "8")
        # As floats, long identifiers would lose their last digits.
        exact = kind == "f" or not (column.abs() > 2**53).any()
        return column.astype(float) if exact else _encode(column)
    # Arrow's dates without a time convert badly, so they are read as text.
    if kind == "M" and column.dtype.type is not datetime.date:
        # This gives UTC. Nanoseconds would reach only from 1677 to 2262.
        stamps = column.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us"))
        naive, zone = pd.Series(stamps, column.index, name=column.name), column.dt.tz
        return naive if zone is None else naive.dt.tz_localize("UTC").dt.tz_convert(zone)
    return in_seconds(column) if kind == "m" else _encode(column)


def in_seconds(spans: pd.Series) -> pd.Series:
    """Through NumPy, since Arrow refuses to round a long span's nanoseconds."""
    seconds = pd.to_timedelta(spans.to_numpy()).total_seconds()
    return pd.Series(seconds, spans.index, name=spans.name)


def _encode(column: pd.Series) -> pd.Series:
    try:
        codes, values = pd.factorize(column.to_numpy() if column.dtype == object else column)
    except (TypeError, NotImplementedError):  # Lists and dicts cannot be hashed.
        codes, values = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    cells = np.asarray(values, dtype=object)
    if len(cells) > _MANY_TEXTS:
        # To find them took several times their size.
        del values
        release_freed_memory()
    if not _are_clean_texts(cells):
        merged, cells = pd.factorize(np.array([to_cell(cell) for cell in cells], dtype=object))
        codes = spread(merged, codes, -1)
    encoded = pd.Categorical.from_codes(codes, pd.Index(cells, object))
    return pd.Series(encoded, index=column.index, name=column.name)


def _are_clean_texts(cells: np.ndarray) -> bool:
    """Judge all at once: to clean identifiers one by one takes longer than to parse the file."""
    if infer_dtype(cells, skipna=False) != "string":
        return False
    texts = cells.tolist()
    joined = "|".join(texts)
    return all(texts) and clean(joined) == joined and list(map(str.strip, texts)) == texts


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's code (-1 for a blank) and the cells in use, so each is parsed once."""
    if is_text(column):
        codes, cells = column.array.codes, column.array.categories.to_numpy()
        used = tally(codes, len(cells)) > 0
        return spread(np.cumsum(used) - 1, codes, -1), cells[used].tolist()
    codes, values = pd.factorize(column)
    return codes, [to_cell(value) for value in values.tolist()]


def spread(values: np.ndarray, codes: np.ndarray, blank: Any) -> np.ndarray:
    """Give each row the value of its code, and `blank` for the code -1."""
    last = np.full((1, *values.shape[1:]), blank, values.dtype)
    return np.concatenate([values, last]).take(codes, axis=0)


def tally(codes: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(np.add(codes, 1, dtype=np.intp), minlength=size + 1)[1:]


def locate(column: pd.Series, position: int) -> str:
    """Return, for example, `line 171: '14.6 9'`."""
    value = to_text(to_cell(column.iloc[position]))
    return f"{column.index.name} {column.index[position]}: {quote(value)}"


def first_holding(column: pd.Series, cell: Cell) -> str:
    """Locate the first row of a text column that holds `cell`."""
    return locate(column, int(np.argmax((column == cell).to_numpy())))


def find_name(name: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that is `name`, if need be ignoring case and spacing."""
    names = list(names)
    if name in names:
        return name
    alike = [other for other in names if fold(other) == fold(name)]
    return alike[0] if len(alike) == 1 else None
