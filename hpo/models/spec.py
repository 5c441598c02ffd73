"""All that a search needs to know of one model, worked out once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from hpo.boosting.adapter import Adapter, changed_settings
from hpo.boosting.inputs import units_for
from hpo.boosting.libraries import copy_model
from hpo.boosting.nesting import Core, core_of
from hpo.evaluation.fast_path import params_key, recipe_for
from hpo.evaluation.problem import Problem
from hpo.models.checks import read_entries
from hpo.models.matrix import SCALINGS
from hpo.models.measuring import booster_shape, measure_input, measure_units
from hpo.models.switches import warn_of_switched_off
from hpo.planning.costs import CostModel
from hpo.planning.effort import Effort, forest_size, learning_rate
from hpo.planning.planner import Planner
from hpo_spaces import BuiltIn, Float, Integer, Space, as_space
from hpo_spaces.boosters import Shape
from hpo_spaces.built_in import starting_value
from hpo_spaces.families import BUILT_IN, BuiltInSpace, Units, nearest
from hpo_spaces.portfolios import booster_space
from hpo_strategies.memory import Memory

Params = dict[str, Any]
# The power of the row count with which a fit's time grows, for a booster and if nothing is known.
BOOSTER_GROWTH, UNKNOWN_GROWTH = 1.0, 1.5
# A forest of so many trees times rows takes a few hundred megabytes, with two classes.
MOST_TREES, MOST_LEAVES = 300, 4_000_000
# A node holds this many numbers, and one more for each class.
NODE_NUMBERS = 8
UNCHANGED = BuiltIn()


@dataclass(frozen=True)
class ModelSpec:
    """
    Attributes:
        problem: The estimator, and how it is fitted and scored.
        adapter: That of its core, if that is a booster.
        ranges: The built-in space as a dict. None if the user gave the space.
        starts: The configurations to try first.
        settings: They go into every trial but the estimator as given.
        unseeded: The parameters that take the study's seed, so that the best score repeats.
        effort: The setting that the planner chooses, if there is one.
        can_cut: Whether it takes the fast path, on which a fit can end at any round.
        measured: The table as it reaches the core, if that has been measured.
        memories: What the surrogate knows of earlier searches over this space.
    """

    problem: Problem
    space: Space
    adapter: Adapter | None = None
    ranges: Params | None = None
    starts: Sequence[Params] = ()
    settings: Params = field(default_factory=dict)
    unseeded: Sequence[str] = ()
    effort: Effort | None = None
    can_cut: bool = False
    growth: float = UNKNOWN_GROWTH
    measured: tuple[Shape, Units] | None = None
    memories: Sequence[Memory] = ()

    @property
    def chooses_rounds(self) -> bool:
        problem, adapter = self.problem, self.adapter
        stops_early = problem.early_stopping_rounds or (adapter and adapter.patience)
        return self.can_cut and bool(self.effort or stops_early)

    @property
    def releases_gil(self) -> bool:
        """Whether its trials run side by side on threads."""
        problem, prefix = self.problem, self.problem.core.prefix
        # Scorers and earlier steps that run for every trial would queue for the GIL, and a
        # prediction's wait for it would count as the model's own time.
        is_native = problem.scoring.uses_only_predictions and not problem.times_predictions
        is_native = is_native and all(name.startswith(prefix) for name in self.space.names)
        return bool(self.adapter and self.adapter.releases_gil and self.can_cut and is_native)

    def planner(self, refits: Sequence[float], scores_given: bool, **options: Any) -> Planner:
        """`refits` are the rows of each later fit, over those of the whole table."""
        data, seeds = self.problem.data, dict.fromkeys(self.unseeded, self.problem.seed)
        fold_rows = sum(len(train) for train, _ in data.splits) / len(data.splits)
        refits = [rows * (data.row_count or 1) / fold_rows for rows in refits]
        chooses_rounds = self.chooses_rounds
        refits_folds = chooses_rounds and not self.problem.scoring.uses_only_predictions
        costs = CostModel(len(data.splits), refits, self.growth, 1 + refits_folds)
        given = seeds if scores_given else None
        settings = self.settings | seeds
        return Planner(costs, self.starts, settings, given, self.effort, chooses_rounds, **options)


def with_own_space(problem: Problem, space: Space) -> ModelSpec:
    adapter, can_cut = problem.core.adapter, _can_cut(problem, {})
    growth = BOOSTER_GROWTH if adapter else UNKNOWN_GROWTH
    return ModelSpec(problem, space, adapter, can_cut=can_cut, growth=growth)


def with_built_in_space(
    problem: Problem, fixed: Collection[str] = (), added: BuiltIn = UNCHANGED
) -> ModelSpec:
    """It leaves out what the user has set on the estimator, or has named as `fixed`."""
    entries = read_entries(problem.estimator, added, fixed)
    if adapter := problem.core.adapter:
        return _booster(problem, adapter, fixed, entries)
    measure = cache(lambda: measure_input(problem))
    built_in = _for_scikit_learn(problem.core, measure)
    return replace(_spec(problem, problem.estimator, built_in, fixed, entries), measured=measure())


def prepared_with_built_in_space(
    problem: Problem, measured: tuple[Shape, Units], added: BuiltIn = UNCHANGED
) -> ModelSpec:
    """For a `Prepared` model, whose input has been `measured` after its encoding."""
    plain, (shape, units) = problem.estimator.estimator, measured
    if core_of(plain).layers:
        units = measure_units(replace(problem, estimator=plain), units.variance)
    built_in = _for_scikit_learn(core_of(plain), lambda: (shape, units))
    built_in = replace(built_in, settings=built_in.bounds | built_in.settings)
    if problem.estimator.scaling != "none" and "scaling" in (problem.wrapper_names or ()):
        first, *rest = built_in.starts
        space = built_in.space | {"scaling": list(SCALINGS[:2])}
        built_in = replace(
            built_in, space=space, starts=[first, first | {"scaling": "ranks"}, *rest]
        )
    spec = _spec(problem, plain, built_in, (), read_entries(plain, added))
    return replace(spec, measured=(shape, units))


def unseeded_names(estimator: Any, fixed: Collection[str] = ()) -> list[str]:
    params, core = estimator.get_params(), core_of(estimator)
    names = [name for name in params if name.rpartition("__")[2] == "random_state"]
    if (adapter := core.adapter) and adapter.repeats_unseeded:
        names = [name for name in names if not name.startswith(core.prefix)]
    return [name for name in names if params[name] is None and name not in fixed]


def _for_scikit_learn(core: Core, measure: Callable[[], tuple[Shape, Units]]) -> BuiltInSpace:
    kind = type(core.model)
    if kind.__name__ not in BUILT_IN or not kind.__module__.startswith(("sklearn.", "hpo.")):
        raise ValueError(
            f"There is no built-in space for {kind.__name__}. Pass a space of your own, such as "
            "{'alpha': hpo.Float(1e-3, 10, log=True)}."
        )
    return BUILT_IN[kind.__name__](*measure(), core.model.get_params())


def _spec(
    problem: Problem,
    estimator: Any,
    built_in: BuiltInSpace,
    fixed: Collection[str],
    entries: Params,
) -> ModelSpec:
    """`fixed` and `entries` have the names of `estimator`, and `built_in` those of its core."""
    core = core_of(estimator)
    # What a start leaves open lies in the middle of the built-in range, also if that is replaced.
    built_in = replace(built_in, starts=[nearest(s, built_in.space) | s for s in built_in.starts])
    ruled_out = [name for name, needed in built_in.needs.items() if needed in core.own(entries)]
    prefix = core.prefix
    built_in = built_in.without(*left_alone(core, [*fixed, *entries]), *ruled_out)
    if not (ranges := _prefixed(prefix, built_in.space) | entries):
        raise ValueError(
            f"Every parameter of the built-in space for {type(core.model).__name__} is set on the "
            "estimator or fixed, so nothing is left to search. Leave one at its default, or pass "
            "a space."
        )
    space, settings, effort = as_space(ranges), _prefixed(prefix, built_in.settings), None
    if entries:
        warn_of_switched_off(copy_model(estimator).set_params(**settings), space, entries)
    if built_in.trees and not problem.times_predictions:
        effort = forest_size(prefix + built_in.trees, _trees_in_memory(problem))
    return ModelSpec(
        problem if built_in.target_unit == 1 else replace(problem, units=(built_in.target_unit, 1)),
        space,
        ranges=ranges,
        starts=_starts(estimator, built_in, entries),
        settings=settings,
        unseeded=unseeded_names(estimator, [*fixed, *entries]),
        effort=effort,
        growth=built_in.growth,
    )


def left_alone(core: Core, names: Collection[str]) -> set[str]:
    """The core's settings that the user has made, or has named, in every spelling."""
    changed = [core.prefix + name for name in changed_settings(core.model)]
    return core.own(core.spellings([*changed, *names]))


