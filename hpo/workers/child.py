"""What runs inside a worker process."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from joblib.externals.loky import process_executor
from joblib.externals.loky.backend.reduction import dumps

from hpo.workers.imports import uncollected
from hpo.workers.shared_memory import free_mappings
from hpo.workers.tasks import Result, Task, run_task

# Waits for the lifeline to close, and needs no GIL. It then kills each process that has inherited
# the marker, which /proc shows on Linux, and the worker's process group. It runs in the background
# of a shell that ends at once, so that it is no descendant of the worker and outlives them all.
GUARD = """exec 3<&0
(read _ <&3; kill -KILL $(grep -ls "$0" /proc/[0-9]*/environ | cut -d/ -f3) 0) 2>/dev/null &"""

_context: Any = None
_is_between_tasks = False


def start(lifeline: Connection, marker: str) -> None:
    """Only the parent holds the other end of the `lifeline`, which closes however it dies.

    `marker` is the name of an environment variable that no other worker has.
    """
    global _is_between_tasks
    _is_between_tasks = True
    # loky would replace a worker that grows by 300 MB, and the data would go with it.
    process_executor._USE_PSUTIL = False
    # When memory runs out, Linux should end a worker and not the search.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # The parent decides what Ctrl-C means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "win32":
        threading.Thread(target=lambda: (wait([lifeline]), os._exit(1)), daemon=True).start()
        return
    os.setsid()
    unmarked = {name: value for name, value in os.environ.items() if name != marker}
    subprocess.run(["/bin/sh", "-c", GUARD, marker], stdin=lifeline.fileno(), env=unmarked)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def load(opener: Callable[[], Any], path: list[str], directory: str) -> int:
    """Take a search's context. The caller's path may have changed since this worker started."""
    global _context
    sys.path[:] = path
    os.chdir(directory)
    # loky collects garbage every second, and the context brings the heavy imports.
    with uncollected():
        _context = opener()
    return os.getpid()


def unload() -> None:
    global _context
    _context = None
    gc.unfreeze()
    free_mappings()


def run(task: Task) -> Result:
    global _is_between_tasks
    _is_between_tasks = False
    try:
        return portable(run_task(task, _context))
    finally:
        _is_between_tasks = True


def check_may_start_workers() -> None:
    """Between tasks, only an import can start a search, and its workers would import it again."""
    if _is_between_tasks:
        raise RuntimeError(
            "A module that a worker has to import starts a search with workers of its own, and "
            "so on without end. Move that search into a function, or under "
            "`if __name__ == '__main__':`."
        )


def portable(result: Result) -> Result:
    """Drop an exception that would not survive the way back. Its text is kept."""
    if result.exception is not None:
        try:
            pickle.loads(dumps(result.exception))
        except Exception:
            result.exception = None
    return result
