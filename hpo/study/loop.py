"""The one search loop: keep the workers busy and commit each trial as it ends."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack

from hpo.study.budget import HOPELESS_FAILURES, Budget, is_hopeless
from hpo.study.dispatcher import Dispatcher
from hpo.study.evaluator import Evaluator
from hpo.study.job import Job
from hpo.study.proposer import Proposer
from hpo.workers import Pool, Resources, Task, open_pool
from hpo_strategies import Trial

POLL_SECONDS = 0.1


class Loop:
    """`on_end` hears of each committed trial, and returns True to stop the search."""

    def __init__(
        self, proposer: Proposer, evaluator: Evaluator, budget: Budget, resources: Resources
    ) -> None:
        self._ledger, self._evaluator = proposer.ledger, evaluator
        self._budget, self._resources = budget, resources
        self._dispatcher = Dispatcher(proposer, evaluator, budget, resources.workers)
        self._jobs: list[Job] = []
        self._out: dict[Task, Job] = {}
        self._first_ended: list[Trial] = []
        self._halt: str | None = None
        self.limit = self._dispatcher.limit
        self.first_exception: BaseException | None = None

    def run(self, on_end: Callable[[Trial], bool]) -> str:
        """Return the reason for stopping."""
        with ExitStack() as cleanup:
            cleanup.callback(self._release)
            # A finished study starts no workers.
            if not self._first_job():
                return self._reason()
            pool = open_pool(self._evaluator.context, self._resources)
            cleanup.callback(pool.close)
            while self._seconds_left() > 0 and self._halt != "failures":
                self._fill(pool)
                if self._jobs:
                    self._collect(pool, on_end)
                elif not self._first_job():
                    return self._reason()
        return self._halt or "time_budget"

    def _reason(self) -> str:
        return self._halt or self._dispatcher.reason or "time_budget"

    def _seconds_left(self) -> float:
        """The time budget yields until there is one result to return."""
        if self._budget.time_budget is None or self._ledger.best is None:
            return math.inf
        self._dispatcher.observe()
        return self._budget.seconds_left() - self._evaluator.reserve()

    def _first_job(self) -> bool:
        """Start a job, if need be after waiting for other processes, which may yet die."""
        while not self._start_job():
            if self._halt or self._seconds_left() <= 0 or not self._ledger.others_are_running():
                return False
            time.sleep(POLL_SECONDS)
        return True

    def _start_job(self) -> bool:
        overtime = self._budget.seconds_left() <= 0 and bool(self._jobs)
        if self._halt or overtime or self._seconds_left() <= 0:
            return False
        oldest = min((job.trials[0].number for job in self._jobs), default=math.inf)
        trials = self._dispatcher.next_trials(oldest)
        if trials:
            evaluation = self._evaluator.evaluate(trials)
            self._jobs.append(Job(trials, evaluation, self._budget.trial_timeout))
        return bool(trials)

    def _fill(self, pool: Pool) -> None:
        while pool.idle():
            # The oldest job goes first, so that results arrive early and few trials are pending.
            job = next((job for job in self._jobs if job.queue), None)
            if job is not None:
                task = job.next_task()
                self._out[task] = job
                pool.submit(task)
            elif not self._start_job():
                return

    def _collect(self, pool: Pool, on_end: Callable[[Trial], bool]) -> None:
        seconds = self._seconds_left()
        for task, result in pool.collect(None if seconds == math.inf else max(seconds, 0)):
            job = self._out.pop(task)
            if result.cancelled:
                continue
            if result.error and self._evaluator.raises:
                raise result.exception or RuntimeError(result.error)
            job.take(task, result)
            if job.endings is not None:
                ended = self._ledger.finish(job.endings)
                self._jobs.remove(job)
                self.first_exception = self.first_exception or job.exception
                for trial in ended:
                    self._note(trial, on_end)

    def _note(self, trial: Trial, on_end: Callable[[Trial], bool]) -> None:
        if on_end(trial):
            self._halt = "callback"
        # The start of a grid is one corner of it, and says little about the rest.
        whole = self._dispatcher.runs_whole and self._budget.seconds_left() > 0
        if self._ledger.best is None and not whole and len(self._first_ended) < HOPELESS_FAILURES:
            self._first_ended.append(trial)
            if is_hopeless(self._first_ended, self._budget):
                self._halt = "failures"

    def _release(self) -> None:
        self._ledger.release([trial.number for job in self._jobs for trial in job.trials])
