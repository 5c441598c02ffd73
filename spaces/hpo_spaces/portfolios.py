"""Strong starting configurations for the built-in spaces. experiments/portfolio.py chooses them."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hpo_spaces.dimensions import Range

FILE = Path(__file__).with_suffix(".json")


@cache
def _stored() -> dict[str, dict[str, list[dict[str, Any]]]]:
    return json.loads(FILE.read_text())


def portfolio(library: str, classifies: bool, space: dict[str, Any]) -> list[dict[str, Any]]:
    """Best first, each moved to the nearest point of `space`."""
    starts = _stored().get(library, {}).get("classification" if classifies else "regression", [{}])
    moved = [nearest(start, space) for start in starts]
    return [start for index, start in enumerate(moved) if start not in moved[:index]]


def nearest(start: dict[str, Any], space: dict[str, Any]) -> dict[str, Any]:
    return {name: _nearest(start.get(name), values) for name, values in space.items()}


def _nearest(value: Any, values: Any) -> Any:
    if not isinstance(values, Range):
        if value is None and len(values) > 2:
            return values[len(values) // 2]
        if type(value) is int and all(type(option) is int for option in values):
            return min(values, key=lambda option: abs(np.log((option + 1) / (value + 1))))
        return value if value in values else values[0]
    if value is None:
        return values.decode(values.from_unit(np.array([0.5]))[0])
    return min(max(value, values.low), values.high)
