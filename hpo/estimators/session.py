"""What every cross-validated search does on the way from its arguments to a running study."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from hpo.data.dataset import Dataset, Rows, count_rows
from hpo.data.folds import Folds, pack, unpack
from hpo.data.frame_reading import Reading
from hpo.data.messages import count
from hpo.estimators.descriptions import describe_data, describe_folds
from hpo.evaluation.probe import expected_seconds
from hpo.evaluation.scoring import Scoring
from hpo.models import checks
from hpo.models.naming import FAMILY
from hpo.models.remembering import family_name, shipped_memory
from hpo.models.spec import ModelSpec
from hpo.planning import folds as fold_counts
from hpo.planning.costs import Allowance, Reserve
from hpo.planning.planner import Planner
from hpo.planning.shortcut import find_shortcut
from hpo.store.log import Location
from hpo.store.passwords import unwrap
from hpo.study import warm_start
from hpo.study.budget import Budget
from hpo.study.evaluator import Evaluator
from hpo.study.hashing import digest_data
from hpo.study.seeds import DrawnSeed, as_seed, is_seed
from hpo.study.study import Callback, Study
from hpo.study.warm_start import WarmStart
from hpo.workers import Resources, count_workers, usable_cores
from hpo_spaces import Space
from hpo_spaces.plain import digest
from hpo_strategies import Grid, Strategy, Surrogate, as_strategy
from hpo_strategies.shipped import Shipped

# On a large table, a booster makes good use of this many threads.
THREADS_A_FIT = 8


@dataclass
class Options:
    """How a search is run and kept. `SearchCV` documents them."""

    strategy: Strategy
    n_jobs: int | None = -1
    executor: Any = None
    isolate: bool = False
    random_state: Any = None
    store: Location = None
    name: str | None = None
    warm_start: WarmStart = None
    noisy: bool = False
    allow_changes: bool = False
    callbacks: Sequence[Callback] | None = None
    verbose: int = 1

    def __post_init__(self) -> None:
        self.strategy = as_strategy(self.strategy)

    @classmethod
    def of(cls, estimator: Any) -> Self:
        params = estimator.get_params(deep=False)
        return cls(**{each.name: params[each.name] for each in fields(cls) if each.name in params})

    @property
    def is_grid(self) -> bool:
        return isinstance(self.strategy, Grid)


@dataclass(frozen=True)
class Inputs:
    """The arguments of `fit`, shared out to the estimator, the scorer and the splitter."""

    data: Dataset
    folds: Folds
    #: As they were given.
    params: dict[str, Any]
    #: None for a table that has no columns to read, or whose reading nothing depends on.
    reading: Reading | None = None


def router_for(estimator: Any, scoring: Scoring, cv: Any) -> MetadataRouter:
    def mapping(*pairs: tuple[str, str]) -> MethodMapping:
        methods = MethodMapping()
        for caller, callee in pairs:
            methods.add(caller=caller, callee=callee)
        return methods

    return (
        MetadataRouter(owner="SearchCV")
        .add(estimator=estimator, method_mapping=mapping(("fit", "fit")))
        .add(scorer=scoring.scorer, method_mapping=mapping(("fit", "score"), ("score", "score")))
        .add(splitter=cv, method_mapping=mapping(("fit", "split")))
    )


def read_inputs(
    estimator: Any,
    scoring: Scoring,
    arguments: tuple[Any, Any, dict[str, Any]],
    cv: Any,
    random_state: Any,
    read: Callable[[Any, Any, bool], Reading | None] | None,
    is_ours: bool,
    may_drop: bool,
    allows_absent_classes: bool = False,
) -> Inputs:
    """`arguments` are X, y and the fit parameters. `read` is `read_frame` with the user's options.

    `is_ours` and `may_drop` are as in `Folds`. AutoML can score a fold that lacks a class.
    """
    X, y, given = checks.admit_data(estimator, scoring, *arguments)
    X, y = indexable(X, y)
    params = {name: indexable(v)[0] if count_rows(v) else v for name, v in given.items()}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(router_for(estimator, scoring, cv), "fit", **params)
        rows = Rows(X, y, dict(routed.estimator.fit), dict(routed.scorer.score))
        split_params = dict(routed.splitter.split)
    else:
        split_params, weights = {"groups": params.pop("groups", None)}, params.get("sample_weight")
        is_weighted = weights is not None and scoring.takes_weights()
        rows = Rows(X, y, params, {"sample_weight": weights} if is_weighted else {})
    data = Dataset(rows, [], is_classifier(estimator), get_tags(estimator).input_tags.pairwise)
    reading = read(X, y, data.classifies) if read else None
    sides = 0 if allows_absent_classes else 1 + _needs_every_class(scoring)
    folds = Folds(data, cv, split_params, as_seed(random_state), reading, is_ours, may_drop, sides)
    data = replace(data, splits=folds.splits())
    if reading is not None:
        reading.settle(data.splits, folds.ties)
    return Inputs(data, folds, given, reading)


def _needs_every_class(scoring: Scoring) -> bool:
    """scikit-learn's metrics of probabilities refuse rows that lack a class. The user's may."""
    specs = [spec for spec in scoring.specs.values() if spec is not None]
    return any(not isinstance(s, str) or re.search("log_loss|brier|auc|top_k", s) for s in specs)


class Session:
    """The folds, the workers and the study of one call. Whatever can be refused has been by now.

    Attributes:
        first: The model that is tried first, whose cost sets the number of folds.
        releases_gil: Whether all of its models can share a process.
        validation: Once it is open, a sentence on how the rows are split.
    """

    def __init__(
        self,
        inputs: Inputs,
        first: ModelSpec,
        releases_gil: bool,
        options: Options,
        budget: Budget,
        reserve: Reserve,
    ) -> None:
        self.first, self.releases_gil = first, releases_gil
        self.options, self.budget, self.reserve = options, budget, reserve
        self._inputs, self.data, self._is_warm = inputs, inputs.data, False
        #: How the models read the columns, unless they take them as they are.
        self.reading: Reading | None = None
        if budget.time_budget and inputs.folds.may_drop and first.ranges is not None:
            self.data = replace(self.data, splits=inputs.folds.splits(self._count_folds))
        if budget.time_budget and reserve.untuned_fits:
            untuned = reserve.untuned_fits * self._untuned_seconds
            self.reserve = replace(reserve, seconds=reserve.seconds + untuned)
        self._total = max(budget.seconds_left() - self.reserve.seconds, 0)

    def open(
        self,
        space: Space,
        title: str,
        describe: Callable[[], Mapping[str, Any]],
        directions: Sequence[str] = ("maximize",),
    ) -> None:
        """`describe` gives what the results depend on, besides the data and the folds."""
        options, name, identity = self.options, self.options.name, {}
        earlier = warm_start.read(options.warm_start, options.store)
        if options.store is not None:
            identity = {**self._describe_inputs(), **describe()}
            # Clones fitted on other rows, as in nested cross-validation, each get their own.
            name = f"{title}-{digest(identity['data'])}" if name is None else name
        seed = self._inputs.folds.seed
        self.study = Study(
            space,
            strategy=options.strategy,
            directions=directions,
            random_state=seed if is_seed(options.random_state) else DrawnSeed(seed),
            store=options.store,
            name=name,
            identity=identity,
            allow_changes=options.allow_changes,
            noisy=options.noisy,
        )
        self._earlier = warm_start.besides(earlier, options.store, self.study.name)
        self.validation = self._inputs.folds.describe(self.data.splits)
        if identity:
            self._keep_folds(f"splits {digest(identity['data'] + identity['folds'])}")

    @property
    def resources(self) -> Resources:
        options, data, adapter = self.options, self.data, self.first.adapter
        if options.executor is not None:
            return self._cluster
        threads = adapter.threads if adapter else None
        workers = count_workers(options.n_jobs, threads or 1)
        if self.releases_gil and threads is None and data.is_large:
            # Trials side by side would each hold a copy of the table, and leave none time to grow.
            workers = min(workers, max(len(data.splits), math.ceil(workers / THREADS_A_FIT)))
        isolate = options.isolate or self.budget.trial_timeout is not None
        if adapter and adapter.uses_gpu:
            return Resources(1, isolate, self.releases_gil, cores=self._cores)
        # "Every core" keeps a crash from ending the search, also where there is only one.
        is_every_core = (options.n_jobs or 1) < 0 and not self.releases_gil
        return Resources(workers, isolate or is_every_core, self.releases_gil, cores=self._cores)

    def on_folds(self, spec: ModelSpec) -> ModelSpec:
        """With the folds and the seed that the study keeps."""
        data, threads = replace(self.data, rows=spec.problem.data.rows), self.resources.threads
        problem = replace(spec.problem, data=data, seed=self.study.seed)
        return replace(spec, problem=replace(problem, threads=threads, cores=self._cores))

    def remembering(self, spec: ModelSpec, family: str | None = None) -> ModelSpec:
        """With the earlier studies and the shipped memory. `family` is its name in AutoML."""
        studies, strategy = [], self.options.strategy
        for study in self._earlier:
            parts = study.parts(FAMILY) if FAMILY not in spec.space.names else {}
            own = [part for name, part in parts.items() if name == (family or family_name(spec))]
            studies += own if parts else [study]
        warm, memories = warm_start.recall(studies, spec.space)
        self._is_warm |= bool(warm or memories)
        if isinstance(strategy, Surrogate) and strategy.memory:
            memories += filter(None, [shipped_memory(spec)])
        # An ensemble gains more from AutoML's opening than from five leaders that are alike.
        starts = [*map(spec.space.decode, warm[: 1 if family else None]), *spec.starts]
        return replace(spec, starts=starts, memories=memories)

    def with_shortcut(self, spec: ModelSpec, planner: Planner) -> Planner:
        """For a booster whose rate the planner chooses, in a new study."""
        memory = next((each for each in spec.memories if isinstance(each, Shipped)), None)
        adapter, effort, options = spec.adapter, spec.effort, self.options
        # The timing runs in this process, so not where the trials are meant to run elsewhere.
        is_here = options.executor is None and not self.resources.isolate
        if not (memory and adapter and effort and effort.name and is_here) or self.study.trials:
            return planner

        def timer(params: dict[str, Any], rounds: int) -> float:
            params = (
                planner.settings | params | {spec.problem.core.prefix + adapter.rounds_name: rounds}
            )
            return expected_seconds(spec.problem, params, math.inf, spec.growth)

        found = find_shortcut(memory, spec.starts[0], effort, planner.costs, self.allowance, timer)
        return replace(planner, shortcut=found)

    def allowance(self) -> Allowance:
        """The one place where the planning learns the time."""
        left = self.budget.seconds_left() - self.reserve.seconds
        return Allowance(self._total, left, self._workers, needs_result=True)

    @property
    def is_counted(self) -> bool:
        return self.budget.n_trials is not None

    def run(self, evaluator: Evaluator) -> None:
        warm_start.warn_if_cold(self._earlier, self._is_warm)
        callbacks, verbose = self.options.callbacks or (), self.options.verbose
        self.study.run(evaluator, self.budget, self.resources, callbacks, verbose)

    @cached_property
    def _workers(self) -> int:
        return self.resources.workers

    @cached_property
    def _cores(self) -> int | None:
        """`n_jobs` also bounds the threads that we choose, unless the booster asks for every core.

        Other estimators choose their own, as they do under joblib.
        """
        adapter = self.first.adapter
        if adapter and (adapter.setting(adapter.threads_name) or 0) < 0:
            return None
        is_ours = adapter is not None or self.releases_gil
        return min(count_workers(self.options.n_jobs), usable_cores()) if is_ours else None

    @cached_property
    def _cluster(self) -> Resources:
        return Resources.of_cluster(unwrap(self.options.executor))

    def _count_folds(self, wanted: int, least: int) -> int:
        if wanted == 1:
            return 1
        return fold_counts.affordable(wanted, least, self._work(), self._untuned_seconds)

    def _work(self) -> float:
        return (self.budget.seconds_left() - self.reserve.seconds) * self.resources.workers

    @cached_property
    def _untuned_seconds(self) -> float:
        """For one fold."""
        problem = replace(self.first.problem, threads=self.resources.threads)
        return expected_seconds(problem, {}, fold_counts.cheap_fit(self._work()), self.first.growth)

    def _keep_folds(self, key: str) -> None:
        """A resumed study has its first folds, and the sentence that was true of them."""
        kept = unpack(self.study.keep(key, pack(self.data.splits)))
        if digest_data(kept) != digest_data(self.data.splits):
            self.validation = f"Validation on the study's own splits: {count(len(kept), 'fold')}."
        self.validation = self.study.keep(f"about {key}", self.validation.encode()).decode()
        self.data = replace(self.data, splits=kept)

    def _describe_inputs(self) -> dict[str, Any]:
        rows = self._inputs.data.rows
        data = describe_data(rows.X, rows.y, self._inputs.params)
        return {"data": data, "folds": describe_folds(self._inputs.folds)}
