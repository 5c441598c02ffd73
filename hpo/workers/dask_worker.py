"""What runs on a Dask cluster.

Dask cannot stop a running task, and reruns one that crashes until it has killed four workers. So
each thread of a Dask worker hands its tasks to a process of ours.
"""

import asyncio
import pickle
import threading
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from hpo.workers.processes import ProcessPool, WorkerDied
from hpo.workers.shared_memory import Payload
from hpo.workers.tasks import Result, Task

LOOK_SECONDS = 1.0


class Delivery(WorkerPlugin):
    """A search's context, which the scheduler sends to every worker, present or future."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()
        self._idle: list[ProcessPool] = []
        self._ended = False

    def teardown(self, worker: Any) -> None:
        with self._lock:
            self._ended = True
            while self._idle:
                self._idle.pop().close()

    def run(self, task: Task) -> Result:
        with self._lock:
            pool = self._idle.pop() if self._idle else ProcessPool(self._payload, 1, 1)
        try:
            result = self._attempt(pool, task)
            # On a shared machine, a death is as likely to be a neighbour's doing.
            if isinstance(result.exception, WorkerDied):
                result = self._attempt(pool, task)
        except BaseException:
            pool.close()
            raise
        with self._lock:
            if result.cancelled or self._ended:
                pool.close()
            else:
                self._idle.append(pool)
        return result

    def _attempt(self, pool: ProcessPool, task: Task) -> Result:
        worker = get_worker()
        record = worker.state.tasks[worker.get_current_task()]
        while not self._ended and record.state != "cancelled":
            if pool.idle():
                pool.submit(task)
            for _, result in pool.collect(LOOK_SECONDS):
                return result
        return Result(cancelled=True)


class Cleanup(SchedulerPlugin):
    """Takes the delivery off the cluster if the search is killed before it can."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self._client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.remove_plugin(self.name)
            self._removal = asyncio.create_task(scheduler.unregister_worker_plugin(None, self.name))


def run(delivery: str, pickled_task: bytes) -> Result:
    plugin: Any = get_worker().plugins.get(delivery)
    return Result(cancelled=True) if plugin is None else plugin.run(pickle.loads(pickled_task))
