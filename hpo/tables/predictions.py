"""Writing predictions so that no text in them runs as a formula in a spreadsheet."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from hpo.tables import numbers
from hpo.tables.cells import TableError, to_cell
from hpo.tables.sources import optional

_SIGNS = r"=+\-@\uff1d\uff0b\uff0d\uff20"
_FORMULA = re.compile(rf"[\t\r]|\s*[{_SIGNS}].", re.DOTALL)
_MAY_HOLD_FORMULA = re.compile(rf"\n[\s{_SIGNS}]")
_SHEET_ROWS = 2**20


def write_predictions(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame`, without its index, as the suffix says: xlsx, Parquet, TSV or else CSV.

    In CSV and TSV (gzipped with .gz), text that would be a formula gets a leading apostrophe.
    The other formats type their cells, so their text is unchanged.
    """
    path = Path(path).expanduser()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix == ".parquet":
            optional("pyarrow", "Writing Parquet")
            frame.rename(columns=str).to_parquet(path, index=False)
        elif suffix == ".xlsx":
            _write_workbook(frame, path)
        else:
            _write_delimited(frame, path, "\t" if suffix == ".tsv" else ",")
    except OSError as error:
        raise TableError(f"Cannot write {path}: {error.strerror or error}.") from None


def _defuse(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not numbers.is_plain(value, ".")
    return "'" + value if risky else value


def _write_delimited(frame: pd.DataFrame, path: Path, separator: str) -> None:
    safe = frame.rename(columns=_defuse)
    is_ascii = all(str(name).isascii() for name in frame.columns)
    for i, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufM":
            cells = column.tolist()
            text = "\n".join(["", *map(str, cells)])
            is_ascii = is_ascii and text.isascii()
            if _MAY_HOLD_FORMULA.search(text):
                safe.isetitem(i, pd.Series(list(map(_defuse, cells)), frame.index, dtype=object))
    # Without a byte-order mark, Excel garbles accents.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    safe.to_csv(path, sep=separator, index=False, encoding=encoding)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    openpyxl = optional("openpyxl", "Writing xlsx")
    if len(frame) >= _SHEET_ROWS:
        raise TableError(f"A sheet cannot hold {len(frame):,} rows. Write CSV or Parquet.")
    with path.open("wb") as file:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet("predictions")
        for row in (frame.columns, *frame.itertuples(index=False, name=None)):
            cells = [openpyxl.cell.WriteOnlyCell(sheet, to_cell(value)) for value in row]
            for cell in cells:
                if isinstance(cell.value, str):
                    cell.data_type = "s"
            sheet.append(cells)
        book.save(file)
