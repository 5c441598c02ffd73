"""A running Optuna study as the space and the history that a strategy takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from hpo.study.front import SIGNS
from hpo_spaces import Dimension, Range, Vector
from hpo_spaces.dimensions import quantise
from hpo_spaces.rules import Rule
from hpo_spaces.space import Product
from hpo_strategies import History, State, Strategy, Trial
from hpo_strategies.from_optuna import (
    Parameters,
    TrialReader,
    dimension_of,
    directions_of,
    has_all_params,
    learn_conditions,
)

EARLY_TRIALS = 8


class Mirror:
    """Each finished trial is converted once, and placed again only when the space grows."""

    def __init__(self, study: Any, seed: int, noisy: bool) -> None:
        self.parameters = Parameters()
        self._directions, self._seed, self._noisy = directions_of(study), seed, noisy
        self._read = TrialReader()
        self._finished: dict[int, Trial] = {}
        self._pending: set[int] = set()
        self._whole: set[int] = set()
        # For each step, what complete trials had there and at their end.
        self._curves: dict[float, list[tuple[float, float]]] = {}
        # For each name, the finished trials that asked for each of its ranges.
        self._askers: dict[str, dict[Any, list[int]]] = {}
        self._new_ranges: dict[str, Any] = {}
        self._history = self._empty_history()

    def follow(
        self, trials: Sequence[Any], own: int, plans: Mapping[int, Any], asked: Mapping[str, Any]
    ) -> None:
        """Take in the study as trial `own` sees it, when it has `asked` for a parameter.

        `plans` has the params that other running trials will get.
        """
        news = [trial for trial in trials if trial.number not in self._finished]
        changes = [self.parameters.see(trial.distributions, trial.number) for trial in news]
        changes += [self.parameters.see(asked, own), self._see_ranges(news)]
        if any(changes):
            self._history = self._empty_history()
            for trial in self._finished.values():
                self._record(trial)
        pending = set()
        for theirs in news:
            trial = self._read(theirs)
            if trial.state.finished:
                self._finished[trial.number] = trial = self._with_estimate(trial)
                self._whole |= {trial.number} if has_all_params(theirs) else set()
            else:
                trial.params = plans.get(trial.number, {}) | trial.params
                # One that has asked for nothing yet will take the place before ours in a design.
                if trial.number == own or not (trial.params or trial.number < own):
                    continue
                pending.add(trial.number)
            self._record(trial)
        if own in self._pending:
            self._history.record(Trial(own, {}))
        self._pending = pending

    def propose(
        self, strategy: Strategy, fixed: Mapping[str, Any], name: str, asked: Any, rng: Generator
    ) -> dict[str, Any]:
        """A configuration that has `name` as it was `asked` for, and the `fixed` values."""
        history, known = self._history, self.parameters
        names, dimensions = list(known.dimensions), list(known.dimensions.values())
        pins = known.vector(fixed)
        is_whole = np.isin(history.numbers, list(self._whole))
        conditions = learn_conditions(dimensions, history.vectors[is_whole])
        for column in (*np.flatnonzero(~np.isnan(pins)), names.index(name)):
            conditions[column] = None
        offered = [
            dimension_of(asked if each == name else known.latest[each])
            if isinstance(values, Range)
            else values
            for each, values in known.dimensions.items()
        ]
        history.space = space = Remaining(names, dimensions, conditions, offered, pins)
        vector = strategy.propose(space, history, rng)
        # When all has been tried Optuna still wants a trial.
        return space.decode(space.sample(1, rng)[0] if vector is None else vector)

    def _see_ranges(self, trials: Sequence[Any]) -> bool:
        """Find the ranges that were edited in the script, and return whether they have changed.

        One that goes with a branch or with another parameter comes up early, or does not last.
        """
        for trial in trials:
            for name, asked in trial.distributions.items() if trial.state.is_finished() else ():
                if hasattr(asked, "low"):
                    self._askers.setdefault(name, {}).setdefault(asked, []).append(trial.number)
        known, self._new_ranges = self._new_ranges, {}
        for name, askers in self._askers.items():
            latest = self.parameters.latest[name]
            if len(ours := askers.get(latest, ())) > 1 and len(askers) > 1:
                before = max(max(each) for each in askers.values() if each is not ours)
                if EARLY_TRIALS <= before < min(ours):
                    self._new_ranges[name] = latest
        return known != self._new_ranges

    def _empty_history(self) -> History:
        known = self.parameters.dimensions
        history = History(Product(list(known), list(known.values())), self._directions, self._noisy)
        history.seed, self._pending = self._seed, set()
        return history

    def _record(self, trial: Trial) -> None:
        is_placed = bool(trial.params) or not trial.state.finished
        # A best trial that is out of reach would make all else look hopeless, and leave the
        # strategy only exploring.
        for name, now in self._new_ranges.items():
            is_placed &= now.low <= trial.params.get(name, now.low) <= now.high
        vector = self.parameters.vector(trial.params) if is_placed else None
        self._history.record(replace(trial, vector=vector))

    def _with_estimate(self, trial: Trial) -> Trial:
        """A pruned trial should end where it stood among the complete ones, or beyond the worst."""
        sign = SIGNS[self._directions[0]]
        if trial.state == State.COMPLETE:
            for step, value in trial.steps:
                self._curves.setdefault(step, []).append((sign * value, sign * trial.values[0]))
        if trial.state != State.STOPPED or not trial.values:
            return trial
        if not trial.steps or trial.steps[-1][0] not in self._curves:
            return replace(trial, values=())
        early, final = np.sort(self._curves[trial.steps[-1][0]], axis=0).T
        loss = sign * trial.values[0]
        estimate = np.interp(loss, early, final) + max(loss - early[-1], 0)
        return replace(trial, values=(sign * float(estimate),))


class Remaining(Product):
    """What is still open to a trial, in the coordinates of all that the study has seen.

    A column keeps its value in `pins` unless that is NaN, and stays within what is `offered`.
    """

    def __init__(
        self,
        columns: Sequence[str],
        dimensions: Sequence[Dimension],
        conditions: Sequence[Rule | None],
        offered: Sequence[Dimension],
        pins: Vector,
    ) -> None:
        super().__init__(columns, dimensions, conditions)
        self._pins = pins.copy()
        self._narrowed: list[tuple[int, Range, Range]] = []
        for column, (whole, part) in enumerate(zip(dimensions, offered, strict=True)):
            is_open = np.isnan(pins[column]) and whole != part
            if is_open and isinstance(whole, Range) and isinstance(part, Range):
                self._narrowed.append((column, whole, part))
        # A trial that is a starting point for candidates may lack any parameter.
        self._conditional = list(range(self.width))

    def from_unit(self, points: Vector, rng: Generator) -> Vector:
        points = points.copy()
        for column, whole, part in self._narrowed:
            points[:, column] = whole.coordinates(part.values(points[:, column]))
        return super().from_unit(points, rng)

    def _settle(self, vectors: Vector, rng: Generator) -> Vector:
        vectors = super()._settle(np.where(np.isnan(self._pins), vectors, self._pins), rng)
        for column, whole, part in self._narrowed:
            values = np.clip(whole.values(vectors[:, column]), part.low, part.high)
            values = part.values(part.coordinates(values))
            vectors[:, column] = quantise(whole.snap(whole.coordinates(values)))
        return vectors

    def _expand(self, block: Vector, column: int) -> Iterator[Vector]:
        if np.isnan(self._pins[column]):
            return super()._expand(block, column)
        return iter([np.where(np.arange(self.width) == column, self._pins, block)])
