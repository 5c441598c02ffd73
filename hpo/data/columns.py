"""One column's fixed reading, applied alike to training rows and to rows to predict."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from hpo.data import dates, numbers
from hpo.data.cells import Cell, distinct, first_holding, fold, is_text, locate, spread, to_text
from hpo.data.messages import TableError, count, listing, option, quote

Kind = Literal["number", "category", "text", "date", "identifier", "constant", "ignored"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# The categories that pandas.read_csv turns into NaN unless told otherwise.
_LOST_BY_PANDAS = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan"}
)


@dataclass(frozen=True)
class Context:
    """What is known about a source beyond one column's cells, and where its notes go."""

    notes: list[str]
    # Stated by the user; they overrule a column's own format.
    decimal: str | None = None
    date_order: str | None = None
    proven_decimal: str | None = None
    # A DataFrame's reader may have turned "None" into NaN and "007" into 7.
    from_frame: bool = False


@dataclass(frozen=True)
class Column:
    """A column's name, kind and format."""

    name: str
    kind: Kind
    # Values that the user declared missing.
    missing: tuple[str, ...] = ()
    decimal: str = "."
    thousands: bool = False
    unit: str = ""
    # The categories. Saved models and schemas hold the fields under these names.
    levels: tuple[str, ...] = ()
    has_blanks: bool = False
    date_order: str | None = None
    # The features of a date (see `dates.part`); a time of day has only "hour".
    parts: tuple[str, ...] = ()
    # "year", "month" or "day" if the date is split over columns, each read as a number.
    piece: str | None = None
    # Whether new rows repeat the texts of training about as often as training rows do.
    recurs: bool = True
    # Whether dates are in a form that only a whole column reveals (see `dates.parse`).
    short_dates: bool = False
    # The zone of the calendar parts; "" for the time as written. Older saved models have UTC,
    # and still equal the schema that their table gives today.
    zone: str = field(default="UTC", compare=False)
    # What the numbers are written with, if anything (see `numbers.NOTATIONS`).
    notation: str = ""

    @property
    def is_feature(self) -> bool:
        return self.kind in ("number", "category", "text", "date")

    @property
    def is_numeric(self) -> bool:
        return self.kind == "number" or self.piece is not None

    @property
    def is_time_of_day(self) -> bool:
        return self.parts == ("hour",)

    def read(self, cells: pd.Series, context: Context) -> Any:
        """Return floats, timestamps or a Categorical, noting the cells that do not fit."""
        if self.is_numeric:
            return self._numbers(cells, context)
        if self.kind == "text":
            return self._texts(cells)
        return (
            self._dates(cells, context) if self.kind == "date" else self._categories(cells, context)
        )

    def without_missing(self, cells: pd.Series) -> pd.Series:
        """Blank the cells declared missing; -200 also stands for -200,0."""
        if not self.missing:
            return cells
        codes = numbers.parse(self.missing, self.decimal)
        if not is_text(cells):
            return cells.mask(cells.isin(codes)) if cells.dtype.kind != "M" else cells
        values = cells.cat.categories
        declared = values.isin(self.missing)
        if not np.isnan(codes).all():
            declared |= np.isin(numbers.parse(values.tolist(), self.decimal, self.unit), codes)
        return cells.mask(spread(declared, cells.cat.codes.to_numpy(), False))

    def _numbers(self, cells: pd.Series, context: Context) -> np.ndarray:
        cells = self.without_missing(cells)
        if cells.dtype.kind in "iuf":
            values = cells.to_numpy(dtype=float)
            infinite = np.isinf(values)
            self._note_unreadable(cells, infinite, "a number", context)
            return np.where(infinite, np.nan, values) if infinite.any() else values
        codes, found = distinct(cells)
        values = numbers.parse(found, self._mark(cells, found, context), self.unit, self.notation)
        unreadable = spread(_unmarked(found, np.isnan(values)), codes, False)
        self._note_unreadable(cells, unreadable, "a number", context)
        return spread(values, codes, np.nan)

    def _mark(self, cells: pd.Series, found: list[Cell], context: Context) -> str:
        """Return the mark for cells such as 1.234, unless the file contradicts the schema."""
        if context.decimal or self.notation or not (doubtful := numbers.doubtful(found)):
            return context.decimal or self.decimal
        proven = numbers.proven_mark(found)
        covered = [text for text in doubtful if self.thousands or self.decimal in text]
        if covered and proven not in (None, self.decimal):
            raise decimal_error(cells, covered[0])
        if len(covered) == len(doubtful):
            return self.decimal
        # Training had no thousands marks, so it says nothing about this spelling.
        proven = proven or context.proven_decimal
        if proven is None or (covered and proven != self.decimal):
            raise decimal_error(cells, next(text for text in doubtful if text not in covered))
        return proven

    def _dates(self, cells: pd.Series, context: Context) -> np.ndarray:
        cells = self.without_missing(cells)
        if cells.dtype.kind == "M":
            return dates.of_timestamps(cells, self.zone)
        codes, found = distinct(cells)
        if self.is_time_of_day:
            stamps, expected = dates.parse_times(found, self.zone), "a time of day"
        else:
            order = context.date_order or self._order(cells, found)
            stamps = dates.parse(found, order, self.short_dates, self.zone)
            expected = f"a date with {option('date_order', order)}" if order else "a date"
        unreadable = spread(_unmarked(found, np.isnat(stamps[:, 0])), codes, False)
        self._note_unreadable(cells, unreadable, expected, context)
        return spread(stamps, codes, dates.NO_DATE)

    def _order(self, cells: pd.Series, found: list[Cell]) -> str | None:
        if self.date_order == "ymd":
            return "ymd"
        seen = dates.evidence(found)
        contradicted = self.date_order and seen.order not in (None, self.date_order)
        if seen.doubtful and (contradicted or not (self.date_order or seen.order)):
            raise order_error(cells, seen.doubtful)
        return self.date_order or seen.order

    def _texts(self, cells: pd.Series) -> pd.Categorical:
        """Later rows bring new texts, so these are not held to the categories of training."""
        codes, found = distinct(self.without_missing(cells))
        merged, texts = pd.factorize(np.array(list(map(to_text, found)), object), sort=True)
        return pd.Categorical.from_codes(spread(merged, codes, -1), pd.Index(texts, object))

    def _categories(self, cells: pd.Series, context: Context) -> pd.Categorical:
        blank = self._blank_category(cells, context)
        codes, found = distinct(self.without_missing(cells))
        positions = Matcher(self.levels).positions(found)
        if (positions < 0).any():
            unseen = spread(positions < 0, codes, False)
            names = listing(quote(to_text(found[i])) for i in np.flatnonzero(positions < 0))
            context.notes.append(
                f"{self.name!r} has categories not seen in training, read as missing, in "
                f"{count(unseen.sum(), 'row')} from {cells.index.name} "
                f"{cells.index[unseen.argmax()]}: {names}."
            )
        if context.from_frame and not is_text(cells) and (alike := _confusable(self.levels)):
            context.notes.append(
                f"{self.name!r} arrived as numbers, which cannot tell the categories "
                f"{listing(map(quote, alike))} apart. Pass the file, or read it with dtype=str."
            )
        rows = spread(positions, codes, -1)
        rows[cells.isna().to_numpy()] = blank
        return pd.Categorical.from_codes(rows, list(self.levels))

    def _blank_category(self, cells: pd.Series, context: Context) -> int:
        """Return the category that a DataFrame's NaN must have been, or -1."""
        lost = [category for category in self.levels if category in _LOST_BY_PANDAS]
        if not (context.from_frame and lost and cells.hasnans):
            return -1
        if len(lost) == 1 and not self.has_blanks:
            return self.levels.index(lost[0])
        if not cells.isin(lost).any():
            context.notes.append(
                f"NaN in {self.name!r} is read as missing, but pandas also gives NaN for the "
                f"category {listing(map(quote, lost))}. Pass the file, or use "
                "keep_default_na=False."
            )
        return -1

    def _note_unreadable(
        self, cells: pd.Series, rows: np.ndarray, expected: str, context: Context
    ) -> None:
        if rows.any():
            examples = "; ".join(locate(cells, row) for row in np.flatnonzero(rows)[:3])
            context.notes.append(
                f"{self.name!r} has {count(rows.sum(), 'cell')} that cannot be read as "
                f"{expected}, left missing ({examples})."
            )

    def describe_format(self) -> str:
        if self.kind == "category":
            return f"{count(len(self.levels), 'category')}: {listing(map(quote, self.levels), 3)}"
        details = [
            self.piece or "time of day" * self.is_time_of_day or self.date_order,
            "decimal comma" * (self.kind == "number" and self.decimal == ","),
            "thousands marks" * self.thousands,
            self.unit and f"in {self.unit}",
            self.notation,
            self.missing and f"missing: {listing(self.missing)}",
        ]
        return ", ".join(str(detail) for detail in details if detail)


