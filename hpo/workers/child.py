"""What runs inside a worker process."""

import os
import pickle
import signal
import sys
import threading
import time
from typing import Any

from joblib.externals.loky import process_executor
from joblib.externals.loky.backend.reduction import dumps

from hpo.workers.tasks import Result, Task, run_task

_context: Any = None


def start(parent: int) -> None:
    # Ctrl-C reaches the whole process group. The parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky would replace a worker that grows by 300 MB, and the data would go with it.
    process_executor._USE_PSUTIL = False
    threading.Thread(target=_follow_parent, args=(parent,), daemon=True).start()


def _follow_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def load(pickled: bytes, path: list[str], directory: str) -> None:
    """Take a search's context. The caller's path may have changed since this worker started."""
    global _context
    sys.path[:] = path
    os.chdir(directory)
    _context = pickle.loads(pickled)


def unload() -> None:
    global _context
    _context = None


def run(task: Task) -> Result:
    return portable(run_task(task, _context))


def portable(result: Result) -> Result:
    """Drop an exception that would not survive the way back. Its text is kept."""
    if result.exception is not None:
        try:
            pickle.loads(dumps(result.exception))
        except Exception:
            result.exception = None
    return result
