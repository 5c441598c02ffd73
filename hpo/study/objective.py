"""A function as the thing being tuned: each trial is a single task, however many steps it has."""

import operator
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from hpo.study.evaluator import Evaluation, Evaluator
from hpo.study.halving import Cutoffs, Halving
from hpo.study.values import Measurement, read_value, with_result
from hpo.workers import Task, check_cancelled, task_notes
from hpo_strategies import State, Trial

Objective = Callable[[dict[str, Any]], Any]


class FunctionEvaluator(Evaluator):
    """Without `halving`, a generator runs to its end."""

    def __init__(
        self, objective: Objective, objectives: int = 1, halving: Halving | None = None
    ) -> None:
        # As part of the context, this module is imported before any trial_timeout starts to run.
        self.context = partial(_call, objective, objectives)
        self._halving, self.adaptive = halving, halving is not None

    def observe(self, trial: Trial) -> None:
        if self._halving is not None:
            self._halving.observe(trial)
            self.uneven |= trial.state == State.STOPPED

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        [trial] = trials
        # Fixed at the start, so that neither timing nor the kind of worker changes a verdict.
        cutoffs = Cutoffs() if self._halving is None else self._halving.cutoffs()
        [result] = yield [Task(operator.call, (dict(trial.params), cutoffs))]
        trial = replace(trial, steps=result.notes)
        if result.value is None and result.error is None:
            return [cutoffs.stop(trial)]
        return [with_result(trial, result.value, result.error)]


def _call(
    objective: Objective, objectives: int, params: dict[str, Any], cutoffs: Cutoffs
) -> Measurement | None:
    """None if the trial was stopped. Its steps go into the task's notes."""
    given = objective(params)
    if not isinstance(given, Iterator):
        return read_value(given, objectives)
    with closing(given) if isinstance(given, Generator) else nullcontext():
        return _follow(given, objectives, cutoffs)


def _follow(results: Iterator[Any], objectives: int, cutoffs: Cutoffs) -> Measurement | None:
    steps, latest = task_notes(), None
    while True:
        try:
            latest = read_value(next(results), objectives, latest)
        except StopIteration as end:
            if end.value is None and latest is None:
                raise ValueError("The objective ended without yielding a value.") from None
            return latest if end.value is None else read_value(end.value, objectives, latest)
        if latest.fault:
            return latest
        steps.append((len(steps) + 1, latest.values[0]))
        if cutoffs.is_behind(steps):
            return None
        check_cancelled()
