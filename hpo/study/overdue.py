"""Trials that run for so long that they may have hung.

A slow trial cannot be told from a hung one, so none is failed on a guess. But an unfinished trial
that was overdue keeps its seconds as its `cost`, and the next call puts it behind all other work.
It runs again once the space is used up, or once other trials turn out to take as long.
"""

import logging
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from hpo.store.log import StoreError
from hpo.study.budget import Budget
from hpo.study.job import Job
from hpo.study.ledger import Ledger
from hpo_strategies import Role, Trial

# A trial is overdue after this many times the seconds of the slowest finished one,
TIMES_SLOWEST = 10
# though not sooner than this, or than the second figure if none has finished,
LEAST_SECONDS, FIRST_TRIAL_SECONDS = 2.0, 60.0
# and in any case after this share of the time budget.
BUDGET_SHARE = 0.5
LOOK_SECONDS = 0.2


class Watchdog:
    """Watches from a thread, because a trial may be holding up the caller's."""

    def __init__(self, ledger: Ledger, budget: Budget) -> None:
        self._ledger, self._budget = ledger, budget
        self._budget_share = BUDGET_SHARE * (budget.time_budget or math.inf)
        self._slowest = 0.0
        self._has_warned = False
        self._set_aside: set[int] = set()
        for trial in list(ledger.trials.values()):
            self.observe(trial)

    def observe(self, trial: Trial) -> None:
        # A failure may be a time-out, which says nothing of how long a sound trial takes.
        if trial.values:
            self._slowest = max(self._slowest, trial.cost)

    def sets_aside(self, waiting: Trial) -> bool:
        """Whether it was overdue when it was cut off, and its time still looks too long."""
        may_hang = waiting.cost > min(self._slowest, self._budget_share)
        if may_hang and waiting.number not in self._set_aside:
            self._set_aside.add(waiting.number)
            logging.getLogger("hpo").warning(
                f"Trial {waiting.number} had not ended after {waiting.cost:.1f} s and may hang, so "
                f"other trials go first. trial_timeout would fail it. Its params: {waiting.params}"
            )
        return may_hang

    @contextmanager
    def watching(self, jobs: list[Job]) -> Iterator[None]:
        """Follow a list that the caller keeps up to date."""
        stopped = threading.Event()
        try:
            threading.Thread(target=self._watch, args=(jobs, stopped), daemon=True).start()
            yield
        finally:
            stopped.set()

    def record(self, jobs: Sequence[Job], growth: float = 1) -> None:
        """Store the seconds of overdue trials, if they have grown by this factor."""
        usual = TIMES_SLOWEST * self._slowest or FIRST_TRIAL_SECONDS
        overdue = {
            trial.number: job.seconds_running()
            for job in jobs
            if job.seconds_running()
            > min(max(usual * len(job.trials), LEAST_SECONDS), self._budget_share)
            for trial in job.trials
        }

        def decide() -> list[Trial]:
            ours = [self._ledger.trials[n] for n in self._ledger.ours.intersection(overdue)]
            grown = [trial for trial in ours if overdue[trial.number] > growth * trial.cost]
            return [replace(trial, cost=overdue[trial.number]) for trial in grown]

        if overdue:
            self._ledger.commit(decide)

    def _watch(self, jobs: list[Job], stopped: threading.Event) -> None:
        while not stopped.wait(LOOK_SECONDS):
            # Now and not at the end, since the search may be killed. A store that stays out of
            # reach is reported by the search's own next write.
            with suppress(StoreError):
                self.record(list(jobs), growth=2)
            if late := [job for job in list(jobs) if job.seconds_running() > 1]:
                self._warn_past_deadline(late[0].trials[0])

    def _warn_past_deadline(self, trial: Trial) -> None:
        seconds = self._budget.time_budget or math.inf
        # A trial of the usual length that ends a little late is not worth a word.
        grace = max(min(self._slowest, 0.1 * seconds), 1)
        if self._has_warned or -self._budget.seconds_left() < grace:
            return
        self._has_warned = True
        if trial.role == Role.GIVEN:
            why = "It is the estimator as given, which the result must not fall behind."
        elif self._ledger.isolated:
            why = "The search waits for one result. If trials can hang, pass trial_timeout."
        else:
            why = (
                "A trial in this process cannot be cut short. Pass isolate=True, so that it can "
                "be, or trial_timeout."
            )
        warnings.warn(
            f"The time_budget of {seconds:g} s is over, but trial {trial.number} is still "
            f"running. {why}",
            stacklevel=1,
        )
