"""Which spellings are the same level of a category."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from hpo.tables import numbers
from hpo.tables.cells import Cell, fold, to_text

# The levels that pandas.read_csv turns into NaN unless told otherwise.
LOST_BY_PANDAS = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan"}
)

_WHOLE = re.compile(r"(-?\d+)\.0")


def _key(text: str) -> str:
    """Equal for spellings that are one level wherever they meet: Yes, YES, yes.; 7, 7.0."""
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    folded = fold(text)
    # Case tells short codes apart: grades, genotypes, units.
    return folded.removesuffix(".") if len(text) > 2 or folded == "no" else text


def _loose_key(text: str) -> str | Decimal:
    """Equal also for what a reader or a spreadsheet makes of a level: 007 and 7, a and A."""
    if numbers.is_plain(text, ".") or numbers.is_plain(text, ","):
        return Decimal(text.replace(",", "."))
    return fold(text)


def spellings(cells: Sequence[Cell], counts: np.ndarray) -> list[list[str]]:
    """Return the spellings of each level, the commonest first."""
    groups: dict[str, list[str]] = defaultdict(list)
    for i in np.argsort(-counts, kind="stable"):
        text = to_text(cells[i])
        if text not in groups[_key(text)]:
            groups[_key(text)].append(text)
    return sorted(groups.values())


def match(cells: Sequence[Cell], levels: Sequence[str]) -> np.ndarray:
    """Return the position of each cell among `levels`, or -1."""
    texts = [to_text(cell) for cell in cells]
    found = np.full(len(texts), -1)
    keys: tuple[Callable[[str], object], ...] = (str, _key, _loose_key)
    for key in keys:
        unmatched = np.flatnonzero(found < 0)
        if not len(unmatched):
            break
        positions: dict[object, int] = {}
        for position, level in enumerate(map(key, levels)):
            positions[level] = -1 if level in positions else position
        found[unmatched] = [positions.get(key(texts[i]), -1) for i in unmatched]
    return found


def confusable(levels: Sequence[str]) -> list[str]:
    """Return the levels that cannot be told apart once they have been read as numbers."""
    groups: dict[object, list[str]] = defaultdict(list)
    for level in levels:
        if numbers.is_plain(level, "."):
            groups[_loose_key(level)].append(level)
    return [level for group in groups.values() if len(group) > 1 for level in group]
