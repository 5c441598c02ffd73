"""A trial that never ends holds up one call at most, and a slow one is no failure."""

import os
import signal
import time
import warnings

import pytest

import hpo
from tests.study.support import exit_code, note, notes, wait_for

# These searches overrun on purpose. One test below is about what they then say.
overruns = pytest.mark.filterwarnings("ignore:The search took", "ignore:The time_budget of")


def sleeper(log):
    """An objective that notes each start. All trials are quick once `log.quick` exists."""

    def objective(params):
        with open(log, "a") as file:
            print(params["seconds"], file=file)
        time.sleep(0 if os.path.exists(f"{log}.quick") else params["seconds"])
        return params["seconds"]

    return objective


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def test_a_trial_that_ate_the_budget_goes_last_and_is_no_failure(log):
    study = hpo.Study({"seconds": [0, 600, 0.01, 0.02]}, strategy="grid")
    # So that the budget is not spent on a worker's imports.
    hpo.minimize(lambda params: 0, {"n": [0]}, isolate=True)
    began = time.monotonic()
    study.optimize(sleeper(log), time_budget=2, isolate=True)
    assert 2 <= time.monotonic() - began < 60
    assert (study.stop_reason, notes(log)) == ("time_budget", ["0", "600"])
    log.with_suffix(".quick").touch()
    study.optimize(sleeper(log))
    assert notes(log)[2:] == ["0.01", "0.02", "600"]
    assert [trial.state for trial in study.trials] == ["complete"] * 4


def test_a_trial_that_was_only_cut_off_goes_first(log):
    def objective(params):
        note(log, params["n"])
        while notes(log) == ["0", "1"]:
            yield 1
        time.sleep(0 if params["n"] else 1)
        yield 1

    study = hpo.Study({"n": [0, 1, 2]}, strategy="grid")
    study.optimize(objective, time_budget=1.5)
    study.optimize(objective)
    assert notes(log)[-2:] == ["1", "2"]


def stored_search(store, log, **options):
    space = {"seconds": [0, 600, 0.01, 0.02]}
    return hpo.minimize(sleeper(log), space, strategy="grid", store=store, **options)


@pytest.mark.parametrize(
    ("ending", "options"),
    [(signal.SIGKILL, {"isolate": True}), (signal.SIGTERM, {}), (signal.SIGINT, {})],
)
def test_a_trial_that_hung_until_the_search_was_ended_goes_last(store, log, start, ending, options):
    search = start(stored_search, store, log, **options)
    wait_for(lambda: len(notes(log)) == 2)
    wait_for(lambda: hpo.load_study(store).trials[1].cost > 0)
    os.kill(search.pid, ending)
    assert exit_code(search) != 0
    assert exit_code(start(stored_search, store, log, n_trials=3, **options)) == 0
    assert notes(log) == ["0", "600", "0.01", "0.02"]


@overruns
def test_a_first_trial_that_hangs_makes_way(log):
    options = {"strategy": "grid", "isolate": True, "time_budget": 0.1}
    study = hpo.minimize(sleeper(log), {"seconds": [600, 0]}, **options)
    assert [(trial.number, trial.value) for trial in study.trials] == [(1, 0)]


@overruns
@pytest.mark.parametrize(("seconds", "starts"), [([4.5], ["4.5"]), ([4.5, 4.6, 0], ["4.5", "4.6"])])
def test_slow_first_trials_make_way_once_at_most(log, seconds, starts):
    options = {"strategy": "grid", "isolate": True, "time_budget": 0.1}
    study = hpo.minimize(sleeper(log), {"seconds": seconds}, **options)
    assert (notes(log), study.best.value) == (starts, float(starts[-1]))


def test_a_trial_in_this_process_that_outlives_the_budget_is_reported_while_it_runs():
    with warnings.catch_warnings(record=True, action="always") as heard:
        hpo.minimize(lambda params: len(wait_for(lambda: heard, 20)), {"n": [0]}, time_budget=0.1)
    assert "trial 0 is still running" in str(heard[0].message)
    assert "isolate=True" in str(heard[0].message)


def test_a_trial_that_ends_a_moment_late_is_reported_only_at_the_end(log):
    with warnings.catch_warnings(record=True, action="always") as heard:
        hpo.minimize(sleeper(log), {"seconds": [1.5]}, time_budget=1.2)
    assert [str(warning.message)[:15] for warning in heard] == ["The search took"]
