"""The wording of errors and notes about a table."""

import re
import shlex
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

# Whether messages name the options of the command line, or the arguments of `read_table`.
on_command_line = ContextVar("on_command_line", default=False)


class TableError(ValueError):
    """A table cannot be read as asked. The message is one line and says what to do."""


def option(name: str, value: Any = None) -> str:
    """Spell an argument of `read_table` as the caller would type it, for a message."""
    if not on_command_line.get():
        return f"`{name}`" if value is None else f"`{name}={value!r}`"
    flag = "--" + {"types": "type"}.get(name, name).replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{name}" if value is False else flag
    if isinstance(value, dict):
        [value] = map("=".join, value.items())
    # After a space, a negative number would be taken for another option.
    return flag + ("=" if str(value).startswith("-") else " ") + shlex.quote(str(value))


def quote(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(items: Iterable[object], most: int = 5) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def count(number: int, noun: str) -> str:
    plural = re.sub("(?<=[^aeiou])y$", "ie", noun) + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return rows of text as a table to print."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
