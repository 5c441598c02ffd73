"""How a short budget is spent. Work is charged to a clock that runs far ahead of the real one,
so the machine's own speed makes no difference.
"""

import threading
import time

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBRegressor

# Loaded now, or a module would keep the clock of whichever test first needed it.
from hpo import AutoMLRegressor
from tests.boosting.helpers import assert_score_is_real, search

HOUR = 3600.0


class Clock:
    """Each reading moves it on by `step`. A booster reads it once a round."""

    def __init__(self):
        self.ahead = self.step = 0.0
        self._real, self._thread = time.monotonic, threading.get_ident()

    def __call__(self):
        if threading.get_ident() != self._thread:
            # A thread that another test left behind must not move it.
            return self._real()
        self.ahead += self.step
        return self._real() + self.ahead


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "monotonic", clock)
    monkeypatch.setattr(time, "perf_counter", clock)
    return clock


@pytest.mark.parametrize("rows", [6_000, 56_000])
def test_three_untuned_fits_of_time_go_to_one_fit_that_is_better(rows, clock):
    def squared_error(y, output):
        clock.ahead += HOUR * len(y) / rows
        return output - y, np.ones_like(y)

    (X, y), later = (make_friedman1(n, 6, noise=3, random_state=n) for n in (rows, 5000))
    budget, cv = 300 * HOUR, [(np.arange(rows // 10, rows), np.arange(rows // 10))]
    found = search(XGBRegressor(objective=squared_error), time_budget=budget, cv=cv).fit(X, y)
    assert 0.7 * budget < clock.ahead < 1.1 * budget
    assert found.refit_time_ > 0.2 * budget
    assert found.score(*later) > XGBRegressor(n_jobs=1).fit(X, y).score(*later)
    assert_score_is_real(found, X, y)


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_a_pilot_that_was_cut_short_is_run_again_in_the_time_left(scoring, clock):
    def slow_squared_error(y, output):
        clock.ahead += HOUR
        return output - y, np.ones_like(y)

    X = np.random.default_rng(0).normal(size=(20_000, 1))
    model = XGBRegressor(objective=slow_squared_error, max_depth=2)
    found = search(model, time_budget=120 * HOUR, scoring=scoring).fit(X, X[:, 0])
    pilot = found.study_.trials[0]
    assert found.best_params_["n_estimators"] > pilot.params["n_estimators"]


def test_a_pilot_that_mostly_prepared_its_fold_is_run_again(clock):
    def slowly(X):
        clock.ahead += 50 * HOUR * (len(X) > 500)
        return X

    X, y = make_friedman1(2000, noise=1, random_state=0)
    model = make_pipeline(FunctionTransformer(slowly), XGBRegressor(learning_rate=0.001))
    clock.step, cv = HOUR / 10, [(np.arange(1900), np.arange(1900, 2000))]
    pilot, again, *_ = search(model, time_budget=280 * HOUR, cv=cv).fit(X, y).study_.trials
    changed = {name for name, value in again.params.items() if value != pilot.params[name]}
    assert changed == {"xgbregressor__n_estimators"}
    assert again.value > pilot.value


@pytest.mark.parametrize(
    ("model", "rounds"),
    [
        (XGBRegressor(learning_rate=0.5), 100),
        (LGBMRegressor(learning_rate=0.5), 100),
        (CatBoostRegressor(learning_rate=0.5, depth=1), 1000),
    ],
    ids=["xgboost", "lightgbm", "catboost"],
)
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_the_estimator_as_given_is_given_up_early_if_it_proves_too_slow(
    model, rounds, scoring, clock, regression
):
    def as_given(slowdown):
        def slow_down(study, trial):
            clock.step = slowdown * HOUR if trial.number == 0 else HOUR

        clock.ahead, clock.step = 0.0, HOUR
        options = {"n_trials": 2, "scoring": scoring, "racing": False, "callbacks": [slow_down]}
        found = search(model, time_budget=200 * rounds * HOUR, **options).fit(*regression)
        return found.study_.trials[1]

    usual, slow = as_given(1), as_given(100)
    assert (usual.state, usual.params, slow.state, slow.value) == ("complete", {}, "stopped", None)
    assert slow.cost < 0.2 * 100 * rounds * HOUR


def test_automl_feeds_one_booster_where_it_cannot_feed_two(clock):
    X, y = make_friedman1(2000, noise=1, random_state=0)

    def tried(rounds):
        clock.ahead, clock.step = 0.0, HOUR
        options = {"cv": [(np.arange(1500), np.arange(1500, 2000))], "n_jobs": 1, "verbose": 0}
        found = AutoMLRegressor(["xgboost", "lightgbm"], time_budget=rounds * HOUR, **options)
        return (
            found.set_params(n_trials=3, random_state=0).fit(X, y).leaderboard_.set_index("family")
        )

    assert "only one booster" in tried(600).loc["lightgbm", "note"]
    assert tried(20_000)["score"].notna().all()


@pytest.mark.filterwarnings("ignore:The search took")
def test_on_many_rows_the_boosters_audition_for_the_large_fit():
    X, y = make_friedman1(64_000, 6, noise=1, random_state=0)
    options = {"time_budget": 1e-6, "n_jobs": 1, "random_state": 0}
    found = AutoMLRegressor(["lightgbm", "xgboost"], **options).fit(X, y)
    *auditions, large = found.study_.trials
    assert [trial.fidelity < 0.1 for trial in auditions] == [True, True]
    assert large.params["family"] == max(auditions, key=lambda t: t.value).params["family"]
    assert found.best_single_score_ == large.value
