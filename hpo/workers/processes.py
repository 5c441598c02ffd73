"""Long-lived worker processes, in which a crash or a time-out costs one task.

Each is a loky executor of its own, because in a shared executor one crash fails every task. loky
also sends lambdas and notebook classes, and needs no `__main__` guard.
"""

import math
import os
import re
import signal
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from multiprocessing import Pipe, current_process, resource_tracker
from multiprocessing.util import Finalize
from typing import Any

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from hpo.workers import child
from hpo.workers.interrupts import uninterrupted
from hpo.workers.shared_memory import Payload
from hpo.workers.tasks import Pool, Result, Task

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    # joblib's count of cores, which n_jobs=-1 inside a trial follows.
    "LOKY_MAX_CPU_COUNT",
)
KEEP_SPARE_SECONDS = 300
HANDOVER_SECONDS = 1.0
PULSE_SECONDS = 1.0
# File descriptors that must be free to start a worker, and that we try to leave to the caller.
LEAST_FREE_DESCRIPTORS, SPARE_DESCRIPTORS = 32, 256


class WorkerDied(RuntimeError):
    """The process that ran a task ended without an answer."""


class Worker:
    """Loading (a future but no task), busy (both) or idle (neither)."""

    def __init__(self, payload: Payload, threads: int, last_try: bool = False) -> None:
        self.process = (None if last_try else spares.take(threads)) or WorkerProcess(threads)
        self.last_try = last_try
        self.task: Task | None = None
        self.started = 0.0
        self.future: Future[Any] | None
        # The first try may have failed for want of access to the shared arrays.
        opener = payload.opener(shared=not last_try)
        self.future = self.process.call(child.load, opener, sys.path, os.getcwd())

    def seconds_left(self) -> float:
        if self.task is None or self.task.timeout is None:
            return math.inf
        return max(self.started + self.task.timeout - time.monotonic(), 0)


class ProcessPool(Pool):
    def __init__(self, payload: Payload, size: int, threads: int) -> None:
        child.check_may_start_workers()
        self._payload: Payload | None = payload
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

    def close(self) -> None:
        with uninterrupted():
            for worker in self._workers:
                if worker.future is None:
                    spares.keep(worker.process)
                else:
                    worker.process.kill()
            # A notebook keeps the traceback of a Ctrl-C, and with it this pool.
            self._workers, self._payload = [], None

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
        assert self._payload is not None
        with uninterrupted():
            self._workers.append(Worker(self._payload, self._threads, last_try))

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


class WorkerProcess:
    """A process that can be killed with all that it has started."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.pid: int | None = None
        # Daemons, such as Dask's workers, may have no children for fear of orphans. We leave none.
        current_process().daemon = False
        _make_room_for_descriptors()
        marker = f"HPO_WORKER_{uuid.uuid4().hex}"
        its_end, self._lifeline = Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            initializer=child.start,
            initargs=(its_end, marker),
            env=dict.fromkeys(THREAD_VARIABLES, str(threads)) | {marker: "1"},
        )
        with _children_start_deaf():
            self.call(child.unload)

    def call(self, *call: Any) -> Future[Any]:
        try:
            self._latest: Future[Any] = self._executor.submit(*call)
        except BrokenProcessPool as error:
            self._latest = Future()
            self._latest.set_exception(error)
        return self._latest

    def has_died(self) -> bool:
        try:
            return psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def cut_lifeline(self) -> None:
        self._lifeline.close()

    def kill(self) -> None:
        # loky's thread dies of a KeyError if it is shut down with a call that it has yet to take.
        deadline = time.monotonic() + HANDOVER_SECONDS
        while not (self._latest.running() or self._latest.done()) and time.monotonic() < deadline:
            time.sleep(0.001)
        self._executor.shutdown(kill_workers=True)
        # loky has killed the descendants. The guard finds those whose parent had already ended.
        self.cut_lifeline()


def _make_room_for_descriptors() -> None:
    """A worker takes about ten, or more on macOS, where the soft limit is 256."""
    if sys.platform == "win32":
        return
    import resource

    used = psutil.Process().num_fds()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    ceiling = math.inf if hard == resource.RLIM_INFINITY else hard
    if used + LEAST_FREE_DESCRIPTORS > ceiling:
        raise ValueError(
            f"Another worker process would exceed the limit of {hard} open files. Lower n_jobs, "
            "or raise the limit (ulimit -n)."
        )
    if soft != resource.RLIM_INFINITY and soft < used + SPARE_DESCRIPTORS:
        with suppress(ValueError, OSError):
            wanted = int(min(used + SPARE_DESCRIPTORS, ceiling))
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def _children_start_deaf() -> Iterator[None]:
    """A worker that heard Ctrl-C during its imports would print a traceback of its own."""
    if sys.platform == "win32":
        yield
        return
    # Starting the tracker unblocks the signal.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Spares:
    """Started processes, kept for the next search because their imports take seconds."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[WorkerProcess, tuple[threading.Timer, Finalize]] = {}

    def take(self, threads: int) -> WorkerProcess | None:
        with self._lock:
            process = next((kept for kept in self._kept if kept.threads == threads), None)
        return process if process is not None and self._remove(process) else None

    def keep(self, process: WorkerProcess) -> None:
        process.call(child.unload)
        timer = threading.Timer(KEEP_SPARE_SECONDS, self._retire, [process])
        timer.daemon = True
        with self._lock:
            # A child of multiprocessing waits for its own children as it exits.
            self._kept[process] = timer, Finalize(None, self._retire, (process,), exitpriority=30)
        timer.start()

    def forget(self) -> None:
        """A forked copy of this process can neither use the spares nor keep them alive."""
        for process in self._kept:
            process.cut_lifeline()
        self._lock, self._kept = threading.Lock(), {}

    def _retire(self, process: WorkerProcess) -> None:
        if self._remove(process):
            process.kill()

    def _remove(self, process: WorkerProcess) -> bool:
        with self._lock:
            retirements = self._kept.pop(process, ())
        for retirement in retirements:
            retirement.cancel()
        return bool(retirements)


spares = Spares()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=spares.forget)
