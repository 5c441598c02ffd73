"""What an objective knows of its trial, what it leaves with it, and how it gives it up."""

import datetime
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import optuna
import pytest
from distributed import Client, LocalCluster

import hpo


@pytest.fixture(params=["here", "processes", "dask"])
def workers(request):
    if request.param != "dask":
        yield {"n_jobs": 1 if request.param == "here" else 2}
        return
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield {"executor": client}


def test_a_trial_knows_itself_and_keeps_its_attributes_however_it_ends(workers, tmp_path):
    def objective(params):
        with ThreadPoolExecutor(1) as threads:
            trial = threads.submit(hpo.current_trial).result()
        trial.attributes |= {"seen": (trial.number, trial.params), "lock": threading.Lock}
        if params["end"] == "pruned at once":
            raise optuna.TrialPruned
        yield {"value": 5, "attributes": {"epochs": 1}}
        if params["end"] != "well":
            raise optuna.TrialPruned if params["end"] == "pruned" else ValueError
        yield {"value": 7, "attributes": {"epochs": len(trial.steps) + 1}}

    ends, store = ["pruned at once", "pruned", "badly", "well"], tmp_path / "runs.db"
    study = hpo.minimize(objective, {"end": ends}, strategy="grid", store=store, **workers)
    for trials in (study.trials, hpo.load_study(store).trials):
        assert [(t.state, t.value, t.attributes.get("epochs")) for t in trials] == [
            ("stopped", None, None),
            ("stopped", 5, 1),
            ("failed", None, 1),
            ("complete", 7, 2),
        ]
        assert [t.attributes["seen"] for t in trials] == [(t.number, t.params) for t in trials]
    assert study.best.number == 3


def test_searches_on_two_threads_and_one_inside_another_do_not_mix():
    meeting = threading.Barrier(2, timeout=60)

    def objective(params):
        meeting.wait()
        hpo.minimize(lambda inner: hpo.current_trial().params["y"], {"y": [0]})
        with ThreadPoolExecutor(1) as threads:
            assert "Several trials" in str(threads.submit(hpo.current_trial).exception())
        found = hpo.current_trial().params["x"]
        meeting.wait()
        return found

    with ThreadPoolExecutor(2) as threads:
        studies = threads.map(lambda x: hpo.minimize(objective, {"x": [x]}), [1, 2])
        assert [study.best.value for study in studies] == [1, 2]
    with pytest.raises(RuntimeError, match="No trial is running"):
        hpo.current_trial()


def test_attributes_are_plain_data_with_or_without_a_store(tmp_path):
    given = {
        "path": Path("a") / "b.pt",
        "curve": np.array([1.5, 2]),
        "scores": {"f1": np.float32(0.5), 2: float("inf")},
        "day": datetime.date(2020, 1, 2),
        "$label": "text",
    }
    kept = given | {"path": str(given["path"]), "curve": [1.5, 2], "day": "2020-01-02"}
    study = hpo.Study({"x": [1, 2, 3, 4]}, store=tmp_path / "runs.db")
    study.add({"x": 1}, {"value": 1, "attributes": given})
    study.tell(study.ask(), 2)
    trial = study.ask()
    trial.attributes["path"] = given["path"]
    study.report(trial, 1, {"value": 3, "attributes": {"early": 1}})
    study.tell(trial, {"value": 3, "attributes": {"late": 2}})
    wanted = [kept, {}, {"path": kept["path"], "early": 1, "late": 2}]
    for copy in (study, hpo.load_study(tmp_path / "runs.db"), pickle.loads(pickle.dumps(study))):
        assert [trial.attributes for trial in copy.trials] == wanted
    frame = study.to_dataframe()
    assert frame["attribute_late"].fillna(0).tolist() == [0, 0, 2]
    assert frame["attribute_curve"][0] == [1.5, 2]


@pytest.mark.parametrize("attributes", ["a.pt", {1: 2}])
def test_attributes_that_are_no_dict_of_names_are_refused(attributes):
    with pytest.raises(hpo.AllTrialsFailed, match="keys are text"):
        hpo.minimize(lambda params: {"value": 1, "attributes": attributes}, {"x": [1]})


def test_resuming_does_not_run_a_trial_again_over_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def objective(params):
        with open(f"{hpo.current_trial().number}.pt", "a") as file:
            file.write("weights")
        return params["x"]

    for n_trials in (2, 3, 4):
        hpo.minimize(objective, {"x": hpo.Float(0, 1)}, n_trials=n_trials, store="runs.db")
    assert [path.read_text() for path in tmp_path.glob("*.pt")] == ["weights"] * 4


@pytest.mark.parametrize("objectives", [1, 2])
def test_the_search_learns_to_keep_away_from_what_is_pruned(objectives, tmp_path):
    def objective(params):
        if params["x"] < 0.5:
            raise optuna.TrialPruned
        return [(params["x"] - 0.8) ** 2, (params["x"] - 0.7) ** 2][:objectives]

    options = {"directions": ["minimize"] * objectives, "random_state": 0, "verbose": 2}
    study = hpo.minimize(objective, {"x": hpo.Float(0, 1)}, n_trials=24, **options)
    states = [trial.state for trial in study.trials]
    assert states[:8].count("stopped") >= 3 >= states[8:].count("stopped")
    hpo.write_report(study, tmp_path / "report.html")


def test_a_time_budget_ends_a_search_in_which_every_trial_is_pruned():
    def objective(params):
        raise optuna.TrialPruned

    study = hpo.minimize(objective, {"x": hpo.Float(0, 1)}, time_budget=0.2, n_trials=10**5)
    assert (study.stop_reason, {t.state for t in study.trials}) == ("time_budget", {"stopped"})


def test_a_comparison_passes_over_pruned_trials_and_resumes(tmp_path):
    def objective(params):
        yield params["x"]
        if params["x"] < 3:
            raise optuna.TrialPruned

    options = {"strategies": ["random", "grid"], "n_trials": 5, "store": tmp_path / "runs.db"}
    for _ in range(2):
        assert (hpo.compare(objective, {"x": range(5)}, **options).best == 3).all(axis=None)


def test_your_own_loop_can_tell_of_a_pruning():
    study = hpo.Study({"x": [1, 2]})
    assert study.tell(study.ask(), error=optuna.TrialPruned()).state == "stopped"


def test_a_failing_trial_does_not_import_optuna():
    script = (
        "import hpo, sys\n"
        "hpo.minimize(lambda p: 1 / p['x'], {'x': [0, 1]}, strategy='grid')\n"
        "assert 'optuna' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
