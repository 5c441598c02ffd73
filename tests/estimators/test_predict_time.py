"""Score against prediction time. The models move a clock of their own, so no timing is chance."""

import time

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from xgboost import XGBRegressor

import hpo


class Clock:
    """Real time, plus what the models say that their predictions took."""

    ahead = 0.0

    def __call__(self):
        return time.monotonic() + self.ahead


CLOCK = Clock()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr("time.perf_counter", CLOCK)


class FirstColumns(RegressorMixin, BaseEstimator):
    """Takes a second a row for each column that it uses, and for each unit of `waste`."""

    def __init__(self, columns=1, waste=0):
        self.columns, self.waste = columns, waste

    def fit(self, X, y):
        self.model_ = Ridge().fit(X[:, : self.columns], y)
        return self

    def predict(self, X):
        CLOCK.ahead += len(X) * (self.columns + self.waste)
        return self.model_.predict(X[:, : self.columns])


@pytest.fixture(scope="module")
def data():
    """The fourth column adds less than the folds differ, and the fifth nothing."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    return X, X @ [3, 2, 1, 0.2, 0] + rng.normal(size=300)


GRID = {"columns": [1, 2, 3, 4, 5], "waste": [0, 2]}


def test_the_front_is_found_and_its_fastest_near_the_best_is_refitted(data):
    search = hpo.SearchCV(FirstColumns(), GRID, minimize_predict_time=True, n_jobs=1).fit(*data)
    plain = GridSearchCV(FirstColumns(), {"columns": [4, 3, 2, 1]}).fit(*data).cv_results_
    front = search.pareto_front_
    assert list(front["params"]) == [{"columns": n, "waste": 0} for n in (4, 3, 2, 1)]
    np.testing.assert_allclose(front["score"], plain["mean_test_score"])
    np.testing.assert_allclose(front["predict_time"], [4, 3, 2, 1], atol=0.1)
    assert list(search.cv_results_["predict_time"][front.index]) == list(front["predict_time"])
    assert set(search.cv_results_["state"]) == {"complete"}

    best, second, third, _ = plain["mean_test_score"]
    assert third < best - plain["std_test_score"][0] / 2 < second
    assert (search.best_estimator_.columns, search.best_score_) == (3, pytest.approx(second))


@pytest.mark.parametrize("strategy", ["grid", "surrogate"])
@pytest.mark.parametrize("front", [False, True])
def test_a_trial_over_the_limit_never_wins_nor_stops_a_faster_one(data, strategy, front):
    options = {"strategy": strategy, "minimize_predict_time": front, "random_state": 0}
    search = hpo.SearchCV(FirstColumns(), GRID, max_predict_time=2.5, n_jobs=1, **options)
    results = search.fit(*data).cv_results_
    assert search.best_params_ == {"columns": 2, "waste": 0}
    assert results["rank_test_score"][search.best_index_] == 1
    assert np.nanmax(results["mean_test_score"]) > search.best_score_
    assert not front or len(search.pareto_front_) == 2


def test_a_limit_that_none_meets_is_an_error_that_names_the_fastest(data):
    options = {"strategy": "grid", "time_budget": 600, "n_jobs": 1}
    with pytest.raises(ValueError, match=r"max_predict_time=0.5.*fastest took 1"):
        hpo.SearchCV(FirstColumns(), GRID, max_predict_time=0.5, **options).fit(*data)


@pytest.mark.parametrize(
    "options",
    [
        {"space": {"n_estimators": [2, 8, 30]}, "strategy": "grid"},
        {"space": {"learning_rate": [0.4, 0.9]}, "early_stopping_rounds": 2},
        {"n_trials": 3, "fixed": {"max_depth": 1}},
    ],
)
def test_on_the_fast_path_the_real_booster_is_timed(data, monkeypatch, options):
    real = XGBRegressor.predict

    def predict(self, X, **options):
        CLOCK.ahead += len(X) * self.get_booster().num_boosted_rounds()
        return real(self, X, **options)

    monkeypatch.setattr(XGBRegressor, "predict", predict)
    options = options | {"minimize_predict_time": True, "cv": 2, "n_jobs": 1, "random_state": 0}
    search = hpo.SearchCV(XGBRegressor(), **options).fit(*data)
    rounds = [params.get("n_estimators", 100) for params in search.cv_results_["params"]]
    np.testing.assert_allclose(search.cv_results_["predict_time"], rounds, atol=0.1)
    again = GridSearchCV(clone(search.best_estimator_), {}, cv=search.splits_).fit(*data)
    assert search.best_score_ == pytest.approx(again.best_score_)


def test_a_stored_search_keeps_its_times_and_refuses_other_terms(data, tmp_path):
    options = {"strategy": "grid", "n_jobs": 1, "store": tmp_path / "runs.db"}
    search = hpo.SearchCV(FirstColumns(), GRID, max_predict_time=3.5, **options)
    times = search.fit(*data).cv_results_["predict_time"]
    assert list(clone(search).fit(*data).cv_results_["predict_time"]) == list(times)
    for change in ({"max_predict_time": 2}, {"max_predict_time": None}):
        with pytest.raises(ValueError, match=r"within 3\.5 s a row"):
            clone(search).set_params(**change).fit(*data)
    with pytest.raises(ValueError, match="direction"):
        clone(search).set_params(minimize_predict_time=True).fit(*data)
    for limit, columns in [(1.5, 1), (4.5, 4), (None, 4)]:
        changed = clone(search).set_params(max_predict_time=limit, allow_changes=True).fit(*data)
        assert changed.best_params_["columns"] == columns
        assert changed.cv_results_["rank_test_score"][changed.best_index_] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minimize_predict_time": 1e-3}, "use max_predict_time"),
        ({"max_predict_time": 0}, "above zero"),
        ({"minimize_predict_time": True, "racing": True}, "single objective"),
        ({"estimator": PCA(), "space": {"whiten": [0]}, "max_predict_time": 1}, "no predict"),
        ({"max_predict_time": 2.5, "refit": lambda results: 9}, "slower than"),
    ],
)
def test_bad_options_are_refused(data, options, message):
    search = hpo.SearchCV(FirstColumns(), GRID, strategy="grid", n_jobs=1).set_params(**options)
    with pytest.raises(ValueError, match=message):
        search.fit(*data)
