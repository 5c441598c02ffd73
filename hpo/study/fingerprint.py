"""Hash the user's own code, and the values and files that it reaches, alike in every process."""

import argparse
import ast
import dis
import functools
import importlib.util
import inspect
import os
import re
import socket
import tempfile
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from enum import Enum
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import psutil

from hpo.study.hashing import digest_data
from hpo.study.user_code import (
    code_text,
    function_of,
    instructions,
    is_users_class,
    is_users_file,
    is_users_function,
    is_users_namespace,
    method_of,
    texts_in,
)
from hpo_spaces.plain import digest, label_of

# These change how a fit runs, but not what it learns.
IDLE_PARAMETERS = {"n_jobs", "thread_count", "verbose", "verbosity", "silent", "memory"}
IDLE_NAMES = IDLE_PARAMETERS | {"n_trials", "time_budget", "num_workers", "gpu", "device"}
# Code that uses one of these may read any attribute without naming it.
REFLECTION = {"vars", "getattr", "__dict__", "asdict", "astuple"}
# A larger container is one part, and of a larger folder only so many files are looked at.
MOST_ITEMS = 64
# A larger file is known by its size and time of change.
MOST_BYTES = 2**28
_PLAIN = (type(None), Number, str, bytes, np.generic, Enum, range, date, timedelta, os.PathLike)
# Eight hexadecimal digits that are no date, or seconds since 1970.
_RUN_ID = re.compile(r"(?!(19|20)\d{6}|\d{4}(19|20)\d\d)(?=[a-f]*\d)[0-9a-f]{8}|\d{9}")
# These keep a table in native memory, and give it up through these methods.
_NATIVE_TABLES = {
    "xgboost.core": ("get_data", "get_label", "get_weight"),
    "catboost.core": ("get_features", "get_label", "get_weight"),
}


class Kind(Enum):
    """What a change of a part says about the results."""

    #: They differ.
    CODE = "code"
    TABLE = "table"
    #: They differ, unless measuring them again shows otherwise.
    SETTING = "setting"
    #: They hardly ever differ: a temporary folder, a run's id, a budget.
    INCIDENTAL = "incidental"


@dataclass(frozen=True)
class Part:
    """Values appear only as hashes, since one may be a password."""

    text: str
    kind: Kind = Kind.CODE
    is_file: bool = False
    #: The text in stores of format 1, which counted docstrings and hashed a dict as a whole.
    former_text: str | None = None


@dataclass(frozen=True)
class _Place:
    """Where a value was found.

    `attributes` are those that lead to it. Outside the user's code and objects, values are an
    estimator's parameters, and get no parts.
    """

    label: str
    is_users: bool = False
    attributes: tuple[str, ...] = ()

    def at(self, key: Any, **changes: Any) -> "_Place":
        return replace(self, label=f"{self.label}'s {key}", **changes)


def fingerprint(
    target: Any,
    label: str,
    store: str | None = None,
    budget: Collection[Any] = (),
    is_own: bool = False,
) -> dict[str, Part]:
    """A part for each function, value and file that `target` reaches, named by the way there.

    Installed code is not entered, except for the target itself if it `is_own`. The files of
    `store` are left out. A number that is in `budget` is taken to be that limit.
    """
    walk = _Walk(store, budget, [target, function_of(target)[1]] if is_own else [])
    walk.visit(target, _Place(label, is_users=is_own))
    return walk.parts() | ({label: source_of(target)} if is_own else {})


def source_of(target: Any) -> Part:
    """A callable's own code, without what it reaches."""
    name, function = function_of(target)
    if not isinstance(function, FunctionType):
        return Part(name)
    now, former = (digest(code_text(function.__code__, keep)) for keep in (False, True))
    return Part(f"{name} (source {now})", former_text=f"{name} (source {former})")


