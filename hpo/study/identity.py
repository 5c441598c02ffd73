"""What a study measures, so that unlike results are never mixed."""

import ast
import dis
import functools
import inspect
import sysconfig
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from hpo.store.hashing import digest, digest_data
from hpo_spaces.plain import label_of

# Ends the name of a part that may as well be a worker's number or a log as a part of the task.
DOUBTFUL = "?"
_CHANGING_METHODS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear"}


def check_directions(name: str, stored: list[str], given: list[str]) -> None:
    """No `allow_changes` lifts this, since the stored values could not be ranked."""
    if stored != given:
        had = f"direction {stored[0]!r}" if len(stored) == 1 else f"directions {stored}"
        raise ValueError(
            f"The study {name!r} in this store has {had}. Use that, or pass another name=."
        )


def check_identity(name: str, stored: Mapping[str, str], given: Mapping[str, str]) -> None:
    """A part that only one side states is no change: ask and tell states none."""
    differing = [part for part in stored if part in given and stored[part] != given[part]]
    changed = [part for part in differing if not part.endswith(DOUBTFUL)]
    for one, other in (("objective", "estimator"), ("estimator", "objective")):
        if one in given and one not in stored and other in stored and other not in given:
            changed.append(one)
    if changed:
        details = "; ".join(
            f"{part}: was {stored.get(part, 'not used')}, now {given[part]}" for part in changed
        )
        raise ValueError(
            f"The study {name!r} was run with other {' and '.join(changed)} "
            f"({details}), so its results do not compare with new ones. Pass another name= to "
            "start afresh, or allow_changes=True to go on regardless."
        )
    if differing:
        warnings.warn(
            f"The study {name!r} was run with other {' and '.join(differing).replace(DOUBTFUL, '')}"
            ". If that changes the results, pass another name=; if not, allow_changes=True.",
            stacklevel=2,
        )


def describe_objective(objective: Callable[..., Any], in_full: bool = True) -> dict[str, str]:
    """A part for its source, and if `in_full`, one for each helper and value that it uses.

    Values appear only as hashes, since one may be a password.
    """
    if not callable(objective):
        raise TypeError(f"The objective must be a function of a dict; got {objective!r:.80}.")
    parts = _parts(objective, "objective", set())
    return dict(parts if in_full else [next(parts)])


def describe_function(function: Callable[..., Any]) -> str:
    """All that is certain to matter, in one text."""
    parts = describe_objective(function)
    source = parts.pop("objective")
    used = sorted(text for part, text in parts.items() if not part.endswith(DOUBTFUL))
    return f"{source} with values {digest(repr(used))}" if used else source


def _parts(target: Any, label: str, seen: set[int]) -> Iterator[tuple[str, str]]:
    bound: dict[str, Any] = {}
    while isinstance(target, functools.partial):
        bound |= {f"argument {at}": value for at, value in enumerate(target.args)}
        bound, target = target.keywords | bound, target.func
    target = inspect.unwrap(target)
    name = getattr(target, "__name__", type(target).__name__)
    if not inspect.isroutine(target) and not inspect.isclass(target):
        target = target.__call__
    function = getattr(target, "__func__", target)
    if not isinstance(function, FunctionType):
        yield label, name
        return
    yield label, f"{name} (source {digest(_code_text(function.__code__))})"
    if id(function) in seen:
        return
    seen.add(id(function))
    for key, value, is_bound in _used_values(target, function, bound):
        part = f"{label}'s {key}"
        if is_users_function(value):
            yield from _parts(value, part, seen)
        elif _is_data(value):
            is_certain = _is_table(value) or (is_bound and not isinstance(value, list | dict))
            yield part + ("" if is_certain else DOUBTFUL), f"hash {digest_data(value)}"


def _used_values(
    target: Any, function: FunctionType, bound: dict[str, Any]
) -> Iterator[tuple[str, Any, bool]]:
    """Name, value and whether it is not a global, but not for what the function itself changes."""
    steps = list(_instructions(function.__code__))
    named = {step.argval for step in steps if step.opcode in dis.hasname}
    stores = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
    assigned = {step.argval for step in steps if step.opname in stores}
    fills = named & _CHANGING_METHODS or any(step.opname == "STORE_SUBSCR" for step in steps)

    parameters = inspect.signature(function).parameters.values()
    own = {each.name: each.default for each in parameters if each.default is not each.empty}
    for key, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            own[key] = cell.cell_contents
    if (instance := getattr(target, "__self__", None)) is not None:
        state = vars(type(instance)) | getattr(instance, "__dict__", {})
        own |= {key: state[key] for key in sorted(named) if key in state}
    own |= bound
    loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    shared = {key: function.__globals__[key] for key in sorted(loaded & set(function.__globals__))}
    for key, value in (shared | own).items():
        if key not in assigned and not (fills and isinstance(value, list | dict)):
            yield key, value, key in own


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def is_users_function(value: Any) -> bool:
    if isinstance(value, functools.partial):
        return is_users_function(value.func)
    if not (inspect.isfunction(value) or inspect.ismethod(value)):
        return False
    file = getattr(getattr(inspect.unwrap(value), "__code__", None), "co_filename", "<frozen")
    return "-packages" not in file and not file.startswith((sysconfig.get_path("stdlib"), "<fro"))


def _is_table(value: Any) -> bool:
    is_frame_or_sparse = any(hasattr(type(value), name) for name in ("to_numpy", "tocsr"))
    return type(value) is np.ndarray or is_frame_or_sparse


def _is_data(value: Any, depth: int = 5) -> bool:
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_data(item, depth - 1) for item in items)
    return value is None or isinstance(value, int | float | str | np.generic) or _is_table(value)


def _code_text(code: CodeType) -> str:
    """Changes with the code, but not with its comments, layout or place."""
    # Source survives an upgrade of Python. A lambda's is the whole line around it, though.
    # For code from exec, Python 3.13 gives the text of `python -c` instead.
    if code.co_name != "<lambda>" and code.co_filename != "<string>":
        with suppress(OSError, SyntaxError):
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    return repr([(step.opname, _argument_text(step.argval)) for step in _instructions(code)])


def _argument_text(argument: Any) -> str:
    return argument.co_name if isinstance(argument, CodeType) else label_of(argument)