def _unmarked(cells: Sequence[Cell], failed: np.ndarray) -> np.ndarray:
    """Narrow failures to the cells that do not say that they are missing."""
    unmarked = failed.copy()
    unmarked[failed] = [not numbers.is_marker(cells[i]) for i in np.flatnonzero(failed).tolist()]
    return unmarked


def decimal_error(cells: pd.Series, cell: Cell) -> TableError:
    return TableError(
        f"In {cells.name!r}, {first_holding(cells, cell)} may have a decimal mark or a thousands "
        f"mark. Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}"
    )


def order_error(cells: pd.Series, cell: Cell) -> TableError:
    return TableError(
        f"In {cells.name!r}, {first_holding(cells, cell)} can be read as more than one date. "
        f"Pass {option('date_order', 'dmy')} (day first), mdy (month first) or ymd (year first)."
    )


def in_python(error: TableError) -> TableError:
    """One of those two errors, for an estimator, which has no options for formats."""
    cause = str(error).rpartition(". ")[0]
    return TableError(f"{cause}. Convert the column first, as with pd.to_datetime and a format.")


def _key(text: str) -> str:
    """Equal for spellings that are one category wherever they meet: Yes, YES, yes.; 7, 7.0."""
    if whole := re.fullmatch(r"(-?\d+)\.0", text):
        return whole[1]
    folded = fold(text)
    # Case tells short codes apart: grades, genotypes, units.
    return folded.removesuffix(".") if len(text) > 2 or folded == "no" else text


