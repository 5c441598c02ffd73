"""CPU time and peak memory of one side of a row. It needs Linux."""

import ctypes
import gc
import json
import os
import pickle
import re
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments.timings.rows import Pair, Work

# Runs are repeated until they have taken this long, and the fastest counts.
SECONDS, MOST_RUNS = 0.1, 30
LONG_SECONDS = 1.0
# A new process inherits its parent's peak size, so a small one has to stand between. As a
# subreaper (option 36), it is also charged for the helpers that outlive the command.
LAUNCHER = """
import contextlib, ctypes, os, resource, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
status = os.spawnv(os.P_WAIT, sys.executable, [sys.executable, *sys.argv[1:]])
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n[{usage.ru_utime + usage.ru_stime}, {usage.ru_maxrss / 1024}]")
sys.exit(bool(status))
"""


def forked(function: Callable[[], Any]) -> Any:
    """Call it in a copy of this process: the imports are done, and nothing is left behind."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with open(writing, "wb") as pipe:
                pickle.dump(function(), pipe)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    if os.waitpid(child, 0)[1]:
        raise ChildProcessError
    return pickle.loads(answer)


def measure(pair: Pair, work: Work) -> dict[str, Any]:
    run = _in_a_process if isinstance(work, list) else _here
    result, first, memory = run(work)
    record: dict[str, Any] = {"mib": round(memory, 1)}
    if pair.same:
        record["same"] = _sketch(pair.same(result))
    if pair.loss:
        record["loss"] = float(pair.loss(result))
    del result
    # The first run pays for touching what the fork shares, so all but long ones get a second.
    times = [first]
    while len(times) < MOST_RUNS and (sum(times[1:]) < SECONDS and first < LONG_SECONDS):
        times.append(run(work)[1])
    return record | {"seconds": float(f"{min(times):.4g}"), "runs": len(times)}


def _here(work: Any) -> tuple[Any, float, float]:
    if isinstance(work, tuple):
        work = partial(work[1], work[0]())
    gc.collect()
    # Freed memory goes back to the system, and the peak starts again from the present size.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _peak(), time.process_time()
    result = work()
    return result, time.process_time() - start, max(_peak() - before, 0)


def _peak() -> float:
    """In MiB, without the libraries' code, which a forked process maps in anew."""
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
    return (int(sizes["VmHWM"]) - int(sizes["RssFile"])) / 1024


def _in_a_process(arguments: Any) -> tuple[str, float, float]:
    command = [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    printed, _, figures = done.stdout.rstrip().rpartition("\n")
    return printed, *json.loads(figures)


def _sketch(values: Any) -> list[float]:
    """Three numbers that change if any value, or their order, does."""
    values = np.nan_to_num(np.asarray(values, dtype=float).ravel(), nan=-1)
    weights = np.random.default_rng(0).uniform(0, 2, len(values))
    return [len(values), float(np.abs(values).mean()), float(np.mean(np.abs(values) * weights))]
