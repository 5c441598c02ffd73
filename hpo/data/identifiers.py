"""Telling identifiers and free text from quantities and categories."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hpo.data.cells import Cell, to_text, words
from hpo.data.columns import Kind

_ID_WORDS = {"id", "uuid", "guid", "identifier", "uid"}
_NUMBER_WORDS = {"number", "no", "nr", "num", "nbr", "key", "code", "ref", "index", "idx", "name"}
_INDIVIDUALS = {
    *("customer", "cust", "client", "user", "patient", "subject", "participant", "respondent"),
    *("person", "employee", "student", "member", "account", "household", "device", "session"),
}
_PLACES = {"zip", "zipcode", "postcode", "postal", "plz"}
# Fewer values than these are categories, such as five shops.
_FEWEST_INDIVIDUALS = 5
_FEWEST_OTHERS = 20
# Alone, these names are as often those of a size, a count or a kind.
_ALSO_ATTRIBUTES = {"subject", "household", "device", "session", "account", "member"}
# A column of 0, 1, 2, ... under such a name is a quantity, and not the number of its row.
_QUANTITIES = {"t", "time", "step", "period", "hour", "day", "week", "month", "age"}
# Two words, or a script that is written without spaces.
_WORDS = re.compile(r"[^\W\d_]{2}\S* (.* )?\S*[^\W\d_]{2}|[\u0e00-\u0e7f\u3040-\u9fff]{3}")
# A first name, or an address on the web or of an email.
_ONE_WORD = re.compile(r"^[^\W\d_][a-z\u00df-\u024f\u0430-\u044f'-]{2,}$|://|^www\.|\w@\w+\.")
_CODE = re.compile(r"^\S*\d\S*$")
# A category with fewer rows than this says little, and its words may say more.
_RARE_ROWS = 10


def names_individual(name: str) -> bool:
    """Whether the name is like `patient`, `userid` or `Customer No`."""
    *_, before, last = ["", *words(name)]
    if last in _ID_WORDS | _NUMBER_WORDS:
        return before in _INDIVIDUALS
    return not before and last.removesuffix("id") in _INDIVIDUALS


def _names_id(name: str) -> bool:
    parts = words(name)
    return bool(_ID_WORDS & {parts[0], parts[-1]})


def names_identifier(name: str) -> bool:
    return _names_id(name) or names_individual(name)


def _named_identifier(name: str, n_distinct: int, n_rows: int) -> bool:
    if name.lower() in _ALSO_ATTRIBUTES - {"subject"}:
        return n_distinct >= min(_FEWEST_OTHERS, n_rows)
    if names_individual(name):
        return n_distinct >= min(_FEWEST_INDIVIDUALS, n_rows)
    return _names_id(name) and n_distinct >= min(_FEWEST_OTHERS, n_rows)


def kind_of_numbers(name: str, whole: np.ndarray | None) -> Kind:
    """Classify a column of numbers; `whole` holds them if none has a fraction."""
    if whole is None or len(whole) < 3:
        return "number"
    serial = words(name)[-1] in _NUMBER_WORDS or re.fullmatch("column_1|row|rownames", name.lower())
    if names_identifier(name) or serial:
        n_distinct = len(pd.unique(whole))
        if _named_identifier(name, n_distinct, len(whole)):
            return "identifier"
        # Prices can be all different too, but do not fill their range or come sorted.
        dense = np.ptp(whole.astype(float)) < 10 * len(whole) or (whole[1:] > whole[:-1]).all()
        long = len(whole) >= _FEWEST_OTHERS and whole.min() >= 1e6
        if serial and n_distinct == len(whole) and (dense or long):
            return "identifier"
        if _names_id(name) and n_distinct > 2:
            return "category"
    counts_rows = len(whole) >= 30 and whole[0] in (0, 1) and (np.diff(whole) == 1).all()
    return "identifier" if counts_rows and name.lower() not in _QUANTITIES else "number"


def kind_of_text(name: str, cells: Sequence[Cell], counts: np.ndarray) -> Kind:
    """Tell categories from identifiers, which a model could only memorise, and from text."""
    n_rows = int(counts.sum())
    is_text, is_named = _is_text(cells, counts), _named_identifier(name, len(cells), n_rows)
    if name.lower() in _ALSO_ATTRIBUTES and not _mostly(_CODE, cells):
        is_named = False
    # People's names are an identifier where they repeat, and otherwise text.
    is_description = is_text and not _names_id(name) and len(cells) > 0.9 * n_rows
    if is_named and n_rows > 2 and not is_description:
        return "identifier"
    if is_text:
        return "text"
    if n_rows >= _FEWEST_OTHERS and len(cells) >= 0.9 * n_rows:
        return "identifier"
    if len(cells) < max(_FEWEST_OTHERS, n_rows / 10) or _PLACES & set(words(name)):
        return "category"
    # Many codes of one pattern (P0012), each on a few rows.
    patterns = {re.sub(r"\d", "0", to_text(cell)) for cell in cells[:1000]}
    coded = len(patterns) == 1 and re.fullmatch(r"[A-Za-z]+[-_]?0{3,}", patterns.pop())
    return "identifier" if coded else "category"


def kind_of_repeating(cells: Sequence[Cell], counts: np.ndarray) -> Kind:
    """For an identifier that is used as a feature."""
    return "text" if _is_text(cells, counts) else "category"


def _is_text(cells: Sequence[Cell], counts: np.ndarray) -> bool:
    """Whether many rows have a rare wording."""
    rare = np.flatnonzero(counts < _RARE_ROWS)
    if len(rare) < 2 * _FEWEST_OTHERS or counts[rare].sum() < counts.sum() / 10:
        return False
    return _mostly(_WORDS, [cells[index] for index in rare.tolist()], 1 / 3) or (
        len(cells) > counts.sum() / 2 and _mostly(_ONE_WORD, cells)
    )


def _mostly(pattern: re.Pattern[str], cells: Sequence[Cell], share: float = 1 / 2) -> bool:
    some = [str(cell)[:200] for cell in cells[:: len(cells) // 200 + 1]]
    return sum(bool(pattern.search(text)) for text in some) >= share * len(some)
