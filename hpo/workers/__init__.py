"""Run opaque callables in this process, on threads, in worker processes or on Dask."""

from hpo.workers.interrupts import interrupt_insists, uninterrupted
from hpo.workers.pools import Resources, count_workers, open_pool, run_tasks, usable_cores
from hpo.workers.tasks import (
    Cancelled,
    Pool,
    Result,
    Task,
    check_cancelled,
    describe_error,
    task_notes,
)

__all__ = [
    "Cancelled",
    "Pool",
    "Resources",
    "Result",
    "Task",
    "check_cancelled",
    "count_workers",
    "describe_error",
    "interrupt_insists",
    "open_pool",
    "run_tasks",
    "task_notes",
    "uninterrupted",
    "usable_cores",
]
