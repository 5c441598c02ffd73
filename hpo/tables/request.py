"""What the caller says about a source before it is read."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from hpo.tables import dates
from hpo.tables.cells import TableError, listing


class Formats(TypedDict, total=False):
    """How a file is written. What is left out, or None, is found out from the file."""

    decimal: str | None
    date_order: str | None
    header: bool | None
    separator: str | None
    encoding: str | None
    sheet: str | None


@dataclass(frozen=True)
class Request:
    formats: Formats
    # Column names that the caller expects: the surest sign of the header line.
    names: Sequence[str]
    # Columns whose spelling matters even if they look like numbers.
    as_text: Callable[[str], bool]
    # Columns that nothing is inferred or predicted from, which may be left untidy.
    is_spare: Callable[[str], bool] = lambda name: False

    def __post_init__(self) -> None:
        if unknown := self.formats.keys() - Formats.__optional_keys__:
            known = ", ".join(Formats.__annotations__)
            raise TypeError(f"There is no option {min(unknown)!r}. A file's formats are {known}.")
        decimal, order = self.formats.get("decimal"), self.formats.get("date_order")
        if decimal not in (None, ".", ","):
            raise TableError(f"--decimal takes . or , and not {decimal!r}.")
        if order not in (None, *dates.ORDERS):
            raise TableError(f"--date-order takes {listing(dates.ORDERS)}, not {order!r}.")
        try:
            codecs.lookup(encoding := self.formats.get("encoding") or "utf_8")
        except LookupError:
            raise TableError(f"--encoding {encoding} is unknown. Try cp1250.") from None
