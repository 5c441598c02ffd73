"""Set up AutoML's search, and afterwards choose and refit its ensemble."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from hpo.boosting.encoding import EncodedBooster
from hpo.boosting.libraries import copy_model
from hpo.data.frame_reading import Reading
from hpo.estimators.automl.aim import Aim
from hpo.estimators.automl.deciding import Decision
from hpo.estimators.automl.evaluator import FamiliesEvaluator, FamilySearch
from hpo.estimators.automl.fold_mean import FoldMean, folds_can_stand_in
from hpo.estimators.automl.inputs import checked_table, checked_target
from hpo.estimators.automl.joint_space import JointSpace
from hpo.estimators.automl.judging import AutoScoring, Fold, Predictions
from hpo.estimators.automl.leaders import Leaders, Mixture, mix
from hpo.estimators.automl.matrix_fits import MatrixValidation
from hpo.estimators.descriptions import describe_estimator, describe_metric, describe_reading
from hpo.estimators.session import Inputs, Options, Session, read_inputs
from hpo.evaluation.cross_validation import CrossValidation
from hpo.evaluation.predict_time import PredictTime
from hpo.evaluation.problem import Problem, fit_fold
from hpo.models.families import BY_NAME, Family, Unsuited
from hpo.models.naming import FAMILY, unqualified
from hpo.models.opening import opened, steps_for
from hpo.models.spec import ModelSpec
from hpo.planning.costs import Reserve
from hpo.planning.schedule import GRACE
from hpo.study.budget import Budget
from hpo.study.identity import Code
from hpo.workers import interrupt_insists
from hpo_strategies import History, Trial


class Lineup:
    """The families on one table. `unsuited` says why those that have no spec cannot be tried."""

    def __init__(
        self,
        families: Sequence[Family],
        classifies: bool,
        scoring: Any,
        arguments: tuple[Any, Any, dict[str, Any]],
        cv: Any,
        options: Options,
        may_drop: bool,
        read: Callable[[Any, Any, bool], Reading | None],
        predict_time: PredictTime,
    ) -> None:
        X, y, params = arguments
        stand_in = BY_NAME["linear"].model(classifies)
        metric = AutoScoring(stand_in, scoring, classifies)
        arguments = checked_table(X), checked_target(y, classifies), params
        folding = {"is_ours": True, "may_drop": may_drop, "allows_absent_classes": True}
        self.inputs: Inputs = read_inputs(
            stand_in, metric, arguments, cv, options.random_state, read, **folding
        )
        data, seed, reading = self.inputs.data, self.inputs.folds.seed, self.inputs.reading
        self.columns = reading.instructions() if reading else ()
        self.aim = aim = Aim(metric, data.rows, classifies, families, y)
        self.scoring = aim.scoring
        data = replace(data, rows=aim.rows)
        base = Problem(stand_in, data, self.scoring, seed, columns=self.columns)
        base.times_predictions, self.predict_time = predict_time.counts, predict_time
        families = [replace(each, objective=aim.objective, scale=aim.scale) for each in families]
        self.families = {family.name: family for family in families}
        self.specs: dict[str, ModelSpec] = {}
        self.unsuited: dict[str, str] = {}
        measured: dict[str, Any] = {}
        for family in families:
            try:
                self.specs[family.name] = family.describe(base, options.is_grid, measured)
            except Unsuited as reason:
                self.unsuited[family.name] = str(reason)
        if not self.specs:
            reasons = " ".join(f"{name}: {reason}" for name, reason in self.unsuited.items())
            raise ValueError(f"None of the families can be tried. {reasons}")
        # The opening is made for ensembles around the boosters' views.
        has_views = any(family.has_views and family.is_untouched for family in families)
        ours = {family.name for family in families if has_views and family.is_untouched}
        steps = [(name, params) for name, params in steps_for(data) if name in ours]
        self.specs, self.opening = opened(self.specs, steps)

    def describe(self) -> dict[str, Any]:
        """A part for each family, so that one can be added or left out on resuming."""
        metric, limit = self.aim.metric.spec, self.predict_time.describe()
        parts = {
            "estimator": "AutoML" + describe_reading(self.inputs.reading),
            "metric": describe_metric(metric, None) + self.aim.describe() + limit,
            "metric code": Code(metric),
        }
        for name, spec in self.specs.items():
            parts[f"family {name}"] = describe_estimator(spec.problem.estimator, ["columns"])
            parts[f"family {name} code"] = Code(spec.problem.estimator)
        return parts


class AutoSearch:
    def __init__(
        self,
        lineup: Lineup,
        title: str,
        ensemble: bool,
        options: Options,
        budget: Budget,
        reserve: Reserve,
    ) -> None:
        self.lineup, specs = lineup, lineup.specs
        # The built-in families do their work outside the GIL. The user's own may not.
        is_native = all(family.estimator is None for family in lineup.families.values())
        is_native = is_native and lineup.scoring.uses_only_predictions
        # A prediction's wait for the GIL would count as the model's own time.
        is_native = is_native and not lineup.predict_time.counts
        first, aim = next(iter(specs.values())), lineup.aim
        if aim.decider is not None:
            reserve = replace(reserve, seconds=reserve.seconds + aim.decider.seconds)
        self.session = session = Session(lineup.inputs, first, is_native, options, budget, reserve)
        session.reading = lineup.inputs.reading
        space = JointSpace({name: spec.space for name, spec in specs.items()})
        session.open(space, title, lineup.describe)
        data = replace(session.data, rows=aim.rows)
        folds = [Fold(data, lineup.scoring, index) for index in range(len(data.splits))]
        self._mixes, self._is_named = ensemble, any(f.is_named for f in lineup.families.values())
        searches = {name: self._search(name, specs[name] is first, folds) for name in specs}
        _share_caches(list(searches.values()))
        stored = None if options.store is None else session.study
        leaders = Leaders(folds, aim.loss, stored, ensemble, lineup.predict_time.limit)
        self.evaluator = FamiliesEvaluator(searches, space, leaders, session, self._opening())

    def run(self) -> None:
        stored = {trial.params.get(FAMILY) for trial in self.session.study.trials}
        if not self._is_named and (others := stored - {None, *self.lineup.families}):
            warnings.warn(
                f"The study has trials of {sorted(map(str, others))}, which are not among the "
                "default families. They are left out unless `families` names them.",
                stacklevel=4,
            )
        # Threads share the warning filters and the BLAS pool, so a task cannot restore them.
        with warnings.catch_warnings(), threadpool_limits(self.session.resources.threads, "blas"):
            warnings.simplefilter("ignore", ConvergenceWarning)
            self.session.run(self.evaluator)

    def trials(self) -> list[Trial]:
        """Those that have ended, of the families in this call."""
        ended = [trial for trial in self.session.study.trials_in_space if trial.state.finished]
        ours = [trial for trial in ended if trial.params.get(FAMILY) in self.lineup.specs]
        for trial in ours:
            self.evaluator.observe(trial)
        return ours

    def refit(self) -> tuple[Mixture, list[Any]]:
        """The mixture and its fitted members. It is chosen anew if the refits run late."""
        if not all(trial.feasible for trial in self.trials()):
            self.lineup.predict_time.check_some_are_quick(self.trials())
        if not any(trial.can_win for trial in self.trials()):
            raise ValueError("No trial of these families has completed. Raise n_trials.")
        fitted: dict[Trial, Any] = {}
        evaluator, slowness = self.evaluator, 1.0
        # The caller may go on to refit the members on more rows.
        ours = 1 / sum(self.session.reserve.refits)

        def cost(trial: Trial) -> float:
            return slowness * evaluator.refit_seconds(trial) * (1 - ours * (trial in fitted))

        def seconds() -> float:
            allowance = self.session.allowance()
            return max(allowance.left + GRACE * allowance.total, 0)

        mixture = evaluator.leaders.mixture(cost, seconds())
        start, expected = time.monotonic(), 0.0
        while missing := [trial for trial in mixture.weights if trial not in fitted]:
            trial = max(missing, key=mixture.weights.__getitem__)
            fitted[trial] = self._fit(trial)
            expected += ours * evaluator.refit_seconds(trial)
            slowness = max((time.monotonic() - start) / expected, 1)
            if len(missing) > 1 and sum(map(cost, mixture.weights)) > seconds():
                mixture = evaluator.leaders.mixture(cost, seconds())
        return mixture, [fitted[trial] for trial in mixture.weights]

    def decide(self, mixture: Mixture) -> tuple[Decision, float, Callable[[Trial], float]]:
        """How the mixture predicts labels, and the user's metric for it and for any leader."""
        decider, data = self.lineup.aim.decider, self.session.data
        if decider is None:
            return {}, mixture.score, lambda trial: trial.values[0]
        mixed = mix([self._out_of_fold(t) for t in mixture.weights], [*mixture.weights.values()])
        decision = decider.choose(data, mixed)
        score_of = cache(lambda t: decider.score(data, mix([self._out_of_fold(t)], [1]), decision))
        return decision, decider.score(data, mixed, decision), score_of

    def _out_of_fold(self, trial: Trial) -> Predictions:
        """A stored trial that leads only since the space has changed has none kept."""
        if (kept := self.evaluator.leaders.predictions_of(trial)) is not None:
            return kept
        family = trial.params[FAMILY]
        problem, params = self.evaluator.context[family], unqualified(family, trial.params)
        folds = (fit_fold(problem, params, fold, 1.0) for fold in range(len(problem.data.splits)))
        return [np.asarray(fold.predicted) for fold in folds]

    def unfitted(self, trial: Trial, member: Any) -> Any:
        """What a clone of the ensemble fits for this member."""
        if not isinstance(member, FoldMean):
            return copy_model(member)
        family = trial.params[FAMILY]
        problem, params = self.evaluator.context[family], unqualified(family, trial.params)
        settings = *problem.units, problem.columns, problem.view(params)
        return EncodedBooster(problem.build(params), *settings)

    @cached_property
    def _uses_folds(self) -> bool:
        """Whether a booster's fold models take the place of its refit.

        Without a time budget, a resumed search must give the model of an unbroken one. A caller
        that refits on more rows should be shown the kind of model that it will get.
        """
        session, lineup = self.session, self.lineup
        is_wanted = self._mixes and session.budget.time_budget and len(session.reserve.refits) == 1
        is_possible = lineup.scoring.uses_only_predictions and folds_can_stand_in(session.data)
        return bool(is_wanted and is_possible and not lineup.predict_time.counts)

    def _opening(self) -> list[str]:
        """Where families are named or trials are counted, each family first gets one trial."""
        lineup, rest = self.lineup, list(self.lineup.opening)
        if not (self._is_named or self.session.is_counted):
            return rest
        for name in lineup.specs.keys() & rest:
            rest.remove(name)
        return [*lineup.specs, *rest]

    def _fit(self, trial: Trial) -> Any:
        family, kept = trial.params[FAMILY], self.evaluator.leaders.models
        if trial.number in kept:
            return FoldMean(kept[trial.number])
        problem = self.evaluator.context[family]
        with interrupt_insists():
            return problem.fit(unqualified(family, trial.params), problem.data.rows)

    def _search(self, name: str, is_first: bool, folds: Sequence[Fold]) -> FamilySearch:
        session, family = self.session, self.lineup.families[name]
        spec = session.remembering(session.on_folds(self.lineup.specs[name]), name)
        # A booster that the clock cuts short may be worse than with its defaults.
        scores_given = (
            is_first and spec.can_cut and bool(spec.effort and session.budget.time_budget)
        )
        # The user's own estimator may beat its built-in space.
        scores_given |= family.estimator is not None and spec.ranges is not None
        options = {"may_skip": True, "is_counted": session.is_counted}
        planner = refitting = spec.planner(session.reserve.refits, scores_given, **options)
        spec.problem.keeps_models = family.has_views and family.is_untouched and self._uses_folds
        if spec.problem.keeps_models:
            planner = spec.planner((), scores_given, **options)
        racing = getattr(session.options.strategy, "adaptive", True)
        basics = spec.problem, spec.space.names, planner, racing, session.allowance
        validation = CrossValidation(*basics)
        is_matrix = family.scaling is not None and family.estimator is None
        if is_matrix and not spec.problem.is_rescaled and self.lineup.scoring.uses_only_predictions:
            calibrates = family.calibrates and session.data.classifies
            validation = MatrixValidation(*basics, folds=folds, calibrates=calibrates)
        validation.predict_time, validation.races_starts = self.lineup.predict_time, not self._mixes
        history = History(spec.space, ("maximize",))
        history.seed, history.memories = session.study.seed, spec.memories
        return FamilySearch(family, validation, history, refitting)


def _share_caches(searches: list[FamilySearch]) -> None:
    """Only among the built-in families, since the user's own might share a key."""
    built_in = [search for search in searches if search.family.estimator is None]
    for search in built_in:
        problem, first = search.validation.problem, built_in[0].validation.problem
        if problem.data.is_large:
            # One family's folds make room for the next's.
            problem.prepared = problem.transformed = first.prepared
        elif search.family.scaling is not None:
            matrices = next(each for each in built_in if each.family.scaling is not None)
            problem.transformed = matrices.validation.problem.transformed
