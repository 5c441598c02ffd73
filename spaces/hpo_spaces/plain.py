"""Values as JSON and back, running no code on the way back."""

import functools
import hashlib
import inspect
import math
import re
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_NUMPY_TYPES = {np.dtype(code).name: np.dtype(code).type for code in "?bBhHiIqQefdU"}


@dataclass(frozen=True, repr=False)
class Label:
    """Stands for an object that is not plain data. The text is the same in every process."""

    text: str

    def __repr__(self) -> str:
        return self.text


def to_plain(value: Any) -> Any:
    """Strict JSON data from which `from_plain` restores `value`, or else its `Label`."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if kind is list:
        return [to_plain(item) for item in value]
    if kind is tuple:
        return {"$tuple": [to_plain(item) for item in value]}
    if kind is dict:
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: to_plain(item) for key, item in value.items()}
        return {"$dict": [[to_plain(key), to_plain(item)] for key, item in value.items()]}
    if isinstance(value, np.generic) and (name := np.dtype(kind).name) in _NUMPY_TYPES:
        return {"$numpy": [name, to_plain(value.item())]}
    return {"$label": label_of(value)}


def from_plain(data: Any) -> Any:
    match data:
        case float() | int() | str():
            return data
        case list():
            return [from_plain(item) for item in data]
        case {"$float": text}:
            return float(text)
        case {"$tuple": items}:
            return tuple(from_plain(items))
        case {"$dict": pairs}:
            return dict(from_plain(pairs))
        case {"$numpy": [name, item]}:
            return _NUMPY_TYPES[name](from_plain(item))
        case {"$label": text}:
            return Label(text)
        case dict():
            return {key: from_plain(item) for key, item in data.items()}
    return data


def label_of(value: Any, parents: tuple[int, ...] = ()) -> str:
    """Text for any value. A NumPy scalar reads like the Python value that it equals."""
    if isinstance(value, np.generic):
        return repr(value.item())
    if value is None or isinstance(value, bool | int | float | str | bytes | Label | Enum):
        return repr(value)
    if id(value) in parents:
        return "..."
    inner = functools.partial(label_of, parents=(*parents, id(value)))
    if isinstance(value, dict):
        pairs = sorted(f"{inner(key)}: {inner(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, set | frozenset):
        return "set(" + ", ".join(sorted(map(inner, value))) + ")"
    if isinstance(value, list | tuple):
        return ("[{}]" if isinstance(value, list) else "({})").format(", ".join(map(inner, value)))
    if isinstance(value, np.ndarray):
        content = inner(value.tolist()).encode() if value.dtype.hasobject else value.tobytes()
        return f"array({value.shape}, {value.dtype}, {digest(content, 16)})"
    if inspect.isfunction(value) and "<" in value.__qualname__:
        return f"{_qualified(value)}#{digest(inner(_inner_function(value)), 16)}"
    if inspect.ismethod(value):
        return f"{inner(value.__self__)}.{value.__name__}"
    if inspect.ismodule(value):
        return value.__name__
    if inspect.isclass(value) or inspect.isroutine(value):
        return _qualified(value)
    if (state := _state(value)) is not None:
        settings = ", ".join(f"{name}={inner(state[name])}" for name in sorted(state))
        return f"{type(value).__qualname__}({settings})"
    return _ADDRESS.sub("", repr(value))


def key_of(value: Any) -> str:
    """Equal only for values that are interchangeable, within one process and while they live.

    Two objects may share a label and still differ, as fitted models and closures do.
    """
    label = label_of(value)
    return f"{label} at {id(value)}" if "$label" in repr(to_plain(value)) else label


def digest(content: str | bytes, length: int = 12) -> str:
    """A short hash that is the same in every process."""
    content = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.sha256(content).hexdigest()[:length]


def _qualified(named: Any) -> str:
    return f"{getattr(named, '__module__', None)}.{getattr(named, '__qualname__', '?')}"


def _inner_function(function: Any) -> list[Any]:
    """What tells apart lambdas and closures, which share their names."""
    code = function.__code__
    constants = [item for item in code.co_consts if not inspect.iscode(item)]
    # Only plain captured values count: a captured list or counter changes as the search runs.
    captured = []
    for cell in function.__closure__ or ():
        try:
            captured.append(cell.cell_contents)
        except ValueError:
            continue
    fixed = [item for item in captured if isinstance(item, int | float | str | tuple)]
    return [code.co_code, code.co_names, constants, function.__defaults__, fixed]


def _state(value: Any) -> dict[str, Any] | None:
    """The settings that define an object, or None if its repr is the best account of it."""
    if hasattr(value, "get_params"):
        return dict(value.get_params(deep=False))
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, np.random.RandomState):
        return {"state": value.get_state(legacy=False)}
    if isinstance(value, np.random.Generator):
        return {"state": value.bit_generator.state}
    if hasattr(value, "tocsr"):
        rows = value.tocsr()
        return {name: getattr(rows, name) for name in ("shape", "data", "indices", "indptr")}
    if hasattr(value, "to_numpy"):
        return {"values": value.to_numpy(), "columns": list(getattr(value, "columns", ()))}
    if type(value).__repr__ is object.__repr__ and hasattr(value, "__dict__"):
        return {name: item for name, item in vars(value).items() if not name.startswith("_")}
    return None
