"""The short ways to run a study and to open one."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec

import numpy as np

from hpo.store.log import Location
from hpo.study.front import as_directions
from hpo.study.identity import describe_objective
from hpo.study.objective import Objective
from hpo.study.study import Callback, Study
from hpo.study.warm_start import WarmStart
from hpo_spaces import Space
from hpo_strategies import Strategy

P = ParamSpec("P")


def _names_its_options(search: Callable[P, Study]) -> Callable[P, Study]:
    """Python's own error for an unknown keyword does not say which are known."""
    known = inspect.signature(search).parameters

    @functools.wraps(search)
    def checked(*args: P.args, **options: P.kwargs) -> Study:
        if unknown := options.keys() - known:
            raise TypeError(
                f"{search.__name__}() has no option {min(unknown)!r}. It takes {', '.join(known)}."
            )
        return search(*args, **options)

    return checked


@_names_its_options
def minimize(
    objective: Objective,
    space: Any,
    *,
    n_trials: int | None = None,
    time_budget: float | None = None,
    trial_timeout: float | None = None,
    patience: int | None = None,
    target: float | Sequence[float] | None = None,
    strategy: str | Strategy = "surrogate",
    directions: Sequence[str] | None = None,
    racing: bool | None = None,
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
    store: Location = None,
    name: str | None = None,
    warm_start: WarmStart = None,
    noisy: bool = False,
    identity: Mapping[str, str] | None = None,
    allow_changes: bool = False,
    enqueue: Iterable[Mapping[str, Any]] = (),
    n_jobs: int | None = 1,
    executor: Any = None,
    isolate: bool = False,
    callbacks: Iterable[Callback] = (),
    verbose: int = 1,
) -> Study:
    """Search for the params that give the lowest `objective(params)`.

    Args:
        objective: A function of a dict of parameters. It returns a number for each objective,
            or {"value": that, "constraints": [...], "attributes": {...}}. Constraints must be
            at most zero, and attributes are kept with the trial. As a generator, it yields
            such a result after each step. Raising `optuna.TrialPruned` stops the trial.
        space: What to search: a dict such as {"x": hpo.Float(0, 1), "kind": ["a", "b"]}, a list of
            such dicts, or a ConfigurationSpace or its file.
        n_trials: The study's total, earlier trials included. With no limit at all it is 50, and
            a grid runs whole.
        time_budget: Seconds for this call.
        trial_timeout: Seconds after which a trial is killed and counts as failed.
        patience: Stop after this many trials without a new best, or a new one on the front.
        target: Stop once a trial is at least this good, on each objective.
        strategy: "surrogate", "greedy", "tpe", "random", "grid" or an object with `propose`.
        directions: For several objectives, one for each. The first is "minimize".
        racing: Whether to stop trials whose steps lag behind. By default every strategy but "grid"
            and "random" does, if there is one objective.
        random_state: A whole number or a NumPy generator. A stored study keeps its first seed.
        store: A SQLite path or a PostgreSQL URL. If it holds this `name`, the study resumes.
            Without one, the study lives in memory.
        name: The study's name in the store, "default" if none is given.
        warm_start: Earlier studies: one of hpo's or Optuna's, a store, or a list of those. Up to
            five of their best configurations come first, and the surrogate learns from all.
        noisy: Whether the strategy may try a configuration again.
        identity: Text for anything else that the results depend on, such as {"data": "v3"}.
            Resuming with other text is refused. The text "ignored" lets the named part change.
        allow_changes: If the results in the store are of other data or code, keep them under the
            name `name~1` and start afresh from their leaders, instead of raising ValueError.
        enqueue: Configurations to try first.
        n_jobs: How many trials run at once; -1 is every core. With 1 they run in this process.
        executor: A Dask client or a scheduler's address, in place of `n_jobs`.
        isolate: Use a worker process even with n_jobs=1, so that a crash costs one trial.
        callbacks: Each is called with the study and the ended trial. True stops the search.
        verbose: 0 is silent, 1 draws a bar if someone is watching, 2 prints every trial.

    Returns:
        The study, with its `best` trial and all `trials`.

    Raises:
        ValueError: The stored study is of another objective, or of other inputs to it.
        AllTrialsFailed: No trial gave a value.

    Example:
        >>> import hpo
        >>> study = hpo.minimize(lambda params: abs(params["n"] - 2), {"n": [1, 2, 3]}, verbose=0)
        >>> study.best.params
        {'n': 2}
    """
    return _search("minimize", **locals())


