"""A booster's settings that refer to columns, which an encoding renames, adds and leaves out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hpo.boosting.adapter import Adapter
from hpo.data.encoder import ColumnEncoder

MONOTONE = ("monotone_constraints", "monotonic_cst")


def referred_to(adapter: Adapter, params: dict[str, Any], names: pd.Index) -> set[int]:
    """The positions of the columns that must give one feature each, for the settings to hold.

    A model that rose with a date could still fall with its weekday. A setting by position needs
    all columns in their places, unless it is one that can be spelt out for the features.
    """
    labels, found = [str(name) for name in names], set[int]()
    for name, value in adapter.column_settings(adapter.params | params).items():
        if _is_sign_for_each(adapter, name, value, len(names)):
            found |= set(np.flatnonzero(value).tolist())
        elif all(isinstance(item, str) and item in labels for item in _references(value)):
            found |= set(map(labels.index, _references(value)))
        else:
            return set(range(len(names)))
    return found


def for_features(adapter: Adapter, params: dict[str, Any], encoder: ColumnEncoder) -> Any:
    """Those of `params` that refer to columns and that the fast path can carry, rewritten."""
    pairs = zip(encoder.sources, encoder.feature_names(), strict=True)
    old = encoder.names or range(encoder.width)
    new_names = {str(old[position]): name for (position, part), name in pairs if not part}
    rewritten = {}
    for name, value in adapter.column_settings(params).items():
        if _is_sign_for_each(adapter, name, value, encoder.width):
            rewritten[name] = tuple(int(value[position]) for position, _ in encoder.sources)
        elif adapter.aliases.get(name, name) in adapter.naming_columns:
            rewritten[name] = _renamed(value, new_names)
    return rewritten


def _is_sign_for_each(adapter: Adapter, name: str, value: Any, width: int) -> bool:
    name, is_listed = adapter.aliases.get(name, name), isinstance(value, list | tuple | np.ndarray)
    return name in MONOTONE and name in adapter.naming_columns and is_listed and len(value) == width


def _references(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple | set):
        for item in value:
            yield from _references(item)
    else:
        yield value


def _renamed(value: Any, new_names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {new_names.get(str(name), name): item for name, item in value.items()}
    if isinstance(value, list | tuple | set):
        return type(value)(_renamed(item, new_names) for item in value)
    return new_names.get(value, value) if isinstance(value, str) else value
