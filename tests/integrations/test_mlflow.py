"""Against a real store of MLflow's in SQLite, and servers on loopback that hang or refuse."""

import json
import pickle
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

import hpo

mlflow = pytest.importorskip("mlflow")
SPACE = {"x": hpo.Float(0, 1)}
QUIET = {"verbose": 0, "random_state": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def tracker(uri, request):
    return hpo.MLflow(request.node.name, tracking_uri=uri)


def logged(uri, experiment):
    """The one run that is a study's, and its trials' by number."""
    client = mlflow.MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    [study] = [run for run in runs if "hpo.study" in run.data.tags]
    trials = [run for run in runs if "hpo.trial" in run.data.tags]
    assert {run.data.tags["mlflow.parentRunId"] for run in trials} == {study.info.run_id}
    return study, sorted(trials, key=lambda run: int(run.data.tags["hpo.trial"]))


def minimize(tracker, n_trials, **options):
    callbacks = [tracker] if tracker else []
    options = QUIET | {"strategy": "random", "callbacks": callbacks} | options
    return hpo.minimize(lambda p: p["x"], SPACE, n_trials=n_trials, **options)


def test_a_study_is_a_run_with_one_for_each_trial(uri):
    def objective(params):
        yield from (1 / params["n [m]"] + 1 / epoch for epoch in (1, 2, 3))

    tracker = hpo.MLflow("steps", tracking_uri=uri, run_name="mine", tags={"team": 7})
    space = {"n [m]": [4, 0, 2], "n (m)": ["<b>" * 3000]}
    study = hpo.minimize(objective, space, strategy="grid", callbacks=[tracker], **QUIET)
    assert tracker.wait()
    run, trials = logged(uri, "steps")
    assert (run.info.run_name, run.info.status, run.data.tags["team"]) == ("mine", "FINISHED", "7")
    assert run.data.metrics == {"best_value": 1 / 4 + 1 / 3, "trials": 3}
    assert run.data.tags["hpo.best_trial"] == str(study.best.number)
    for found, trial in zip(trials, study.trials, strict=True):
        assert str(trial.params["n [m]"]) in found.data.params.values()
        assert len(found.data.params) == 2
        assert found.data.metrics.get("value") == trial.value
        assert found.info.status == ("FAILED" if trial.error else "FINISHED")
        assert ("ZeroDivision" in found.data.tags.get("hpo.error", "")) == bool(trial.error)
        assert found.info.end_time == int(1000 * trial.ended)
    best = trials[study.best.number].info.run_id
    steps = mlflow.MlflowClient(uri).get_metric_history(best, "step_value")
    assert sorted((point.step, point.value) for point in steps) == study.best.steps


def test_several_objectives_and_attributes_are_logged(tracker, uri):
    result = {"value": (1.0, 2.0), "attributes": {"size": 3, "seconds": -1, "file": "0.pt"}}
    study = hpo.Study(SPACE, directions=["minimize", "maximize"])
    study.optimize(lambda params: result, n_trials=1, callbacks=[tracker], verbose=0)
    assert tracker.wait()
    [trial] = logged(uri, tracker.experiment)[1]
    expected = {"value_0": 1, "value_1": 2, "size": 3, "seconds": study.best.cost, "seconds_": -1}
    assert (trial.data.metrics, trial.data.tags["file"]) == (expected, "0.pt")


def test_a_resumed_study_keeps_its_run_and_gets_the_trials_that_it_lacks(tracker, uri):
    minimize(None, 2, store="runs.db")
    minimize(tracker, 3, store="runs.db")
    assert tracker.wait()
    minimize(None, 4, store="runs.db")
    study = minimize(tracker, 6, store="runs.db")
    assert tracker.wait()
    run, trials = logged(uri, tracker.experiment)
    assert [each.data.metrics["value"] for each in trials] == [t.value for t in study.trials]
    assert json.loads(run.data.tags["hpo.best_params"]) == study.best.params


def test_searches_of_a_study_in_quick_succession_leave_each_trial_once(tracker, uri):
    minimize(None, 5, store="runs.db")
    for total in (7, 9):
        minimize(tracker, total, store="runs.db")
    assert tracker.wait()
    assert [run.info.run_name for run in logged(uri, tracker.experiment)[1]] == [
        f"trial {number}" for number in range(9)
    ]


@pytest.mark.parametrize("kind", ["SearchCV", "AutoML"])
def test_estimators_log_and_still_clone_and_pickle(kind, tracker, uri, binary):
    options = QUIET | {"callbacks": [tracker], "cv": 2}
    model = hpo.AutoMLClassifier(["linear", "tree"], n_trials=3, **options)
    if kind == "SearchCV":
        options |= {"scoring": ["f1", "accuracy"], "refit": "f1", "racing": False}
        model = hpo.SearchCV(DecisionTreeClassifier(), {"max_depth": [1, 2, 3]}, **options)
    model = clone(model).fit(*binary)
    pickle.loads(pickle.dumps(model))
    assert tracker.wait()
    run, trials = logged(uri, tracker.experiment)
    assert (len(trials), run.data.metrics["best_value"]) == (3, model.study_.best.value)
    if kind == "SearchCV":
        found = [each.data.metrics["mean_test_accuracy"] for each in trials]
        assert found == pytest.approx(model.cv_results_["mean_test_accuracy"])


def test_the_users_active_run_is_the_parent_and_stays_active(uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with mlflow.start_run(experiment_id=mlflow.create_experiment("own")) as own:

        def objective(params):
            mlflow.log_metric("mine", params["x"])
            return params["x"]

        hpo.minimize(objective, SPACE, n_trials=3, callbacks=[tracker := hpo.MLflow()], **QUIET)
        assert tracker.wait()
        assert mlflow.active_run().info.run_id == own.info.run_id
        now = mlflow.get_run(own.info.run_id)
        assert (now.info.status, list(now.data.metrics)) == ("RUNNING", ["mine"])
    assert logged(uri, "own")[0].data.tags["mlflow.parentRunId"] == own.info.run_id


def test_the_run_is_running_during_the_search_and_killed_by_ctrl_c(tracker, uri):
    calls, seen = [], []

    def objective(params):
        calls.append(params)
        deadline = time.monotonic() + 120
        while len(calls) == 2 and not seen and time.monotonic() < deadline:
            try:
                seen.append(logged(uri, tracker.experiment)[0].info.status)
            except (AttributeError, ValueError, AssertionError):
                time.sleep(0.1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return 0.0

    with pytest.raises(KeyboardInterrupt):
        hpo.minimize(objective, SPACE, callbacks=[tracker], **QUIET)
    assert tracker.wait()
    assert [*seen, logged(uri, tracker.experiment)[0].info.status] == ["RUNNING", "KILLED"]


def test_a_program_that_ends_at_once_loses_nothing(uri):
    code = f"""import hpo
callbacks = [hpo.MLflow("exit", tracking_uri={uri!r})]
hpo.minimize(lambda p: p["n"], {{"n": list(range(20))}}, strategy="grid", callbacks=callbacks)"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=200)
    run, trials = logged(uri, "exit")
    assert (run.info.status, len(trials)) == ("FINISHED", 20)


def test_a_server_that_hangs_and_then_fails_neither_stalls_nor_ends_the_search(caplog):
    asked, release = threading.Event(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            release.wait(120)
            self.send_error(500)

    def objective(params):
        assert not study.trials[1:] or asked.wait(60)
        return params["x"]

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        tracker = hpo.MLflow("a", tracking_uri=f"http://me:secret@127.0.0.1:{server.server_port}")
        study, start = hpo.Study(SPACE, strategy="random"), time.monotonic()
        study.optimize(objective, n_trials=5, callbacks=[tracker], verbose=0)
        assert time.monotonic() - start < 60
        assert [trial.state for trial in study.trials] == ["complete"] * 5
        assert not tracker.wait(0.1)
        release.set()
        assert not tracker.wait()
        server.shutdown()
    assert caplog.text.count("Logging to MLflow failed") == 1
    assert "lacks up to 5 trials" in caplog.text
    assert "secret" not in caplog.text + repr(tracker) + str(pickle.dumps(tracker))


@pytest.mark.filterwarnings("error")
def test_an_address_that_refuses_only_warns(caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        tracker = hpo.MLflow(tracking_uri=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert len(minimize(tracker, 3).trials) == 3
        assert not tracker.wait()
        assert not tracker.wait()
    assert "Logging to MLflow failed" in caplog.text


def test_a_failure_in_the_middle_of_a_trial_is_made_good(tracker, uri, monkeypatch):
    log_batch, failures = mlflow.MlflowClient.log_batch, [OSError("cut off")]

    def flaky(self, run, metrics, params, *more, **options):
        if params and failures:
            raise failures.pop()
        return log_batch(self, run, metrics, params, *more, **options)

    monkeypatch.setattr(mlflow.MlflowClient, "log_batch", flaky)
    minimize(tracker, 3)
    assert tracker.wait()
    assert not failures
    assert [run.info.status for run in logged(uri, tracker.experiment)[1]] == ["FINISHED"] * 3


def test_mistakes_show_before_the_search(monkeypatch):
    with pytest.raises(TypeError, match="experiment must be text"):
        hpo.MLflow(3)
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(ImportError, match="pip install mlflow"):
        hpo.MLflow()
