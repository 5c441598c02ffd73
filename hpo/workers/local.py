"""Pools inside the caller's process."""

import math
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from hpo.workers.interrupts import interrupt_insists
from hpo.workers.tasks import Result, Task, run_task


class InlinePool:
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

    def cpu_seconds(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        self._task = None


class ThreadPool:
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

    def cpu_seconds(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        self._closed.set()
        self._executor.shutdown()
