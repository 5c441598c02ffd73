"""Run opaque callables in this process, on threads or in worker processes."""

from hpo.workers.pools import Resources, count_workers, open_pool, usable_cores
from hpo.workers.tasks import Cancelled, Pool, Result, Task, check_cancelled, describe_error

__all__ = [
    "Cancelled",
    "Pool",
    "Resources",
    "Result",
    "Task",
    "check_cancelled",
    "count_workers",
    "describe_error",
    "open_pool",
    "usable_cores",
]
