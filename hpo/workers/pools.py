"""Choose where tasks run."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from hpo.workers.local import InlinePool, ThreadPool
from hpo.workers.tasks import Pool


@dataclass(frozen=True)
class Resources:
    """`isolate` forces processes; `releases_gil` allows threads; `executor` overrules both."""

    workers: int = 1
    isolate: bool = False
    releases_gil: bool = False
    executor: Any = None

    @classmethod
    def of_cluster(cls, executor: Any) -> "Resources":
        """A worker for each thread behind a Dask client or a scheduler's address."""
        from hpo.workers.cluster import count_slots

        return cls(count_slots(executor), executor=executor)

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
        return max(usable_cores() // self.workers, 1) if self.executor is None else 1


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
    from hpo.workers.parcel import Parcel
    from hpo.workers.processes import ProcessPool

    if resources.executor is None:
        return ProcessPool(Parcel.of(context), resources.workers, resources.threads)
    from hpo.workers.cluster import ClusterPool

    return ClusterPool(Parcel.of(context), resources.executor)