class _Walk:
    def __init__(self, store: str | None, budget: Collection[Any], own: list[Any]) -> None:
        self._own = {id(each) for each in own}
        self._store, self._budget = store and os.path.realpath(store), budget
        self._found: list[tuple[_Place, Part]] = []
        self._texts: list[tuple[_Place, str]] = []
        self._folders = {"": None}
        self._names: set[str] = set()
        self._modules: dict[ModuleType, _Place] = {}
        # Each value is held, or another could take its id.
        self._seen: dict[int, Any] = {}

    def parts(self) -> dict[str, Part]:
        self._enter_modules()
        self._folders |= {text: None for _, text in self._texts if os.path.isdir(text)}
        for place, text in self._texts:
            with suppress(OSError):
                self._look_up(text, place)
        parts = {}
        for place, part in self._found:
            is_read = self._names & REFLECTION or self._names.issuperset(place.attributes)
            is_idle = place.label.rpartition(" ")[2].lower() in IDLE_NAMES
            matters = part.kind == Kind.CODE or (is_read and not is_idle)
            parts[place.label] = part if matters else replace(part, kind=Kind.INCIDENTAL)
        return parts

    def visit(self, value: Any, place: _Place) -> None:
        # Any object may turn up, and one that cannot be looked into must not end the search.
        with suppress(Exception):
            if _is_data(value):
                self._data(value, place)
            elif isinstance(value, ModuleType):
                if is_users_namespace(vars(value)):
                    self._modules.setdefault(value, place)
            elif isinstance(value, type):
                self._class(value, place)
            elif _is_function(value):
                self._callable(value, place)
            elif not self._is_new(value):
                return
            elif isinstance(value, Mapping | list | tuple | set | frozenset):
                self._container(value, place)
            else:
                self._object(value, place)

    def _is_new(self, value: Any) -> bool:
        is_new, self._seen[id(value)] = id(value) not in self._seen, value
        return is_new

    def _add(self, place: _Place, value: Any, kind: Kind = Kind.SETTING) -> None:
        if place.is_users:
            self._found.append((place, Part(f"hash {digest_data(value)}", kind)))

    def _data(self, value: Any, place: _Place) -> None:
        if isinstance(value, list | tuple):
            for index, item in enumerate(value[:MOST_ITEMS]):
                if isinstance(item, str | os.PathLike):
                    self._texts.append((place.at(index), os.fspath(item)))
        elif isinstance(value, str | os.PathLike):
            value = os.fspath(value)
            self._texts.append((place, value))
        if _is_table(value):
            # By its name it is what a model has learnt, and the objective may fit that anew.
            self._add(place, value, Kind.SETTING if place.label.endswith("_") else Kind.TABLE)
        elif not _is_clock(value):
            is_incidental = isinstance(value, Number) and value in (*self._budget, os.getpid())
            is_incidental = is_incidental or (isinstance(value, str) and _is_made_anew(value))
            self._add(place, value, Kind.INCIDENTAL if is_incidental else Kind.SETTING)

    def _container(self, value: Any, place: _Place) -> None:
        items = dict(value) if isinstance(value, Mapping) else dict(enumerate(value))
        if len(items) > MOST_ITEMS or isinstance(value, set | frozenset):
            self._add(place, value)
            return
        if place.is_users:
            former = f"hash {digest_data(value)}" if _is_data(value, depth=1) else None
            keys = f"hash {digest_data(sorted(map(label_of, items)))}"
            self._found.append((place, Part(keys, Kind.SETTING, former_text=former)))
        for key, item in items.items():
            self.visit(item, place.at(key if isinstance(key, str) else label_of(key)))

    def _enter_modules(self) -> None:
        """A module may be handed from one function to the next, so the names in all count."""
        done: set[tuple[ModuleType, str]] = set()
        while members := [
            (module, name)
            for module in self._modules
            for name in sorted(vars(module).keys() & self._names)
            if (module, name) not in done
        ]:
            done.update(members)
            for module, name in members:
                self.visit(vars(module)[name], self._modules[module].at(name))

    def _class(self, kind: type, place: _Place) -> None:
        self._add(place, kind.__name__)
        for base in filter(is_users_class, kind.__mro__):
            if self._is_new(base):
                inside = _Place(place.at(base.__name__).label, is_users=True)
                self._add(inside.at("bases"), [each.__name__ for each in base.__bases__], Kind.CODE)
                members = {name: method_of(member) for name, member in vars(base).items()}
                methods = sorted(filter(lambda name: is_users_function(members[name]), members))
                self._add(inside.at("methods"), methods, Kind.CODE)
                for name, member in members.items():
                    if name in methods or not name.startswith(("__", "_abc", "_sklearn")):
                        self.visit(member, inside.at(name))

    def _callable(self, target: Any, place: _Place) -> None:
        bound: dict[str, Any] = {}
        while isinstance(target, functools.partial):
            bound |= {f"argument {at}": value for at, value in enumerate(target.args)}
            bound, target = target.keywords | bound, target.func
        name, function = function_of(target)
        if is_users_function(function) or (
            id(function) in self._own and inspect.isfunction(function)
        ):
            self._found.append((place, source_of(target)))
            self._function(function, place, bound)
        else:
            self._add(place, name)
        for key, value in bound.items():
            self.visit(value, place.at(key, is_users=True))
        if inspect.ismethod(target):
            self.visit(target.__self__, place.at("self", is_users=True))
        elif not _is_function(target):
            self.visit(target, place.at("self"))
        elif target is not function and is_users_namespace(getattr(target, "__globals__", None)):
            self._found.append((place.at("decorator"), Part(digest(code_text(target.__code__)))))
            self._function(target, place.at("decorator"), {})

    def _function(self, function: FunctionType, place: _Place, bound: Collection[str]) -> None:
        if not self._is_new(function):
            return
        code, shared = function.__code__, function.__globals__
        steps = list(instructions(code))
        names = {step.argval for step in steps if step.opcode in dis.hasname}
        texts = {text for step in steps for text in texts_in(step)} - {function.__doc__}
        self._names |= names | texts
        self._folders[os.path.dirname(code.co_filename)] = None
        place = _Place(place.label, is_users=True)
        self._texts += [(place.at(f"text {digest(text, 6)}"), text) for text in sorted(texts)]

        loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        values = {name: shared[name] for name in sorted(loaded & shared.keys())}
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        values |= {each.name: each.default for each in parameters if each.default is not each.empty}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):
                values[name] = cell.cell_contents
        for name, value in values.items():
            if name not in bound:
                self.visit(value, place.at(name))
            if names & REFLECTION and isinstance(value, ModuleType) and value in self._modules:
                self._names |= {each for each in vars(value) if not each.startswith("_")}
        for name in sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"}):
            self._late_import(name.partition(".")[0] or shared["__package__"], place)

    def _late_import(self, name: str, place: _Place) -> None:
        """The module is read, since the user may have a reason not to import it here."""
        with suppress(ImportError, ValueError, OSError, SyntaxError):
            spec = importlib.util.find_spec(name)
            if spec and spec.has_location and is_users_file(name, spec.origin):
                folders = map(Path, spec.submodule_search_locations or ())
                files = sorted(file for folder in folders for file in folder.rglob("*.py"))
                trees = [ast.parse(file.read_bytes()) for file in files or [Path(str(spec.origin))]]
                self._add(place.at(f"import of {name}"), list(map(ast.unparse, trees)))

    def _object(self, value: Any, place: _Place) -> None:
        kind = type(value)
        is_estimator, own_bases = hasattr(kind, "get_params"), map(is_users_class, kind.__mro__)
        # Only the user's code can read the attributes of these, so the unnamed do not matter.
        is_record = isinstance(value, argparse.Namespace | SimpleNamespace)
        is_record = is_record or sum(own_bases) == len(kind.__mro__) - 1
        is_record = is_record or id(value) in self._own
        self._class(kind, place)
        if hasattr(kind, "__array__"):
            self._add(place, np.asarray(value))
        elif hasattr(kind, "num_row") and kind.__module__ in _NATIVE_TABLES:
            for method in _NATIVE_TABLES[kind.__module__]:
                # CatBoost does not give up features that include categories.
                with suppress(Exception):
                    self._add(place.at(method), getattr(value, method)(), Kind.TABLE)
        elif is_estimator or is_record or is_users_class(kind) or "sklearn" in kind.__module__:
            slots = [name for name, slot in inspect.getmembers(kind, inspect.ismemberdescriptor)]
            state = {name: getattr(value, name, None) for name in slots if name[:2] != "__"}
            is_users = place.is_users or (is_users_class(kind) and not is_estimator)
            for name, item in (state | getattr(value, "__dict__", {})).items():
                way = (*place.attributes, name) if is_record else place.attributes
                self.visit(item, place.at(name, is_users=is_users, attributes=way))

    def _look_up(self, text: str, place: _Place) -> None:
        """Any text may name a variable of the environment, or a file in a folder that is named."""
        if len(text) > 4096 or not re.search(r"\w", text):
            return
        if self._names & {"environ", "getenv"} and text.isidentifier():
            value = os.environ.get(text)
            if value != str(os.getpid()):
                self._add(place.at(f"variable {text}"), value, Kind.INCIDENTAL)
        paths = [text, *(os.path.join(folder, text.lstrip("/")) for folder in self._folders)]
        path = next(filter(os.path.exists, map(os.path.expanduser, paths)), "")
        if os.path.isdir(path):
            for name in sorted(os.listdir(path))[:MOST_ITEMS]:
                self._file(os.path.join(path, name), place.at(f"file {name}"), Kind.INCIDENTAL)
        elif path:
            label = re.sub(r"text \w{6}$", lambda _: f"file {text}", place.label)
            named = place.at("file") if label == place.label else replace(place, label=label)
            self._file(path, named, Kind.SETTING)

    def _file(self, path: str, place: _Place, kind: Kind) -> None:
        is_store = re.sub("-(wal|shm|journal)$", "", os.path.realpath(path)) == self._store
        if is_store or path.endswith(".py") or not os.path.isfile(path):
            return
        status = os.stat(path)
        text = f"{status.st_size} bytes of {time.ctime(status.st_mtime)} ({status.st_mtime_ns})"
        if kind == Kind.SETTING and status.st_size <= MOST_BYTES:
            with open(path, "rb") as file:
                # The files of /proc have no size, and some have no end.
                text = f"hash {digest(file.read(status.st_size))}"
        self._found.append((place, Part(text, kind, is_file=True)))


