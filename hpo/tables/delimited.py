"""CSV and its relatives: the first lines decide how pandas reads the rest."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, islice, zip_longest
from typing import IO

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from hpo.data import numbers
from hpo.data.cells import Cells, clean, name_columns, spread, tidy
from hpo.data.messages import TableError, listing, option
from hpo.tables import layout, limits
from hpo.tables.layout import Hints

# In order of preference: commas turn up inside cells far more often than the others.
_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 200_000
# A float would lose leading zeros and a 16th digit. Without a mark, only integers are sure.
_CONVERTIBLE = {
    mark: re.compile(rf"(?!0\d|\d{{16}}){numbers.PLAIN[mark].pattern if mark else '[+-]*[0-9]+'}")
    for mark in (".", ",", None)
}
_NUMBER_OR_BOOLEAN = re.compile(r"true|false|[+-]?[\d.,e]*", re.IGNORECASE)
_MARKED = re.compile(r"[\w?.\u2013\u2014-]")
_BLANKS = sorted(
    {"", " ", "NaN"}
    | {case(marker) for marker in numbers.MARKERS for case in (str.lower, str.upper, str.title)}
)


def read_delimited(content: bytes, hints: Hints) -> Cells:
    encoding = hints.formats.encoding or _encoding(content)

    def open_text() -> IO[str]:
        return io.TextIOWrapper(io.BytesIO(content), encoding)

    with open_text() as file:
        head = _head(file)
        n_lines = len(head) + _count_lines(file)
    if head and head[0].count("\0") > len(head[0]) / 4:
        # pandas would cut each cell short at its first one, and say nothing.
        raise UnicodeError("it is full of zero bytes")
    separator = _separator(head, hints)
    rows, lines = _split(head, separator)
    width = max(map(len, rows), default=0)
    limits.check_shape(n_lines, width)
    found = layout.find_layout(rows, lines, hints)
    top = [row for row in rows[found.start :] if any(row)]
    skip = lines[found.start] - 1
    if found.header and _has_row_names(found.header, top, head[skip:]):
        found = replace(found, header=["", *found.header])
    sample = list(zip_longest(*top, fillvalue=""))
    proven = _proven_mark(sample)
    mark = hints.formats.decimal or proven or ("." if separator == "," else None)
    is_padded = separator == " " or any(f"{separator} " in line for line in head)
    # One spare column lets a row with a cell too many be reported with its value.
    body = _Body(open_text, skip, separator, is_padded, width + 1, mark)
    plain = _plain_columns(sample, found.header or (), mark, hints) | {width}
    text = {i for i, own in enumerate(sample) if not all(map(_NUMBER_OR_BOOLEAN.fullmatch, own))}
    frame = body.read(plain, text - plain)
    frame.index = body.line_numbers(frame, n_lines)
    frame = pd.DataFrame({i: tidy(column) for i, column in frame.items()}, copy=False)
    cells = layout.assemble(frame, found, body.with_markers)
    if len(tall := frame.index[:-1][np.diff(frame.index) > 1]):
        cells.notes.append(
            f"A quoted cell runs over several lines from line {listing(tall, 3)}. If it should "
            "not, a stray quote has swallowed rows."
        )
    return replace(cells, decimal=proven, point_is_usual=separator == ",")


def _encoding(content: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table is no prose, so no chunk of it is judged by how much it looks like a language. If it
    # were, a few rows of a file could get another encoding than the whole.
    match = from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise UnicodeError("it is not UTF-8, UTF-16 or Windows-1252")
    return match.encoding


def _count_lines(file: IO[str]) -> int:
    n_lines, last = 0, "\n"
    while block := file.read(2**18):
        n_lines, last = n_lines + block.count("\n"), block[-1]
        limits.check_shape(n_lines, 1)
    return n_lines + (last != "\n")


def _head(file: IO[str]) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < _SAMPLE_LINES and (size < _SAMPLE_CHARACTERS or len(lines) < 20):
        line = file.readline(limits.MAX_LINE)
        if len(line) == limits.MAX_LINE:
            raise TableError(
                f"Line {len(lines) + 1} is longer than the limit of {limits.MAX_LINE:,} "
                "characters. Check that the file is a table."
            )
        if not line:
            break
        lines.append(line.removeprefix("\ufeff"))
        size += len(line)
    return lines


def _split(head: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the line on which each begins followed by the next line."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, lines = [], [1]
    try:
        for row in reader:
            if len(row) > limits.MAX_COLUMNS:
                limits.check_shape(1, len(row))
            rows.append(list(map(clean, row)))
            lines.append(reader.line_num + 1)
    except csv.Error:
        pass  # A huge cell ends the sample; pandas reads it, or reports an open quote.
    return rows, lines


def _separator(head: list[str], hints: Hints) -> str:
    if stated := hints.formats.separator:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(stated)
        if not separator and (len(stated) != 1 or stated in '"\r\n'):
            raise TableError(f"{option('separator')} takes one character or tab, not {stated!r}.")
        return separator or stated
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\n', head[0])):
        head[0] = "\n"
        return declared[1]
    scores = {mark: _score(head, mark, hints) for mark in _SEPARATORS}
    best = max(scores, key=lambda mark: scores[mark])
    if any(scores[best]):
        return best
    return " " if _score(head, " ", hints)[1] > 0.9 else ","


def _score(head: list[str], separator: str, hints: Hints) -> tuple[int, float]:
    """Return how many expected names a separator reveals, and how evenly it splits the rows."""
    rows = [row for row in _split(head[: 2 * layout.TOP_ROWS], separator)[0] if any(row)]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda size: (widths[size], size), default=0)
    wordy = (row for row in islice(rows, layout.TOP_ROWS) if len(row) > width / 2)
    named = max(map(hints.count_names, wordy), default=0)
    return named, widths[width] / len(rows) if width > 1 else 0


def _has_row_names(header: Sequence[str], body: list[list[str]], lines: list[str]) -> bool:
    """Whether R wrote the file: each row begins with a quoted name that has no header cell."""
    longer = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return longer and lines[0].startswith('"') and len({row[0] for row in body}) == len(body)


def _proven_mark(sample: list[tuple[str, ...]]) -> str | None:
    columns = [[cell for cell in dict.fromkeys(cells) if cell][:20] for cells in sample]
    valued = [cells for cells in columns if sum(map(numbers.spells_number, cells)) > len(cells) / 2]
    return numbers.proven_mark(cell for cells in valued for cell in cells)


def _plain_columns(
    sample: list[tuple[str, ...]], header: Sequence[str], mark: str | None, hints: Hints
) -> set[int]:
    names = name_columns([*header, *[""] * len(sample)])
    plain = (i for i, cells in enumerate(sample) if _is_plain(cells, mark))
    return {i for i in plain if not hints.as_text(names[i])}


def _is_plain(cells: Sequence[str], mark: str | None) -> bool:
    """Whether pandas may convert a column that begins with these cells, losing nothing."""
    others = filterfalse(_CONVERTIBLE[mark].fullmatch, cells)
    return all(not cell or numbers.is_marker(cell) for cell in others)


@dataclass(frozen=True)
class _Body:
    """The rows begin after `skip` lines. `mark` is the decimal mark, if one is settled."""

    open_text: Callable[[], IO[str]]
    skip: int
    separator: str
    # To skip spaces slows pandas down by a fifth.
    is_padded: bool
    width: int
    mark: str | None

    def read(self, plain: set[int], text: set[int]) -> pd.DataFrame:
        """Read the `plain` columns as numbers if all of their cells are; the others as text.

        pandas is left to find the `text` ones itself, which is much faster than to be told.
        """
        frame = self._parse(plain, text)
        # With no decimal mark settled, only integers are beyond doubt.
        kinds = "iuf" if self.mark else "iu"
        numeric = {i for i in plain if frame[i].dtype.kind in kinds or frame[i].isna().all()}
        as_expected = numeric == plain and all(infer_dtype(frame[i]) == "string" for i in text)
        # pandas has already changed some spellings in a column that holds both.
        return frame if as_expected else self._parse(numeric, set())

    def _parse(self, plain: set[int], text: set[int]) -> pd.DataFrame:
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
                    dtype=dict.fromkeys(set(columns) - plain - text, object),
                    keep_default_na=False,
                    na_values={i: _BLANKS if i in plain else [""] for i in columns},
                    skip_blank_lines=False,
                    sep=self.separator,
                    skipinitialspace=self.is_padded,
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
            f"around cells that hold the separator, or pass {option('separator')}."
        )
    if match := re.search(r"EOF inside string starting at row (\d+)", str(error)):
        return TableError(
            f"A quote opens on line {int(match[1]) + skip + 1} and never closes. Remove it."
        )
    return TableError(f"The file is not a readable table: {clean(str(error))}")
