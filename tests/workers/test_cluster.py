"""A real Dask scheduler with worker processes, on loopback."""

import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from xgboost import XGBRegressor

import hpo
from tests.study.support import TIMEOUT, is_gone, note, notes, outline, wait_for


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def leftovers(client):
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    return [name for names in plugins.values() for name in names if name.startswith("hpo")]


def test_each_thread_is_a_slot_that_gets_the_data_once(client, tmp_path):
    class Meeting:
        """No call returns until two run at once."""

        calls = 0

        def __call__(self, params):
            (tmp_path / str(os.getpid())).touch()
            while len(list(tmp_path.iterdir())) < 2:
                time.sleep(0.01)
            self.calls += 1
            return os.getpid() * 100 + self.calls

    study = hpo.minimize(Meeting(), {"n": range(10)}, strategy="grid", executor=client)
    values = {trial.value for trial in study.trials}
    assert (len(values), len({value // 100 for value in values})) == (10, 2)
    assert not leftovers(client)


def test_steps_stop_where_they_do_in_local_processes(client):
    def objective(params):
        yield from (params["x"] + 1 / epoch for epoch in range(1, 9))

    options = {"strategy": "random", "racing": True, "n_trials": 14, "random_state": 0}
    local = hpo.minimize(objective, {"x": hpo.Float(0, 1)}, n_jobs=2, **options)
    remote = hpo.minimize(objective, {"x": hpo.Float(0, 1)}, executor=client, **options)
    assert outline(remote) == outline(local)
    assert [trial.steps for trial in remote.trials] == [trial.steps for trial in local.trials]
    assert "stopped" in [trial.state for trial in remote.trials]


def test_large_arrays_reach_the_slots_whole(client):
    rows = np.random.default_rng(0).random((2, 200_001))
    first, second = rows

    def objective(params):
        return first[params["n"]] + second[-1]

    study = hpo.minimize(objective, {"n": [0, -1]}, strategy="grid", executor=client)
    assert [trial.value for trial in study.trials] == list(first[[0, -1]] + second[-1])


@pytest.mark.filterwarnings("ignore:The search took", "ignore:The time_budget of")
def test_a_first_trial_that_hangs_makes_way(client):
    def objective(params):
        time.sleep(params["seconds"])
        return 1

    options = {"strategy": "grid", "executor": client, "time_budget": 0.1}
    study = hpo.minimize(objective, {"seconds": [600, 0]}, **options)
    assert outline(study) == [(1, {"seconds": 0}, "complete", 1)]


def test_the_loss_of_the_last_worker_is_reported_and_a_new_one_is_used():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
        warnings.catch_warnings(action="always"),
    ):

        def remove_worker(study, trial):
            if trial.number == 0:
                cluster.scale(0)
                wait_for(lambda: not client.nthreads())

        # Without the warning no worker returns, and the budget ends the search.
        warnings.showwarning = lambda text, *_: "no workers left" in str(text) and cluster.scale(1)
        options = {"executor": client, "callbacks": [remove_worker], "time_budget": 90}
        study = hpo.minimize(lambda params: params["n"], {"n": [0, 1]}, strategy="grid", **options)
    assert [trial.value for trial in study.trials] == [0, 1]


@pytest.mark.parametrize("seed", [None, 0])
def test_an_adaptive_cluster_grows_for_the_trials_and_shrinks_for_the_last(seed, tmp_path):
    def objective(params):
        """No trial ends until three run at once, and the first outlasts the other two workers."""
        note(tmp_path / "begun", os.getpid())
        wait_for(lambda: len(set(notes(tmp_path / "begun"))) >= 3)
        if params["n"] == 0:
            wait_for((tmp_path / "shrunk").exists)
        return params["n"]

    def watch():
        wait_for(lambda: len(client.nthreads()) == 3)
        wait_for(lambda: len(client.nthreads()) == 1)
        (tmp_path / "shrunk").touch()

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor() as threads,
        warnings.catch_warnings(action="error", category=UserWarning),
    ):
        cluster.adapt(maximum=3, interval="200ms", target_duration="100ms")
        watching = threads.submit(watch)
        options = {"executor": client, "random_state": seed, "enqueue": [{"n": 0}]}
        study = hpo.minimize(objective, {"n": range(4)}, **options)
        watching.result()
        assert sorted(trial.value for trial in study.trials) == [0, 1, 2, 3]
        assert len(notes(tmp_path / "begun")) == 4
        wait_for(lambda: not client.nthreads() and not cluster.scheduler.tasks)


def test_a_cluster_that_adapts_without_a_maximum_is_asked_for_one():
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        cluster.adapt()
        with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="maximum"):
            hpo.minimize(abs, {"n": [1]}, executor=client)