def _starts(estimator: Any, built_in: BuiltInSpace, entries: Params) -> list[Params]:
    """An entry starts near the start's own value for it, or else near the estimator's."""
    core, given, starts = core_of(estimator), estimator.get_params(), {}
    dimensions = {name: as_space({name: entries[name]}).dimensions[0] for name in entries}
    for turn, start in enumerate(built_in.starts):
        known = given | _prefixed(core.prefix, start)
        moved = _prefixed(core.prefix, nearest(start, built_in.space))
        for name, values in dimensions.items():
            spellings = core.spellings([name])
            found = [v for other, v in known.items() if other in spellings and v is not None]
            moved[name] = starting_value(values, found[-1] if found else None, turn)
        starts[params_key(moved)] = moved
    return list(starts.values())


def _booster(
    problem: Problem, adapter: Adapter, fixed: Collection[str], entries: Params
) -> ModelSpec:
    """The planner chooses its learning rate and its rounds, where it can."""
    prefix, data = problem.core.prefix, problem.data
    shape, units = booster_shape(problem), measure_units(problem)
    problem = replace(problem, units=units_for(adapter, units.target, units.weight))
    shape = replace(shape, distinct=int(min(shape.distinct, adapter.most_bins)))
    built_in = booster_space(adapter.library, shape, units.weight / problem.units[1])
    settings = built_in.settings | adapter.settings_for_built_in_space()
    if data.is_large:
        settings |= adapter.lean_settings(data.row_count, data.cells)
    taken = left_alone(problem.core, [*fixed, *entries])
    # A listed value may rule out a built-in entry, or need plain fits, which choose no rounds.
    variants = [{name: value} for name in entries for value in _listed(name, entries[name])]
    others = (core_of(problem.build(variant)).adapter or adapter for variant in variants)
    unused = adapter.unused().union(*(other.unused() for other in others))
    built_in = replace(built_in, settings=settings).without(*unused)
    can_cut = _can_cut(problem, _prefixed(prefix, built_in.without(*taken).settings))
    can_cut = can_cut and all(_can_cut(problem, variant) for variant in variants)
    effort = learning_rate(prefix + adapter.rate_name)
    effort = effort.fixed() if adapter.rate_name in taken else effort
    # Where prediction time counts, the best-scoring round count is not the one to choose.
    chooses_rounds = can_cut and not (adapter.rounds_name in taken or problem.times_predictions)
    if not chooses_rounds:
        rate, rounds = Float(0.01, 0.3, log=True), Integer(30, 1000, log=True)
        space = built_in.space | {adapter.rate_name: rate, adapter.rounds_name: rounds}
        built_in = replace(built_in, space=space).without(*unused)
    return replace(
        _spec(problem, problem.estimator, built_in, fixed, entries),
        adapter=adapter,
        effort=effort if chooses_rounds else None,
        can_cut=can_cut,
        growth=BOOSTER_GROWTH,
        measured=(
            shape,
            Units(1, units.target / problem.units[0], units.weight / problem.units[1]),
        ),
    )


def _listed(name: str, values: Any) -> Sequence[Any]:
    """The first few, since a long list holds numbers that all act alike."""
    return as_space({name: values}).choices(name)[:10]


def _can_cut(problem: Problem, params: Params) -> bool:
    return problem.core.adapter is not None and recipe_for(problem, params) is not None


def _trees_in_memory(problem: Problem) -> int:
    data = problem.data
    node_size = (NODE_NUMBERS + (len(data.classes) if data.classifies else 2)) / (NODE_NUMBERS + 2)
    return int(min(MOST_LEAVES / data.training_rows / node_size, MOST_TREES))


def _prefixed(prefix: str, params: Params) -> Params:
    return {prefix + name: value for name, value in params.items()}
