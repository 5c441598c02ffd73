"""Set strategies up on equal terms, and run them."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from hpo.comparison.coarse_grid import CoarseGrid
from hpo.comparison.comparison import Comparison
from hpo.comparison.runs import Run, SharedEvaluations
from hpo.estimators.session import Options
from hpo.estimators.tuning import Tuning
from hpo.models.checks import check_estimator
from hpo.planning.costs import Allowance
from hpo.reporting.metric import Metric, metric_of
from hpo.store.log import Location
from hpo.study.budget import Budget
from hpo.study.evaluator import Evaluator
from hpo.study.objective import FunctionEvaluator
from hpo.study.study import Study
from hpo.workers import Resources, count_workers
from hpo_strategies import Grid, State, Strategy, as_strategy
from hpo_strategies.simple import check_count

Strategies = Sequence[str | Strategy] | Mapping[str, str | Strategy]


class Shared(NamedTuple):
    """The study of all evaluations, what evaluates them, and where."""

    study: Study
    evaluator: Evaluator
    resources: Resources
    #: What a built-in space adds to a strategy's own trials, such as seeds and a learning rate.
    settings: dict[str, Any]


def compare(
    subject: Any,
    space: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    strategies: Strategies | None = None,
    n_trials: int = 50,
    repeats: int = 5,
    direction: str | None = None,
    scoring: Any = None,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    trial_timeout: float | None = None,
    n_jobs: int | None = None,
    isolate: bool = False,
    executor: Any = None,
    random_state: Any = None,
    store: Location = None,
    name: str = "comparison",
    verbose: int = 1,
) -> Comparison:
    """Run each strategy `repeats` times, with the same folds and seeds, and compare their bests.

    A configuration is evaluated once, however many runs ask for it.

    Args:
        subject: An estimator, to be cross-validated on X and y, or a function of a dict.
        space: What to search. None or an `hpo.BuiltIn` takes an estimator's built-in space.
        X, y: For an estimator, the rows and the target.
        strategies: Names or objects, or a dict that labels them. By default random, greedy,
            surrogate and, if Optuna is installed, TPE.
        n_trials: For each run.
        repeats: Runs of each strategy, each with another seed.
        direction: For a function: "minimize", the default, or "maximize".
        scoring, cv: For an estimator, one scorer and the folds, as in `SearchCV`.
        groups, sample_weight: For an estimator, as in `SearchCV.fit`.
        trial_timeout: Seconds after which an evaluation is killed and counts as failed.
        n_jobs: By default every core for an estimator, and one for a function.
        isolate: Evaluate in worker processes, where a crash costs one evaluation.
        executor: A Dask client or a scheduler's address, in place of `n_jobs`.
        random_state: Fixes the folds and the runs' seeds.
        store: A SQLite path or a database URL, from which the same call resumes.
        name: Of the study of all evaluations in that store.
        verbose: 0 is silent, 1 draws a bar if someone is watching, 2 prints every evaluation.

    Returns:
        A `Comparison`, with a table, a verdict and a plot.

    Example:
        >>> import hpo
        >>> space, strategies = {"x": hpo.Float(-5, 5)}, ["random", "greedy"]
        >>> found = hpo.compare(lambda p: p["x"] ** 2, space, strategies=strategies, n_trials=5)
        >>> found.best.shape
        (5, 2)
    """
    check_count("n_trials", n_trials)
    check_count("repeats", repeats)
    budget, labelled = Budget(trial_timeout=trial_timeout), _labelled(strategies)
    kept: dict[str, Any] = {
        "strategy": "random",
        "random_state": random_state,
        "store": store,
        "name": name,
    }
    if hasattr(subject, "fit"):
        _refuse("an estimator, whose scores are maximised", direction=direction)
        workers = {"n_jobs": -1 if n_jobs is None else n_jobs, "executor": executor}
        options = Options(isolate=isolate, **workers, **kept)
        params = {"groups": groups, "sample_weight": sample_weight}
        tuning = Tuning(subject, space, scoring, cv)
        shared = _shared_search(tuning, X, y, params, options, budget)
        metric = metric_of(tuning.metric)
    else:
        data = {"X": X, "y": y, "groups": groups, "sample_weight": sample_weight}
        _refuse("a function", scoring=scoring, cv=cv, **data)
        resources = Resources(count_workers(n_jobs), isolate or trial_timeout is not None)
        resources = resources if executor is None else Resources.of_cluster(executor)
        shared = _shared_function(
            subject, space, resources, direction=direction or "minimize", **kept
        )
        metric = Metric("value")
    runs = _runs(shared.study, labelled, n_trials, repeats)
    return _run(shared, runs, budget, metric, verbose)


def _refuse(subject: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise ValueError(f"{given[0]} does not apply to {subject}. Leave it out.")


def _labelled(strategies: Strategies | None) -> dict[str, Strategy]:
    if strategies is None:
        strategies = ["random", "greedy", *["tpe"] * bool(find_spec("optuna")), "surrogate"]
    if not isinstance(strategies, Mapping | list | tuple) or len(strategies) < 2:
        raise ValueError(
            f"strategies must list at least two, as in ['random', 'surrogate']; got {strategies!r}."
        )
    if not isinstance(strategies, Mapping):
        names = [each if isinstance(each, str) else type(each).__name__ for each in strategies]
        if len(set(names)) < len(names):
            raise ValueError(f"Two strategies in {names} share a name. Label them in a dict.")
        strategies = dict(zip(names, strategies, strict=True))
    return {str(label): as_strategy(strategy) for label, strategy in strategies.items()}


def _shared_search(
    tuning: Tuning, X: Any, y: Any, params: dict[str, Any], options: Options, budget: Budget
) -> Shared:
    check_estimator(tuning.estimator)
    if X is None:
        raise ValueError("An estimator needs data: write compare(estimator, space, X, y).")
    if isinstance(tuning.scoring, list | tuple | set | dict):
        raise ValueError(f"Strategies are compared on one metric, but scoring={tuning.scoring!r}.")
    given = {name: value for name, value in params.items() if value is not None}
    session, evaluator = tuning.open(X, y, given, options, budget)
    settings = evaluator.planner.exploring_settings([], Allowance())
    return Shared(session.study, evaluator, session.resources, settings)


def _shared_function(objective: Any, space: Any, resources: Resources, **options: Any) -> Shared:
    if not callable(objective):
        raise TypeError(f"compare takes an estimator or a function; got {objective!r:.80}.")
    if space is None:
        raise ValueError("A function needs a space: write compare(objective, space).")
    study = Study(space, **options)
    study.check_objective(objective, Budget(), resources)
    return Shared(study, FunctionEvaluator(objective), resources, {})


def _runs(shared: Study, labelled: dict[str, Strategy], n_trials: int, repeats: int) -> list[Run]:
    space, runs = shared.space, []
    for repeat, seed in enumerate(np.random.SeedSequence(shared.seed).generate_state(repeats)):
        for label, strategy in labelled.items():
            if isinstance(strategy, Grid) and space.grid_size > n_trials:
                strategy = CoarseGrid(space, n_trials)
            study = Study(space, strategy=strategy, direction=shared.direction, random_state=seed)
            runs.append(Run(label, repeat, study, n_trials))
    return runs


def _run(
    shared: Shared, runs: list[Run], budget: Budget, metric: Metric, verbose: int
) -> Comparison:
    study, evaluator, resources, settings = shared
    stored = study.trials
    raced = (t.state == State.STOPPED and "pruned" not in t.details for t in stored)
    if any(raced) or any(trial.fidelity != 1 for trial in stored):
        raise ValueError(f"The study {study.name!r} holds a search. Pass another name=.")
    # An upper bound: the loop ends as soon as no run asks for more.
    budget.n_trials = len(stored) + sum(run.n_trials for run in runs) + 1
    try:
        study.run(SharedEvaluations(evaluator, runs, settings), budget, resources, verbose=verbose)
    except KeyboardInterrupt as interrupt:
        unfinished = {run.repeat for run in runs if not run.is_done}
        if whole := [run for run in runs if run.repeat not in unfinished]:
            interrupt.comparison = Comparison(whole, study, metric)  # type: ignore[attr-defined]
            interrupt.add_note("The finished repeats are kept as this error's .comparison.")
        raise
    return Comparison(runs, study, metric)