def _loose_key(text: str) -> str | Decimal:
    """Equal also for what a reader or a spreadsheet makes of a category: 007 and 7, a and A."""
    if numbers.is_plain(text, ".") or numbers.is_plain(text, ","):
        return Decimal(text.replace(",", "."))
    return fold(text)


def spellings(cells: Sequence[Cell], counts: np.ndarray) -> list[list[str]]:
    """Return the spellings of each category, the commonest first."""
    groups: dict[str, list[str]] = defaultdict(list)
    for i in np.argsort(-counts, kind="stable"):
        text = to_text(cells[i])
        if text not in groups[_key(text)]:
            groups[_key(text)].append(text)
    return sorted(groups.values())


class Matcher:
    """Finds cells among categories: as they are spelt, or else as they might be."""

    def __init__(self, categories: Sequence[str]) -> None:
        self._categories = categories
        self._tables: dict[object, dict[object, int]] = {}

    def positions(self, cells: Sequence[Cell]) -> np.ndarray:
        """Return the position of each cell, or -1."""
        texts = [to_text(cell) for cell in cells]
        found = np.full(len(texts), -1)
        keys: tuple[Callable[[str], object], ...] = (str, _key, _loose_key)
        for key in keys:
            if len(unmatched := np.flatnonzero(found < 0)):
                table = self._table(key)
                found[unmatched] = [table.get(key(texts[i]), -1) for i in unmatched]
        return found

    def _table(self, key: Callable[[str], object]) -> dict[object, int]:
        if key not in self._tables:
            table: dict[object, int] = {}
            for position, category in enumerate(map(key, self._categories)):
                table[category] = -1 if category in table else position
            self._tables[key] = table
        return self._tables[key]


def _confusable(categories: Sequence[str]) -> list[str]:
    """Return the categories that cannot be told apart once they have been read as numbers."""
    groups: dict[object, list[str]] = defaultdict(list)
    for category in categories:
        if numbers.is_plain(category, "."):
            groups[_loose_key(category)].append(category)
    return [category for group in groups.values() if len(group) > 1 for category in group]
