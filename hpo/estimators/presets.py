"""The search for an estimator that came without a space."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from hpo.boosting.adapter import Adapter, changed_settings
from hpo.boosting.libraries import adapter_for, final_step
from hpo.data.dataset import count_rows, seeded
from hpo.data.frames import is_number
from hpo.evaluation.boosting_plan import BoostingPlan, Opening
from hpo.evaluation.fast_path import recipe_for
from hpo.evaluation.plan import Pace, Plan
from hpo.evaluation.problem import Problem
from hpo.study.evaluator import Request
from hpo_spaces import Float, Integer
from hpo_spaces.boosters import SPACES, Shape
from hpo_spaces.families import BUILT_IN, Units
from hpo_spaces.portfolios import portfolio

SAMPLED_ROWS = 5000


class Preset(Protocol):
    """A built-in space, less what the user has fixed, and the plan that goes with it."""

    space: dict[str, Any]

    def plan(self, problem: Problem, pace: Pace, racing: bool) -> Plan: ...


def preset_for(problem: Problem, fixed: Collection[str], patience: int | None) -> Preset:
    model = final_step(problem.estimator)[1]
    name = type(model).__name__
    preset: Preset
    if adapter := adapter_for(model):
        preset = BoosterPreset(problem, adapter, fixed, patience)
    elif name in BUILT_IN and type(model).__module__.startswith(("sklearn.", "hpo.")):
        preset = FamilyPreset(problem, fixed)
    else:
        raise ValueError(
            f"There is no built-in space for {name}. Pass one as the second "
            "argument, such as {'alpha': hpo.Float(1e-3, 10, log=True)}."
        )
    if not preset.space:
        raise ValueError(
            f"Every parameter of the built-in space for {name} is set on the estimator or fixed, "
            "so nothing is left to search. Leave one at its default, or pass a space."
        )
    return preset


class FamilyPreset:
    """For scikit-learn's estimators other than its boosters, and for hpo's own."""

    def __init__(self, problem: Problem, fixed: Collection[str]) -> None:
        self._prefix, model = final_step(problem.estimator)
        self._fixed = changed_settings(model) | {name.removeprefix(self._prefix) for name in fixed}
        shape, units = measure_input(problem)
        whole = BUILT_IN[type(model).__name__](shape, units, model.get_params())
        self._built_in = whole.without(*self._fixed)
        self.space = _prefixed(self._prefix, self._built_in.space)

    def plan(self, problem: Problem, pace: Pace, racing: bool) -> Plan:
        seeds = seed_settings(problem.estimator, problem.seed, self._fixed, self._prefix)
        starts = [_prefixed(self._prefix, start) for start in self._built_in.portfolio()]
        openings = [Request({}, seeds, comparable=False), *(Request(s, seeds) for s in starts)]
        return Plan(problem, pace, racing, None, openings, Request(settings=seeds))


class BoosterPreset:
    """Also chooses the rounds and the learning rate, unless those are fixed."""

    def __init__(
        self,
        problem: Problem,
        adapter: Adapter,
        fixed: Collection[str],
        patience: int | None,
        scores_given: bool = True,
    ) -> None:
        self._scores_given = scores_given
        self._prefix = final_step(problem.estimator)[0]
        self._adapter, self._patience = adapter, patience
        named = adapter.spellings(name.removeprefix(self._prefix) for name in fixed)
        self._fixed = adapter.changed() | named
        self._shape = shape_of(problem)
        data, self._needed = problem.data, adapter.settings_for_built_in_space()
        if data.is_large:
            self._needed |= adapter.lean_settings(data.row_count, data.cells)
        has_cap = adapter.rounds_name in self._fixed
        # Where prediction time counts, the best-scoring round count is not the one to choose.
        may_choose = not (has_cap or problem.times_predictions)
        self._chooses_rounds = may_choose and recipe_for(problem, self._enablers()) is not None
        self._free = self._free_parameters(adapter)
        self.space = self._named(self._free)

    def _free_parameters(self, adapter: Adapter) -> dict[str, Any]:
        space = SPACES[adapter.library](self._shape)
        if not self._chooses_rounds:
            space[adapter.rate_name] = Float(0.01, 0.3, log=True)
            space[adapter.rounds_name] = Integer(30, 1000, log=True)
        left_out = self._fixed | adapter.unused()
        return {name: values for name, values in space.items() if name not in left_out}

    def _enablers(self) -> dict[str, Any]:
        return self._named({name: v for name, v in self._needed.items() if name not in self._fixed})

    def _named(self, params: dict[str, Any]) -> dict[str, Any]:
        return _prefixed(self._prefix, params)

    def plan(self, problem: Problem, pace: Pace, racing: bool) -> Plan:
        adapter = self._adapter
        seeds = seed_settings(problem.estimator, problem.seed, self._fixed, self._prefix)
        given = Request({}, seeds, comparable=False)
        settings = self._enablers() | seeds
        starts = portfolio(adapter.library, self._shape, self._free)
        starts = [self._named(start) for start in starts]
        if not self._chooses_rounds:
            usual = Request(settings=settings)
            openings = [given, *(replace(usual, params=start) for start in starts)]
            return Plan(problem, pace, racing, self._patience, openings, usual)
        rate_name = None if adapter.rate_name in self._fixed else self._prefix + adapter.rate_name
        scored = given if self._scores_given else None
        opening = Opening(starts, settings, scored, adapter.rounds, rate_name)
        return BoostingPlan(problem, pace, racing, self._patience, opening)


def _prefixed(prefix: str, params: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in params.items()}


def seed_settings(estimator: Any, seed: int, fixed: Collection[str], prefix: str) -> dict[str, int]:
    """A seed for each part that has none, so that the best estimator repeats its score."""
    params = estimator.get_params()
    adapter = adapter_for(final_step(estimator)[1])
    names = [name for name in params if name.rpartition("__")[2] == "random_state"]
    if adapter is not None and adapter.repeats_unseeded:
        names = [name for name in names if not name.startswith(prefix)]
    return {n: seed for n in names if params[n] is None and n.removeprefix(prefix) not in fixed}


def shape_of(problem: Problem) -> Shape:
    data, X = problem.data, problem.booster_input
    rows, classes = len(data.splits[0][0]), len(data.classes) if data.classifies else 0
    if not isinstance(X, pd.DataFrame | np.ndarray | list):
        # Sparse, or made by earlier steps.
        return Shape(
            data.classifies,
            rows,
            columns=getattr(X, "shape", (0, 20))[1],
            levels=0,
            distinct=256,
            classes=classes,
        )
    sample = pd.DataFrame(X[:: len(X) // SAMPLED_ROWS + 1]).infer_objects()
    counts = sample.nunique().to_numpy()
    numeric = np.array([is_number(dtype) for dtype in sample.dtypes], dtype=bool)
    levels, distinct = (int(counts[kind].max(initial=0)) for kind in (~numeric, numeric))
    return Shape(data.classifies, rows, sample.shape[1], levels, distinct, classes)


def measure_input(
    problem: Problem, transform: Callable[[Any, Any], Any] | None = None
) -> tuple[Shape, Units]:
    """The table as it reaches the last step, or as `transform` makes it."""
    data, model = problem.data, problem.estimator
    if transform is None and isinstance(model, Pipeline) and len(model) > 1:
        transform = clone(model[:-1]).fit_transform
    # Not a fold: those may be drawn anew when a study resumes, and its space must stay the same.
    count = count_rows(data.rows.X) or 0
    sample = data.rows.take(np.arange(0, count, count // SAMPLED_ROWS + 1))
    try:
        with seeded(0):
            X = transform(sample.X, sample.y) if transform else sample.X
        scaler = StandardScaler(with_mean=False).fit(X)
        columns, variance = scaler.n_features_in_, np.nanmean(scaler.var_)
        target = 1.0 if data.classifies else np.std(np.asarray(sample.y, dtype=float))
    except (TypeError, ValueError):
        # The trials will meet this error too, and report it.
        columns, variance, target = 20, 1.0, 1.0
    units = Units(*(float(size) if size > 0 else 1.0 for size in (variance, target)))
    rows = min(len(train) for train, _ in data.splits)
    return Shape(data.classifies, rows, columns, levels=0, distinct=rows), units
