"""Passwords and live connections, held so that they stay in this process."""

import re
from typing import Any

MASK = "***"
# Up to the last @, so that a password with an unescaped one is hidden whole.
_BEFORE_HOST = re.compile(r"(://[^:/]*:).*@", re.DOTALL)
_IN_QUERY = re.compile(r"(password=)[^&]*", re.IGNORECASE)


class Handle:
    """Copies share the value. Reprs and pickles get only the public text."""

    def __init__(self, value: Any, public: str) -> None:
        self._value, self._public = value, public

    def __repr__(self) -> str:
        return repr(self._public)

    def __str__(self) -> str:
        return self._public

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self._public,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Handle":
        return self


class HoldsHandles:
    """For estimators: a `store` with a password, and a Dask client as `executor`, are wrapped.

    Pickled, the first loses its password and the second becomes its scheduler's address.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "store" and isinstance(value, str) and without_password(value) != value:
            value = Handle(value, without_password(value))
        elif name == "executor" and hasattr(value, "scheduler"):
            value = Handle(value, getattr(value.scheduler, "address", "a closed client"))
        super().__setattr__(name, value)


def unwrap(value: Any) -> Any:
    return value._value if isinstance(value, Handle) else value


def without_password(location: str) -> str:
    if "://" not in location or location.startswith("sqlite"):
        return location
    return _BEFORE_HOST.sub(rf"\1{MASK}@", _IN_QUERY.sub(rf"\1{MASK}", location))
