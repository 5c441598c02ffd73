"""One call of `SearchCV.fit`: from its arguments to a study that is ready to run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import process_routing

from hpo.boosting.libraries import adapter_for, copy_model, final_step
from hpo.estimators import checks, fingerprints, splits
from hpo.estimators.presets import preset_for
from hpo.evaluation.cross_validation import CrossValidation
from hpo.evaluation.dataset import Dataset, Rows, count_rows
from hpo.evaluation.fast_path import recipe_for
from hpo.evaluation.plan import Pace, Plan
from hpo.evaluation.problem import Problem
from hpo.evaluation.scoring import Scoring
from hpo.study.budget import Budget
from hpo.study.handles import unwrap
from hpo.study.identity import digest
from hpo.study.study import Study, as_seed
from hpo.workers import Resources, count_workers
from hpo_spaces import Space, as_space
from hpo_strategies import Grid, as_strategy

if TYPE_CHECKING:
    from hpo.estimators.search import SearchCV


class Session:
    """Everything that can be refused is refused here, before any fit and before the store opens."""

    def __init__(self, search: "SearchCV", X: Any, y: Any, params: dict[str, Any]) -> None:
        self._search = search
        self.budget = Budget(
            search.n_trials,
            search.time_budget,
            search.trial_timeout,
            search.patience,
            search.target,
        )
        checks.check_options(
            search.estimator, search.error_score, search.refit, search.early_stopping_rounds
        )
        self._strategy = as_strategy(search.strategy)
        estimator = self._estimator()
        scoring = Scoring(estimator, search.scoring, search.refit)
        checks.check_data(estimator, X, y, params)
        rows, self._split_params = self._route(scoring, *indexable(X, y), params)

        classifies, seed = is_classifier(estimator), as_seed(search.random_state)
        groups = self._split_params.get("groups")
        self._splitter = splits.splitter_for(search.cv, rows.y, classifies, groups)
        folds = splits.make_splits(self._splitter, rows.X, rows.y, self._split_params, seed)
        data = Dataset(rows, folds, classifies, get_tags(estimator).input_tags.pairwise)
        self.problem = Problem(estimator, data, scoring, seed, search.return_train_score)

        self._preset = None
        if search.space is None:
            patience = search.early_stopping_rounds
            self._preset = preset_for(self.problem, list(search.fixed or ()), patience)
        space = self._space()
        self._resources = self._choose_resources(space)
        self.study = self._open_study(space, params)

    def run(self) -> None:
        search, problem, resources = self._search, self.problem, self._resources
        adaptive = getattr(self._strategy, "adaptive", True)
        racing = adaptive if search.racing is None else search.racing
        pace = Pace(
            self.budget,
            resources.workers,
            len(problem.data.splits),
            self._refit_cost(),
            runs_inline=resources.runs_inline,
        )
        plan = Plan(problem, pace, racing, search.early_stopping_rounds)
        if self._preset is not None:
            plan = self._preset.plan(problem, pace, racing)
        evaluator = CrossValidation(plan, self.study.space.names, search.error_score == "raise")
        self.study.run(evaluator, self.budget, resources, search.callbacks or (), search.verbose)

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

    def _route(
        self, scoring: Scoring, X: Any, y: Any, params: dict[str, Any]
    ) -> tuple[Rows, dict[str, Any]]:
        """Share out the fit parameters to the estimator, the scorer and the splitter."""
        params = {k: indexable(v)[0] if count_rows(v) else v for k, v in params.items()}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self._search, "fit", **params)
            rows = Rows(X, y, dict(routed.estimator.fit), dict(routed.scorer.score))
            return rows, dict(routed.splitter.split)
        groups, weights = params.pop("groups", None), params.get("sample_weight")
        scored = (
            {"sample_weight": weights} if weights is not None and scoring.takes_weights() else {}
        )
        return Rows(X, y, params, scored), {"groups": groups}

    def _space(self) -> Space:
        spec, is_grid = self._search.space, isinstance(self._strategy, Grid)
        if self._preset is not None and is_grid:
            raise ValueError("strategy='grid' needs your own lists of values as the space.")
        space = as_space(spec if self._preset is None else self._preset.space, grid=is_grid)
        checks.check_names(self.problem.estimator, space.names, "The search space", space)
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
        return space

    def _boosts(self) -> bool:
        return recipe_for(self.problem, {}) is not None

    def _choose_resources(self, space: Space) -> Resources:
        search = self._search
        if search.executor is not None:
            return Resources.of_cluster(unwrap(search.executor))
        prefix, booster = final_step(self.problem.estimator)
        adapter = adapter_for(booster)
        own_threads = adapter.threads if adapter else None
        workers = count_workers(search.n_jobs, own_threads or 1)
        if adapter is not None and adapter.uses_gpu:
            workers = 1
        # Scorers and earlier steps that run for every trial would queue for the GIL.
        is_native = self.problem.scoring.uses_only_predictions and self._boosts()
        is_native = is_native and all(name.startswith(prefix) for name in space.names)
        return Resources(workers, search.isolate or search.trial_timeout is not None, is_native)

    def _open_study(self, space: Space, params: dict[str, Any]) -> Study:
        search, problem = self._search, self.problem
        identity = {} if search.store is None else self._identity(params)
        name = search.name
        if name is None and identity:
            # Clones fitted on other rows, as in nested cross-validation, each get their own.
            name = f"{type(final_step(problem.estimator)[1]).__name__}-{digest(identity['data'])}"
        study = Study(
            space,
            strategy=self._strategy,
            direction="maximize",
            random_state=problem.seed,
            store=search.store,
            name=name,
            warm_start=search.warm_start,
            noisy=search.noisy,
            identity=identity,
            allow_changes=search.allow_changes,
        )
        data = problem.data
        if identity:
            key = f"splits {digest(identity['data'] + identity['folds'])}"
            data = replace(data, splits=splits.unpack(study.keep(key, splits.pack(data.splits))))
        self.problem = replace(problem, data=data, seed=study.seed, threads=self._resources.threads)
        return study

    def _identity(self, params: dict[str, Any]) -> dict[str, str]:
        search, problem, data = self._search, self.problem, self.problem.data
        followed = problem.scoring.followed(problem.scoring.specs)
        return {
            "data": fingerprints.describe_data(data.rows.X, data.rows.y, params),
            "folds": fingerprints.describe_folds(self._splitter, data, self._split_params),
            "estimator": fingerprints.describe_estimator(problem.estimator)
            + (f", early stopping {n}" if (n := search.early_stopping_rounds) else ""),
            "metric": fingerprints.describe_metric(
                search.scoring, followed if problem.scoring.several else search.refit
            ),
        }

    def _refit_cost(self) -> float:
        if not self._search.refit:
            return 0.0
        data = self.problem.data
        fold_rows = sum(len(train) for train, _ in data.splits) / len(data.splits)
        # Many learners take more than twice the time for twice the rows.
        return float(((count_rows(data.rows.X) or 1) / fold_rows) ** 1.5)
