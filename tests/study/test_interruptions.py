"""Ctrl-C and SIGKILL lose no finished trial."""

import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest
import sqlalchemy as sa
from sklearn.datasets import make_regression
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import hpo
from tests.study.support import SPACE, bowl, exit_code, note, notes, outline, wait_for


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_ctrl_c_keeps_the_study_and_never_counts_against_a_trial(store):
    calls = []

    def objective(params):
        calls.append(params)
        if len(calls) in (4, 5, 6):
            press_ctrl_c()
        return bowl(params)

    for _ in range(3):
        with pytest.raises(KeyboardInterrupt) as caught:
            hpo.minimize(objective, SPACE, n_trials=6, store=store, random_state=0)
        assert caught.value.study.best.value == min(map(bowl, calls[:3]))
        assert hpo.load_study(store).stop_reason == "interrupted"
    resumed = hpo.minimize(objective, SPACE, n_trials=6, store=store)
    assert outline(resumed) == outline(hpo.minimize(bowl, SPACE, n_trials=6, random_state=0))


@pytest.mark.parametrize("event", ["after_cursor_execute", "commit", "checkin"])
def test_ctrl_c_at_any_step_of_a_commit_loses_nothing(tmp_path, event):
    target = sa.Pool if event == "checkin" else sa.Engine
    calls, countdown = [], [0]

    def objective(params):
        calls.append(params["n"])
        return params["n"]

    def count_down(*_):
        # Heartbeats, those of other tests' studies too, come at any moment.
        if threading.current_thread() is not threading.main_thread():
            return
        countdown[0] -= bool(calls)
        if calls and countdown[0] == 0:
            press_ctrl_c()

    sa.event.listen(target, event, count_down)
    try:
        for step in range(1, 7):
            calls.clear()
            countdown[0] = step
            study = hpo.Study({"n": range(4)}, strategy="grid", store=tmp_path / f"{step}.db")
            with pytest.raises(KeyboardInterrupt):
                study.optimize(objective)
            assert [trial.value for trial in study.trials] == calls
            assert [trial.value for trial in study.optimize(objective).trials] == calls
            assert calls == [0, 1, 2, 3]
    finally:
        sa.event.remove(target, event, count_down)


class Deaf(DummyRegressor):
    """Like scikit-learn's MLP, it takes Ctrl-C to mean that training is over."""

    def fit(self, X, y):
        if len(X) == self.constant:
            with suppress(KeyboardInterrupt):
                press_ctrl_c()
        return super().fit(X, y)


@pytest.mark.parametrize(("rows", "finished"), [(240, 1), (300, 2)], ids=["fold", "refit"])
def test_ctrl_c_in_a_fit_leaves_the_best_but_no_half_trained_model(regression, rows, finished):
    search = hpo.SearchCV(Deaf(), {"constant": [0, rows]}, strategy="grid", n_jobs=1)
    search.refit = lambda results: len(results["params"]) - 1
    with pytest.raises(KeyboardInterrupt) as caught:
        search.fit(*regression)
    assert len(caught.value.study.trials) == len(search.cv_results_["params"]) == finished
    assert "constant" in search.best_params_
    assert not hasattr(search, "best_estimator_")


class SignalOnRelease:
    def __init__(self, number):
        self.number = number

    def __del__(self):
        signal.raise_signal(self.number)


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def ending(request):
    """A signal, and what its handler raises."""
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    yield request.param, KeyboardInterrupt if request.param == signal.SIGINT else SystemExit
    signal.signal(signal.SIGTERM, usual)


@pytest.mark.parametrize("place", ["objective", "strategy", "callback"])
def test_a_signal_in_a_finaliser_ends_the_search_without_delay(ending, place):
    (number, error), waited = ending, []

    def visit(here):
        if here == place and not waited:
            SignalOnRelease(number)
            time.sleep(20)
            waited.append(here)
        return 0

    class Strategy:
        def propose(self, *arguments):
            visit("strategy")
            return hpo.Random().propose(*arguments)

    study, hook = hpo.Study(SPACE, strategy=Strategy()), sys.unraisablehook
    with pytest.raises(error):
        study.optimize(lambda _: visit("objective"), callbacks=[lambda *_: visit("callback")])
    assert not waited
    assert [trial.state for trial in study.trials] == ["complete"] * (place == "callback")
    assert sys.unraisablehook is hook


