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

from hpo.workers.parcel import free_mappings
from hpo.workers.tasks import Result, Task, run_task

_context: Any = None
_guard: Any = None
_is_between_tasks = False


def start(lifeline: Connection) -> None:
    """Only the parent holds the other end of the `lifeline`, which closes however it dies."""
    global _guard, _is_between_tasks
    _is_between_tasks = True
    # loky would replace a worker that grows by 300 MB, and the data would go with it.
    process_executor._USE_PSUTIL = False
    # It then collects garbage after tasks, which need not walk through the imports each time.
    gc.freeze()
    # When memory runs out, Linux should end a worker and not the search.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # The parent decides what Ctrl-C means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "win32":
        threading.Thread(target=lambda: (wait([lifeline]), os._exit(1)), daemon=True).start()
        return
    # The guard needs no GIL, and ends our whole process group: whatever trials have started.
    os.setsid()
    _guard = subprocess.Popen(["/bin/sh", "-c", "read _; kill -KILL 0"], stdin=lifeline.fileno())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def load(opener: Callable[[], Any], path: list[str], directory: str) -> int:
    """Take a search's context. The caller's path may have changed since this worker started."""
    global _context
    sys.path[:] = path
    os.chdir(directory)
    _context = opener()
    return os.getpid()


def unload() -> None:
    global _context
    _context = None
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
