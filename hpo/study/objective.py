"""A function as the thing being tuned: each trial is a single task, however many steps it has."""

import operator
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from hpo.study.current import Running
from hpo.study.evaluator import Evaluation, Evaluator, Request
from hpo.study.halving import Cutoffs, Halving
from hpo.study.values import (
    Measurement,
    as_stopped,
    is_pruning,
    read_attributes,
    read_value,
    with_result,
)
from hpo.workers import Task, check_cancelled, task_notes
from hpo_strategies import History, State, Trial

Objective = Callable[[dict[str, Any]], Any]


class FunctionEvaluator(Evaluator):
    """Without `halving`, a generator runs to its end."""

    def __init__(
        self, objective: Objective, objectives: int = 1, halving: Halving | None = None
    ) -> None:
        # As part of the context, this module is imported before any trial_timeout starts to run.
        self.context = partial(_call, objective, objectives)
        self._objectives, self._has_stopped = objectives, False
        self._halving, self.adaptive = halving, halving is not None

    def plan(self, history: History) -> Request | None:
        """A time budget waits for a first result, but not while the objective prunes itself."""
        return None if self._has_stopped and history.spent == 1 else Request()

    def observe(self, trial: Trial) -> None:
        self._has_stopped |= trial.state == State.STOPPED
        if self._halving is not None:
            self._halving.observe(trial)
            self.uneven |= trial.state == State.STOPPED

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        [trial] = trials
        # Fixed at the start, so that neither timing nor the kind of worker changes a verdict.
        cutoffs = Cutoffs() if self._halving is None else self._halving.cutoffs()
        [result] = yield [Task(operator.call, (trial.number, dict(trial.params), cutoffs))]
        # There are no notes if the worker died.
        for theirs in result.notes:
            details, attributes = (
                trial.details | theirs.details,
                trial.attributes | theirs.attributes,
            )
            trial = replace(trial, steps=theirs.steps, details=details, attributes=attributes)
        if result.value is None and result.error is None:
            return [as_stopped(trial, cutoffs, self._objectives)]
        return [with_result(trial, result.value, result.error)]


def _call(
    objective: Objective, objectives: int, number: int, params: dict[str, Any], cutoffs: Cutoffs
) -> Measurement | None:
    """None if the trial was stopped. However it ends, the task's notes say what it gathered."""
    trial = Trial(number, dict(params))
    running, gathered = Running(trial), Trial(number, {}, steps=trial.steps)
    task_notes().append(gathered)

    def read(given: Any, earlier: Measurement | None = None) -> Measurement:
        result = read_value(given, objectives, earlier)
        trial.attributes |= result.attributes
        return result

    try:
        with running:
            given = objective(params)
            if not isinstance(given, Iterator):
                return read(given)
            with closing(given) if isinstance(given, Generator) else nullcontext():
                return _follow(given, read, trial.steps, cutoffs)
    except Exception as error:
        if is_pruning(error):
            gathered.details["pruned"] = True
            return None
        raise
    finally:
        gathered.attributes = read_attributes(trial.attributes)
        if running.was_asked_for:
            # To measure it again might overwrite the files that are named after it.
            gathered.details["repeatable"] = False


def _follow(
    results: Iterator[Any],
    read: Callable[[Any, Measurement | None], Measurement],
    steps: list[tuple[float, float]],
    cutoffs: Cutoffs,
) -> Measurement | None:
    latest = None
    while True:
        try:
            latest = read(next(results), latest)
        except StopIteration as end:
            if end.value is None and latest is None:
                raise ValueError("The objective ended without yielding a value.") from None
            return latest if end.value is None else read(end.value, latest)
        if latest.fault:
            return latest
        steps.append((len(steps) + 1, latest.values[0]))
        if cutoffs.is_behind(steps):
            return None
        check_cancelled()
