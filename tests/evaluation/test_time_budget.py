"""What a time budget must keep true on any machine, however slow."""

import time

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score
from xgboost import XGBRegressor

import hpo


def assert_the_winner_is_whole_and_real(search, X, y):
    best = search.study_.best
    assert (best.state, best.fidelity, best.params) == ("complete", 1, search.best_params_)
    assert search.best_score_ == np.nanmax(search.cv_results_["mean_test_score"])
    again = cross_val_score(clone(search.best_estimator_), X, y, cv=search.splits_)
    assert again.mean() == pytest.approx(search.best_score_, abs=1e-6)


@pytest.mark.filterwarnings("ignore:The search took")
@pytest.mark.parametrize(("rows", "seconds"), [(200, 0.01), (200, 3), (30_000, 4)])
def test_whatever_the_budget_the_winner_ran_on_all_rows(rows, seconds):
    X, y = make_friedman1(rows, noise=1, random_state=0)
    search = hpo.SearchCV(XGBRegressor(), time_budget=seconds, cv=2, n_jobs=2, random_state=0)
    start = time.monotonic()
    search.fit(X, y)
    assert time.monotonic() - start > 0.8 * seconds
    assert_the_winner_is_whole_and_real(search, X, y)


def test_the_leader_is_confirmed_at_a_lower_rate_as_a_new_trial():
    X, y = make_friedman1(200, noise=1, random_state=0)
    options = {"n_trials": 10, "cv": 2, "n_jobs": 1, "random_state": 0}
    *earlier, last = hpo.SearchCV(XGBRegressor(), **options).fit(X, y).study_.trials
    leader = max((t for t in earlier if t.params and t.state == "complete"), key=lambda t: t.value)
    changed = {name for name, value in leader.params.items() if last.params[name] != value}
    assert changed == {"learning_rate", "n_estimators"}
    assert last.params["learning_rate"] < leader.params["learning_rate"] / 2


class Slow(DummyRegressor):
    def fit(self, X, y):
        time.sleep(0.2)
        return super().fit(X, y)


def test_time_is_left_for_the_refit(regression):
    space = {"strategy": ["quantile"], "quantile": hpo.Float(0, 1)}
    search = hpo.SearchCV(Slow(), space, strategy="random", time_budget=2, cv=2, n_jobs=1)
    # Ten fits fill the budget. A slower machine only makes fewer.
    start = time.monotonic()
    assert 2 * len(search.fit(*regression).study_.trials) + 1 <= 9
    assert time.monotonic() - start > 1.4
