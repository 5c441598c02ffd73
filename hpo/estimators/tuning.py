"""Set up the search of one estimator, for `SearchCV` and for `compare`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn import config_context

from hpo.boosting.libraries import copy_model, final_step
from hpo.boosting.nesting import core_of
from hpo.data.frame_reading import Reading, read_frame
from hpo.data.frames import as_pandas, collected
from hpo.estimators.descriptions import describe_estimator, describe_metric, describe_reading
from hpo.estimators.session import Inputs, Options, Session, read_inputs
from hpo.evaluation.cross_validation import CrossValidation
from hpo.evaluation.predict_time import PredictTime
from hpo.evaluation.problem import Problem
from hpo.evaluation.ranking import groups_for_folds, take_queries, with_queries
from hpo.evaluation.scoring import Scoring
from hpo.models import checks
from hpo.models.losses import metric_for
from hpo.models.spec import ModelSpec, with_built_in_space, with_own_space
from hpo.planning.costs import Reserve
from hpo.study.budget import Budget
from hpo.study.halving import should_race
from hpo.study.identity import Code
from hpo_spaces import BuiltIn, as_space


@dataclass(frozen=True)
class Tuning:
    """What to tune, and by what score. `SearchCV` documents these."""

    estimator: Any
    space: Any = None
    scoring: Any = None
    cv: Any = None
    refit: Any = False
    racing: bool | None = False
    fixed: Collection[str] = ()
    early_stopping_rounds: int | None = None
    predict_time: PredictTime = field(default_factory=PredictTime)
    return_train_score: bool = False

    def open(
        self, X: Any, y: Any, params: dict[str, Any], options: Options, budget: Budget
    ) -> tuple[Session, CrossValidation]:
        """Everything that can be refused is, before any fit and before the store opens."""
        # A ranker's queries take a way of their own, with metadata routing on or off.
        ranks = core_of(self.estimator).ranks
        with config_context(enable_metadata_routing=False if ranks else None):
            return self._open(X, y, params, options, budget)

    @property
    def metric(self) -> Any:
        """`scoring`, or what a built-in space takes for a booster's objective."""
        if self.scoring is not None or not self._is_built_in:
            return self.scoring
        adapter = core_of(self._with_fixed_values()).adapter
        return metric_for(adapter) if adapter and not adapter.ranks else None

    def _open(
        self, X: Any, y: Any, params: dict[str, Any], options: Options, budget: Budget
    ) -> tuple[Session, CrossValidation]:
        directions = self.predict_time.directions
        racing = should_race(self.racing, options.strategy, len(directions))
        estimator = self._with_fixed_values()
        scoring = Scoring(estimator, self.metric, self.refit)
        is_ours = self._chooses_folds(options, budget)
        # The choice among a front takes a standard error over the folds.
        may_drop = is_ours and not self.predict_time.minimize
        X, adapter = collected(X), core_of(estimator).direct_adapter
        # A table that the booster takes as it is stays so, even if its labels need an encoder.
        encodes = bool(adapter and not adapter.absorb(params)[0].accepts_columns(as_pandas(X)))
        read = read_frame if encodes or is_ours else None
        arguments = (X, y, params), self.cv, options.random_state, read, is_ours, may_drop
        inputs = (_read_ranked if scoring.ranks else read_inputs)(estimator, scoring, *arguments)
        reading = inputs.reading if encodes else None
        problem = Problem(
            estimator,
            inputs.data,
            scoring,
            inputs.folds.seed,
            scores_training=self.return_train_score,
            times_predictions=self.predict_time.counts,
            early_stopping_rounds=self.early_stopping_rounds,
            columns=reading.instructions() if reading else () if adapter else None,
        )
        spec = self._spec(problem, options.is_grid)
        self._check(spec)
        reserve = Reserve(refits=[1.0] if self.refit else [])
        session = Session(inputs, spec, spec.releases_gil, options, budget, reserve)
        session.reading = reading
        title = type(final_step(estimator)[1]).__name__
        session.open(spec.space, title, lambda: self._describe(problem, reading), directions)
        spec, is_built_in = session.remembering(session.on_folds(spec)), self._is_built_in
        session.study.remember(spec.memories)
        planner = spec.planner(
            reserve.refits, is_built_in, may_skip=is_built_in, is_counted=session.is_counted
        )
        planner = session.with_shortcut(spec, planner)
        blocks = session.resources.runs_inline
        evaluator = CrossValidation(
            spec.problem, spec.space.names, planner, racing, session.allowance, blocks
        )
        evaluator.predict_time = self.predict_time
        return session, evaluator

    @property
    def _is_built_in(self) -> bool:
        return self.space is None or isinstance(self.space, BuiltIn)

    def _chooses_folds(self, options: Options, budget: Budget) -> bool:
        """What GridSearchCV and RandomizedSearchCV could also be asked gets their folds."""
        is_ours = self._is_built_in or budget.time_budget is not None
        return self.cv is None and is_ours and not options.is_grid

    def _with_fixed_values(self) -> Any:
        estimator, fixed = copy_model(self.estimator), self.fixed
        if isinstance(fixed, str):
            raise ValueError(f"fixed takes a list of parameter names: write fixed=[{fixed!r}].")
        checks.check_names(estimator, self._fixed_names, "fixed")
        if isinstance(fixed, Mapping):
            estimator.set_params(**dict(zip(self._fixed_names, fixed.values(), strict=True)))
        return estimator

    @property
    def _fixed_names(self) -> list[str]:
        return [checks.full_name(self.estimator, name) for name in self.fixed]

    def _spec(self, problem: Problem, is_grid: bool) -> ModelSpec:
        if self._is_built_in and is_grid:
            raise ValueError("strategy='grid' needs your own lists of values as the space.")
        if self._is_built_in:
            return with_built_in_space(problem, self._fixed_names, self.space or BuiltIn())
        space = as_space(self.space, grid=is_grid)
        checks.check_own_space(problem.estimator, space)
        return with_own_space(problem, space)

    def _check(self, spec: ModelSpec) -> None:
        estimator, names = spec.problem.estimator, spec.space.names
        for name in self.fixed:
            if name in names or checks.full_name(estimator, name) in names:
                raise ValueError(f"{name!r} is both fixed and in the space. Take it out of one.")
        if spec.problem.core.is_replaced_by(names):
            # The space replaces the model, so that nothing is known of it yet.
            return
        if self.early_stopping_rounds and not spec.can_cut:
            raise ValueError(
                "early_stopping_rounds needs a booster that hpo knows, with one target, no "
                "callbacks, no fit parameter but sample_weight, and no calibration or threshold "
                "around it. Leave it out here."
            )
        if self.predict_time.counts and not hasattr(estimator, "predict"):
            raise ValueError(
                f"{type(estimator).__name__} has no predict method to time. Leave "
                "out minimize_predict_time and max_predict_time."
            )
        if spec.can_cut:
            checks.check_metric_fits_classes(spec.problem)

    def _describe(self, problem: Problem, reading: Reading | None) -> dict[str, Any]:
        scoring, fixed = problem.scoring, sorted(self.fixed)
        followed = scoring.followed(scoring.specs) if scoring.several else self.refit
        metric = "NDCG" if scoring.ranks and self.scoring is None else self.metric
        built_in = f"built-in without {fixed}" if fixed else "built-in"
        return {
            "estimator": describe_estimator(problem.estimator)
            + describe_reading(reading)
            + (f", early stopping {n}" if (n := self.early_stopping_rounds) else ""),
            "estimator code": Code(problem.estimator),
            "metric code": Code(self.scoring),
            # A built-in space sets more than it searches, such as the rounds and the rate.
            "space": built_in if self._is_built_in else "your own",
            "metric": describe_metric(metric, followed) + self.predict_time.describe(),
        }


def _read_ranked(estimator: Any, scoring: Scoring, arguments: Any, *options: Any) -> Inputs:
    """As `read_inputs`, with whole queries in each fold."""
    (X, y, given), core = arguments, core_of(estimator)
    queries, params = take_queries(X, given, core)
    params["groups"] = groups_for_folds(queries, params.get("groups"))
    inputs = read_inputs(estimator, scoring, (X, y, params), *options)
    data = replace(inputs.data, rows=with_queries(inputs.data.rows, queries, core))
    return replace(inputs, data=data, params=given)
