"""Which of two classes is the one to detect."""

from collections.abc import Sequence
from typing import Any

from hpo.data.cells import words

_YES = {"1", "yes", "y", "true", "t", "positive", "pos"}
_NO = {"0", "no", "n", "not", "non", "none", "false", "negative", "neg"}


def positive_position(classes: Sequence[Any], sizes: Sequence[int]) -> int:
    """Among two sorted classes: the higher number, the label like "yes", or else the rarer."""
    if not isinstance(classes[0], str):
        return 1
    return max((1, 0), key=lambda i: (_assent(classes[i]), -sizes[i]))


def _assent(label: str) -> int:
    """1 for "Yes", -1 for "not fire", and 0 for "cat"."""
    first = words(label)[0]
    return (first in _YES) - (first in _NO)
