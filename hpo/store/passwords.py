"""Passwords and live connections, held so that they stay in this process."""

import operator
import os
import re
from typing import Any

MASK = "***"
# Up to the last @, so that a password with an unescaped one is hidden whole. Where the @ was
# forgotten, the password stands in the place of a port.
_BEFORE_HOST = re.compile(r"(://+[^:/?]*:)(?:.*(?=@)|(?<!\[:)(?![\d,]+([/?,]|$)|[^/]*\]).+)", re.S)
_IN_QUERY = re.compile(r"(password\s*=)[^&]*", re.IGNORECASE)
_ADDRESS = re.compile(
    r"""(password|pwd)\s*=                                 # libpq's and ODBC's key=value pairs
    | (^|[\s;])(host|hostaddr|dbname|service|server)\s*=[^/]*($|[\s;])
    | ^\s*(postgres|mysql|sqlite|jdbc)[\w+]*(:|;|//)       # a scheme without its ://
    | ^[^/\\]{2,}:.*@ | :[^/\\]+@                          # user:password@host
    | ^[\w.@-]{2,}:\d+/\w+$                                # host:port/database
    """,
    re.IGNORECASE | re.VERBOSE,
)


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
    """For estimators: a store with a password, and a Dask client as `executor`, are wrapped.

    Pickled, the first loses its password and the second becomes its scheduler's address.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "warm_start" and isinstance(value, list | tuple):
            held = [_held(each) for each in value]
            # A clone must find the very list that it passed in.
            value = value if all(map(operator.is_, held, value)) else held
        elif name in ("store", "warm_start"):
            value = _held(value)
        elif name == "executor" and hasattr(value, "scheduler"):
            value = Handle(value, getattr(value.scheduler, "address", "a closed client"))
        super().__setattr__(name, value)


def _held(location: Any) -> Any:
    if not isinstance(location, str | os.PathLike):
        return location
    public = without_password(str(location))
    return location if public == str(location) else Handle(location, public)


def unwrap(value: Any) -> Any:
    return value._value if isinstance(value, Handle) else value


def resembles_address(path: str) -> bool:
    """Whether what would be a file's name was more likely meant for a database server."""
    return bool(_ADDRESS.search(path))


def without_password(location: str) -> str:
    """A mistyped address is hidden whole, since its password could be anywhere."""
    path = location.removeprefix("sqlite:///")
    if "://" not in path:
        return MASK if resembles_address(path) else location
    return _BEFORE_HOST.sub(rf"\1{MASK}", _IN_QUERY.sub(rf"\1{MASK}", location))
