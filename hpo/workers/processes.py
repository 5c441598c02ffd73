"""Long-lived worker processes that can be killed one by one.

Each worker is a loky executor of its own, because in a shared executor one crash fails every
task. loky also sends lambdas and notebook classes, and needs no `__main__` guard.
"""

import os
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.externals.loky.backend.reduction import dumps

from hpo.workers import child
from hpo.workers.tasks import Result, Task

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    # joblib's count of cores, which n_jobs=-1 inside a trial follows.
    "LOKY_MAX_CPU_COUNT",
)
KEEP_SPARE_SECONDS = 300


class Spares:
    """Started workers, kept for the next search because their imports take seconds."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[ProcessPoolExecutor, tuple[int, threading.Timer]] = {}

    def take(self, threads: int) -> ProcessPoolExecutor | None:
        with self._lock:
            for executor, (its_threads, timer) in self._kept.items():
                if its_threads == threads:
                    timer.cancel()
                    del self._kept[executor]
                    return executor
        return None

    def keep(self, executor: ProcessPoolExecutor, threads: int) -> None:
        timer = threading.Timer(KEEP_SPARE_SECONDS, self._retire, [executor])
        timer.daemon = True
        with self._lock:
            self._kept[executor] = (threads, timer)
        timer.start()

    def _retire(self, executor: ProcessPoolExecutor) -> None:
        with self._lock:
            if self._kept.pop(executor, None):
                executor.shutdown(wait=False)


_spares = Spares()


class Worker:
    """Loading (a future but no task), busy (both) or idle (neither)."""

    def __init__(self, pickled: bytes, threads: int) -> None:
        spare = _spares.take(threads)
        self.reused = spare is not None
        self.executor = spare or ProcessPoolExecutor(
            max_workers=1,
            initializer=child.start,
            initargs=(os.getpid(),),
            env=dict.fromkeys(THREAD_VARIABLES, str(threads)),
        )
        self.task: Task | None = None
        self.started = 0.0
        self.future: Future[Any] | None = self.call(child.load, pickled, sys.path, os.getcwd())

    def call(self, *call: Any) -> Future[Any]:
        try:
            return self.executor.submit(*call)
        except BrokenProcessPool as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def seconds_left(self) -> float | None:
        if self.task is None or self.task.timeout is None:
            return None
        return max(self.started + self.task.timeout - time.monotonic(), 0)

    def kill(self) -> None:
        self.executor.shutdown(kill_workers=True)


class ProcessPool:
    def __init__(self, context: Any, size: int, threads: int) -> None:
        try:
            self._pickled = bytes(dumps(context))
        except Exception as error:
            raise ValueError(
                f"The objective, estimator or data cannot be sent to a worker process ({error}). "
                "Create such objects inside the function, or use n_jobs=1 without trial_timeout."
            ) from error
        self._threads = threads
        self._workers = [Worker(self._pickled, threads) for _ in range(size)]

    def idle(self) -> int:
        return sum(worker.future is None for worker in self._workers)

    def submit(self, task: Task) -> None:
        worker = next(worker for worker in self._workers if worker.future is None)
        worker.task, worker.started = task, time.monotonic()
        worker.future = worker.call(child.run, task)

    def collect(self, timeout: float | None) -> list[tuple[Task, Result]]:
        limits = [timeout, *(worker.seconds_left() for worker in self._workers)]
        futures = [worker.future for worker in self._workers if worker.future]
        wait(futures, min((s for s in limits if s is not None), default=None), FIRST_COMPLETED)
        ended = []
        for worker in list(self._workers):
            task, future = worker.task, worker.future
            if future is None or not (future.done() or worker.seconds_left() == 0):
                continue
            worker.task = worker.future = None
            if task is None:
                self._check_loaded(worker, future)
            else:
                ended.append((task, self._result(worker, future)))
        return ended

    def _check_loaded(self, worker: Worker, future: Future[None]) -> None:
        error = future.exception()
        if error is not None and worker.reused:
            self._replace(worker)
        elif error is not None:
            raise RuntimeError(
                f"A worker process could not load the objective, estimator or data: {error!r}. "
                "Use n_jobs=1 without trial_timeout to run in this process."
            ) from error

    def _result(self, worker: Worker, future: Future[Result]) -> Result:
        seconds = time.monotonic() - worker.started
        if not future.done():
            self._replace(worker)
            return Result.of_timeout(seconds)
        error = future.exception()
        if error is None:
            return future.result()
        if isinstance(error, BrokenProcessPool):
            self._replace(worker)
        return Result.of_error(error, seconds)

    def _replace(self, worker: Worker) -> None:
        worker.kill()
        self._workers[self._workers.index(worker)] = Worker(self._pickled, self._threads)

    def close(self) -> None:
        for worker in self._workers:
            if worker.future is None:
                worker.call(child.unload)
                _spares.keep(worker.executor, self._threads)
            else:
                worker.kill()
        self._workers = []