@_names_its_options
def maximize(
    objective: Objective,
    space: Any,
    *,
    n_trials: int | None = None,
    time_budget: float | None = None,
    trial_timeout: float | None = None,
    patience: int | None = None,
    target: float | Sequence[float] | None = None,
    strategy: str | Strategy = "surrogate",
    directions: Sequence[str] | None = None,
    racing: bool | None = None,
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
    store: Location = None,
    name: str | None = None,
    warm_start: WarmStart = None,
    noisy: bool = False,
    identity: Mapping[str, str] | None = None,
    allow_changes: bool = False,
    enqueue: Iterable[Mapping[str, Any]] = (),
    n_jobs: int | None = 1,
    executor: Any = None,
    isolate: bool = False,
    callbacks: Iterable[Callback] = (),
    verbose: int = 1,
) -> Study:
    """Search for the params that give the highest `objective(params)`.

    Args:
        objective: A function of a dict of parameters. It returns a number for each objective,
            or {"value": that, "constraints": [...], "attributes": {...}}. Constraints must be
            at most zero, and attributes are kept with the trial. As a generator, it yields
            such a result after each step. Raising `optuna.TrialPruned` stops the trial.
        space: What to search: a dict such as {"x": hpo.Float(0, 1), "kind": ["a", "b"]}, a list of
            such dicts, or a ConfigurationSpace or its file.
        n_trials: The study's total, earlier trials included. With no limit at all it is 50, and
            a grid runs whole.
        time_budget: Seconds for this call.
        trial_timeout: Seconds after which a trial is killed and counts as failed.
        patience: Stop after this many trials without a new best, or a new one on the front.
        target: Stop once a trial is at least this good, on each objective.
        strategy: "surrogate", "greedy", "tpe", "random", "grid" or an object with `propose`.
        directions: For several objectives, one for each. The first is "maximize".
        racing: Whether to stop trials whose steps lag behind. By default every strategy but "grid"
            and "random" does, if there is one objective.
        random_state: A whole number or a NumPy generator. A stored study keeps its first seed.
        store: A SQLite path or a PostgreSQL URL. If it holds this `name`, the study resumes.
            Without one, the study lives in memory.
        name: The study's name in the store, "default" if none is given.
        warm_start: Earlier studies: one of hpo's or Optuna's, a store, or a list of those. Up to
            five of their best configurations come first, and the surrogate learns from all.
        noisy: Whether the strategy may try a configuration again.
        identity: Text for anything else that the results depend on, such as {"data": "v3"}.
            Resuming with other text is refused. The text "ignored" lets the named part change.
        allow_changes: If the results in the store are of other data or code, keep them under the
            name `name~1` and start afresh from their leaders, instead of raising ValueError.
        enqueue: Configurations to try first.
        n_jobs: How many trials run at once; -1 is every core. With 1 they run in this process.
        executor: A Dask client or a scheduler's address, in place of `n_jobs`.
        isolate: Use a worker process even with n_jobs=1, so that a crash costs one trial.
        callbacks: Each is called with the study and the ended trial. True stops the search.
        verbose: 0 is silent, 1 draws a bar if someone is watching, 2 prints every trial.

    Returns:
        The study, with its `best` trial and all `trials`.

    Raises:
        ValueError: The stored study is of another objective, or of other inputs to it.
        AllTrialsFailed: No trial gave a value.

    Example:
        >>> import hpo
        >>> study = hpo.maximize(lambda params: params["n"] % 3, {"n": [1, 2, 3]}, verbose=0)
        >>> study.best.params
        {'n': 2}
    """
    return _search("maximize", **locals())


def _search(
    direction: str, objective: Objective, enqueue: Iterable[Mapping[str, Any]], **options: Any
) -> Study:
    # What is no function is refused before a store is made.
    describe_objective(objective, in_full=True)
    given = options["directions"]
    options["directions"] = as_directions(direction if given is None else None, given)
    if (first_direction := options["directions"][0]) != direction:
        raise ValueError(
            f"{direction}() was given directions that begin with {first_direction!r}. Call "
            f"hpo.{first_direction}, which goes with the first objective."
        )
    of_study = options.keys() & inspect.signature(Study).parameters
    study = Study(**{name: options.pop(name) for name in of_study})
    for params in enqueue:
        study.enqueue(params)
    return study.optimize(objective, **options)


def load_study(
    store: Location, name: str | None = None, *, strategy: str | Strategy = "surrogate"
) -> Study:
    """Open a stored study. That runs no code from the store, and writes nothing to it.

    Choices that are not plain values come back as labels. To get your own objects, open the
    study with `Study(space, store=..., name=...)`.

    Args:
        store: A SQLite path or a PostgreSQL URL.
        name: It may be left out if the store holds one study, besides those that `allow_changes`
            has set aside.
        strategy: What proposes further trials, if you ask for any.

    Returns:
        The study, with the space and the options of its latest run.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The store has no study of this name. The message lists those that it has.
        StoreError: The store cannot be read.

    Example:
        >>> import hpo, tempfile
        >>> store = f"{tempfile.mkdtemp()}/runs.db"
        >>> _ = hpo.minimize(lambda params: params["n"], {"n": [1, 2]}, store=store, verbose=0)
        >>> hpo.load_study(store).best.value
        1.0
    """
    from hpo.store.database import Database
    from hpo.store.sql import SqlStore

    if store is None:
        raise ValueError("load_study needs the path or URL of a store.")
    database = Database(store, create=False)
    names = database.names()
    current = [each for each in names if not re.search(r"~\d+$", each)]
    name = current[0] if name is None and len(current) == 1 else name
    if name is None or name not in names:
        raise ValueError(
            f"The store {database.label} holds the studies {names}. Pass one as name=."
        )
    header = SqlStore(database, name).open({})
    kept = {key: header[key] for key in header.keys() & {"directions", "noisy", "racing"}}
    space = Space.from_description(header["space"])
    return Study(space, strategy=strategy, store=store, name=name, **kept)
