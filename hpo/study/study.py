"""A search and all that it has found."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from hpo.store.handles import unwrap
from hpo.store.log import Header, Location, StoreError, open_store
from hpo.study.ask_and_tell import AskAndTell
from hpo.study.budget import Budget
from hpo.study.errors import attach, raise_if_all_failed, warn_if_none_is_feasible, why_no_best
from hpo.study.evaluator import Evaluator
from hpo.study.front import SIGNS, as_directions
from hpo.study.halving import Halving, should_race
from hpo.study.identity import check_directions, check_identity, describe_objective
from hpo.study.ledger import Ledger
from hpo.study.loop import Loop
from hpo.study.objective import FunctionEvaluator, Objective
from hpo.study.progress import describe_best, show_progress
from hpo.study.proposer import Proposer
from hpo.study.seeds import as_seed
from hpo.study.warm_start import best_that_fit
from hpo.workers import Resources, count_workers
from hpo_spaces import as_space
from hpo_strategies import Grid, History, State, Strategy, Trial, as_strategy

if TYPE_CHECKING:
    import pandas as pd

Callback = Callable[["Study", Trial], Any]


class Study:
    """Trials over one space, for your own loop (`ask`, `tell`) or ours (`optimize`).

    Args:
        space: A ConfigurationSpace, its file, or a dict or list of dicts.
        strategy: "surrogate", "greedy", "tpe", "random", "grid" or an object with `propose`.
        direction: "minimize", the default, or "maximize".
        directions: For several objectives, in place of `direction`: one for each.
        racing: Stop trials whose steps lag behind. By default all but "grid" and "random" do,
            if there is one objective.
        random_state: A stored study keeps the seed that it began with.
        store: A SQLite path or a database URL. If it holds this `name`, the study resumes.
        warm_start: An older study. Its five best configurations that fit are tried first.
        noisy: Let the strategy try a configuration again.
        identity: Text for each thing that the results depend on, such as {"data": "v3"}.
            Resuming with other text is refused, unless `allow_changes`.
    """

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
        warm_start: "Study | None" = None,
        noisy: bool = False,
        identity: Mapping[str, str] | None = None,
        allow_changes: bool = False,
    ) -> None:
        self.directions = as_directions(direction, directions)
        self.strategy = as_strategy(strategy)
        self.space = as_space(space, grid=isinstance(self.strategy, Grid))
        starts = best_that_fit(warm_start, self.space) if warm_start else []
        self.name = "default" if name is None else name
        if not isinstance(self.name, str):
            raise TypeError(f"name must be text; got {name!r}.")
        self._races = should_race(racing, self.strategy, len(self.directions))
        self._allow_changes, self._is_stored = allow_changes, store is not None
        header = {"seed": as_seed(random_state), "directions": list(self.directions)}
        # A resumed study takes these from its caller, and `load_study` finds the latest.
        latest: Header = {"space": self.space.describe(), "noisy": noisy}
        latest["racing"] = None if racing is None else bool(racing)

        history = History(self.space, self.directions, noisy)
        self._ledger = Ledger(self.space, history, open_store(store, self.name))
        stored = self._ledger.store.open(header | latest | {"identity": {}, "stop_reason": None})
        check_directions(self.name, stored["directions"], list(self.directions))
        self._ledger.sync()
        self._update_header(identity or {}, **latest)
        self.seed: int = stored["seed"]
        history.seed = self.seed
        self._proposer = Proposer(self._ledger, self.strategy, self.seed, starts)
        self._by_hand = AskAndTell(self._proposer, self._halving())
        self._ledger.rest()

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
            raise ValueError(why_no_best(self._ledger))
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
        """Start a trial: one left unfinished or enqueued, or else the strategy's next."""
        return self._by_hand.ask()

    def report(self, trial: Trial | int, step: float, value: Any) -> bool:
        """Record the trial's value after a step, such as an epoch, and return whether to go on.

        On False the trial has ended: as stopped, or as failed if the value is not finite.
        """
        return self._by_hand.report(trial, step, value)

    def tell(
        self, trial: Trial | int, value: Any = None, *, error: str | BaseException | None = None
    ) -> Trial:
        """End a trial, unless `report` has. `value` is what an objective would return, and by
        default the last one reported. With an `error`, or a value that is not finite, it failed.
        """
        return self._by_hand.tell(trial, value, error)

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Try this configuration next, unless the study already has it."""
        self._proposer.enqueue(self.space.encode(params))

    def add(self, params: Mapping[str, Any], value: Any) -> Trial:
        """Record a result that is known from earlier. Adding it again changes nothing."""
        return self._by_hand.add(self.space.encode(params), value)

    def keep(self, key: str, content: bytes) -> bytes:
        """Store bytes with the study unless the key is taken, and return what the key holds."""
        return self._ledger.store.keep(key, content)

    def fetch(self, key: str) -> bytes | None:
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

        It returns a number for each objective, or {"value": that, "constraints": [...]} with
        numbers that must be at most zero. As a generator, it yields such a result after each step.

        Args:
            n_trials: The study's total, earlier trials included.
            time_budget: Seconds for this call.
            trial_timeout: Seconds after which a trial is killed and counts as failed.
            patience: Stop after this many trials without a new best, or a new one on the front.
            target: Stop once a trial is at least this good, on each objective.
            executor: A Dask client or a scheduler's address, in place of `n_jobs`.
            isolate: Use a worker process even with n_jobs=1, so that a crash costs one trial.
            callbacks: Each is called with the study and the ended trial. True stops the search.
            verbose: 0 is silent, 1 draws a bar if someone is watching, 2 prints every trial.
        """
        budget = Budget(n_trials, time_budget, trial_timeout, patience, target)
        identity = describe_objective(objective, in_full=self._is_stored)
        resources = Resources(count_workers(n_jobs), isolate or trial_timeout is not None)
        if executor is not None:
            resources = Resources.of_cluster(unwrap(executor))
        self._update_header(identity)
        evaluator = FunctionEvaluator(objective, len(self.directions), self._halving())
        self.run(evaluator, budget, resources, callbacks, verbose)
        warn_if_none_is_feasible(self._ledger)
        budget.warn_of_overrun()
        return self

    def run(
        self,
        evaluator: Evaluator,
        budget: Budget,
        resources: Resources,
        callbacks: Iterable[Callback] = (),
        verbose: int = 1,
    ) -> None:
        """The search behind `optimize` and the estimators."""
        callbacks = list(callbacks)
        loop = Loop(self._proposer, evaluator, budget, resources)
        total = min(loop.limit, self.space.size)
        try:
            with show_progress(self._ledger, budget, total, verbose) as show:

                def on_end(trial: Trial) -> bool:
                    show(trial)
                    answers = [callback(self, trial) for callback in callbacks]
                    return any(answer is True or answer is np.True_ for answer in answers)

                self._update_header({}, stop_reason=loop.run(on_end))
        except KeyboardInterrupt as interrupt:
            with suppress(StoreError):
                self._update_header({}, stop_reason="interrupted")
            attach(self, interrupt)
            raise
        finally:
            self._ledger.rest()
        raise_if_all_failed(self, self._ledger, loop.first_exception)

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each trial, with a column `param_<name>` for each parameter."""
        from hpo.study.frame import trials_frame

        return trials_frame(self.trials, len(self.directions))

    def _halving(self) -> Halving | None:
        return Halving(SIGNS[self.direction]) if self._races else None

    def _update_header(self, identity: Mapping[str, str], **changes: Any) -> None:
        """Record what the results depend on, and the changes, unless the study refuses it."""

        def change(header: Header) -> Header:
            if not self._allow_changes:
                check_identity(self.name, header["identity"], identity)
            return header | changes | {"identity": header["identity"] | dict(identity)}

        self._ledger.store.update(change)
