"""A study's trials in the hands of the caller's own loop."""

import math
import time
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from hpo.store.log import MemoryStore
from hpo.study.errors import SpaceExhausted
from hpo.study.evaluator import Request
from hpo.study.halving import Cutoffs, Halving, enters_rung, is_landmark
from hpo.study.proposer import Proposer
from hpo.study.values import (
    Measurement,
    as_stopped,
    is_number,
    is_pruning,
    read_attributes,
    read_value,
    with_result,
)
from hpo.workers import describe_error
from hpo_spaces import Vector
from hpo_strategies import State, Trial


class AskAndTell:
    """`Study` documents these methods. Without `halving`, no report stops a trial."""

    def __init__(self, proposer: Proposer, halving: Halving | None) -> None:
        self._proposer, self._ledger, self._halving = proposer, proposer.ledger, halving
        self._objectives = len(self._ledger.history.directions)
        self._observed = 0
        self._reported: dict[int, Measurement] = {}

    def ask(self) -> Trial:
        ledger = self._ledger
        with ledger.lock:
            ledger.sync()
            ledger.recover()
            while ledger.waiting:
                if claimed := self._proposer.claim([min(ledger.waiting)]):
                    return claimed[0]
            ledger.reveal()
            ledger.history.spent = None
            trial = self._proposer.create(Request(), start=True)
        if trial is None:
            raise SpaceExhausted("Every configuration has been tried. Widen the space to go on.")
        return trial

    def report(self, trial: Trial | int, step: float, value: Any) -> bool:
        with self._ledger.lock:
            known = self._find(trial)
            if _was_ended_by_report(known):
                return False
            _check_step(known, step)
            result = read_value(value, self._objectives, self._reported.get(known.number))
            known.attributes |= result.attributes
            if result.fault:
                details = known.details | {"at_step": float(step)}
                self._finish(replace(with_result(known, result), details=details))
                return False
            step = int(step) if isinstance(step, Integral) else float(step)
            known.steps.append((step, result.values[0]))
            self._reported[known.number] = result
            cutoffs = self._cutoffs(known) if enters_rung(known.steps) else Cutoffs()
            if cutoffs.is_behind(known.steps):
                self._finish(cutoffs.stop(known))
                return False
            is_stored = not isinstance(self._ledger.store, MemoryStore)
            # Each entry repeats all steps so far.
            if is_stored and is_landmark(len(known.steps)):
                self._ledger.commit(lambda: [known] if known.number in self._ledger.ours else [])
        return True

    def tell(self, trial: Trial | int, value: Any, error: str | BaseException | None) -> Trial:
        with self._ledger.lock:
            known = self._find(trial)
            if _was_ended_by_report(known):
                return known
            result = self._reported.get(known.number)
            if value is not None:
                result = read_value(value, self._objectives, result)
                known.attributes |= {} if known.state.finished else result.attributes
            if result is None and error is None:
                raise ValueError("Give the trial's value, or error= if it failed.")
            if is_pruning(error):
                self._finish(as_stopped(known, self._cutoffs(known), self._objectives))
            else:
                text = describe_error(error) if isinstance(error, BaseException) else error
                self._finish(with_result(known, result, text))
        return known

    def add(self, vector: Vector, value: Any) -> Trial:
        ledger = self._ledger
        result = read_value(value, self._objectives)
        trial = Trial(-1, ledger.space.decode(vector), vector=vector, ended=time.time())
        ending = with_result(replace(trial, attributes=result.attributes), result)
        with ledger.lock:
            ledger.sync()
            for known in ledger.trials.values() if vector in ledger.history else ():
                if _has_same_result(known, ending):
                    return known
            return ledger.commit(lambda: [replace(ending, number=len(ledger.trials))])[0]

    def take_over(self, trials: list[Trial]) -> None:
        ledger = self._ledger

        def decide() -> list[Trial]:
            known = {trial.details.get("origin") for trial in ledger.trials.values()}
            new = (trial for trial in trials if trial.details["origin"] not in known)
            return [replace(trial, number=at) for at, trial in enumerate(new, len(ledger.trials))]

        with ledger.lock:
            ledger.sync()
            ledger.commit(decide)

    def _find(self, trial: Trial | int) -> Trial:
        number = trial.number if isinstance(trial, Trial) else trial
        if not isinstance(number, int | np.integer):
            raise TypeError(f"Pass what ask() returned, or its number, first; got {trial!r:.80}.")
        self._ledger.sync()
        known = self._ledger.trials.get(number)
        if known is None or (isinstance(trial, Trial) and _is_another(trial, known)):
            raise ValueError(f"Trial {number} is not of this study. Tell what ask() returned.")
        return known

    def _finish(self, ending: Trial) -> None:
        ledger, number = self._ledger, ending.number
        ending = replace(ending, attributes=read_attributes(ending.attributes))
        if ending.vector is not None:
            # The caller may have changed the dict that it was given.
            ending = replace(ending, params=ledger.space.decode(ending.vector) | ending.settings)
        if not ledger.finish([replace(ending, cost=time.time() - (ending.started or 0))]):
            raise _already_ended(ledger.trials[number])
        self._reported.pop(number, None)

    def _cutoffs(self, trial: Trial) -> Cutoffs:
        """The caller sets the order of events, so trials that are still running can be rivals."""
        ledger = self._ledger
        if self._halving is None or not trial.steps:
            return Cutoffs()
        ledger.reveal()
        for ended in ledger.revealed[self._observed :]:
            self._halving.observe(ended)
        self._observed = len(ledger.revealed)
        infeasible = {number for number, last in self._reported.items() if not last.feasible}
        rivals = ledger.running.keys() - infeasible - {trial.number}
        return self._halving.cutoffs((ledger.trials[n] for n in rivals), trial.steps[-1][0])


def _is_another(trial: Trial, known: Trial) -> bool:
    """One sign is not enough: a trial may have started again, or its caller changed its dict."""
    return trial.started != known.started and trial.params != known.params


def _was_ended_by_report(trial: Trial) -> bool:
    """Callers' loops may go on to `tell` after a `break`, and that must not be an error."""
    return trial.state == State.STOPPED or "at_step" in trial.details


def _already_ended(trial: Trial) -> ValueError:
    return ValueError(f"Trial {trial.number} has already ended, as {trial.state}.")


def _check_step(trial: Trial, step: Any) -> None:
    if trial.state.finished:
        raise _already_ended(trial)
    if not (is_number(step) and 0 <= step < math.inf):
        raise ValueError(f"step must be a number from 0 up, such as the epoch; got {step!r:.80}.")
    if trial.steps and step <= trial.steps[-1][0]:
        raise ValueError(
            f"Trial {trial.number} has reported step {trial.steps[-1][0]}, so step {step} is out "
            "of order. The call is report(trial, step, value), and steps must rise."
        )


def _has_same_result(known: Trial, new: Trial) -> bool:
    if known.vector is None or new.vector is None:
        return False
    is_alike = (known.values, known.constraints) == (new.values, new.constraints)
    return is_alike and np.array_equal(known.vector, new.vector, equal_nan=True)