def test_a_raced_booster_search_equals_one_on_threads(client, regression):
    space = {"max_depth": [1, 2, 3, 5], "learning_rate": [0.01, 0.1, 0.4]}
    local = hpo.SearchCV(XGBRegressor(n_estimators=10), space, n_jobs=2, cv=3, random_state=0)
    remote = clone(clone(local).set_params(executor=client)).fit(*regression)
    assert outline(remote.study_) == outline(local.fit(*regression).study_)
    assert "stopped" in [trial.state for trial in remote.study_.trials]
    copied = pickle.loads(pickle.dumps(remote))
    assert copied.executor == client.scheduler.address
    np.testing.assert_equal(copied.predict(regression[0]), local.predict(regression[0]))


def test_automl_equals_one_on_threads(client, regression):
    options = {"n_trials": 5, "cv": 3, "n_jobs": 2, "random_state": 0}
    local = hpo.AutoMLRegressor(["linear", "xgboost", "tree"], **options)
    remote = clone(local).set_params(executor=client).fit(*regression)
    copied, X = pickle.loads(pickle.dumps(remote)), regression[0]
    np.testing.assert_allclose(copied.predict(X), local.fit(*regression).predict(X))


def test_a_hang_or_a_crash_costs_one_trial_and_no_worker(client):
    def objective(params):
        {0: lambda: time.sleep(600), 1: lambda: os._exit(1), 2: lambda: None}[params["n"]]()
        return 1

    workers, address = client.nthreads(), client.scheduler.address
    study = hpo.minimize(
        objective, {"n": [0, 1, 2]}, strategy="grid", executor=address, trial_timeout=TIMEOUT
    )
    errors = [trial.error and trial.error.split(":")[0] for trial in study.trials]
    assert errors == ["TimeoutError", "WorkerDied", None]
    assert client.nthreads() == workers


SEARCH = """
import os, sys, time, hpo

def hang(params):
    print(os.getpid(), file=open(params["log"], "a"), flush=True)
    time.sleep(600)

hpo.minimize(hang, {"log": [sys.argv[2]]}, strategy="grid", executor=sys.argv[1])
"""


def test_a_killed_search_leaves_nothing_on_the_cluster(client, tmp_path):
    command = [sys.executable, "-c", SEARCH, client.scheduler.address, tmp_path / "pid"]
    with subprocess.Popen(command) as search:
        try:
            [pid] = wait_for(lambda: notes(tmp_path / "pid"))
        finally:
            search.kill()
    wait_for(lambda: is_gone(pid) and not leftovers(client))


def test_a_killed_worker_costs_no_result(client, tmp_path):
    [worker] = client.run(os.getpid).values()

    def objective(params):
        if params["n"] == 3 and os.getppid() == worker:
            (tmp_path / "pid").write_text(str(os.getpid()))
            os.kill(worker, signal.SIGKILL)
            time.sleep(600)
        return params["n"]

    study = hpo.minimize(objective, {"n": range(8)}, strategy="grid", executor=client)
    assert [trial.value for trial in study.trials] == list(range(8))
    assert is_gone(notes(tmp_path / "pid")[0])


def test_what_is_no_executor_is_refused():
    with pytest.raises(TypeError, match=r"Dask client.*n_jobs"):
        hpo.minimize(abs, {"n": [1]}, executor=4)
