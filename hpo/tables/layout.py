"""Where the table is among titles, units, repeated headers, totals and empty rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hpo.data import dates, numbers
from hpo.data.cells import (
    Cell,
    Cells,
    distinct,
    fold,
    is_text,
    locate,
    name_columns,
    spread,
    to_cell,
    to_text,
)
from hpo.data.messages import TableError, count, listing, option, quote

Row = Sequence[str]
Recheck = Callable[[pd.Index], list[int]]
# How far down the header may be.
TOP_ROWS = 100

# What is left in empty cells when a file is saved again with another separator.
_LITTER = ",;|"
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_REMARK = re.compile(r"```|#\s|\*|\(\d+ rows|[^:\d]+: ")


@dataclass(frozen=True)
class Formats:
    """How the user says that a file is written. What is None is found out from the file."""

    decimal: str | None = None
    date_order: str | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name, choices in {"decimal": (".", ","), "date_order": dates.ORDERS}.items():
            if (given := getattr(self, name)) not in (None, *choices):
                choices_text = " or ".join(map(repr, choices))
                raise TableError(f"{option(name)} takes {choices_text}, not {given!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise TableError(
                f"{option('encoding', self.encoding)} is unknown. Use a name that Python knows, "
                "such as cp1250."
            ) from None


@dataclass(frozen=True)
class Hints:
    """What is known about a source before it is read."""

    formats: Formats
    # Column names that the caller expects: the surest sign of the header line.
    names: Sequence[str]
    # Columns whose spelling matters even if they look like numbers.
    as_text: Callable[[str], bool]

    def count_names(self, row: Row) -> int:
        return len(self._telling.intersection(map(fold, row)))

    @cached_property
    def _telling(self) -> set[str]:
        """A name that is a number proves nothing: data has numbers too."""
        return {name for name in map(fold, self.names) if not numbers.is_plain(name, ".")}


@dataclass(frozen=True)
class Layout:
    """The header's cells (None without a header) and the position of the first data row."""

    header: Row | None
    start: int
    notes: list[str]
    # Without a header: how many columns to keep even if they are empty.
    width: int = 1


def find_layout(rows: Sequence[Row], lines: Sequence[int], hints: Hints) -> Layout:
    """Find the header in the first rows of a table, which begin on `lines`."""
    rows = rows[: 2 * TOP_ROWS]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise TableError("The file is empty.")
    usual = np.median([size for size in filled if size])
    wide = [i for i, size in enumerate(filled) if size > usual / 2]
    if hints.formats.header is False:
        # A row with blanks is still data; only a lone cell above wider rows is a title.
        top = next(i for i, size in enumerate(filled) if size > 1 or i in wide)
        width = max(1, min(len(rows[top]), len(hints.names)))
        return Layout(None, top, _skipped(rows, lines, top), width)
    top = _header_row(rows, lines, wide, hints)
    notes = _skipped(rows, lines, top)
    if has_units := _is_units(rows[top + 1 :]):
        notes.append(f"Skipped line {lines[top + 1]}, which holds units and no values.")
    return Layout(rows[top], top + 1 + has_units, notes)


def _skipped(rows: Sequence[Row], lines: Sequence[int], top: int) -> list[str]:
    above = [lines[i] for i in range(top) if any(rows[i])]
    return [f"Skipped the text above the table (line {listing(above)})."] if above else []


