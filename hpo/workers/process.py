"""One long-lived worker process, which can be killed with all that it has started.

Each is a loky executor of its own, because in a shared executor one crash fails every task. loky
also sends lambdas and notebook classes, and needs no `__main__` guard.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from multiprocessing import Pipe, current_process, resource_tracker
from multiprocessing.util import Finalize
from typing import Any

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from hpo.workers import child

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


class Process:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.pid: int | None = None
        # Daemons, such as Dask's workers, may have no children for fear of orphans. We leave none.
        current_process().daemon = False
        its_end, self._lifeline = Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            initializer=child.start,
            initargs=(its_end,),
            env=dict.fromkeys(THREAD_VARIABLES, str(threads)),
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
        self.cut_lifeline()
        # loky kills descendants, the guard among them, but misses those whose parent has ended.
        if self.pid is not None and sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)


def cpu_seconds_from(pid: int) -> dict[str, float]:
    """For a process and each descendant, by id. Each one's includes that of its ended children."""
    used = {}
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                used[str(process.pid)] = sum(process.cpu_times()[:4])
    return used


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
        self._kept: dict[Process, tuple[threading.Timer, Finalize]] = {}

    def take(self, threads: int) -> Process | None:
        with self._lock:
            process = next((kept for kept in self._kept if kept.threads == threads), None)
        return process if process is not None and self._remove(process) else None

    def keep(self, process: Process) -> None:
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

    def _retire(self, process: Process) -> None:
        if self._remove(process):
            process.kill()

    def _remove(self, process: Process) -> bool:
        with self._lock:
            retirements = self._kept.pop(process, ())
        for retirement in retirements:
            retirement.cancel()
        return bool(retirements)


spares = Spares()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=spares.forget)
