"""What a study measures, so that unlike results are never mixed."""

import ast
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any


def refuse_changes(name: str, stored: Mapping[str, str], given: Mapping[str, str]) -> None:
    """A part that only one side states is no change: ask and tell states none."""
    changed = [part for part in stored if part in given and stored[part] != given[part]]
    if stored and given and not stored.keys() & given.keys():
        changed = list(given)
    if changed:
        details = "; ".join(
            f"{part} was {stored.get(part, 'not used')}, and is now {given[part]}"
            for part in changed
        )
        raise ValueError(
            f"The study {name!r} in this store was run with other {' and '.join(changed)} "
            f"({details}), so its results do not compare with new ones. Pass another name= to "
            "start afresh, or allow_changes=True to go on regardless."
        )


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def describe_function(function: Callable[..., Any]) -> str:
    """Changes with the function's code, but not with its comments, layout or place."""
    if isinstance(function, functools.partial):
        bound = [*enumerate(function.args), *sorted(function.keywords.items())]
        plain = [pair for pair in bound if isinstance(pair[1], str | int | float)]
        return f"{describe_function(function.func)} with {plain}"
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    name = getattr(function, "__name__", type(function).__name__)
    return name if code is None else f"{name} (source {digest(_code_text(code))})"


def _code_text(code: CodeType) -> str:
    # Source survives an upgrade of Python. A lambda's is the whole line around it, though.
    if code.co_name != "<lambda>":
        try:
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
        except (OSError, SyntaxError):
            pass
    constants = [_constant_text(constant) for constant in code.co_consts]
    return repr((code.co_code, code.co_names, constants))


def _constant_text(constant: Any) -> str:
    if isinstance(constant, CodeType):
        return _code_text(constant)
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
