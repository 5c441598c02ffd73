"""How a short budget is spent. Work is charged to a clock that runs far ahead of the real one,
so the machine's own speed makes no difference.
"""

import sys
import threading
import time

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBRegressor

# Loaded now, or a module would keep the clock of whichever test first needed it.
from hpo import AutoMLRegressor, BuiltIn, Float, plot_parallel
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


def slow_objective(clock, rows):
    """A round on all `rows` takes an hour, so an untuned fit takes a hundred."""

    def squared_error(y, output):
        clock.ahead += HOUR * len(y) / rows
        return output - y, np.ones_like(y)

    return squared_error


@pytest.mark.filterwarnings("error:The search took")
@pytest.mark.parametrize(("noise", "fits"), [(3, 2), (3, 3), (0.1, 2), (0.1, 8)])
def test_a_few_untuned_fits_of_time_are_kept_used_and_no_worse_than_untuned(noise, fits, clock):
    (X, y), later = (make_friedman1(n, 6, noise=noise, random_state=n) for n in (6000, 5000))
    budget, model = 100 * fits * HOUR, XGBRegressor(objective=slow_objective(clock, 6000))
    found = search(model, time_budget=budget, cv=None).fit(X, y)
    assert 0.8 * budget < clock.ahead < 1.1 * budget
    untuned = XGBRegressor(n_jobs=1).fit(X, y).score(*later)
    assert found.score(*later) > untuned - (1e-3 if (noise, fits) == (0.1, 2) else 0)
    assert_score_is_real(found, X, y)


@pytest.mark.filterwarnings("error:The search took")
def test_the_refit_has_time_to_prepare_its_rows_though_a_probe_prepared_the_fold(clock):
    def slow_step(X):
        clock.ahead += 100 * HOUR * len(X) / 6000
        return X

    X, y = make_friedman1(6000, 6, noise=0.1, random_state=0)
    booster = XGBRegressor(objective=slow_objective(clock, 6000))
    model, budget = make_pipeline(FunctionTransformer(slow_step), booster), 700 * HOUR
    search(model, time_budget=budget, cv=[(np.arange(5000), np.arange(5000, 6000))]).fit(X, y)
    assert 0.8 * budget < clock.ahead < 1.1 * budget


@pytest.mark.filterwarnings("ignore:The time_budget")
@pytest.mark.parametrize("cv", [None, 3])
def test_with_less_time_it_overruns_and_says_so(cv, clock):
    (X, y), later = (make_friedman1(n, 6, noise=0.1, random_state=n) for n in (6000, 5000))
    found = search(
        XGBRegressor(objective=slow_objective(clock, 6000)), time_budget=50 * HOUR, cv=cv
    )
    with pytest.warns(UserWarning, match="over its time_budget"):
        found.fit(X, y)
    assert found.score(*later) > XGBRegressor(n_jobs=1).fit(X, y).score(*later) - 1e-3


@pytest.mark.filterwarnings("error:The search took")
@pytest.mark.parametrize("fits", [2.1, 5, 30])
def test_a_forest_keeps_and_uses_its_budget(fits, clock, monkeypatch):
    def slow_fit(forest, X, y, fit=RandomForestRegressor.fit):
        """An untuned fit takes an hour. Only one tree is really grown."""
        trees = forest.n_estimators
        clock.ahead += HOUR * len(X) / 4000 * trees / 100
        return fit(forest.set_params(n_estimators=1), X, y)

    monkeypatch.setattr(RandomForestRegressor, "fit", slow_fit)
    found = search(RandomForestRegressor(), time_budget=fits * HOUR, cv=None)
    found.fit(*make_friedman1(4000, 5, random_state=0))
    assert 0.8 * fits < clock.ahead / HOUR < 1.1 * fits
    assert found.study_.trials[0].role == "given"


@pytest.mark.filterwarnings("error:The search took")
@pytest.mark.parametrize("fits", [2.5, 5, 8, 20])
def test_automl_keeps_and_uses_its_budget(fits, clock):
    X, y = make_friedman1(2000, 5, noise=1, random_state=0)
    slow = {"objective": slow_objective(clock, 2000), "n_jobs": 1}
    families = [(XGBRegressor(**slow), BuiltIn({})), (LGBMRegressor(**slow), BuiltIn({}))]
    budget = 100 * fits * HOUR
    AutoMLRegressor(families, time_budget=budget, n_jobs=1, verbose=0, random_state=0).fit(X, y)
    assert 0.8 * budget < clock.ahead < 1.1 * budget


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


@pytest.mark.parametrize("model", [XGBRegressor(), LGBMRegressor(learning_rate=0.5)])
def test_the_estimator_as_given_may_end_at_its_best_round_only_if_time_is_short(
    model, clock, regression
):
    def as_given(rounds):
        clock.step = HOUR
        return (
            search(model, time_budget=rounds * HOUR, n_trials=2).fit(*regression).study_.trials[1]
        )

    ample, short = as_given(100_000), as_given(2000)
    assert (ample.role, ample.state, ample.params) == ("given", "complete", {})
    assert ample.value == pytest.approx(cross_val_score(model, *regression, cv=2).mean())
    assert (short.role, list(short.params)) == ("given", ["n_estimators"])


@pytest.mark.filterwarnings("ignore:The time_budget")
@pytest.mark.parametrize("role", ["given", "confirm"])
def test_a_trial_that_was_set_aside_holds_up_no_later_call(role, clock, regression, tmp_path):
    def objective(y, output):
        clock.ahead += HOUR
        return output - y, np.ones_like(y)

    found = search(
        XGBRegressor(objective=objective), time_budget=3000 * HOUR, store=tmp_path / "s.db"
    )

    def hang(frame, event, argument):
        if frame.f_code is objective.__code__ and found.study_.trials[-1].role == role:
            clock.ahead += 1e5 * HOUR
            raise KeyboardInterrupt

    sys.settrace(hang)
    with pytest.raises(KeyboardInterrupt):
        found.fit(*regression)
    clock.ahead = 0.0
    found.set_params(n_trials=300).fit(*regression)
    assert clock.ahead < 3300 * HOUR
    assert any(trial.role == "confirm" and trial.can_win for trial in found.study_.trials)


@pytest.mark.filterwarnings("ignore:The search took")
def test_trials_that_were_passed_over_as_too_slow_do_not_break_the_plots(clock, monkeypatch):
    def slow_fit(model, X, y, fit=Ridge.fit):
        clock.ahead += HOUR * len(X) / 2000 * (100 if model.alpha > 30 else 1)
        return fit(model, X, y)

    monkeypatch.setattr(Ridge, "fit", slow_fit)
    space = BuiltIn({"alpha": Float(0.01, 1000, log=True)})
    found = search(Ridge(), space, strategy="random", time_budget=25 * HOUR, cv=None)
    found.fit(*make_friedman1(2000, 5, random_state=0))
    assert "probe" in {trial.role for trial in found.study_.trials}
    assert np.isfinite(plot_parallel(found).get_ylim()).all()
