"""A plain function as the thing being tuned: each trial is a single task."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hpo.study.evaluator import Evaluation, Evaluator
from hpo.workers import Task
from hpo_strategies import State, Trial

Objective = Callable[[dict[str, Any]], Any]


class FunctionEvaluator(Evaluator):
    def __init__(self, objective: Objective) -> None:
        self.context = objective

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        [trial] = trials
        [result] = yield [Task(call_objective, (dict(trial.params),))]
        return [conclude(trial, result.value, result.error)]


def call_objective(objective: Objective, params: dict[str, Any]) -> float:
    return as_number(objective(params))


def as_number(value: Any) -> float:
    is_one_number = getattr(value, "ndim", 0) == 0 and hasattr(value, "__float__")
    if not is_one_number or isinstance(value, str):
        raise TypeError(f"A trial's value must be one number, but it is {value!r:.80}.")
    return float(value)


def conclude(trial: Trial, value: float | None, error: str | None = None) -> Trial:
    if error is None and value is not None and math.isfinite(value):
        return replace(trial, state=State.COMPLETE, values=(value,))
    error = error or f"ValueError: The trial's value is {value}, not a finite number."
    return replace(trial, state=State.FAILED, error=error)
