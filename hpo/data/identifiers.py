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
# Fewer values than this are categories, such as five shops.
_FEWEST_INDIVIDUALS = 10
_FEWEST_OTHERS = 20


def names_individual(name: str) -> bool:
    """Whether the name is like `patient`, `userid` or `Customer No`."""
    *_, before, last = ["", *words(name)]
    if last in _ID_WORDS | _NUMBER_WORDS:
        return before in _INDIVIDUALS
    return not before and last.removesuffix("id") in _INDIVIDUALS


def _names_id(name: str) -> bool:
    parts = words(name)
    return bool(_ID_WORDS & {parts[0], parts[-1]})


def _named_identifier(name: str, n_distinct: int, n_rows: int) -> bool:
    if names_individual(name):
        return n_distinct >= min(_FEWEST_INDIVIDUALS, n_rows)
    return _names_id(name) and n_distinct >= min(_FEWEST_OTHERS, n_rows)


def kind_of_numbers(name: str, whole: np.ndarray | None) -> Kind:
    """Classify a column of numbers; `whole` holds them if none has a fraction."""
    if whole is None or len(whole) < 3:
        return "number"
    serial = words(name)[-1] in _NUMBER_WORDS or re.fullmatch("column_1|row|rownames", name.lower())
    if _names_id(name) or names_individual(name) or serial:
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
    return "identifier" if counts_rows else "number"


def kind_of_text(name: str, cells: Sequence[Cell], counts: np.ndarray) -> Kind:
    """Tell identifiers, which a model could only memorise, from categories."""
    n_rows = int(counts.sum())
    if _named_identifier(name, len(cells), n_rows) and n_rows > 2:
        return "identifier"
    if n_rows >= _FEWEST_OTHERS and len(cells) >= 0.9 * n_rows:
        return "identifier"
    if len(cells) < max(_FEWEST_OTHERS, n_rows / 10) or _PLACES & set(words(name)):
        return "category"
    # Many codes of one pattern (P0012), each on a few rows.
    patterns = {re.sub(r"\d", "0", to_text(cell)) for cell in cells[:1000]}
    coded = len(patterns) == 1 and re.fullmatch(r"[A-Za-z]+[-_]?0{3,}", patterns.pop())
    return "identifier" if coded else "category"
