"""A trial that goes wrong costs that trial alone."""

import ctypes
import faulthandler
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import warnings

import pytest
from sklearn.dummy import DummyRegressor

import hpo
from hpo.workers import usable_cores
from hpo.workers.processes import WorkerProcess
from tests.study.support import TIMEOUT, is_gone, notes, wait_for


def misbehave(params):
    match params["how"]:
        case "segfault":
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        case "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        case "_exit":
            os._exit(3)
        case "exit":
            sys.exit(2)
        case "memory":
            bytearray(2**60)
        case "unpicklable":
            raise ValueError("holds a generator", (n for n in ()))
        case "text":
            return "0.5"
    return 1.0


def by_value(function):
    """So that a worker need not import this module, and scikit-learn with it."""
    scope = {name: globals()[name] for name in function.__code__.co_names if name in globals()}
    return type(function)(function.__code__, scope)


def test_each_way_to_fail_keeps_a_readable_error():
    expected = {
        "segfault": "WorkerDied: The worker process crashed with SIGSEGV",
        "killed": "memory ran out",
        "_exit": "exit code 3",
        "exit": "SystemExit: The trial called sys.exit(2)",
        "memory": "MemoryError: The trial ran out of memory",
        "unpicklable": "holds a generator",
        "text": "must be one number",
    }
    space = {"how": [*expected, "well"]}
    *failed, last = hpo.minimize(by_value(misbehave), space, strategy="grid", n_jobs=2).trials
    for trial in failed:
        assert trial.state == "failed"
        assert expected[trial.params["how"]] in trial.error.splitlines()[0]
    assert last.value == 1


def test_on_one_core_only_an_explicit_single_job_stays_in_this_process(monkeypatch, regression):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert usable_cores() == 1
    here = os.getpid()

    class CrashesElsewhere(DummyRegressor):
        def fit(self, X, y):
            if self.constant and os.getpid() != here:
                os._exit(3)
            return super().fit(X, y)

    for options, first in [({}, "failed"), ({"n_jobs": 1}, "complete")]:
        space = {"constant": [1, 0]}
        search = hpo.SearchCV(CrashesElsewhere(), space, strategy="grid", cv=2, **options)
        with warnings.catch_warnings(action="ignore"):
            trials = search.fit(*regression).study_.trials
        assert [trial.state for trial in trials] == [first, "complete"]


def test_sys_exit_in_this_process_costs_one_trial():
    study = hpo.minimize(misbehave, {"how": ["exit", "memory", "well"]}, strategy="grid")
    assert [trial.state for trial in study.trials] == ["failed", "failed", "complete"]


def test_sys_exit_from_a_signal_handler_ends_the_search_and_blames_no_trial():
    study = hpo.Study({"n": [1, 2]})
    usual = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(0))
    try:
        with pytest.raises(SystemExit):
            study.optimize(lambda params: signal.raise_signal(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert (study.trials, study.ask().number) == ([], 0)


def test_trial_timeout_ends_native_code_and_what_it_started(tmp_path):
    def stuck(params):
        if params["n"] == 0:
            # The shell ends at once, so the sleeper is nobody's descendant.
            command = f"sleep 600 & echo $! >> {tmp_path}/pid"
            for apart in (False, True):
                subprocess.run(command, shell=True, check=True, start_new_session=apart)
            ctypes.PyDLL(None).sleep(600)
        return 1

    study = hpo.minimize(stuck, {"n": [0, 1]}, strategy="grid", trial_timeout=TIMEOUT)
    assert [trial.error for trial in study.trials] == [
        "TimeoutError: The trial ran longer than trial_timeout.",
        None,
    ]
    first, second = notes(tmp_path / "pid")
    wait_for(lambda: is_gone(first) and is_gone(second))


def test_a_crash_is_noticed_although_a_child_of_the_trial_lives_on():
    def crash_after_fork(params):
        if params["n"] == 0:
            os._exit(1) if os.fork() else time.sleep(600)
        return 1

    study = hpo.minimize(crash_after_fork, {"n": [0, 1]}, strategy="grid", isolate=True)
    assert [trial.state for trial in study.trials] == ["failed", "complete"]


def test_a_worker_that_dies_while_idle_costs_no_trial():
    def kill_worker(study, trial):
        if trial.number == 0:
            os.kill(int(trial.value), signal.SIGKILL)
            wait_for(lambda: is_gone(trial.value))

    options = {"strategy": "grid", "isolate": True, "callbacks": [kill_worker]}
    study = hpo.minimize(lambda params: os.getpid(), {"n": [0, 1]}, **options)
    assert [trial.state for trial in study.trials] == ["complete"] * 2


def test_killing_a_worker_just_after_a_submit_is_silent(monkeypatch):
    errors, submitted = [], threading.Event()
    monkeypatch.setattr(threading, "excepthook", errors.append)
    process = WorkerProcess(threads=1)
    first = process.call(time.sleep, 0.05)
    # This holds up loky's thread, so that the next call is still in its queue at the kill.
    first.add_done_callback(lambda _: submitted.wait(5) and time.sleep(0.1))
    first.result()
    process.call(time.sleep, 600)
    submitted.set()
    process.kill()
    assert not errors


def test_an_error_shows_the_callers_frames_and_none_of_ours(regression):
    class Broken(DummyRegressor):
        def fit(self, X, y):
            return 1 / 0

    with pytest.raises(hpo.AllTrialsFailed) as caught:
        hpo.SearchCV(Broken(), {"constant": [0]}, n_jobs=1).fit(*regression)
    cause, *frames = caught.value.study.trials[0].error.splitlines()
    assert cause == "ZeroDivisionError: division by zero"
    assert [line.split('"')[1] for line in frames if "File" in line] == [__file__]
    assert "return 1 / 0" in frames[-1]


ORPHANS = """
import ctypes, os, subprocess, sys, hpo

def hold_the_gil(params):
    near = subprocess.Popen(["sleep", "600"], env={})
    apart = subprocess.Popen(["sleep", "600"], process_group=0)
    command = "sleep 600 > /dev/null & echo $!"
    daemon = int(subprocess.check_output(command, shell=True, start_new_session=True))
    os.write(1, b"%d %d %d %d " % (os.getpid(), near.pid, apart.pid, daemon) + os.linesep.encode())
    ctypes.PyDLL(None).sleep(600)

try:
    hpo.minimize(hold_the_gil, {"n": [0, 1]}, strategy="grid", n_jobs=2)
except KeyboardInterrupt:
    sys.exit(7)
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_workers_and_their_children_end_with_the_search(ending):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", ORPHANS], text=True, **options) as search:
        pids = [pid for _ in range(2) for pid in search.stdout.readline().split()]
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if ending == signal.SIGINT else os.kill)(search.pid, ending)
        assert len(pids) == 8
        wait_for(lambda: all(map(is_gone, pids)))
        if ending == signal.SIGINT:
            assert (search.stderr.read(), search.wait()) == ("", 7)
