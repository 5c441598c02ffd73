"""A pool of worker processes, in which a crash or a time-out costs one task."""

import math
import os
import re
import sys
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from joblib.externals.loky import BrokenProcessPool

from hpo.workers import child
from hpo.workers.interrupts import uninterrupted
from hpo.workers.parcel import Parcel
from hpo.workers.process import Process, cpu_seconds_from, spares
from hpo.workers.tasks import Result, Task

PULSE_SECONDS = 1.0


class WorkerDied(RuntimeError):
    """The process that ran a task ended without an answer."""


class Worker:
    """Loading (a future but no task), busy (both) or idle (neither)."""

    def __init__(self, parcel: Parcel, threads: int, last_try: bool = False) -> None:
        self.process = (None if last_try else spares.take(threads)) or Process(threads)
        self.last_try = last_try
        self.task: Task | None = None
        self.started = 0.0
        self.future: Future[Any] | None
        # The first try may have failed for want of access to the shared arrays.
        opener = parcel.opener(shared=not last_try)
        self.future = self.process.call(child.load, opener, sys.path, os.getcwd())

    def seconds_left(self) -> float:
        if self.task is None or self.task.timeout is None:
            return math.inf
        return max(self.started + self.task.timeout - time.monotonic(), 0)


class ProcessPool:
    def __init__(self, parcel: Parcel, size: int, threads: int) -> None:
        child.check_may_start_workers()
        self._parcel: Parcel | None = parcel
        self._threads = threads
        self._workers: list[Worker] = []
        self._unstarted: list[Task] = []
        try:
            for _ in range(size):
                self._add_worker()
        except BaseException:
            self.close()
            raise

    def idle(self) -> int:
        return sum(worker.future is None for worker in self._workers)

    def submit(self, task: Task) -> None:
        worker = next(worker for worker in self._workers if worker.future is None)
        if worker.process.has_died():
            # It died while idle, so the task is not to blame.
            self._replace(worker)
            self._unstarted.append(task)
            return
        with uninterrupted():
            worker.task, worker.started = task, time.monotonic()
            worker.future = worker.process.call(child.run, task)

    def collect(self, timeout: float | None) -> list[tuple[Task, Result]]:
        limits = [PULSE_SECONDS, *(worker.seconds_left() for worker in self._workers)]
        limits += [] if timeout is None else [timeout]
        futures = [worker.future for worker in self._workers if worker.future]
        done, _ = wait(futures, min(limits), FIRST_COMPLETED)
        ended = []
        for worker in list(self._workers):
            task, future = worker.task, worker.future
            if future is None:
                continue
            if task is None and future.done():
                self._finish_loading(worker, future)
            elif task is not None and (future.done() or worker.seconds_left() == 0):
                ended.append((task, self._result(worker, future)))
            elif future not in done and self._died_unnoticed(worker):
                worker.process.cut_lifeline()
        while self._unstarted and self.idle():
            self.submit(self._unstarted.pop())
        return ended

    def abandon(self, task: Task) -> None:
        self._unstarted = [other for other in self._unstarted if other is not task]
        for worker in [worker for worker in self._workers if worker.task is task]:
            self._replace(worker)

    def cpu_seconds(self) -> dict[str, float]:
        pids = [worker.process.pid for worker in self._workers if worker.process.pid]
        return {name: used for pid in pids for name, used in cpu_seconds_from(pid).items()}

    def close(self) -> None:
        with uninterrupted():
            for worker in self._workers:
                if worker.future is None:
                    spares.keep(worker.process)
                else:
                    worker.process.kill()
            # A notebook keeps the traceback of a Ctrl-C, and with it this pool.
            self._workers, self._parcel = [], None

    def _died_unnoticed(self, worker: Worker) -> bool:
        """loky waits for a pipe to close, which a trial's own child processes can keep open."""
        is_slow = time.monotonic() - worker.started > PULSE_SECONDS
        return worker.task is not None and is_slow and worker.process.has_died()

    def _finish_loading(self, worker: Worker, future: Future[int]) -> None:
        error = future.exception()
        if error is None:
            worker.process.pid, worker.future = future.result(), None
        elif not worker.last_try:
            self._replace(worker, last_try=True)
        else:
            raise RuntimeError(
                "A worker process could not load the objective, estimator or data: "
                f"{_explained(error)!r}. Use n_jobs=1 without trial_timeout to run in this process."
            ) from error

    def _result(self, worker: Worker, future: Future[Result]) -> Result:
        seconds = time.monotonic() - worker.started
        if not future.done():
            self._replace(worker)
            return Result.of_timeout(seconds)
        error = future.exception()
        if isinstance(error, BrokenProcessPool):
            self._replace(worker)
        worker.task = worker.future = None
        return future.result() if error is None else Result.of_error(_explained(error), seconds)

    def _add_worker(self, last_try: bool = False) -> None:
        assert self._parcel is not None
        with uninterrupted():
            self._workers.append(Worker(self._parcel, self._threads, last_try))

    def _replace(self, worker: Worker, last_try: bool = False) -> None:
        with uninterrupted():
            worker.process.kill()
            self._workers.remove(worker)
        self._add_worker(last_try)


def _explained(error: BaseException) -> BaseException:
    """loky's message for a death is long, and has the cause in the middle."""
    if type(error).__name__ != "TerminatedWorkerError":
        return error
    match re.findall(r"\{(\w+)\((-?\d+)\)", str(error)):
        case [("SIGKILL", _)]:
            cause = "was killed (SIGKILL), which usually means that memory ran out"
        case [(name, code)] if int(code) < 0:
            cause = f"crashed with {name}"
        case [(_, code)]:
            cause = f"ended with exit code {code}"
        case _:
            cause = "ended"
    return WorkerDied(f"The worker process {cause}.")
