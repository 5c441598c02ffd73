"""A pool with a slot for each thread of a Dask cluster."""

import queue
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from joblib.externals.loky.backend.reduction import dumps

from hpo.workers.shared_memory import Payload
from hpo.workers.tasks import Result, Task

try:
    from distributed import Client, Future, KilledWorker

    from hpo.workers import dask_worker
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("executor= needs Dask: pip install dask distributed") from error

RECOUNT_SECONDS = 1.0
CONNECT_SECONDS = 10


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


def count_slots(executor: Any) -> int:
    with connected(executor) as client:
        slots = sum(client.nthreads().values())
    if not slots:
        warnings.warn(
            "The Dask cluster has no workers yet, so the search plans for one. Call "
            "client.wait_for_workers(n) first.",
            stacklevel=4,
        )
    return max(slots, 1)


class DaskPool:
    """Dask itself reruns the tasks of a worker that dies."""

    def __init__(self, payload: Payload, executor: Any) -> None:
        self._name = f"hpo-{uuid.uuid4().hex}"
        self._running: dict[Future, Task] = {}
        self._done: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._slots, self._counted = 1, -RECOUNT_SECONDS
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
        future = self._client.submit(dask_worker.run, self._name, bytes(dumps(task)), pure=False)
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

    def abandon(self, task: Task) -> None:
        for future in [future for future, its in self._running.items() if its is task]:
            del self._running[future]
            future.release()

    def close(self) -> None:
        for task in list(self._running.values()):
            self.abandon(task)
        self._cleanup.close()

    def _recount(self) -> None:
        self._check_connection()
        had_slots, self._slots = self._slots, sum(self._client.nthreads().values())
        self._counted = time.monotonic()
        if had_slots and not self._slots:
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
