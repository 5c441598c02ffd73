"""The one search loop: keep the workers busy and commit each trial as it ends."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress

from hpo.store.log import StoreError
from hpo.study.budget import HOPELESS_FAILURES, Budget, is_hopeless
from hpo.study.dispatcher import Dispatcher
from hpo.study.evaluator import Evaluator
from hpo.study.job import Job
from hpo.study.overdue import LEAST_SECONDS, Watchdog
from hpo.study.proposer import Proposer
from hpo.workers import Pool, Resources, Result, Task, interrupt_insists, open_pool, uninterrupted
from hpo_strategies import Role, Trial

POLL_SECONDS = 0.1
OnEnd = Callable[[Trial], bool]


class Loop:
    """`on_end` hears of each committed trial, and returns True to stop the search."""

    def __init__(
        self, proposer: Proposer, evaluator: Evaluator, budget: Budget, resources: Resources
    ) -> None:
        self._ledger, self._evaluator = proposer.ledger, evaluator
        self._budget, self._resources = budget, resources
        self._watchdog = Watchdog(self._ledger, budget)
        self._dispatcher = Dispatcher(
            proposer, evaluator, budget, resources.full_size, self._watchdog
        )
        self._jobs: list[Job] = []
        self._out: dict[Task, Job] = {}
        self._first_ended: list[Trial] = []
        self._halt: str | None = None
        self._last_event = time.monotonic()
        self._has_made_way = False
        self.limit = self._dispatcher.limit
        self.first_exception: BaseException | None = None

    def run(self, on_end: OnEnd) -> str:
        """Return the reason for stopping."""
        ledger = self._ledger
        asked, ledger.isolated = ledger.ours, self._resources.uses_processes
        try:
            with interrupt_insists() as check_interrupt, self._watchdog.watching(self._jobs):
                # A finished study starts no workers.
                if self._first_job():
                    with closing(open_pool(self._evaluator.context, self._resources)) as pool:
                        self._work(pool, on_end, check_interrupt)
            self._watchdog.record(self._jobs)
            ledger.release(but=asked)
        except BaseException:
            ledger.store.hurry()
            with suppress(StoreError):
                self._keep_finished()
                self._watchdog.record(self._jobs)
            with suppress(StoreError):
                ledger.release(but=asked)
            raise
        finally:
            ledger.isolated = False
        return self._halt or self._dispatcher.reason or "time_budget"

    def _work(self, pool: Pool, on_end: OnEnd, check_interrupt: Callable[[], None]) -> None:
        try:
            while self._seconds_left() > 0 and self._halt != "failures":
                if not self._jobs and not self._first_job():
                    return
                self._fill(pool)
                pool.resize(self._backlog)
                check_interrupt()
                self._take(pool.collect(self._seconds_to_wait()))
                if self._seconds_to_stall() <= 0:
                    self._make_way(pool)
                self._commit_ended(on_end)
        except KeyboardInterrupt:
            # Tasks may have ended while the strategy was thinking.
            with suppress(Exception):
                self._take(pool.collect(0))
            raise
        self._dispatcher.reason = None

    def _seconds_left(self) -> float:
        """The time budget yields until there is a result that is fit to return."""
        if self._budget.time_budget is None or not self._ledger.has_result:
            return math.inf
        self._dispatcher.observe()
        if not self._evaluator.is_settled():
            return math.inf
        return self._budget.seconds_left() - self._evaluator.reserve()

    def _seconds_to_wait(self) -> float | None:
        seconds = min(self._seconds_to_stall(), self._seconds_left())
        return None if seconds == math.inf else max(seconds, 0)

    def _first_job(self) -> bool:
        """Start a job, if need be after waiting for other processes, which may yet die."""
        while not self._start_job():
            if self._halt or self._seconds_left() <= 0 or not self._ledger.others_are_running():
                return False
            time.sleep(POLL_SECONDS)
        return True

    def _start_job(self) -> bool:
        # Past the budget, one trial is enough, unless it seems to hang.
        overtime = self._budget.seconds_left() <= 0 and len(self._jobs) > self._has_made_way
        if self._halt or overtime or self._seconds_left() <= 0:
            return False
        trials = self._dispatcher.next_trials(self._oldest_open())
        if trials:
            evaluation = self._evaluator.evaluate(trials)
            self._jobs.append(Job(trials, evaluation, self._budget.trial_timeout))
        return bool(trials)

    def _oldest_open(self) -> float:
        return min((job.trials[0].number for job in self._jobs), default=math.inf)

    def _backlog(self, most: int) -> int:
        """How many tasks wait for nothing but a worker, counting one for a trial yet to start."""
        is_over = self._halt or self._budget.seconds_left() <= 0
        trials = 0 if is_over else self._dispatcher.room(self._oldest_open(), most)
        return min(trials + sum(len(job.queue) for job in self._jobs), most)

    def _fill(self, pool: Pool) -> None:
        while pool.idle():
            # The oldest job goes first, so that results arrive early and few trials are pending.
            job = next((job for job in self._jobs if job.queue), None)
            if job is not None:
                task = job.next_task()
                self._out[task] = job
                pool.submit(task)
                self._last_event = time.monotonic()
            elif not self._start_job():
                return

    def _take(self, ended: list[tuple[Task, Result]]) -> None:
        errors = []
        with uninterrupted():
            for task, result in ended:
                self._last_event = time.monotonic()
                if result.error and self._evaluator.raises:
                    errors.append(result.exception or RuntimeError(result.error))
                else:
                    self._out.pop(task).take(task, result)
        if errors:
            raise errors[0]

    def _seconds_to_stall(self) -> float:
        """Until a search with no result has heard nothing from its workers for a whole budget."""
        budget = self._budget
        guesses = self._resources.uses_processes and budget.trial_timeout is None
        is_waiting = self._out and not self._ledger.has_result and not self._has_made_way
        if budget.time_budget is None or not (guesses and is_waiting):
            return math.inf
        return self._last_event + max(budget.time_budget, LEAST_SECONDS) - time.monotonic()

    def _make_way(self, pool: Pool) -> None:
        """Let one more trial start, if need be in place of the newest, which is put back.

        This happens once, so a search whose trials are all slow still gets its result.
        """
        self._has_made_way, ledger, job = True, self._ledger, self._jobs[-1]
        has_next = ledger.waiting or ledger.begun < min(self.limit, ledger.space.size)
        # The other roles are the planner's, which cannot go on without them.
        if pool.idle() or not has_next or job.trials[0].role != Role.EXPLORE:
            return
        for task in [task for task, its_job in self._out.items() if its_job is job]:
            pool.abandon(task)
            del self._out[task]
        self._watchdog.record([job])
        self._jobs.remove(job)
        ledger.release(but=ledger.ours - {trial.number for trial in job.trials})

    def _commit_ended(self, on_end: OnEnd) -> None:
        for job in [job for job in self._jobs if job.endings is not None]:
            ended = self._ledger.finish(job.endings or [])
            self._jobs.remove(job)
            self.first_exception = self.first_exception or job.exception
            for trial in ended:
                self._note(trial, on_end)

    def _keep_finished(self) -> None:
        self._ledger.finish([trial for job in self._jobs for trial in job.endings or ()])

    def _note(self, trial: Trial, on_end: OnEnd) -> None:
        self._watchdog.observe(trial)
        if on_end(trial):
            self._halt = self._halt or "callback"
        # The start of a grid is one corner of it, and says little about the rest.
        whole = self._dispatcher.runs_whole and self._budget.seconds_left() > 0
        if not self._ledger.has_result and not whole and len(self._first_ended) < HOPELESS_FAILURES:
            self._first_ended.append(trial)
            if is_hopeless(self._first_ended, self._budget):
                self._halt = "failures"