def _is_made_anew(text: str) -> bool:
    """Whether it looks like a name that each run of a script makes for itself."""
    today = [time.strftime(form) for form in ("%Y%m%d", "%Y-%m-%d")]
    is_stamped = any(day in text for day in today) or _RUN_ID.search(text)
    is_local = text == socket.gethostname() or text.startswith(tempfile.gettempdir())
    # What a file holds is a part of its own.
    return bool(is_stamped or is_local or os.path.isfile(text))


def _is_clock(value: Any) -> bool:
    """Whether a clock has shown this since the process began."""
    seconds = value.timestamp() if isinstance(value, datetime) else value
    if type(seconds) not in (int, float):
        return False
    # Time since boot may be as small as a setting, but nobody types so many digits.
    is_precise = seconds > 1 and seconds != round(seconds, 4)
    readings = [time.time(), *[time.monotonic()] * is_precise]
    age = time.time() - psutil.Process().create_time()
    return any(0 <= now - seconds <= age + 2 for now in readings)


def _is_function(value: Any) -> bool:
    is_wrapper = "__wrapped__" in getattr(value, "__dict__", ())
    return is_wrapper or inspect.isroutine(value) or isinstance(value, functools.partial | np.ufunc)


def _is_table(value: Any) -> bool:
    is_frame_or_sparse = any(hasattr(type(value), name) for name in ("to_numpy", "tocsr"))
    return isinstance(value, np.ndarray) or (is_frame_or_sparse and not isinstance(value, _PLAIN))


def _is_data(value: Any, depth: int = 0) -> bool:
    """A dict is data only inside a list, since elsewhere each of its keys gets a part."""
    if isinstance(value, list | tuple) or (depth and isinstance(value, dict)):
        items = value.values() if isinstance(value, dict) else value
        return depth < 5 and all(_is_data(item, depth + 1) for item in items)
    return isinstance(value, _PLAIN) or _is_table(value)
