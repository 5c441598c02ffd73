"""One call of `SearchCV.fit`: from its arguments to a study that is ready to run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hpo.boosting.libraries import adapter_for, copy_model, final_step
from hpo.estimators import trade_off
from hpo.estimators.base_session import BaseSession
from hpo.estimators.presets import preset_for
from hpo.evaluation.cross_validation import CrossValidation
from hpo.evaluation.fast_path import recipe_for
from hpo.evaluation.plan import Plan
from hpo.evaluation.predict_time import TimedCrossValidation
from hpo.evaluation.scoring import Scoring
from hpo.models import checks
from hpo.study.budget import Budget
from hpo.study.halving import should_race
from hpo.study.identity import Code, describe_estimator, describe_metric
from hpo.workers import Resources
from hpo_spaces import Space, as_space
from hpo_strategies import Grid

if TYPE_CHECKING:
    from hpo.estimators.search import SearchCV


class Session(BaseSession):
    def __init__(self, search: "SearchCV", X: Any, y: Any, params: dict[str, Any]) -> None:
        limits = (search.n_trials, search.time_budget, search.trial_timeout)
        super().__init__(search, Budget(*limits, search.patience, search.target))
        checks.check_options(
            search.estimator, search.error_score, search.refit, search.early_stopping_rounds
        )
        trade_off.check_time_options(search.minimize_predict_time, search.max_predict_time)
        if search.minimize_predict_time:
            self._directions = ("maximize", "minimize")
        self._racing = should_race(search.racing, self._strategy, len(self._directions))
        estimator = self._estimator()
        scoring = Scoring(estimator, search.scoring, search.refit)
        self.problem = self._pose(estimator, scoring, search.cv, X, y, params)
        self.problem.scores_training = search.return_train_score
        self.problem.times_predictions = bool(
            search.minimize_predict_time or search.max_predict_time
        )

        self._preset = None
        if search.space is None:
            patience = search.early_stopping_rounds
            self._preset = preset_for(self.problem, list(search.fixed or ()), patience)
        space = self._space()
        if self._boosts() and final_step(estimator)[0].removesuffix("__") not in space.names:
            checks.check_metric_fits_classes(self.problem)
        self.resources = self._choose_resources(space)
        title = type(final_step(estimator)[1]).__name__
        self.study = self._open_study(
            space, title, self._describe, warm_start=search.warm_start, noisy=search.noisy
        )

    def evaluator(self) -> CrossValidation:
        search, problem = self._search, self.problem
        pace = self._pace(refits=1 if search.refit else 0)
        plan = Plan(problem, pace, self._racing, search.early_stopping_rounds)
        if self._preset is not None:
            plan = self._preset.plan(problem, pace, self._racing)
        basics = (plan, self.study.space.names, search.error_score == "raise")
        if not problem.times_predictions:
            return CrossValidation(*basics)
        return TimedCrossValidation(*basics, search.minimize_predict_time, search.max_predict_time)

    def _chooses_folds(self) -> bool:
        """What GridSearchCV and RandomizedSearchCV could also be asked gets their folds."""
        search = self._search
        is_ours = search.space is None or search.time_budget is not None
        # The choice among the front takes a standard error over the folds.
        needs_all = search.minimize_predict_time or isinstance(self._strategy, Grid)
        return search.cv is None and is_ours and not needs_all

    def _has_usual_cost(self, estimator: Any) -> bool:
        return self._search.space is None and adapter_for(final_step(estimator)[1]) is not None

    def _estimator(self) -> Any:
        estimator, fixed = copy_model(self._search.estimator), self._search.fixed or ()
        if isinstance(fixed, str):
            raise ValueError(f"fixed takes a list of parameter names: write fixed=[{fixed!r}].")
        prefix = final_step(estimator)[0]
        in_full = [name if "__" in name else prefix + name for name in fixed]
        checks.check_names(estimator, in_full, "fixed")
        if isinstance(fixed, Mapping):
            estimator.set_params(**dict(zip(in_full, fixed.values(), strict=True)))
        return estimator

    def _space(self) -> Space:
        spec, is_grid = self._search.space, isinstance(self._strategy, Grid)
        if self._preset is not None and is_grid:
            raise ValueError("strategy='grid' needs your own lists of values as the space.")
        space = as_space(spec if self._preset is None else self._preset.space, grid=is_grid)
        if self._preset is None:
            checks.check_own_space(self.problem.estimator, space)
        prefix = final_step(self.problem.estimator)[0]
        for name in self._search.fixed or ():
            if name in space.names or prefix + name in space.names:
                raise ValueError(f"{name!r} is both fixed and in the space. Take it out of one.")
        replaces_step = prefix.removesuffix("__") in space.names
        if self._search.early_stopping_rounds and not (replaces_step or self._boosts()):
            raise ValueError(
                "early_stopping_rounds needs a booster that hpo knows, with one target, no "
                "callbacks and no fit parameter but sample_weight. Leave it out here."
            )
        predicts = replaces_step or hasattr(self.problem.estimator, "predict")
        if self.problem.times_predictions and not predicts:
            raise ValueError(
                f"{type(self.problem.estimator).__name__} has no predict method to time. Leave "
                "out minimize_predict_time and max_predict_time."
            )
        return space

    def _boosts(self) -> bool:
        return recipe_for(self.problem, {}) is not None

    def _choose_resources(self, space: Space) -> Resources:
        prefix, booster = final_step(self.problem.estimator)
        adapter = adapter_for(booster)
        if adapter is None:
            return self._resources_for(releases_gil=False)
        # Scorers and earlier steps that run for every trial would queue for the GIL.
        is_native = self.problem.scoring.uses_only_predictions and self._boosts()
        # A prediction's wait for it would count as the model's own time.
        is_native = is_native and adapter.releases_gil and not self.problem.times_predictions
        is_native = is_native and all(name.startswith(prefix) for name in space.names)
        return self._resources_for(is_native, adapter.threads, adapter.uses_gpu)

    def _describe(self) -> dict[str, Any]:
        search, problem = self._search, self.problem
        followed = problem.scoring.followed(problem.scoring.specs)
        return {
            "estimator": describe_estimator(problem.estimator)
            + (f", early stopping {n}" if (n := search.early_stopping_rounds) else ""),
            "estimator code": Code(problem.estimator),
            "metric code": Code(search.scoring),
            # A built-in space sets more than it searches, such as the rounds and the rate.
            "space": self._kind_of_space(),
            "metric": describe_metric(
                search.scoring, followed if problem.scoring.several else search.refit
            )
            + (f", within {float(t)!r} s a row" if (t := search.max_predict_time) else ""),
        }

    def _kind_of_space(self) -> str:
        if self._preset is None:
            return "your own"
        fixed = sorted(self._search.fixed or ())
        return f"built-in without {fixed}" if fixed else "built-in"
