"""Trials in progress: their tasks go out and their results come in."""

import time
from collections import deque
from dataclasses import replace

from hpo.study.evaluator import Evaluation
from hpo.workers import Result, Task
from hpo_strategies import Trial


class Job:
    """Drives one evaluation. `endings` is set once it is over."""

    def __init__(self, trials: list[Trial], evaluation: Evaluation, timeout: float | None) -> None:
        self.trials = trials
        self.endings: list[Trial] | None = None
        self.exception: BaseException | None = None
        self.queue: deque[Task] = deque()
        self._evaluation = evaluation
        self._timeout = timeout
        self._cost = 0.0
        self._started: float | None = None
        self._results: dict[Task, Result | None] = {}
        self._missing = 0
        self._hand_out(next(evaluation))

    def seconds_running(self) -> float:
        """Since its first task was handed to a worker. Zero once it is over."""
        if self._started is None or self.endings is not None:
            return 0.0
        return time.monotonic() - self._started

    def next_task(self) -> Task:
        self._started = self._started or time.monotonic()
        task = self.queue.popleft()
        task.timeout = None if self._timeout is None else self._timeout - self._cost
        return task

    def take(self, task: Task, result: Result) -> None:
        if result.cancelled:
            self.queue.appendleft(task)
        else:
            self._record(task, result)
        is_late = self._timeout is not None and self._cost >= self._timeout
        while is_late and self.queue:
            self._record(self.queue.popleft(), Result.of_timeout(0))

    def _record(self, task: Task, result: Result) -> None:
        self._results[task] = result
        self._missing -= 1
        self._cost += result.seconds
        self.exception = self.exception or result.exception
        if self._missing == 0:
            self._advance()

    def _hand_out(self, tasks: list[Task]) -> None:
        self.queue.extend(tasks)
        self._results = dict.fromkeys(tasks)
        self._missing = len(tasks)

    def _advance(self) -> None:
        try:
            self._hand_out(self._evaluation.send([r for r in self._results.values() if r]))
        except StopIteration as end:
            cost = self._cost / len(self.trials)
            self.endings = [replace(trial, cost=cost) for trial in end.value]
