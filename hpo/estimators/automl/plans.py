"""The search within a family that is no booster."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpo.estimators.automl.families import Family
from hpo.estimators.presets import measure_input, seed_settings
from hpo.evaluation.outcome import fold_seconds
from hpo.evaluation.plan import Pace, Plan
from hpo.evaluation.problem import Problem
from hpo.models.matrix import SCALINGS
from hpo.study.evaluator import Request
from hpo_spaces.boosters import Shape
from hpo_spaces.families import BUILT_IN, BuiltIn, Units
from hpo_strategies import History, State, Trial

TREES = "n_estimators"
FEW_TREES, COUNTED_TREES, MOST_TREES = 40, 200, 300
# Trees times rows. A forest of this size takes a few hundred megabytes.
MOST_LEAVES = 4_000_000
# A node holds this many numbers, and one more for each class.
NODE_NUMBERS = 8
GROW_EVERY = 3


class MatrixPreset:
    """A family's built-in space, on the matrix that `Prepared` makes."""

    def __init__(self, problem: Problem, family: Family, measured: tuple[Shape, Units]) -> None:
        self._shape, self._units = measured
        plain = problem.estimator.estimator
        self._params = plain.get_params()
        self._built_in = BUILT_IN[type(plain).__name__](*measured, self._params)
        if family.scaling != "none":
            space = self._built_in.space | {"scaling": list(SCALINGS[:2])}
            first, *rest = self._built_in.starts
            self._built_in = BuiltIn(space, [first, first | {"scaling": "ranks"}, *rest])
        self.space = self._built_in.space

    @staticmethod
    def measure(problem: Problem) -> tuple[Shape, Units]:
        return measure_input(problem, lambda X, y: problem.estimator.encode(X, y)[1])

    def plan(self, problem: Problem, pace: Pace, racing: bool) -> Plan:
        settings: dict[str, Any] = dict(
            seed_settings(problem.estimator.estimator, problem.seed, (), "")
        )
        if "kernel" in self._params:
            # An SVM that has not settled by then seldom scores well, and may take hours.
            settings["max_iter"] = 10 * self._shape.rows + 10_000
            settings["tol"] = float(f"{1e-3 * self._units.target:.1g}")
        kind = ForestPlan if TREES in self._params else StartsPlan
        return kind(problem, pace, racing, self._built_in.portfolio(), settings)


class StartsPlan(Plan):
    """Tries the `starts`, then whatever the strategy proposes."""

    def __init__(
        self,
        problem: Problem,
        pace: Pace,
        racing: bool,
        starts: Sequence[dict[str, Any]],
        settings: dict[str, Any],
    ) -> None:
        super().__init__(problem, pace, racing, usual=Request(settings=settings))
        self._starts = starts

    def next_request(self, history: History) -> Request | None:
        fresh = (start for start in self._starts if history.space.encode(start) not in history)
        return replace(self._usual, params=next(fresh, None))


class ForestPlan(StartsPlan):
    """Explores with few trees, and now and then grows the leader again with many."""

    def tier(self, trial: Trial) -> Hashable:
        return trial.settings.get(TREES)

    def next_request(self, history: History) -> Request | None:
        request = self._growth(history.trials) or super().next_request(history)
        return request and replace(request, settings={TREES: FEW_TREES} | request.settings)

    def _trees_in_memory(self) -> float:
        data = self.problem.data
        classes = len(data.classes) if data.classifies else 2
        return MOST_LEAVES / len(data.splits[0][0]) * (NODE_NUMBERS + 2) / (NODE_NUMBERS + classes)

    def _growth(self, trials: list[Trial]) -> Request | None:
        small = [t for t in trials if t.vector is not None and t.state == State.COMPLETE]
        if not small or len(trials) < 2 or any(t.vector is None for t in trials[-GROW_EVERY:]):
            return None
        leader = max(small, key=lambda trial: trial.values)
        trees = float(COUNTED_TREES)
        if self.pace.timed:
            if self.pace.budget.seconds_left() > self.pace.budget.elapsed():
                return None
            trees = FEW_TREES * self.fold_allowance() / max(fold_seconds(leader), 1e-6)
        trees = int(min(trees, MOST_TREES, self._trees_in_memory()))
        params = {k: v for k, v in leader.params.items() if k not in leader.settings}
        grown = [t.settings[TREES] for t in trials if params.items() <= t.params.items()]
        if trees < 2.5 * np.max(grown):
            return None
        return Request(params, self._usual.settings | {TREES: trees}, comparable=False)
