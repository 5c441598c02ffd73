"""A search and all that it has found."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from hpo.store.log import Header, Location, MemoryStore, Store, StoreError
from hpo.store.passwords import unwrap
from hpo.study import warm_start as warming
from hpo.study.ask_and_tell import AskAndTell
from hpo.study.budget import Budget
from hpo.study.errors import AllTrialsFailed, attach
from hpo.study.evaluator import Evaluator
from hpo.study.front import SIGNS, as_directions
from hpo.study.halving import Halving, should_race
from hpo.study.identity import (
    Code,
    Identity,
    check_directions,
    describe_choices,
    describe_objective,
    refusal,
)
from hpo.study.ledger import Ledger
from hpo.study.loop import Loop
from hpo.study.objective import FunctionEvaluator, Objective
from hpo.study.progress import describe_best, show_progress
from hpo.study.proposer import Proposer
from hpo.study.remeasuring import Measure, measuring
from hpo.study.seeds import as_seed, is_seed
from hpo.study.warm_start import WarmStart
from hpo.workers import Resources, count_workers
from hpo_spaces import Vector, as_space
from hpo_strategies import Grid, History, State, Strategy, Trial, as_strategy
from hpo_strategies.memory import Memory
from hpo_strategies.to_optuna import TrialConverter, empty_study, require_optuna

if TYPE_CHECKING:
    import optuna
    import pandas as pd

Callback = Callable[["Study", Trial], Any]
FRAME_FACTS = ["fidelity", "cost", "started", "ended", "error"]


class Study:
    """Trials over one space, for your own loop (`ask`, `tell`) or ours (`optimize`).

    Args:
        space: What to search: a dict such as {"x": hpo.Float(0, 1), "kind": ["a", "b"]}, a list of
            such dicts, or a ConfigurationSpace or its file.
        strategy: "surrogate", "greedy", "tpe", "random", "grid" or an object with `propose`.
        direction: "minimize", the default, or "maximize".
        directions: For several objectives, in place of `direction`: one for each.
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

    Attributes:
        name: The study's name in its store.
        space: The space, as an `hpo.Space`.
        strategy: The strategy, as an object.
        directions: One for each objective. `direction` is the first.
        seed: The whole number from which all of the study's randomness follows.
        trials: Every trial that has started, by number.
        trials_in_space: Those of them that fit the present space.
        best: The best trial.
        pareto_front: The trials that no other beats on every objective.
        stop_reason: Why the last run ended.
        superseded: The trials that `allow_changes` has set aside since this object was made.

    Example:
        >>> import hpo
        >>> study = hpo.Study({"depth": [2, 4, 8]}, strategy="grid")
        >>> for _ in range(3):
        ...     trial = study.ask()
        ...     _ = study.tell(trial, abs(trial.params["depth"] - 5))
        >>> study.best.params
        {'depth': 4}
    """

    _memories: Sequence[Memory] = ()

    def __init__(
        self,
        space: Any,
        *,
        strategy: str | Strategy = "surrogate",
        direction: str | None = None,
        directions: Sequence[str] | None = None,
        racing: bool | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        store: Location = None,
        name: str | None = None,
        warm_start: WarmStart = None,
        noisy: bool = False,
        identity: Mapping[str, str] | None = None,
        allow_changes: bool = False,
    ) -> None:
        self.directions = as_directions(direction, directions)
        self.strategy = as_strategy(strategy)
        self.space = as_space(space, grid=isinstance(self.strategy, Grid))
        self.name = "default" if name is None else name
        if not isinstance(self.name, str):
            raise TypeError(f"name must be text; got {name!r}.")
        self.superseded: list[Trial] = []
        earlier = warming.besides(warming.read(warm_start, store), store, self.name)
        self._warm_starts, self._memories = warming.recall(earlier, self.space)
        warming.warn_if_cold(earlier, bool(self._warm_starts or self._memories))
        self._enqueued: list[Vector] = []
        self._races = should_race(racing, self.strategy, len(self.directions))
        self._allow_changes, self._is_stored = allow_changes, store is not None
        # A resumed study takes these from its caller, and `load_study` finds the latest. They are
        # written when work begins, so that a call that is refused or only reads leaves the old.
        self._latest: Header = {"space": self.space.describe(), "noisy": noisy}
        self._latest["racing"] = None if racing is None else bool(racing)
        self._latest |= {"seeded": True} if is_seed(random_state) else {}
        self._open(_open_store(store, self.name), as_seed(random_state))

        stated: dict[str, Any] = dict(identity or {})
        if any(isinstance(value, Code) for value in stated.values()):
            stated |= describe_choices(self.space)
        self._stated = stated
        self._identity: Identity | None = None
        self._adopt(Identity(stated, self._ledger.store.file))
        self._ledger.rest()

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds none of the user's code, which may not pickle."""
        texts = {name: text for name, text in self._stated.items() if not isinstance(text, Code)}
        return vars(self) | {"_stated": texts, "_identity": None, "_is_stored": False}

    def __repr__(self) -> str:
        best = f", {describe_best(self._ledger)}" if self._ledger.has_result else ""
        return f"<Study {self.name!r}: {self._ledger.finished} trials{best}>"

    @property
    def direction(self) -> str:
        """That of the first objective."""
        return self.directions[0]

    @property
    def trials(self) -> list[Trial]:
        """Every trial that has started, by number."""
        with self._ledger.lock:
            self._ledger.sync()
            trials = sorted(self._ledger.trials.values(), key=lambda trial: trial.number)
        return [trial for trial in trials if trial.state != State.WAITING]

    @property
    def trials_in_space(self) -> list[Trial]:
        """Without those from before the space was narrowed, which cannot be best."""
        return [trial for trial in self.trials if trial.number not in self._ledger.outside]

    @property
    def best(self) -> Trial:
        """The best complete, feasible trial at full fidelity; among equals, the first.

        With several objectives, it is the end of `pareto_front` that is best on the first.
        """
        self._ledger.sync()
        if self._ledger.best is None:
            raise ValueError(self._why_no_best())
        return self._ledger.best

    @property
    def pareto_front(self) -> list[Trial]:
        """The trials that could be best and that no other matches on every objective, in order
        of the first objective. Of trials with equal values, only the first is listed.
        """
        with self._ledger.lock:
            self._ledger.sync()
            return self._ledger.front.trials

    @property
    def stop_reason(self) -> str | None:
        """Why the last run ended: "n_trials", "time_budget", "patience", "target", "exhausted",
        "callback", "interrupted" or "failures".
        """
        return self._ledger.store.header["stop_reason"]

    def ask(self) -> Trial:
        """Start a trial: one left unfinished or enqueued, or else the strategy's next.

        Returns:
            The running trial. Evaluate its `params`, and pass the result to `tell`.

        Raises:
            SpaceExhausted: Every configuration has been tried.
        """
        self._begin()
        return self._by_hand.ask()

    def report(self, trial: Trial | int, step: float, value: Any) -> bool:
        """Record a running trial's value after a step, and learn whether to go on.

        Args:
            trial: What `ask` returned, or its number.
            step: How far the trial is, such as the epoch. It must rise from call to call.
            value: What an objective would return.

        Returns:
            False if the trial has ended: as stopped, or as failed if the value is not finite.
        """
        return self._by_hand.report(trial, step, value)

    def tell(
        self, trial: Trial | int, value: Any = None, *, error: str | BaseException | None = None
    ) -> Trial:
        """End a trial, unless `report` has.

        Args:
            trial: What `ask` returned, or its number.
            value: What an objective would return, and by default the last one reported. If it is
                not finite, the trial has failed.
            error: Why the trial failed, in place of a value. An `optuna.TrialPruned` stops it.

        Returns:
            The ended trial.
        """
        return self._by_hand.tell(trial, value, error)

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Try a configuration next, unless the study already has it.

        Args:
            params: A value for each parameter of the space.
        """
        self._enqueued.append(self.space.encode(params))
        self._proposer.enqueue(self._enqueued[-1])

    def add(self, params: Mapping[str, Any], value: Any) -> Trial:
        """Record a result that is known from earlier. Adding it again changes nothing.

        Args:
            params: A value for each parameter of the space.
            value: What an objective would return for them.

        Returns:
            The ended trial.
        """
        self._begin()
        return self._by_hand.add(self.space.encode(params), value)

    def keep(self, key: str, content: bytes) -> bytes:
        """Store `content` with the study unless `key` is taken, and return what the key holds."""
        return self._ledger.store.keep(key, content)

    def fetch(self, key: str) -> bytes | None:
        """What `keep` has stored under `key`, or None."""
        return self._ledger.store.fetch(key)

    def optimize(
        self,
        objective: Objective,
        *,
        n_trials: int | None = None,
        time_budget: float | None = None,
        trial_timeout: float | None = None,
        patience: int | None = None,
        target: float | Sequence[float] | None = None,
        n_jobs: int | None = 1,
        executor: Any = None,
        isolate: bool = False,
        callbacks: Iterable[Callback] = (),
        verbose: int = 1,
    ) -> "Study":
        """Evaluate `objective(params)` until a limit is reached.

        Args:
            objective: A function of a dict of parameters. It returns a number for each objective,
                or {"value": that, "constraints": [...], "attributes": {...}}. Constraints must be
                at most zero, and attributes are kept with the trial. As a generator, it yields
                such a result after each step. Raising `optuna.TrialPruned` stops the trial.
            n_trials: The study's total, earlier trials included. With no limit at all it is 50, and
                a grid runs whole.
            time_budget: Seconds for this call.
            trial_timeout: Seconds after which a trial is killed and counts as failed.
            patience: Stop after this many trials without a new best, or a new one on the front.
            target: Stop once a trial is at least this good, on each objective.
            n_jobs: How many trials run at once; -1 is every core. With 1 they run in this process.
            executor: A Dask client or a scheduler's address, in place of `n_jobs`.
            isolate: Use a worker process even with n_jobs=1, so that a crash costs one trial.
            callbacks: Each is called with the study and the ended trial. True stops the search.
            verbose: 0 is silent, 1 draws a bar if someone is watching, 2 prints every trial.

        Returns:
            This study.

        Raises:
            ValueError: The study's trials are of another objective, or of other inputs to it.
            AllTrialsFailed: No trial gave a value.

        Example:
            >>> import hpo
            >>> study = hpo.Study({"x": hpo.Float(-1, 1)}, strategy="random", random_state=0)
            >>> len(study.optimize(lambda params: params["x"] ** 2, n_trials=5, verbose=0).trials)
            5
        """
        budget = Budget(n_trials, time_budget, trial_timeout, patience, target)
        resources = Resources(count_workers(n_jobs), isolate or trial_timeout is not None)
        if executor is not None:
            resources = Resources.of_cluster(unwrap(executor))
        self.check_objective(objective, budget, resources)
        evaluator = FunctionEvaluator(objective, len(self.directions), self._halving())
        self.run(evaluator, budget, resources, callbacks, verbose)
        if self._ledger.has_result and self._ledger.best is None:
            warnings.warn(self._why_no_best(), stacklevel=2)
        budget.warn_of_overrun()
        return self

    def check_objective(self, objective: Objective, budget: Budget, resources: Resources) -> None:
        """What `optimize` does before `run`, so that results of another objective never mix in."""
        stated = describe_objective(objective, in_full=self._is_stored)
        stated |= describe_choices(self.space) if self._is_stored else {}
        limits = (budget.n_trials, budget.time_budget)
        identity = Identity(stated | self._stated, self._ledger.store.file, limits)
        with measuring(FunctionEvaluator(objective, len(self.directions)), resources) as measure:
            self._adopt(identity, measure if self._is_stored else None, budget.time_budget)

    def run(
        self,
        evaluator: Evaluator,
        budget: Budget,
        resources: Resources,
        callbacks: Iterable[Callback] = (),
        verbose: int = 1,
    ) -> None:
        """The search behind `optimize` and the estimators, which are the ways to call it."""
        self._begin()
        callbacks, is_first = list(callbacks), True
        loop = Loop(self._proposer, evaluator, budget, resources)
        total = min(loop.limit, self.space.size)
        try:
            with show_progress(self._ledger, budget, total, verbose) as show:

                def on_end(trial: Trial) -> bool:
                    nonlocal is_first
                    if is_first:
                        is_first = False
                        self._watch(after_first_trial=True)
                    show(trial)
                    answers = [callback(self, trial) for callback in callbacks]
                    return any(answer is True or answer is np.True_ for answer in answers)

                self._write_header(stop_reason=loop.run(on_end))
        except KeyboardInterrupt as interrupt:
            with suppress(StoreError):
                self._write_header(stop_reason="interrupted")
            attach(self, interrupt)
            raise
        finally:
            self.note_writes()
        self._raise_if_all_failed(loop.first_exception)

    def remember(self, memories: Sequence[Memory]) -> None:
        """How the estimators hand the strategy what is known of their model."""
        self._memories = self._ledger.history.memories = memories

    def note_writes(self) -> None:
        """What `run` does last, and a refit too, so that a log of theirs is no change later."""
        with suppress(StoreError):
            self._watch()
        self._ledger.rest()

    def to_dataframe(self) -> "pd.DataFrame":
        """The trials as a table.

        Returns:
            A row for each trial, with its `number`, `state`, `value` (`value_0` and so on for
            several objectives), `fidelity`, `cost`, `started`, `ended` and `error`, and a column
            `param_<name>` for each parameter and `attribute_<name>` for each attribute.
            Constraints and the last step appear if any exist.
        """
        return _frame(self.trials, len(self.directions))

    def to_optuna(self, **options: Any) -> "optuna.Study":
        """A copy as an Optuna study, for its plots or to go on there. Needs `pip install optuna`.

        Stopped trials become pruned ones, attributes `user_attrs`, and steps `intermediate_values`.
        A choice that is no number, text or None becomes its label.

        Args:
            **options: For `optuna.create_study`, such as `storage`, `sampler` or `study_name`,
                which is by default this study's name.

        Returns:
            The Optuna study, in which each trial has the number that it has here.

        Example:
            >>> import hpo
            >>> study = hpo.minimize(lambda params: abs(params["n"] - 2), {"n": [1, 2, 3]})
            >>> study.to_optuna().best_params
            {'n': 2}
        """
        require_optuna("Study.to_optuna")
        with self._ledger.lock:
            self._ledger.sync()
            trials = sorted(self._ledger.trials.values(), key=lambda trial: trial.number)
            converted = list(map(TrialConverter(self.space), trials))
        copy = empty_study(self.directions, **{"study_name": self.name} | options)
        copy.add_trials(converted)
        return copy

    def take_over(self, trials: list[Trial]) -> None:
        """What `from_optuna` does: record trials from elsewhere, each `details["origin"]` once."""
        self._begin()
        self._by_hand.take_over(trials)

    def _open(self, store: Store, seed: int, **more: Any) -> None:
        new = {"seed": seed, "seeded": False, "directions": [*self.directions], "stop_reason": None}
        header = store.open(new | self._latest | {"identity": {}, "written": None} | more)
        check_directions(self.name, header["directions"], list(self.directions))
        history = History(self.space, self.directions, self._latest["noisy"])
        self.seed: int = header["seed"]
        history.seed, history.memories = self.seed, self._memories
        self._ledger = Ledger(self.space, history, store)
        self._ledger.sync()
        leaders = header.get("leaders", {}).get(self._ledger.space_id, ())
        starts = self._warm_starts + [np.array(vector) for vector in leaders]
        self._proposer = Proposer(self._ledger, self.strategy, self.seed, starts)
        self._by_hand = AskAndTell(self._proposer, self._halving())
        self._has_begun = False

    def _adopt(
        self, identity: Identity, measure: Measure | None = None, time_budget: float | None = None
    ) -> None:
        """Make this the study's identity, once no trial of another is left in the study."""
        changes: dict[str, str] = {}

        def record(header: Header) -> Header:
            nonlocal changes
            self._ledger.sync()
            changes = identity.changes(header, self._ledger, measure, time_budget, self._has_begun)
            return header if changes else identity.recorded(header, self._ledger.has_result)

        self._ledger.store.update(record)
        while changes:
            if not self._allow_changes:
                self._ledger.rest()
                raise refusal(self.name, changes)
            self._start_afresh(changes)
            self._ledger.store.update(record)
        self._identity = identity

    def _start_afresh(self, changes: Iterable[str]) -> None:
        """Nothing of the old study but the leaders' configurations reaches the new one."""
        old, store = self.trials, self._ledger.store
        best = warming.read(self)[0].leaders(self.space)
        leaders = {self._ledger.space_id: [vector.tolist() for vector in best]}
        if kept_as := store.retire():
            text = "The study %r starts afresh, since %s changed. Its %d trials are kept as %r."
            logging.getLogger("hpo").warning(
                text, self.name, next(iter(changes)), len(old), kept_as
            )
        self.superseded += old
        self._open(store, self.seed, leaders=leaders, seeded=store.header.get("seeded", True))
        for vector in self._enqueued:
            self._proposer.enqueue(vector)

    def _begin(self) -> None:
        if not self._has_begun:
            self._write_header(**self._latest)
            self._has_begun = True

    def _write_header(self, **changes: Any) -> None:
        self._ledger.store.update(lambda header: header | changes)

    def _watch(self, after_first_trial: bool = False) -> None:
        if self._identity is not None and self._identity.has_code:
            self._ledger.store.update(self._identity.watch(after_first_trial))

    def _halving(self) -> Halving | None:
        return Halving(SIGNS[self.direction]) if self._races else None

    def _why_no_best(self) -> str:
        if (nearest := self._ledger.nearest_infeasible) is None:
            return "No trial has completed yet. Look at study.trials for their errors."
        return (
            "No trial meets the constraints, so none is best. The nearest is trial "
            f"{nearest.number}, with {list(nearest.constraints)} where each must be at most 0. Run "
            "more trials, or loosen the constraints."
        )

    def _raise_if_all_failed(self, cause: BaseException | None) -> None:
        trials = () if self._ledger.has_result else self._ledger.trials.values()
        if failed := [trial for trial in trials if trial.state == State.FAILED]:
            error = AllTrialsFailed(
                f"All {len(failed)} trials failed. The first, with {failed[0].params}, gave "
                f"{failed[0].error}"
            )
            error.study = self
            raise error from cause


