"""Help with a mistyped name, for the error messages of every layer."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A question that offers the closest known name, and a space; or "" if none is close."""
    close = get_close_matches(str(name), list(known), 1)
    return f"Did you mean {close[0]!r}? " if close else ""
