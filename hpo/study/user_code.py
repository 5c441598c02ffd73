"""Tell the user's own code from installed code, and give its text."""

import ast
import dis
import functools
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from hpo_spaces.plain import label_of


def is_users_function(value: Any) -> bool:
    if isinstance(value, functools.partial):
        return is_users_function(value.func)
    function = inspect.unwrap(value) if inspect.isroutine(value) else None
    function = getattr(function, "__func__", function)
    return isinstance(function, FunctionType) and is_users_namespace(function.__globals__)


def is_users_class(kind: type) -> bool:
    if kind.__module__ == "builtins":
        # So is a class from `exec`.
        return any(map(is_users_function, vars(kind).values()))
    return is_users_namespace(getattr(sys.modules.get(kind.__module__), "__dict__", {}))


def is_users_namespace(names: Mapping[str, Any] | None) -> bool:
    return names is not None and is_users_file(names.get("__name__", ""), names.get("__file__"))


def is_users_file(module: str, file: str | None) -> bool:
    """Code from a notebook or a prompt has no file."""
    if module.partition(".")[0] in ("hpo", "hpo_spaces", "hpo_strategies"):
        return False
    if file is None:
        return module not in sys.stdlib_module_names
    return "-packages" not in file and not file.startswith(sysconfig.get_path("stdlib"))


def function_of(target: Any) -> tuple[str, Any]:
    """The name of a callable, and the function that does its work."""
    while isinstance(target, functools.partial):
        target = target.func
    target = inspect.unwrap(target)
    name = getattr(target, "__name__", type(target).__name__)
    if not inspect.isroutine(target) and not inspect.isclass(target):
        target = target.__call__
    return name, getattr(target, "__func__", target)


def method_of(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, functools.cached_property):
        return member.func
    return member.fget if isinstance(member, property) else member


def code_text(code: CodeType, keep_docstring: bool = False) -> str:
    """Changes with the code, but not with its comments, layout or place."""
    # Source survives an upgrade of Python. A lambda's is the whole line around it, though.
    # For code from exec, Python 3.13 gives the text of `python -c` instead.
    if code.co_name != "<lambda>" and code.co_filename != "<string>":
        with suppress(OSError, SyntaxError):
            tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
            for node in () if keep_docstring else tree.body:
                if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
                    del node.body[0]
            return ast.unparse(tree)
    return repr([(step.opname, _argument_text(step.argval)) for step in instructions(code)])


def _argument_text(argument: Any) -> str:
    return argument.co_name if isinstance(argument, CodeType) else label_of(argument)


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def texts_in(step: dis.Instruction) -> list[str]:
    constants = step.argval if isinstance(step.argval, tuple) else [step.argval]
    return [each for each in constants if step.opcode in dis.hasconst and isinstance(each, str)]
