"""The planner without one of its rules. `--methods hpo-<name>` runs it in the benchmarks."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

PLANNER = "hpo.planning.planner"
OPTIONS = {"random": {"strategy": "random", "racing": True}, "no_racing": {"racing": False}}
PATCHES: dict[str, dict[str, Any]] = {
    "no_confirming": {f"{PLANNER}.Planner._confirmation": lambda *_: None},
    "no_memory": {"hpo.estimators.session.shipped_memory": lambda *_: None},
    "no_shortcut": {"hpo.estimators.session.find_shortcut": lambda *_: None},
    "one_exploring_rate": {f"{PLANNER}.EXPLORING_TRIALS": math.inf},
}


@contextmanager
def applied(name: str) -> Iterator[dict[str, Any]]:
    """Yield the search's options. No name means the planner as it is."""
    with ExitStack() as stack:
        for target, value in (PATCHES[name] if name and name not in OPTIONS else {}).items():
            stack.enter_context(patch(target, value))
        yield OPTIONS.get(name, {})
