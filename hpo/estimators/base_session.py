"""What every estimator's `fit` does on the way from its arguments to a running study."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import process_routing

from hpo.data import splits
from hpo.data.dataset import Dataset, Rows, count_rows
from hpo.data.default_folds import SomeFolds, fewer_folds
from hpo.evaluation.boosting_costs import usual_fit_seconds
from hpo.evaluation.plan import Pace
from hpo.evaluation.problem import Problem
from hpo.evaluation.scoring import Scoring
from hpo.models import checks
from hpo.store.passwords import unwrap
from hpo.study.budget import Budget
from hpo.study.evaluator import Evaluator
from hpo.study.identity import describe_data, describe_folds
from hpo.study.study import Study, as_seed
from hpo.workers import Resources, count_workers
from hpo_spaces import Space
from hpo_spaces.plain import digest
from hpo_strategies import as_strategy

# To save less time than this is no reason for fewer folds.
LEAST_SECONDS = 2.0
# On a large table, a booster makes good use of this many threads.
THREADS_A_FIT = 8


class BaseSession:
    """Everything that can be refused is refused here, before any fit and before the store opens.

    `search` is the estimator whose options are read.
    """

    problem: Problem
    resources: Resources
    study: Study
    _directions: tuple[str, ...] = ("maximize",)

    def __init__(self, search: Any, budget: Budget) -> None:
        self._search, self.budget = search, budget
        self._strategy = as_strategy(search.strategy)
        self._adaptive: bool = getattr(self._strategy, "adaptive", True)

    def evaluator(self) -> Evaluator:
        raise NotImplementedError

    def run(self) -> None:
        callbacks, verbose = self._search.callbacks or (), self._search.verbose
        self.study.run(self.evaluator(), self.budget, self.resources, callbacks, verbose)

    def _pose(
        self, estimator: Any, scoring: Scoring, cv: Any, X: Any, y: Any, params: dict[str, Any]
    ) -> Problem:
        X, y, params = checks.admit_data(estimator, scoring, X, y, params)
        self._params = params
        X, y = indexable(X, y)
        rows, self._split_params = self._route(scoring, X, y, params)
        classifies, seed = is_classifier(estimator), as_seed(self._search.random_state)
        self._splitter = splits.splitter_for(
            cv, rows.y, classifies, self._split_params.get("groups")
        )
        data = Dataset(rows, [], classifies, get_tags(estimator).input_tags.pairwise)
        splitter = self._fewer_folds(estimator, data) or self._splitter
        folds = splits.make_splits(splitter, rows.X, rows.y, self._split_params, seed)
        return Problem(estimator, replace(data, splits=folds), scoring, seed)

    def _chooses_folds(self) -> bool:
        return self._search.cv is None

    def _has_usual_cost(self, estimator: Any) -> bool:
        """Whether the table's shape tells what a fit takes, as with a booster's built-in space."""
        raise NotImplementedError

    def _fewer_folds(self, estimator: Any, data: Dataset) -> SomeFolds | None:
        if not (self._chooses_folds() and data.row_count):
            return None
        fits, seconds = math.inf, self.budget.time_budget
        if seconds is not None and self._has_usual_cost(estimator):
            work = max(seconds, LEAST_SECONDS) * count_workers(self._search.n_jobs)
            fits = work / usual_fit_seconds(data)
        return fewer_folds(data, self._splitter, self._split_params.get("groups"), fits)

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

    def _resources_for(
        self, releases_gil: bool, threads_each: int | None = None, uses_gpu: bool = False
    ) -> Resources:
        """`threads_each` is None where a fit takes as many as it is given."""
        search = self._search
        if search.executor is not None:
            return Resources.of_cluster(unwrap(search.executor))
        workers, data = count_workers(search.n_jobs, threads_each or 1), self.problem.data
        if releases_gil and threads_each is None and data.is_large:
            # Trials side by side would each hold a copy of the table, and leave none time to grow.
            workers = min(workers, max(len(data.splits), math.ceil(workers / THREADS_A_FIT)))
        isolate = search.isolate or search.trial_timeout is not None
        return Resources(1 if uses_gpu else workers, isolate, releases_gil)

    def _open_study(
        self, space: Space, title: str, describe: Callable[[], dict[str, Any]], **options: Any
    ) -> Study:
        """`describe` gives what the results depend on, besides the data and the folds."""
        search, problem, data = self._search, self.problem, self.problem.data
        name = search.name
        identity: dict[str, Any] = {}
        if search.store is not None:
            identity = {
                "data": describe_data(data.rows.X, data.rows.y, self._params),
                "folds": self._describe_folds(),
                **describe(),
            }
            # Clones fitted on other rows, as in nested cross-validation, each get their own.
            name = f"{title}-{digest(identity['data'])}" if name is None else name
        study = Study(
            space,
            strategy=self._strategy,
            directions=self._directions,
            random_state=problem.seed,
            store=search.store,
            name=name,
            identity=identity,
            allow_changes=search.allow_changes,
            **options,
        )
        if identity:
            key = f"splits {digest(identity['data'] + identity['folds'])}"
            data = replace(data, splits=splits.unpack(study.keep(key, splits.pack(data.splits))))
        self.problem = replace(problem, data=data, seed=study.seed, threads=self.resources.threads)
        return study

    def _describe_folds(self) -> str:
        """The default ones follow the budget, which may change on resuming, while they must not."""
        if self._search.cv is None:
            return "the default"
        return describe_folds(self._splitter, self.problem.data, self._split_params)

    def _pace(self, refits: float) -> Pace:
        data, resources = self.problem.data, self.resources
        fold_rows = sum(len(train) for train, _ in data.splits) / len(data.splits)
        more_rows, folds = (data.row_count or 1) / fold_rows, len(data.splits)
        return Pace(self.budget, resources.workers, folds, refits, more_rows, resources.runs_inline)
