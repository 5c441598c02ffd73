"""A pool with a slot for each thread of a Dask cluster."""

import math
import queue
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from joblib.externals.loky.backend.reduction import dumps

from hpo.workers.shared_memory import Payload
from hpo.workers.tasks import Pool, Result, Task

try:
    from dask.system import CPU_COUNT
    from distributed import Client, Future, KilledWorker

    from hpo.workers import dask_worker
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("executor= needs Dask: pip install dask distributed") from error

RECOUNT_SECONDS = 1.0
CONNECT_SECONDS = 10
# The most that is asked of a cluster whose maximum is not known. One coordinator feeds few more.
MOST_SLOTS = 256


@contextmanager
def connected(executor: Any) -> Iterator[Client]:
    """The caller's own client, or one of ours for a scheduler's address."""
    if isinstance(executor, Client):
        if executor.status != "running":
            raise ValueError(f"The Dask client is {executor.status}. Pass a running one.")
        yield executor
        return
    if not isinstance(executor, str):
        raise TypeError(
            "executor takes a Dask client, or a scheduler's address such as 'tcp://host:8786'; "
            f"got a {type(executor).__name__}. For workers on this machine, use n_jobs."
        )
    try:
        client = Client(executor, set_as_default=False, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {executor} ({error}). Check the address, which "
            "`dask scheduler` prints as it starts."
        ) from error
    with client:
        yield client


def count_slots(executor: Any) -> tuple[int, int]:
    """The present ones, and the most that the cluster will adapt to, or 0 if that is unknown."""
    with connected(executor) as client:
        threads = list(client.nthreads().values())
        most = _most_slots(client.cluster, threads)
    if most == math.inf or not (threads or most):
        warnings.warn(
            f"The Dask cluster has {'no maximum' if most else 'no workers yet'}, so the search "
            f"plans for a size of {max(sum(threads), 1)}, and with a seed it cannot use many more "
            "slots. Call client.wait_for_workers(n) first, or cluster.adapt(maximum=n) and pass "
            "Client(cluster).",
            stacklevel=4,
        )
    return sum(threads), 0 if most == math.inf else int(most)


def _most_slots(cluster: Any, threads: list[int]) -> float:
    # Dask has no public way to ask for either, and other kinds of cluster may have neither.
    adaptive: Any = getattr(cluster, "_adaptive", None)
    if getattr(adaptive, "periodic_callback", None) is None:
        return 0
    with suppress(Exception):
        threads = threads or [cluster._threads_per_worker() or CPU_COUNT]
    return adaptive.maximum * max(threads, default=1)


def _new_key() -> str:
    """Dask takes tasks whose keys begin alike to be of like duration."""
    return f"hpo-{uuid.uuid4().hex}"


class DaskPool(Pool):
    """Dask itself reruns the tasks of a worker that dies.

    An adaptive cluster sizes itself by the tasks that its scheduler holds. But a trial that waited
    there would have been proposed without the latest results. So the work to come is shown by
    stand-ins, which need a resource that no worker has and never run.
    """

    def __init__(self, payload: Payload, executor: Any, most_slots: int = 0) -> None:
        self._name = f"hpo-{uuid.uuid4().hex}"
        self._running: dict[Future, Task] = {}
        self._done: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._slots, self._counted, self._resized = 0, -math.inf, -math.inf
        self._most_slots = most_slots
        self._stand_ins: list[Future] = []
        with ExitStack() as cleanup:
            self._client = client = cleanup.enter_context(connected(executor))
            cleanup.callback(self._withdraw)
            try:
                client.register_plugin(dask_worker.Cleanup(self._name, client.id))
                client.register_plugin(dask_worker.Delivery(payload), name=self._name)
            except Exception as error:
                raise RuntimeError(
                    f"The Dask cluster could not take the search ({error!r}). Install this "
                    "version of hpo for its scheduler and all of its workers."
                ) from error
            self._cleanup = cleanup.pop_all()

    def idle(self) -> int:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._recount()
        # A task that waits on the scheduler is what makes an adaptive cluster start a worker.
        return max(max(self._slots, 1) - len(self._running), 0)

    def submit(self, task: Task) -> None:
        # As bytes, since Dask would look through the parameters for its own kinds of object.
        future = self._client.submit(
            dask_worker.run, self._name, bytes(dumps(task)), key=_new_key()
        )
        self._running[future] = task
        future.add_done_callback(self._done.put)

    def collect(self, timeout: float | None) -> list[tuple[Task, Result]]:
        seconds = RECOUNT_SECONDS if timeout is None else min(timeout, RECOUNT_SECONDS)
        done = []
        with suppress(queue.Empty):
            done.append(self._done.get(timeout=seconds))
            while True:
                done.append(self._done.get_nowait())
        return [(self._running.pop(f), self._result(f)) for f in done if f in self._running]

    def resize(self, backlog: Callable[[int], int]) -> None:
        if time.monotonic() - self._resized < RECOUNT_SECONDS:
            return
        self._resized = time.monotonic()
        # Dask divides the waiting work by a target time, so short tasks need more stand-ins.
        most = MOST_SLOTS + self._most_slots - len(self._running)
        self._keep_stand_ins(backlog(most) if most > 0 and not self.idle() else 0)

    def _keep_stand_ins(self, count: int) -> None:
        while len(self._stand_ins) > count:
            self._stand_ins.pop().release()
        if keys := [_new_key() for _ in range(count - len(self._stand_ins))]:
            self._stand_ins += self._client.map(
                int, range(len(keys)), key=keys, resources={self._name: 1}
            )

    def abandon(self, task: Task) -> None:
        for future in [future for future, its in self._running.items() if its is task]:
            del self._running[future]
            future.release()

    def close(self) -> None:
        for task in list(self._running.values()):
            self.abandon(task)
        self._keep_stand_ins(0)
        self._cleanup.close()

    def _recount(self) -> None:
        self._check_connection()
        had_slots, self._slots = self._slots, sum(self._client.nthreads().values())
        self._counted = time.monotonic()
        if had_slots and not self._slots and not self._most_slots:
            # With the time in it, a second loss is not hidden as a repeat.
            warnings.warn(
                f"The Dask cluster has no workers left ({time.strftime('%X')}), so the search "
                "waits for one. Start a worker, or press Ctrl-C: finished trials are kept.",
                stacklevel=1,
            )

    def _result(self, future: Future) -> Result:
        try:
            if not future.cancelled():
                return future.result(timeout=CONNECT_SECONDS)
        except KilledWorker as error:
            return Result.of_error(error.with_traceback(None))
        except TimeoutError:
            # Its worker died before handing the result over.
            pass
        finally:
            future.release()
        self._check_connection()
        return Result(cancelled=True)

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise ConnectionError(
                "The Dask scheduler is gone. With a store, run the search again to resume it."
            )

    def _withdraw(self) -> None:
        # A scheduler that is gone, or that never got them, has nothing to let go of.
        if self._client.status == "running":
            with suppress(Exception):
                self._client.unregister_scheduler_plugin(self._name)
                self._client.unregister_worker_plugin(self._name)
