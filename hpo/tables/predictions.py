"""Writing predictions so that no text in them runs as a formula in a spreadsheet."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from hpo.data import numbers
from hpo.data.cells import to_cell
from hpo.data.files import replacing
from hpo.data.frames import as_pandas
from hpo.data.messages import TableError
from hpo.tables.sources import optional

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20].", re.DOTALL)
_SHEET_ROWS = 2**20


def write_predictions(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a frame, without its index, in the format that the file's suffix names.

    An earlier file is replaced only once the new one is complete. In CSV and TSV, text that a
    spreadsheet would run as a formula gets a leading apostrophe. The other formats type their
    cells, so their text is unchanged.

    Args:
        frame: A pandas or polars DataFrame.
        path: A name that ends in `.xlsx`, `.parquet` or `.tsv`; any other gives CSV. A further
            `.gz` compresses CSV and TSV.

    Raises:
        TableError: The file cannot be written, or its format needs a library that is missing.

    Example:
        >>> import pandas as pd
        >>> from hpo.tables import write_predictions
        >>> write_predictions(pd.DataFrame({"label": ["=1+1"], "score": [-0.5]}), "out.csv")
        >>> pd.read_csv("out.csv").to_dict("list")
        {'label': ["'=1+1"], 'score': [-0.5]}
    """
    frame = as_pandas(frame)
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    try:
        with replacing(path) as draft:
            if suffix == ".parquet":
                optional("pyarrow", "Writing Parquet")
                frame.rename(columns=str).to_parquet(draft, index=False)
            elif suffix == ".xlsx":
                _write_workbook(frame, draft)
            else:
                _write_delimited(frame, draft, "\t" if suffix == ".tsv" else ",")
    except OSError as error:
        raise TableError(f"Cannot write {path}: {error.strerror}.") from None


def _defuse(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not numbers.is_plain(value, ".")
    return "'" + value if risky else value


def _write_delimited(frame: pd.DataFrame, path: Path, separator: str) -> None:
    safe = frame.rename(columns=_defuse)
    is_ascii = all(str(name).isascii() for name in frame.columns)
    for i, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufM":
            cells = [_defuse(cell) for cell in column.tolist()]
            is_ascii = is_ascii and all(str(cell).isascii() for cell in cells)
            safe.isetitem(i, pd.Series(cells, frame.index, dtype=object))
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
