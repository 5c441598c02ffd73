"""The features that a table's columns give, before anything is learnt from its rows."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from hpo.data import dates
from hpo.data.cells import name_columns
from hpo.data.columns import Column
from hpo.data.frames import is_number

_KINDS = "hpo.kinds"


def features_of(column: Column, values: Any) -> dict[str, Any]:
    """By the part that each is of the column: a date has several, and others one, named ""."""
    return {part: dates.part(values, part) for part in column.parts} or {"": values}


def feature_name(column: Any, part: str) -> str:
    return f"{column} ({part})" if part else str(column)


def expand(columns: Iterable[Column], values: dict[str, Any], n_rows: int) -> pd.DataFrame:
    """Return the features from the values of these columns, by name."""
    names, features, kinds = [], [], []
    for column in columns:
        for part, feature in features_of(column, values[column.name]).items():
            names.append(feature_name(column.name, part))
            features.append(feature)
            kinds.append("number" if column.kind == "date" else column.kind)
    names = name_columns(names)
    frame = pd.DataFrame(dict(zip(names, features, strict=True)), pd.RangeIndex(n_rows), copy=False)
    # As one string, since pandas copies `attrs` in depth at every step.
    frame.attrs[_KINDS] = json.dumps(dict(zip(names, kinds, strict=True)))
    return frame


def settled_kinds(frame: pd.DataFrame) -> dict[str, str]:
    """Of the columns that came from `expand`, so that they are not inferred a second time."""
    kinds = json.loads(frame.attrs.get(_KINDS, "{}")).items()
    dtypes = frame.dtypes.to_dict()
    # The user may have replaced a column since.
    return {n: k for n, k in kinds if n in dtypes and is_number(dtypes[n]) == (k == "number")}
