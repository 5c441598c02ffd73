"""A function as the thing being tuned: each trial is a single task, however many steps it has."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

from hpo.study.evaluator import Evaluation, Evaluator
from hpo.study.halving import Cutoffs, Halving
from hpo.study.values import Measurement, conclude, read_value
from hpo.workers import Task, check_cancelled, task_notes
from hpo_strategies import State, Trial

Objective = Callable[[dict[str, Any]], Any]


class FunctionEvaluator(Evaluator):
    """Without `halving`, a generator runs to its end."""

    def __init__(
        self, objective: Objective, objectives: int = 1, halving: Halving | None = None
    ) -> None:
        self.context, self._objectives, self._halving = objective, objectives, halving
        self.adaptive = halving is not None

    def observe(self, trial: Trial) -> None:
        if self._halving is not None:
            self._halving.observe(trial)
            self.uneven |= trial.state == State.STOPPED

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        [trial] = trials
        # Fixed at the start, so that neither timing nor the kind of worker changes a verdict.
        cutoffs = Cutoffs() if self._halving is None else self._halving.cutoffs()
        [result] = yield [Task(call_objective, (dict(trial.params), self._objectives, cutoffs))]
        trial = replace(trial, steps=result.notes)
        if result.value is None and result.error is None:
            return [cutoffs.stop(trial)]
        return [conclude(trial, result.value, result.error)]


def call_objective(
    objective: Objective, params: dict[str, Any], objectives: int, cutoffs: Cutoffs
) -> Measurement | None:
    """None if the trial was stopped. Its steps go into the task's notes."""
    given = objective(params)
    if not isinstance(given, Generator):
        return read_value(given, objectives)
    with closing(given):
        return _follow(given, objectives, cutoffs)


def _follow(
    generator: Generator[Any, None, Any], objectives: int, cutoffs: Cutoffs
) -> Measurement | None:
    steps, latest = task_notes(), None
    while True:
        try:
            latest = read_value(next(generator), objectives)
        except StopIteration as end:
            if end.value is None and latest is None:
                raise ValueError("The objective ended without yielding a value.") from None
            return latest if end.value is None else read_value(end.value, objectives)
        if latest.fault:
            return latest
        steps.append((len(steps) + 1, latest.values[0]))
        if cutoffs.is_behind(steps):
            return None
        check_cancelled()
