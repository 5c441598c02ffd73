"""A search and all that it has found."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from hpo.study.budget import Budget
from hpo.study.evaluator import Evaluator, Request
from hpo.study.handles import unwrap
from hpo.study.identity import check_identity, describe_objective
from hpo.study.ledger import Ledger
from hpo.study.loop import Loop
from hpo.study.objective import FunctionEvaluator, Objective, as_number, conclude
from hpo.study.progress import show_progress
from hpo.study.proposer import Proposer
from hpo.study.store import Header, Location, StoreError, open_store
from hpo.study.warm_start import best_that_fit
from hpo.workers import Resources, count_workers, describe_error
from hpo_spaces import as_space
from hpo_strategies import Grid, History, State, Strategy, Trial, as_strategy

if TYPE_CHECKING:
    import pandas as pd

Callback = Callable[["Study", Trial], Any]


class SpaceExhausted(RuntimeError):
    """Every configuration of the space has been tried."""


class AllTrialsFailed(ValueError, TypeError):
    """No trial gave a value. `study` holds each one's error.

    Callers of an estimator expect either base class for bad input.
    """

    study: "Study"


class Study:
    """Trials over one space, for your own loop (`ask`, `tell`) or ours (`optimize`).

    Args:
        space: A ConfigurationSpace, its file, or a dict or list of dicts.
        strategy: "surrogate", "greedy", "tpe", "random", "grid" or an object with `propose`.
        direction: "minimize" or "maximize".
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
        direction: str = "minimize",
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        store: Location = None,
        name: str | None = None,
        warm_start: "Study | None" = None,
        noisy: bool = False,
        identity: Mapping[str, str] | None = None,
        allow_changes: bool = False,
    ) -> None:
        if direction not in ("minimize", "maximize"):
            raise ValueError(f"direction must be 'minimize' or 'maximize'; got {direction!r}.")
        self.strategy = as_strategy(strategy)
        self.space = as_space(space, grid=isinstance(self.strategy, Grid))
        starts = best_that_fit(warm_start, self.space) if warm_start else []
        self.name = "default" if name is None else name
        self.direction = direction
        self._allow_changes, self._is_stored = allow_changes, store is not None
        if not isinstance(self.name, str):
            raise TypeError(f"name must be text; got {name!r}.")
        header = {"seed": as_seed(random_state), "directions": [direction], "identity": {}}
        header |= {"space": self.space.describe(), "noisy": noisy, "stop_reason": None}

        history = History(self.space, (direction,), noisy)
        sign = 1 if direction == "minimize" else -1
        self._ledger = Ledger(self.space, history, open_store(store, self.name), sign)
        stored = self._ledger.store.open(header)
        if stored["directions"] != [direction]:
            raise ValueError(
                f"The study {self.name!r} in this store has direction "
                f"{stored['directions'][0]!r}. Use that, or pass another name=."
            )
        self._ledger.sync()
        self._update_header(identity or {}, space=header["space"], noisy=noisy)
        self.seed: int = stored["seed"]
        history.seed = self.seed
        self._proposer = Proposer(self._ledger, self.strategy, self.seed, starts)
        self._ledger.rest()

    def __repr__(self) -> str:
        best = self._ledger.best
        value = "" if best is None else f", best {best.value:.6g}"
        return f"<Study {self.name!r}: {self._ledger.finished} trials{value}>"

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
        """The best complete trial at full fidelity; among equals, the first."""
        self._ledger.sync()
        if self._ledger.best is None:
            raise ValueError("No trial has completed yet. Look at study.trials for their errors.")
        return self._ledger.best

    @property
    def stop_reason(self) -> str | None:
        """Why the last run ended: "n_trials", "time_budget", "patience", "target", "exhausted",
        "callback", "interrupted" or "failures".
        """
        return self._ledger.store.header["stop_reason"]

    def ask(self) -> Trial:
        """Start a trial: one left unfinished or enqueued, or else the strategy's next."""
        ledger = self._ledger
        with ledger.lock:
            ledger.sync()
            ledger.recover()
            while ledger.waiting:
                if claimed := self._proposer.claim([min(ledger.waiting)]):
                    return claimed[0]
            ledger.reveal()
            ledger.history.spent = None
            trial = self._proposer.create(Request(), start=True)
        if trial is None:
            raise SpaceExhausted("Every configuration has been tried. Widen the space to go on.")
        return trial

    def tell(
        self,
        trial: Trial | int,
        value: float | None = None,
        *,
        error: str | BaseException | None = None,
    ) -> Trial:
        """End a trial. With an `error`, or a value that is not finite, it has failed."""
        number = trial.number if isinstance(trial, Trial) else trial
        if value is None and error is None:
            raise ValueError("Give the trial's value, or error= if it failed.")
        self._ledger.sync()
        known = self._ledger.trials.get(number)
        foreign = isinstance(trial, Trial) and known and trial.started != known.started
        if known is None or (foreign and trial.params != known.params):  # type: ignore[union-attr]
            raise ValueError(f"Trial {number} is not of this study. Tell what ask() returned.")
        ending = self._conclude(known, value, error)
        if not self._ledger.finish([replace(ending, cost=time.time() - (known.started or 0))]):
            raise ValueError(f"Trial {number} has already ended, as {known.state}.")
        return known

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Try this configuration next, unless the study already has it."""
        self._proposer.enqueue(self.space.encode(params))

    def add(self, params: Mapping[str, Any], value: float) -> Trial:
        """Record a result that is known from earlier. Adding it again changes nothing."""
        vector, ledger = self.space.encode(params), self._ledger
        ending = self._conclude(Trial(-1, {}, vector=vector, ended=time.time()), value, None)
        ledger.sync()
        if vector in ledger.history:
            for trial in self.trials_in_space:
                if trial.values == ending.values and np.array_equal(
                    trial.vector if trial.vector is not None else [], vector, equal_nan=True
                ):
                    return trial
        return ledger.commit(lambda: [replace(ending, number=len(ledger.trials))])[0]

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
        target: float | None = None,
        n_jobs: int | None = 1,
        executor: Any = None,
        isolate: bool = False,
        callbacks: Iterable[Callback] = (),
        verbose: int = 1,
    ) -> "Study":
        """Evaluate `objective(params)` until a limit is reached.

        Args:
            n_trials: The study's total, earlier trials included.
            time_budget: Seconds for this call.
            trial_timeout: Seconds after which a trial is killed and counts as failed.
            patience: Stop after this many trials without a new best.
            target: Stop once the best value is at least this good.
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
        self.run(FunctionEvaluator(objective), budget, resources, callbacks, verbose)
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
        self._raise_if_all_failed(loop.first_exception)

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each trial, with a column `param_<name>` for each parameter."""
        from hpo.study.frame import trials_frame

        return trials_frame(self.trials)

    def _conclude(self, trial: Trial, value: Any, error: str | BaseException | None) -> Trial:
        if trial.vector is not None:
            # The caller may have changed the dict that it was given.
            trial = replace(trial, params=self.space.decode(trial.vector) | trial.settings)
        text = describe_error(error) if isinstance(error, BaseException) else error
        return conclude(trial, None if value is None else as_number(value), text)

    def _update_header(self, identity: Mapping[str, str], **changes: Any) -> None:
        """Record what the results depend on, and the changes, unless the study refuses it."""

        def change(header: Header) -> Header:
            if not self._allow_changes:
                check_identity(self.name, header["identity"], identity)
            return header | changes | {"identity": header["identity"] | dict(identity)}

        self._ledger.store.update(change)

    def _raise_if_all_failed(self, cause: BaseException | None) -> None:
        trials = self._ledger.trials.values()
        failed = [] if self._ledger.best else [t for t in trials if t.state == State.FAILED]
        if failed:
            error = AllTrialsFailed(
                f"All {len(failed)} trials failed. The first, with {failed[0].params}, gave "
                f"{failed[0].error}"
            )
            error.study = self
            raise error from cause


def attach(study: Study, interrupt: KeyboardInterrupt) -> None:
    """Keep the results within reach of a caller who never got them back."""
    interrupt.study = study  # type: ignore[attr-defined]
    interrupt.add_note(f"{study!r} is kept as this error's .study (sys.last_value.study).")


def as_seed(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(31)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4)) >> 1
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    raise ValueError(
        "random_state must be a whole number from 0 to 2**32 - 1, a NumPy generator or None; "
        f"got {random_state!r}."
    )
