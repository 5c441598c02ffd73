"""CSV and its relatives: the first lines decide how the rest is read."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse, islice, zip_longest
from typing import IO

import numpy as np
import pandas as pd

from hpo.tables import layout, limits, numbers
from hpo.tables.body import Body
from hpo.tables.cells import Cells, TableError, clean, listing, tidy
from hpo.tables.request import Request

Opener = Callable[[], IO[bytes]]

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
_TYPED = re.compile(r"true|false|[+-]?[\d.,e]*", re.IGNORECASE)


def read_delimited(open_bytes: Opener, stored: int, request: Request) -> Cells:
    """Read the text that `open_bytes` gives, from a file of `stored` bytes."""
    encoding, n_lines = _survey(open_bytes, stored, request.formats.get("encoding"))

    def open_text() -> IO[str]:
        return io.TextIOWrapper(open_bytes(), encoding)

    with open_text() as file:
        head = _head(file)
    separator = _separator(head, request)
    rows, lines = _split(head, separator)
    width = max(map(len, rows), default=0)
    limits.check_shape(n_lines, width)
    found = layout.find_layout(rows, lines, request)
    top = [row for row in rows[found.start :] if any(row)]
    skip = lines[found.start] - 1
    if found.header and _has_row_names(found.header, top, head[skip:]):
        found = replace(found, header=["", *found.header])
    sample = list(zip_longest(*top, fillvalue=""))
    proven = _proven_mark(sample)
    mark = request.formats.get("decimal") or proven or ("." if separator == "," else None)
    plain = _plain_columns(sample, found.header or (), mark, request)
    # Skipping spaces slows pandas down, and only padded files need it.
    padded = separator == " " or any(f"{separator} " in line for line in head[skip:])
    dialect = {"sep": separator, "skipinitialspace": padded}
    # One spare column lets a row with a cell too many be reported with its value.
    body = Body(open_text, skip, dialect, width + 1, mark)
    frame = body.read(plain | {width}, _wordy_columns(sample) - plain)
    frame.index = body.line_numbers(frame, n_lines)
    cells = layout.assemble(_tidied(frame, found.header or (), request), found, body.with_markers)
    if len(tall := frame.index[:-1][np.diff(frame.index) > 1]):
        cells.notes.append(
            f"A quoted cell runs over several lines from line {listing(tall, 3)}. If it should "
            "not, a stray quote has swallowed rows."
        )
    return replace(cells, decimal=proven, point_is_usual=separator == ",")


def _tidied(frame: pd.DataFrame, header: Sequence[str], request: Request) -> pd.DataFrame:
    """Every cell helps to tell rows of data from others, unless there can be no others."""
    columns = dict(frame.items())
    names = layout.name_columns(header) if layout.is_all_data(columns.values()) else []
    spare = {i for i, name in enumerate(names) if name == header[i] and request.is_spare(name)}
    return pd.DataFrame({i: c if i in spare else tidy(c) for i, c in columns.items()}, copy=False)


def _survey(open_bytes: Opener, stored: int, encoding: str | None) -> tuple[str, int]:
    """Return the encoding and the number of lines."""
    feeds = returns = 0
    is_ascii, last = True, b""
    with open_bytes() as file:
        for block in limits.blocks(file, stored):
            feeds += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            returns += block.count(b"\r") if not feeds else 0
            is_ascii, last = is_ascii and block.isascii(), block[-1:]
            limits.check_shape(feeds or returns, 1)
    n_lines = (feeds or returns) + (last not in (b"\n", b"\r"))
    if is_ascii and not encoding:
        return "utf_8", n_lines
    with open_bytes() as file:
        return _encoding(file.read(), encoding), n_lines


def _encoding(data: bytes, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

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
    return match.encoding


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
            if len(row) > limits.MAX_COLUMNS:
                limits.check_shape(1, len(row))
            rows.append(list(map(clean, row)))
            lines.append(reader.line_num + 1)
    except csv.Error:
        pass  # A huge cell ends the sample; pandas reads it, or reports an open quote.
    return rows, lines


def _separator(head: list[str], request: Request) -> str:
    if stated := request.formats.get("separator"):
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(stated)
        if not separator and (len(stated) != 1 or stated in '"\r\n'):
            raise TableError(f"--separator takes one character or tab, not {stated!r}.")
        return separator or stated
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
    others = filterfalse(_CONVERTIBLE[mark].fullmatch, cells)
    return all(not cell or numbers.is_marker(cell) for cell in others)


def _wordy_columns(sample: list[tuple[str, ...]]) -> set[int]:
    """Return the columns that pandas will most likely take for text by itself."""
    firsts = (next(filter(None, cells), "") for cells in sample)
    return {i for i, cell in enumerate(firsts) if not _TYPED.fullmatch(cell)}