def test_a_signal_that_a_callback_swallows_starts_no_further_trial(ending):
    def swallow(study, trial):
        with suppress(BaseException):
            signal.raise_signal(ending[0])

    study = hpo.Study(SPACE)
    with pytest.raises(ending[1]):
        study.optimize(bowl, callbacks=[swallow])
    assert len(study.trials) == 1


def test_a_signal_in_a_finaliser_during_the_refit_arrives(ending, regression):
    class Releasing(DummyRegressor):
        def fit(self, X, y):
            if len(X) == len(regression[0]):
                SignalOnRelease(ending[0])
            return super().fit(X, y)

    with pytest.raises(ending[1]):
        hpo.SearchCV(Releasing(), {"constant": [0]}, n_jobs=1).fit(*regression)


def logged_search(store, log, n_trials):
    def objective(params):
        note(log, params["x"])
        time.sleep(0.005)
        return bowl(params)

    hpo.minimize(objective, SPACE, strategy="random", n_trials=n_trials, store=store)


def test_kills_at_random_moments_lose_and_repeat_nothing(store, tmp_path, start):
    log, rng, kills = tmp_path / "log", random.Random(0), 5
    for _ in range(kills):
        begun, process = len(notes(log)), start(logged_search, store, log, 10_000)
        wait_for(lambda begun=begun: len(notes(log)) > begun + 1)
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.join()
        finished = {str(t.params["x"]) for t in hpo.load_study(store).trials if t.value is not None}
        assert len(set(notes(log)) - finished) <= 1
    total = len(finished) + 3
    assert exit_code(start(logged_search, store, log, total)) == 0
    study = hpo.load_study(store)
    whole = hpo.minimize(bowl, SPACE, strategy="random", n_trials=total, random_state=study.seed)
    assert outline(study) == outline(whole)
    assert len(notes(log)) <= total + kills


def deadly_search(store, log, **options):
    def objective(params):
        with open(log, "a") as file:
            print(params["n"], file=file)
        if params["n"] == 1 and len(log.read_text().split()) <= 3:
            os.kill(int(os.environ["SEARCH"]), signal.SIGKILL)
            time.sleep(600)
        return 0

    os.environ["SEARCH"] = str(os.getpid())
    hpo.minimize(objective, {"n": [0, 1, 2]}, strategy="grid", store=store, **options)


@pytest.mark.parametrize(
    ("isolate", "runs", "state"), [(False, 2, "failed"), (True, 3, "complete")]
)
def test_two_deaths_fail_a_trial_unless_it_ran_apart(store, tmp_path, start, isolate, runs, state):
    log = tmp_path / "log"
    codes = [exit_code(start(deadly_search, store, log, isolate=isolate)) for _ in range(3)]
    assert codes == [-9, -9, 0]
    assert Counter(notes(log)) == {"0": 1, "1": runs, "2": 1}
    trial = hpo.load_study(store).trials[1]
    assert trial.state == state
    assert isolate or "The search died 2 times" in trial.error


def raced_search(kind, store=None):
    model, space = DecisionTreeRegressor(), {"max_depth": range(1, 9), "max_features": [1, 3, 5]}
    if kind == "booster":
        model, space = XGBRegressor(max_depth=2, max_bin=16), None
    search = hpo.SearchCV(model, space, n_trials=13, cv=3, n_jobs=1, random_state=0, store=store)
    return search.fit(*make_regression(90, 5, noise=30, random_state=0))


def killed_in_trial(kind, store, number):
    def watch(connection, cursor, statement, values, *_):
        # The ending of this trial is about to be written, so the trial is in flight.
        if f'"number": {number},' in str(values) and '"owner": null' in str(values):
            os.kill(os.getpid(), signal.SIGKILL)

    sa.event.listen(sa.Engine, "before_cursor_execute", watch)
    raced_search(kind, store)


@pytest.mark.parametrize("kind", ["tree", "booster"])
def test_a_raced_search_is_the_same_across_kills(kind, store, start):
    for number in (4, 9):
        assert exit_code(start(killed_in_trial, kind, store, number)) == -9
    resumed, whole = raced_search(kind, store), raced_search(kind)
    assert outline(resumed.study_) == outline(whole.study_)
    assert "stopped" in [trial.state for trial in whole.study_.trials[5:]]
