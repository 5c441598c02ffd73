"""Read what an objective gives for a trial, and end the trial with it."""

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np

from hpo.study.halving import Cutoffs
from hpo_spaces import from_plain, to_plain
from hpo_strategies import State, Trial


@dataclass(frozen=True)
class Measurement:
    values: tuple[float, ...]
    constraints: tuple[float, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def feasible(self) -> bool:
        return all(constraint <= 0 for constraint in self.constraints)

    @property
    def fault(self) -> str | None:
        """Why a trial with this result has failed."""
        if not all(map(math.isfinite, self.values)):
            shown = ", ".join(map(str, self.values))
            return f"ValueError: The trial's value is {shown}, not a finite number."
        if any(map(math.isnan, self.constraints)):
            return f"ValueError: The trial's constraints {list(self.constraints)} hold a NaN."
        return None


def read_value(given: Any, objectives: int, earlier: Measurement | None = None) -> Measurement:
    """From a number for each objective, bare or in a dict with constraints and attributes.

    The constraints of the trial's `earlier` step hold until others are given.
    """
    standing = earlier.constraints if earlier else ()
    if not isinstance(given, Mapping):
        return Measurement(_values(given, objectives), standing)
    if "value" not in given or given.keys() - {"value", "constraints", "attributes"}:
        raise TypeError(
            "A trial's result, if it is a dict, has the keys 'value' and, if need be, "
            f"'constraints' and 'attributes', but this one has {list(given)!r:.80}. Put anything "
            "else in a dict under 'attributes'."
        )
    values, attributes = _values(given["value"], objectives), given.get("attributes", {})
    return Measurement(values, _constraints(given) or standing, read_attributes(attributes))


def read_attributes(given: Any) -> dict[str, Any]:
    """A copy as it would come back from a store, so that neither store nor worker changes it."""
    if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
        raise TypeError(
            "A trial's attributes are a dict whose keys are text, such as {'checkpoint': path}, "
            f"but these are {given!r:.80}."
        )
    return from_plain(to_plain(_simplified(given))) if given else {}


def _simplified(value: Any) -> Any:
    """Spares paths, dates, arrays and tensors from being kept as mere labels."""
    if isinstance(value, Mapping):
        return {_simplified(key): _simplified(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_simplified, value))
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(type(value), "tolist") else value


def is_pruning(error: Any) -> bool:
    """Whether this is `optuna.TrialPruned`, which nobody can raise without having imported it."""
    return isinstance(error, getattr(sys.modules.get("optuna.exceptions"), "TrialPruned", ()))


def _values(given: Any, objectives: int) -> tuple[float, ...]:
    numbers = listed(given)
    if len(numbers) == objectives and all(map(is_number, numbers)):
        return tuple(map(float, numbers))
    wanted = "one number" if objectives == 1 else f"{objectives} numbers, one for each direction"
    hint = " For several objectives, pass directions=; for steps, yield one value at a time."
    hint *= objectives == 1 < len(numbers)
    raise TypeError(f"A trial's value must be {wanted}, but it is {given!r:.80}.{hint}")


def _constraints(given: Mapping[str, Any]) -> tuple[float, ...]:
    numbers = listed(given.get("constraints", ()))
    # True would be read as a breach, where most people mean that the constraint is met.
    if any(isinstance(each, bool | np.bool_) or not is_number(each) for each in numbers):
        raise TypeError(
            "Constraints are numbers that must be at most zero, such as [size - limit], but these "
            f"are {given['constraints']!r:.80}."
        )
    return tuple(map(float, numbers))


def listed(given: Any) -> list[Any]:
    is_row = isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 1
    return list(given) if is_row else [given]


def is_number(value: Any) -> bool:
    is_scalar = getattr(value, "ndim", 0) == 0 and hasattr(value, "__float__")
    return is_scalar and not isinstance(value, str)


def with_result(trial: Trial, result: Measurement | None, error: str | None = None) -> Trial:
    if error is None and result is not None and not (error := result.fault):
        values, constraints = result.values, result.constraints
        return replace(trial, state=State.COMPLETE, values=values, constraints=constraints)
    return replace(trial, state=State.FAILED, error=error)


def as_stopped(trial: Trial, cutoffs: Cutoffs, objectives: int) -> Trial:
    """Steps give an estimate of one objective. Without one, the strategy assumes the worst."""
    if trial.steps and objectives == 1:
        return cutoffs.stop(trial)
    return replace(trial, state=State.STOPPED)