def _open_store(location: Location, name: str) -> Store:
    if location is None:
        return MemoryStore()
    from hpo.store.database import Database
    from hpo.store.sql import SqlStore

    return SqlStore(Database(location), name)


def _frame(trials: list[Trial], objectives: int) -> "pd.DataFrame":
    import pandas as pd

    columns: dict[str, Any] = {"number": [trial.number for trial in trials]}
    columns["state"] = [trial.state.value for trial in trials]
    names = ["value"] if objectives == 1 else [f"value_{index}" for index in range(objectives)]
    columns.update(zip(names, _numbers([t.values for t in trials], objectives).T, strict=True))
    if count := max((len(trial.constraints) for trial in trials), default=0):
        constraints = _numbers([trial.constraints for trial in trials], count).T
        columns |= {f"constraint_{index}": column for index, column in enumerate(constraints)}
        columns["feasible"] = [t.state == State.COMPLETE and t.feasible for t in trials]
    if any(trial.steps for trial in trials):
        columns["last_step"] = [trial.steps[-1][0] if trial.steps else None for trial in trials]
    columns |= {name: [getattr(trial, name) for trial in trials] for name in FRAME_FACTS}
    for name in ("started", "ended"):
        columns[name] = pd.to_datetime(np.array(columns[name], dtype=float), unit="s", utc=True)
    rows = range(len(trials))
    params = pd.DataFrame([trial.params for trial in trials], rows).add_prefix("param_")
    attributes = pd.DataFrame([t.attributes for t in trials], rows).add_prefix("attribute_")
    return pd.concat([pd.DataFrame(columns), params, attributes], axis=1)


def _numbers(rows: list[tuple[float, ...]], width: int) -> np.ndarray:
    padded = [(*row, *[np.nan] * (width - len(row))) for row in rows]
    return np.array(padded, dtype=float).reshape(len(rows), width)
