"""Stop one script again and again at random moments, and count what was lost or repeated.

python -m experiments.kills
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import psutil

import hpo
from experiments import records

PATH = records.RESULTS / "kills.jsonl"
SCRIPT = """
import sys, time, hpo

def objective(params):
    with open("log", "a") as log:
        print(params["x"], file=log)
    time.sleep(0.02)
    return params["x"]

search, space = hpo.minimize, {"x": hpo.Float(0, 1)}
print(flush=True)
search(objective, space, strategy="random", random_state=0, store="runs.db",
       n_jobs=int(sys.argv[1]), n_trials=int(sys.argv[2]))
"""


def launch(folder: Path, n_jobs: int, n_trials: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", SCRIPT, str(n_jobs), str(n_trials)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes)


def started(folder: Path) -> list[str]:
    return (folder / "log").read_text().split()


def finished(folder: Path) -> set[str]:
    trials = hpo.load_study(folder / "runs.db").trials
    return {str(trial.value) for trial in trials if trial.state == "complete"}


def seconds_to_first_trial(folder: Path, search: subprocess.Popen[bytes]) -> float:
    begun, start = len(started(folder)), time.monotonic()
    while len(started(folder)) == begun and search.poll() is None:
        time.sleep(0.01)
    return time.monotonic() - start


def measure(stop: signal.Signals, n_jobs: int, times: int) -> dict[str, Any]:
    """Every fifth stop comes while the store opens or the workers start."""
    rng, counts, delays, start_up = random.Random(0), Counter(), [], 0.0
    with tempfile.TemporaryDirectory() as name:
        folder, kept = Path(name), set[str]()
        (folder / "log").touch()
        for attempt in range(times):
            begun = len(started(folder))
            with launch(folder, n_jobs, 10**6) as search:
                search.stdout.readline()
                if attempt % 5 < 4:
                    start_up = seconds_to_first_trial(folder, search)
                time.sleep(rng.uniform(0, 0.4 if attempt % 5 < 4 else start_up))
                family, sent = psutil.Process(search.pid).children(True), time.monotonic()
                (os.killpg if stop == signal.SIGINT else os.kill)(search.pid, stop)
            delays.append(time.monotonic() - sent)
            alive = psutil.wait_procs(family, 3)[1]
            counts["orphans"] += sum(each.status() != psutil.STATUS_ZOMBIE for each in alive)
            counts["repeated"] += len(kept.intersection(started(folder)[begun:]))
            counts["lost"] += len(kept - (kept := finished(folder)))
        with launch(folder, n_jobs, len(kept) + 10) as search:
            search.wait()
        counts["never_finished"] = len(set(started(folder)) - finished(folder))
        trials = hpo.load_study(folder / "runs.db").trials
    counts["failed"] = sum(trial.state == "failed" for trial in trials)
    return {"trials": len(trials), **counts, "slowest_stop_s": round(max(delays), 2)}


if __name__ == "__main__":
    for stop, times in [(signal.SIGINT, 10), (signal.SIGKILL, 50)]:
        for n_jobs in (1, 2):
            key = {"signal": stop.name, "n_jobs": n_jobs, "times": times}
            records.once(PATH, key, partial(measure, stop, n_jobs, times))
    print(records.frame(PATH).to_string())
