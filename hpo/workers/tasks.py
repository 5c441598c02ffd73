"""A unit of work, its result, and what every pool of workers offers."""

import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Protocol

from hpo.workers.interrupts import came_from_signal

_should_stop: ContextVar[Callable[[], bool]] = ContextVar("should_stop", default=lambda: False)
_notes: ContextVar[list[Any]] = ContextVar("notes")


class Cancelled(BaseException):
    """The search no longer wants this task. Not an Exception, so never taken for a failure."""


@dataclass(eq=False)
class Task:
    """`function(context, *args)`, where the context reaches each worker only once."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    timeout: float | None = None


@dataclass
class Result:
    value: Any = None
    seconds: float = 0.0
    error: str | None = None
    exception: BaseException | None = None
    cancelled: bool = False
    notes: list[Any] = field(default_factory=list)

    @classmethod
    def of_error(cls, exception: BaseException, seconds: float = 0.0) -> "Result":
        return cls(seconds=seconds, error=describe_error(exception), exception=exception)

    @classmethod
    def of_timeout(cls, seconds: float) -> "Result":
        return cls.of_error(TimeoutError("The trial ran longer than trial_timeout."), seconds)


class Pool(Protocol):
    def idle(self) -> int:
        """How many tasks could start now."""

    def submit(self, task: Task) -> None: ...

    def collect(self, timeout: float | None) -> list[tuple[Task, Result]]:
        """Wait until a task ends, a worker becomes ready or the time is up."""

    def resize(self, backlog: Callable[[int], int]) -> None:
        """For a pool that can grow. `backlog(most)` counts the tasks that lack only a worker."""
        return

    def abandon(self, task: Task) -> None:
        """Give up a task. Only a process is stopped, and so freed for another."""

    def close(self) -> None:
        """Abandon whatever still runs."""


def check_cancelled() -> None:
    """Long tasks call this often, because only a process can be stopped from outside."""
    if _should_stop.get()():
        raise Cancelled


def task_notes() -> list[Any]:
    """What the running task appends here is in its result, even if it goes on to raise."""
    return _notes.get()


def describe_error(exception: BaseException) -> str:
    """The cause on the first line, then the traceback without our own frames."""
    text = str(exception)
    if isinstance(exception, SystemExit):
        text = f"The trial called sys.exit({exception.code!r})."
    elif isinstance(exception, MemoryError):
        text = text or "The trial ran out of memory."
    cause = f"{type(exception).__name__}: {text}"
    steps = (step for step in traceback.walk_tb(exception.__traceback__) if not _is_ours(step[0]))
    frames = "".join(traceback.StackSummary.extract(steps).format())
    return f"{cause}\n{frames}".rstrip()


def _is_ours(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("hpo", "hpo_spaces", "hpo_strategies")


def _from_callers_code(exception: BaseException) -> BaseException:
    """The exception without our frames at its start. If all are ours, they may show a bug."""
    step = exception.__traceback__
    while step is not None and _is_ours(step.tb_frame):
        step = step.tb_next
    return exception.with_traceback(step or exception.__traceback__)


def run_task(task: Task, context: Any, should_stop: Callable[[], bool] = lambda: False) -> Result:
    notes: list[Any] = []
    stop_token, notes_token = _should_stop.set(should_stop), _notes.set(notes)
    try:
        result = _call(task, context)
    finally:
        _should_stop.reset(stop_token)
        _notes.reset(notes_token)
    result.notes = notes
    return result


def _call(task: Task, context: Any) -> Result:
    start = time.perf_counter()
    try:
        return Result(task.function(context, *task.args), time.perf_counter() - start)
    except Cancelled:
        return Result(cancelled=True)
    except (Exception, SystemExit) as exception:
        if isinstance(exception, SystemExit) and came_from_signal(exception):
            raise
        if isinstance(exception, MemoryError):
            # The traceback would keep what filled the memory.
            traceback.clear_frames(exception.__traceback__)
        return Result.of_error(_from_callers_code(exception), time.perf_counter() - start)
