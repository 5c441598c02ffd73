"""The rows of a delimited file below its header, through pandas' C parser."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np
import pandas as pd

from hpo.tables import numbers
from hpo.tables.cells import TableError, clean, spread

_MARKED = re.compile(r"[\w?.\u2013\u2014-]")
_BLANKS = sorted(
    {"", " ", "NaN"}
    | {case(marker) for marker in numbers.MARKERS for case in (str.lower, str.upper, str.title)}
)


@dataclass(frozen=True)
class Body:
    """The rows begin after `skip` lines. `mark` is the decimal mark, if one is settled."""

    open_text: Callable[[], IO[str]]
    skip: int
    dialect: dict[str, object]
    width: int
    mark: str | None

    def read(self, plain: set[int], wordy: set[int]) -> pd.DataFrame:
        """Read the `plain` columns as numbers if all of their cells are; the others as text.

        pandas reads text far faster if it is not told to, so it is not told for the `wordy` ones.
        """
        frame = self._parse(plain, wordy)
        # With no decimal mark settled, only integers are beyond doubt.
        kinds = "iuf" if self.mark else "iu"
        numeric = {i for i in plain if frame[i].dtype.kind in kinds or frame[i].isna().all()}
        text = {i for i in wordy if pd.api.types.infer_dtype(frame[i]) == "string"}
        if (numeric, text) == (plain, wordy):
            return frame
        del frame
        return self.read(numeric, text)

    def _parse(self, plain: set[int], wordy: set[int]) -> pd.DataFrame:
        columns = range(self.width)
        with self.open_text() as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            for _ in range(self.skip):
                file.readline()
            try:
                return pd.read_csv(
                    file,
                    header=None,
                    names=columns,
                    index_col=False,
                    decimal=self.mark or ".",
                    dtype=dict.fromkeys(set(columns) - plain - wordy, object),
                    keep_default_na=False,
                    na_values={i: _BLANKS if i in plain else [""] for i in columns},
                    skip_blank_lines=False,
                    **self.dialect,
                )
            except pd.errors.ParserError as error:
                raise _explain(error, self.skip) from None

    def line_numbers(self, frame: pd.DataFrame, n_lines: int) -> pd.Index:
        if self.skip + len(frame) == n_lines:
            return pd.RangeIndex(self.skip + 1, n_lines + 1, name="line")
        # Some quoted cells may span lines.
        heights = np.ones(len(frame), dtype=int)
        for _, column in frame.items():
            if column.dtype.kind == "O":
                codes, cells = pd.factorize(column)
                feeds = [str(cell).count("\n") for cell in cells.tolist()]
                heights += spread(np.array(feeds, int), codes, 0)
        return pd.Index(self.skip + 1 + np.cumsum(heights) - heights, name="line")

    def with_markers(self, lines: pd.Index) -> list[int]:
        """Return those of the seemingly empty lines whose cells, such as NA, pandas blanked."""
        wanted = set(lines)
        with self.open_text() as file:
            numbered = enumerate(islice(file, max(wanted)), 1)
            return [i for i, line in numbered if i in wanted and _MARKED.search(line)]


def _explain(error: Exception, skip: int) -> TableError:
    if match := re.search(r"in line (\d+), saw (\d+)", str(error)):
        return TableError(
            f"Line {int(match[1]) + skip} has {match[2]} cells, more than the header. Put quotes "
            "around cells that hold the separator, or pass --separator."
        )
    if match := re.search(r"EOF inside string starting at row (\d+)", str(error)):
        return TableError(
            f"A quote opens on line {int(match[1]) + skip + 1} and never closes. Remove it."
        )
    return TableError(f"The file is not a readable table: {clean(str(error))}")
