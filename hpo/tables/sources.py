"""Opening a source, by its content rather than its name, and turning it into cells."""

import gzip
import importlib
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import pandas as pd

from hpo.data.cells import Cells, cells_of, clean, tidy, to_cell, to_text
from hpo.data.frames import as_pandas
from hpo.data.messages import TableError, listing, option
from hpo.tables import layout, limits
from hpo.tables.delimited import read_delimited
from hpo.tables.layout import Hints

# A path, or a DataFrame of pandas or polars.
Source: TypeAlias = Any

_SUPPORTED = "Save the table as CSV, TSV (gzipped or not), Parquet or xlsx."


def optional(library: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to get it."""
    try:
        return importlib.import_module(library)
    except ImportError:
        name = library.partition(".")[0]
        raise TableError(f"{purpose} needs {name}: pip install {name}") from None


def read_cells(source: Source, hints: Hints) -> Cells:
    source = as_pandas(source)
    if isinstance(source, pd.DataFrame):
        return cells_of(source)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"Pass a DataFrame of pandas or polars, or the path of a file; got {type(source)}."
        )
    path = Path(source).expanduser()
    try:
        return _from_file(path, hints)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise TableError(f"{path} is damaged or cut short: {error}.") from None
    except UnicodeError as error:
        raise TableError(
            f"{path} cannot be read as text: {error}. If it is text, pass the right "
            f"{option('encoding')}. If it is another format, such as old Excel: {_SUPPORTED}"
        ) from None
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror or error}.") from None


def _from_file(path: Path, hints: Hints) -> Cells:
    stored = path.stat().st_size
    if not path.is_file():
        raise TableError(f"{path} is a folder or a stream, not a file. {_SUPPORTED}")
    limits.check_bytes(stored, stored)
    with path.open("rb") as file:
        start = file.read(4)
    # Downloads and exports often have the wrong suffix, or none.
    if start == b"PAR1":
        return _from_parquet(path)
    if start == b"PK\x03\x04":
        return _from_workbook(path, stored, hints)
    content = _inflated(path, stored) if start.startswith(b"\x1f\x8b") else path.read_bytes()
    return read_delimited(content, hints)


def _inflated(path: Path, stored: int) -> bytes:
    content = io.BytesIO()
    with gzip.open(path) as packed:
        while content.write(packed.read(2**18)):
            limits.check_bytes(content.tell(), stored)
    return content.getvalue()


@contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (TableError, MemoryError):
        raise
    except Exception as error:  # The libraries raise whatever their inner parsers do.
        raise TableError(f"{path} is not a readable {what}: {clean(str(error))}") from error


def _from_parquet(path: Path) -> Cells:
    parquet = optional("pyarrow.parquet", "Reading Parquet")
    with _reading(path, "Parquet file"):
        about = parquet.read_metadata(path)
        limits.check_shape(about.num_rows, about.num_columns)
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.check_bytes(size, size)
        # In nanoseconds, the INT96 dates of Spark and Hive wrap round after the year 2262.
        frame = pd.read_parquet(path, engine="pyarrow", coerce_int96_timestamp_unit="us")
    # A named index, often the date or the identifier, is a column of the table.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return cells_of(frame.reset_index(named) if named else frame, 1)


def _from_workbook(path: Path, stored: int, hints: Hints) -> Cells:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise TableError(f"{path} is a zip archive, but no xlsx workbook. {_SUPPORTED}")
        limits.check_bytes(sum(member.file_size for member in archive.infolist()), stored)
    openpyxl = optional("openpyxl", "Reading xlsx")
    with (
        _reading(path, "workbook"),
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        rows, notes = _choose_sheet(book, hints)
    found = _sheet_layout(rows, hints)
    lines = pd.RangeIndex(found.start + 1, len(rows) + 1, name="row")
    frame = pd.DataFrame(rows, dtype=object).iloc[found.start :].set_axis(lines)
    columns = {i: tidy(column.infer_objects()) for i, column in frame.items()}
    cells = layout.assemble(pd.DataFrame(columns), found)
    cells.notes[:0] = notes
    return cells


def _sheet_layout(rows: list[tuple[Any, ...]], hints: Hints) -> layout.Layout:
    texts = [[to_text(to_cell(value)) for value in row] for row in rows[: 2 * layout.TOP_ROWS]]
    return layout.find_layout(texts, range(1, len(rows) + 2), hints)


def _choose_sheet(book: Any, hints: Hints) -> tuple[list[tuple[Any, ...]], list[str]]:
    """Return the rows of the sheet asked for, or else the first with the expected names."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    titles = listing(map(repr, sheets), 10)
    if (asked := hints.formats.sheet) is not None:
        if asked not in sheets:
            raise TableError(f"There is no sheet {asked!r}. {option('sheet')} takes {titles}.")
        return _sheet_rows(sheets[asked]), []

    def promise(title: str) -> tuple[int, bool, bool]:
        top = _sheet_rows(sheets[title], layout.TOP_ROWS)
        texts = [[cell for cell in row if isinstance(cell, str)] for row in top]
        named = max((hints.count_names(row) for row in texts if len(row) > 1), default=0)
        return named, any(map(any, top)), sheets[title].sheet_state == "visible"

    title = max(sheets, key=promise)
    note = f"Read the sheet {title!r} of {titles}; {option('sheet')} chooses another."
    return _sheet_rows(sheets[title]), [note] if len(sheets) > 1 else []


def _sheet_rows(sheet: Any, most: int | None = None) -> list[tuple[Any, ...]]:
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    rows, width, last = [], 0, 0
    for row in sheet.iter_rows(max_row=most, values_only=True):
        end = len(row)
        while end and row[end - 1] is None:
            end -= 1
        rows.append(tuple(row[:end]))
        width, last = max(width, end), len(rows) if end else last
        limits.check_shape(len(rows), width)
    return [row + (None,) * (width - len(row)) for row in rows[:last]]