def _header_row(rows: Sequence[Row], lines: Sequence[int], wide: list[int], hints: Hints) -> int:
    def fullness(i: int) -> int:
        return len(set(rows[i]) - {""})

    top = wide[:TOP_ROWS]
    named = {i: hints.count_names(rows[i]) for i in top}
    if any(named.values()):
        return max(top, key=lambda i: (named[i], fullness(i)))
    body = [rows[i] for i in wide]
    valued = _valued_columns(body[len(body) // 2 :][:10])
    # Export details such as "Rows,60" hold values too, but are narrower than the table.
    widest = max(map(fullness, top))
    first = next(i for i in top if fullness(i) >= 0.75 * widest)
    data = next((i for i in top if i >= first and _is_data(rows[i], valued)), None)
    above = [i for i in top if data is None or i < data]
    if valued and above:
        return max(above, key=fullness)
    if hints.formats.header or (not valued and not _recurs(rows[first], rows[first + 1 :])):
        return first
    raise TableError(
        f"Line {lines[top[0]]} looks like data, not column names "
        f"({listing(map(quote, rows[top[0]]), 3)}). Pass {option('header', False)} if the "
        f"file has no header, or {option('header', True)} if these are the names."
    )


def _is_value(cell: Cell) -> bool:
    return numbers.spells_number(cell) or not np.isnat(dates.parse([cell], None)).any()


def _valued_columns(rows: Sequence[Row]) -> list[int]:
    """Return which of the first 40 columns hold mostly numbers or dates."""
    filled: Counter[int] = Counter()
    values: Counter[int] = Counter()
    for row in rows:
        for i, cell in enumerate(row[:40]):
            if cell and not numbers.is_marker(cell):
                filled[i] += 1
                values[i] += any(map(str.isdigit, cell)) and _is_value(cell)
    return [i for i in filled if values[i] > filled[i] / 2]


def _is_data(row: Row, valued: list[int]) -> bool:
    cells = [row[i] for i in valued if i < len(row) and row[i]]
    return sum(numbers.is_marker(cell) or _is_value(cell) for cell in cells) > len(cells) / 2


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether half of a row's cells turn up again in their columns, as names would not."""
    others = [other for other in below if other != row]
    again = {i for other in others for i, cell in enumerate(row) if [cell] == other[i : i + 1]}
    return sum(bool(row[i]) for i in again) >= len(row) / 2


def _is_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has words, and no values, wherever the others have values."""
    if len(rows) < 2 or any(cell and numbers.spells_number(cell) for cell in rows[0]):
        return False
    if any(rows[0]) and not any(cell.strip("-") for cell in rows[0]):
        return True  # Dashes: no units, or a rule under the header.
    valued = _valued_columns(rows[1:6])
    cells = [rows[0][i] for i in valued if i < len(rows[0]) and rows[0][i]]
    units = [cell for cell in cells if not numbers.is_marker(cell) and cell[0] != "#"]
    if any(map(_is_value, units)) or _recurs(rows[0], rows[1:]):
        return False
    return len(set(units)) > 1 or any(re.fullmatch(r"[(\[].*[)\]]|[%$€£]", u) for u in units)


def assemble(frame: pd.DataFrame, layout: Layout, not_empty: Recheck = lambda lines: []) -> Cells:
    """Name the tidy columns of the rows from `layout.start` on, and drop what is not data.

    `not_empty` picks, from the lines of rows without a value, those that are rows all the same.
    """
    given = [name if name.strip(_LITTER) else "" for name in layout.header or ()]
    header = [*given, *[""] * frame.shape[1]][: frame.shape[1]]
    frame = frame.set_axis(name_columns(header), axis=1)
    notes = list(layout.notes)
    used = [i for i, name in enumerate(header) if name or not _is_junk(frame.iloc[:, i])]
    if layout.header is None:
        # A column is then known by its position, so an empty one has to stay.
        used = list(range(max(layout.width, max(used, default=0) + 1)))
    elif not used:
        raise TableError("The file holds nothing but separators.")
    elif used[-1] >= len(layout.header):
        extra = frame.iloc[:, used[-1]]
        raise TableError(
            f"There are more cells than the header's {len(layout.header)} on "
            f"{locate(extra, int(extra.notna().argmax()))}. Put quotes around cells that hold the "
            f"separator, or pass {option('separator')}."
        )
    frame = _data_rows(frame.iloc[:, used], [header[i] for i in used], notes, not_empty)
    return Cells(frame, notes, layout.header is not None)


def _is_junk(column: pd.Series) -> bool:
    if not is_text(column):
        return bool(column.isna().all())
    return all(not to_text(cell).strip(_LITTER) for cell in column.cat.categories)


def _data_rows(
    frame: pd.DataFrame, header: Row, notes: list[str], not_empty: Recheck
) -> pd.DataFrame:
    filled = frame.notna().sum(axis=1).to_numpy(copy=True)
    if not filled.all():
        filled += frame.index.isin(not_empty(frame.index[filled == 0]))
    empty, repeated = filled == 0, _repeated_headers(frame, header)
    remarks = _remarks(frame, filled, repeated)
    keep = ~(empty | repeated | remarks)
    total = np.zeros(len(frame), dtype=bool)
    if keep.sum() > 2:
        last = np.flatnonzero(keep)[-1]
        total[last] = _is_total(frame, last)
    kinds = {"repeated header": repeated, "title or remark": remarks, "totals row": total}
    for noun, rows in kinds.items():
        if rows.any():
            notes.append(f"Skipped a {noun} on {frame.index.name} {listing(frame.index[rows])}.")
    if empty.any():
        notes.append(f"Skipped {count(empty.sum(), 'empty row')}.")
    keep &= ~total
    return frame if keep.all() else frame[keep]


def _repeated_headers(frame: pd.DataFrame, header: Row) -> np.ndarray:
    named = [(frame.iloc[:, i], name) for i, name in enumerate(header) if name]
    named = [(column, name) for column, name in named if not numbers.spells_number(name)]
    repeated = np.full(len(frame), bool(named) and all(is_text(column) for column, _ in named))
    for column, name in named:
        if repeated.any():
            repeated &= (column == name).to_numpy()
    return repeated


def _remarks(frame: pd.DataFrame, filled: np.ndarray, repeated: np.ndarray) -> np.ndarray:
    """Mark lone cells in the first column that title a further block or annotate the table."""
    first = frame.iloc[:, 0]
    lone = (filled == 1) & first.notna().to_numpy()
    if frame.shape[1] < 2 or not is_text(first) or not lone.any():
        return np.zeros(len(frame), dtype=bool)
    codes, cells = distinct(first.where(lone))
    usual = distinct(first[~lone & ~repeated][:20])[1]
    among_values = frame.shape[1] > 2 and sum(map(_is_value, usual)) > len(usual) / 2
    remark = [
        bool(_REMARK.match(text)) or (among_values and " " in text and not _is_value(text))
        for text in map(to_text, cells)
    ]
    return spread(np.array(remark), codes, False) | (lone & np.append(repeated[1:], False))


def _is_total(frame: pd.DataFrame, position: int) -> bool:
    row = [(name, to_cell(column.array[position])) for name, column in frame.items()]
    label, *others = [(name, cell) for name, cell in row if cell is not None] or [("", "")]
    if not _TOTAL.fullmatch(str(label[1])) or (frame[label[0]] == label[1]).sum() > 1:
        return False
    return all(numbers.spells_number(cell) or numbers.is_marker(cell) for _, cell in others)
