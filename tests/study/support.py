"""What the tests of failures share: real processes, and ways to watch them."""

import multiprocessing
import time
from pathlib import Path

import psutil

import hpo

SPACE = {"x": hpo.Float(-2, 2), "n": hpo.Integer(1, 9)}
# A trial_timeout that a trial with nothing to do meets even on a crowded machine.
TIMEOUT = 4

# Copies of one process that has done the imports, which would take most of the tests' time.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["pytest", "psycopg", "xgboost", "hpo.store.sql", "hpo.estimators.search"]
)


def bowl(params):
    return params["x"] ** 2 + abs(params["n"] - 4)


def outline(study):
    return [(trial.number, trial.params, trial.state, trial.value) for trial in study.trials]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def note(path, text):
    with open(path, "a") as file:
        file.write(f"{text}\n")


def notes(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def exit_code(process):
    process.join(90)
    return process.exitcode
