"""Choose where tasks run, and the two pools that run them in the caller's process."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from hpo.workers.interrupts import interrupt_insists
from hpo.workers.tasks import Pool, Result, Task, run_task


@dataclass(frozen=True)
class Resources:
    """`isolate` forces processes; `releases_gil` allows threads; `executor` overrules both.

    The workers' native threads share `cores`, or by default all that are usable.
    """

    workers: int = 1
    isolate: bool = False
    releases_gil: bool = False
    executor: Any = None
    cores: int | None = None
    #: The most workers of a cluster that adapts its size, if that is known.
    most_workers: int = 0

    @classmethod
    def of_cluster(cls, executor: Any) -> "Resources":
        """A worker for each thread behind a Dask client or a scheduler's address."""
        from hpo.workers.dask import count_slots

        present, most = count_slots(executor)
        return cls(max(present, 1), executor=executor, most_workers=most)

    @property
    def full_size(self) -> int:
        """The count that fixes the order of trials, which an adaptive cluster's whims must not."""
        return self.most_workers or self.workers

    @property
    def runs_inline(self) -> bool:
        return self.workers == 1 and not self.isolate and self.executor is None

    @property
    def uses_processes(self) -> bool:
        """Then a task can be killed, and cannot crash the caller."""
        is_forced = self.isolate or self.executor is not None
        return is_forced or (self.workers > 1 and not self.releases_gil)

    @property
    def threads(self) -> int:
        """Native threads that each worker may use."""
        cores = self.cores or usable_cores()
        return max(cores // self.workers, 1) if self.executor is None else 1


def usable_cores() -> int:
    """Honours CPU affinity and container quotas, and is smaller inside our own workers."""
    from joblib import cpu_count

    return int(cpu_count())


def count_workers(n_jobs: int | None, threads_each: int = 1) -> int:
    """Read `n_jobs` as scikit-learn does: None is 1, -1 is every core, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a number of workers, or -1 for all cores; got {n_jobs!r}."
        )
    return int(n_jobs) if n_jobs > 0 else max((usable_cores() + 1 + n_jobs) // threads_each, 1)


def open_pool(context: Any, resources: Resources) -> Pool:
    if resources.runs_inline:
        return InlinePool(context)
    if not resources.uses_processes:
        return ThreadPool(context, resources.workers)
    from hpo.workers.processes import ProcessPool
    from hpo.workers.shared_memory import Payload

    if resources.executor is None:
        return ProcessPool(Payload.of(context), resources.workers, resources.threads)
    from hpo.workers.dask import DaskPool

    return DaskPool(Payload.of(context), resources.executor, resources.most_workers)


def run_tasks(pool: Pool, tasks: Iterable[Task]) -> Iterator[tuple[Task, Result]]:
    """Yield each task as it ends. The next is drawn only once a worker is free for it."""
    waiting, running = iter(tasks), 0
    while True:
        while pool.idle() and (task := next(waiting, None)):
            pool.submit(task)
            running += 1
        if pool.idle() and not running:
            return
        for ended in pool.collect(None):
            running -= 1
            yield ended


class InlinePool(Pool):
    """One task at a time on the caller's thread, where a debugger or profiler can see it."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._task: Task | None = None

    def idle(self) -> int:
        return int(self._task is None)

    def submit(self, task: Task) -> None:
        self._task = task

    def collect(self, timeout: float | None) -> list[tuple[Task, Result]]:
        if self._task is None or timeout == 0:
            return []
        task, self._task = self._task, None
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with interrupt_insists():
            return [(task, run_task(task, self._context, lambda: time.monotonic() > deadline))]

    def abandon(self, task: Task) -> None:
        self._task = None

    def close(self) -> None:
        self._task = None


class ThreadPool(Pool):
    """For libraries that release the GIL: no start-up cost and no copy of the data."""

    def __init__(self, context: Any, size: int) -> None:
        self._context = context
        self._size = size
        self._executor = ThreadPoolExecutor(size, thread_name_prefix="hpo")
        self._running: dict[Future[Result], Task] = {}
        self._closed = threading.Event()

    def idle(self) -> int:
        return self._size - len(self._running)

    def submit(self, task: Task) -> None:
        future = self._executor.submit(run_task, task, self._context, self._closed.is_set)
        self._running[future] = task

    def collect(self, timeout: float | None) -> list[tuple[Task, Result]]:
        done, _ = wait(self._running, timeout, FIRST_COMPLETED)
        return [(self._running.pop(future), future.result()) for future in done]

    def abandon(self, task: Task) -> None:
        self._running = {future: its for future, its in self._running.items() if its is not task}

    def close(self) -> None:
        self._closed.set()
        self._executor.shutdown()
