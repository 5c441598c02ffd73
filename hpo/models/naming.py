"""How AutoML names a family's parameters. A plot needs this, and not scikit-learn's imports."""

from collections.abc import Mapping
from typing import Any

FAMILY = "family"


def qualified(family: str, params: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{family}__{name}": value for name, value in params.items()}


def unqualified(family: str, params: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{family}__"): v for name, v in params.items() if name != FAMILY}
