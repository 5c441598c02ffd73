"""Printing. Names and labels come from users' files, so nothing is read as markup or a code."""

import re
import sys

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: object = "") -> None:
    print(inert(str(text)), flush=True)


def complain(kind: str, text: object) -> None:
    """One line on standard error."""
    print(f"{kind}: {inert(' '.join(str(text).split()))}", file=sys.stderr, flush=True)


def inert(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
