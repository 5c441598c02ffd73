"""CSV and its relatives: the first lines decide the layout, then pandas' C parser reads."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from typing import IO

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from hpo.tables import layout, limits, numbers
from hpo.tables.cells import Cells, Request, TableError, clean, listing, spread, tidy

Opener = Callable[[], IO[bytes]]

# In order of preference: commas turn up inside cells far more often than the others.
_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 200_000
_SPELLING_MATTERS = re.compile(r"0\d|\d{16}")
_MARKED = re.compile(r"[\w?.\u2013\u2014-]")
_BLANKS = sorted(
    {"", " ", "NaN"}
    | {case(marker) for marker in numbers.MARKERS for case in (str.lower, str.upper, str.title)}
)


def read_delimited(open_bytes: Opener, stored: int, request: Request) -> Cells:
    """Read the text that `open_bytes` gives, from a file of `stored` bytes."""
    encoding, n_lines = _survey(open_bytes, stored, request.encoding)

    def open_text() -> IO[str]:
        return io.TextIOWrapper(open_bytes(), encoding)

    with open_text() as file:
        head = _head(file)
    separator = _separator(head, request)
    rows, lines = _split(head, separator)
    width = max(map(len, rows), default=0)
    limits.check_shape(n_lines, width)
    found = layout.find_layout(rows, lines, request)
    body = [row for row in rows[found.start :] if any(row)]
    skip = lines[found.start] - 1
    if found.header and _has_row_names(found.header, body, head[skip:]):
        found = replace(found, header=["", *found.header])
    sample = list(zip_longest(*body, fillvalue=""))
    proven = _proven_mark(sample)
    mark = request.decimal or proven or ("." if separator == "," else None)
    plain = _plain_columns(sample, found.header or (), mark, request)
    # Skipping spaces slows pandas down, and only padded files need it.
    padded = separator == " " or any(f"{separator} " in line for line in head[skip:])
    dialect = {"sep": separator, "skipinitialspace": padded}
    # One spare column lets a row with a cell too many be reported with its value.
    frame = _read_body(open_text, skip, dialect, width + 1, plain | {width}, mark)
    frame.index = _line_numbers(frame, skip, n_lines)
    frame = pd.DataFrame({i: tidy(column) for i, column in frame.items()}, copy=False)
    cells = layout.assemble(frame, found, partial(_with_markers, open_text))
    if len(tall := frame.index[:-1][np.diff(frame.index) > 1]):
        cells.notes.append(
            f"A quoted cell runs over several lines from line {listing(tall, 3)}. If it should "
            "not, a stray quote has swallowed rows."
        )
    return replace(cells, decimal=proven, point_is_usual=separator == ",")


def _survey(open_bytes: Opener, stored: int, encoding: str | None) -> tuple[str, int]:
    """Return the encoding and the number of lines, holding the bytes no longer than that."""
    buffer = io.BytesIO()
    feeds = returns = 0
    with open_bytes() as file:
        while block := file.read(2**20):
            buffer.write(block)
            feeds += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            returns += block.count(b"\r") if not feeds else 0
            limits.check_bytes(buffer.tell(), stored)
            limits.check_shape(feeds or returns, 1)
    data = buffer.getvalue()
    candidates = [encoding] if encoding else _ENCODINGS
    # A table is no prose: judged by how much it looks like a language, a few rows of a file
    # could get another encoding than the whole.
    matches = from_bytes(data, cp_isolation=candidates, threshold=1e9, preemptive_behaviour=False)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise TableError(
            f"The file is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text. Save it as "
            "UTF-8 CSV, or name its encoding with --encoding."
        )
    return match.encoding, (feeds or returns) + (not data.endswith((b"\n", b"\r")))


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
        if not lines and line.count("\0") > len(line) / 4:
            raise TableError(
                "The file is not text, or is UTF-16 without a byte-order mark. Save it as UTF-8 "
                "CSV, or pass --encoding utf-16-le."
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
            limits.check_shape(1, len(row))
            rows.append([clean(cell) for cell in row])
            lines.append(reader.line_num + 1)
    except csv.Error:
        pass  # A huge cell ends the sample; pandas reads it, or reports an open quote.
    return rows, lines


def _separator(head: list[str], request: Request) -> str:
    if request.separator:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(request.separator)
        if not separator and (len(request.separator) != 1 or request.separator in '"\r\n'):
            raise TableError(f"--separator takes one character or tab, not {request.separator!r}.")
        return separator or request.separator
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\n', head[0])):
        head[0] = "\n"
        return declared[1]
    scores = {mark: _score(head, mark, request.names) for mark in _SEPARATORS}
    best = max(scores, key=lambda mark: scores[mark])
    if any(scores[best]):
        return best
    return " " if _score(head, " ", request.names)[1] > 0.9 else ","


def _score(head: list[str], separator: str, names: Sequence[str]) -> tuple[int, float]:
    """Return how many expected names a separator reveals, and how evenly it splits the rows."""
    rows = [row for row in _split(head[: 2 * layout.TOP_ROWS], separator)[0] if any(row)]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda size: (widths[size], size), default=0)
    wordy = (row for row in islice(rows, layout.TOP_ROWS) if len(row) > width / 2)
    named = max((layout.count_names(row, names) for row in wordy), default=0)
    return named, widths[width] / len(rows) if width > 1 else 0


def _has_row_names(header: Sequence[str], body: list[list[str]], lines: list[str]) -> bool:
    """Whether R wrote the file: each row begins with a quoted name that has no header cell."""
    longer = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return longer and lines[0].startswith('"') and len({row[0] for row in body}) == len(body)


def _proven_mark(sample: list[tuple[str, ...]]) -> str | None:
    columns = [[cell for cell in dict.fromkeys(cells) if cell][:20] for cells in sample]
    valued = [cells for cells in columns if sum(map(numbers.is_number, cells)) > len(cells) / 2]
    return numbers.proven_mark(cell for cells in valued for cell in cells)


def _plain_columns(
    sample: list[tuple[str, ...]], header: Sequence[str], mark: str | None, request: Request
) -> set[int]:
    names = layout.name_columns([*header, *[""] * len(sample)])
    plain = (i for i, cells in enumerate(sample) if _is_plain(cells, mark))
    return {i for i in plain if not request.as_text(names[i])}


def _is_plain(cells: Sequence[str], mark: str | None) -> bool:
    """Whether pandas may convert a column that begins with these cells, losing nothing."""
    values = {cell for cell in cells if cell and not numbers.is_marker(cell)}
    return not any(map(_SPELLING_MATTERS.match, values)) and all(
        numbers.is_plain(cell, mark) if mark else cell.lstrip("+-").isdigit() for cell in values
    )


def _read_body(
    open_text: Callable[[], IO[str]],
    skip: int,
    dialect: dict[str, object],
    width: int,
    plain: set[int],
    mark: str | None,
) -> pd.DataFrame:
    """Read the `plain` columns as numbers if all of their cells are; the others as text."""
    with open_text() as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        for _ in range(skip):
            file.readline()
        try:
            frame = pd.read_csv(
                file,
                header=None,
                names=range(width),
                index_col=False,
                decimal=mark or ".",
                dtype={i: object for i in range(width) if i not in plain},
                keep_default_na=False,
                na_values={i: _BLANKS if i in plain else [""] for i in range(width)},
                skip_blank_lines=False,
                **dialect,
            )
        except pd.errors.ParserError as error:
            raise _explain(error, skip) from None
    # With no decimal mark settled, only integers are beyond doubt.
    kinds = "iuf" if mark else "iu"
    read = {i for i in plain if frame[i].dtype.kind in kinds or frame[i].isna().all()}
    if read == plain:
        return frame
    del frame
    return _read_body(open_text, skip, dialect, width, read, mark)


def _with_markers(open_text: Callable[[], IO[str]], lines: pd.Index) -> list[int]:
    """Return those of the seemingly empty lines whose cells, such as NA, pandas blanked."""
    wanted = set(lines)
    with open_text() as file:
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


def _line_numbers(frame: pd.DataFrame, skip: int, n_lines: int) -> pd.Index:
    heights = np.ones(len(frame), dtype=int)
    if skip + len(frame) != n_lines:
        # Some quoted cells may span lines.
        for _, column in frame.items():
            if column.dtype == object:
                codes, cells = pd.factorize(column)
                heights += spread(np.array([str(c).count("\n") for c in cells], int), codes, 0)
    return pd.Index(skip + 1 + np.cumsum(heights) - heights, name="line")
