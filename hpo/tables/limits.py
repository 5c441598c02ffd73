"""Sizes beyond which a file is refused before it can exhaust the memory."""

from hpo.data.messages import TableError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_LINE = 8 * 2**20
# Any compressed file may inflate this far; beyond that, only by a ratio that real tables reach.
FREE_BYTES = 256 * 2**20
MAX_RATIO = 250


def check_bytes(size: int, stored: int) -> None:
    """Refuse `size` bytes of content from a file of `stored` bytes, if that is too much."""
    if size > MAX_BYTES:
        raise TableError(
            f"The file holds more than the limit of {MAX_BYTES // 2**30} GiB. Use a sample of it."
        )
    if size > max(FREE_BYTES, MAX_RATIO * stored):
        raise TableError(
            f"The file inflates past the limit of {FREE_BYTES // 2**20} MiB and {MAX_RATIO} times "
            "its size. If it is a real table, save it uncompressed."
        )


def check_shape(rows: int, columns: int) -> None:
    sizes = (rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")
    for size, limit, noun in (*sizes, (rows * columns, MAX_CELLS, "cells")):
        if size > limit:
            raise TableError(
                f"The table has more than the limit of {limit:,} {noun}. Use a part of it."
            )
