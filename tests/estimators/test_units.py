"""The units of the target and of the weights make no difference."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from xgboost import XGBClassifier, XGBRegressor

import hpo
from tests.boosting.helpers import assert_score_is_real, every_library, search

X, y = make_friedman1(300, 5, noise=1, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 1.5, 300)
AUTO = {"n_trials": 2, "cv": 2, "n_jobs": 1, "random_state": 0}


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("unit", [1e-6, 1e-10, 1e20])
@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(),
        make_pipeline(StandardScaler(), XGBRegressor()),
        LGBMRegressor(verbose=-1),
        GradientBoostingRegressor(random_state=0),
        RandomForestRegressor(8),
        SVR(),
    ],
    ids=name,
)
def test_the_unit_of_the_target(model, unit):
    usual, found = (search(model, n_trials=2).fit(X, target) for target in (y, y * unit))
    assert found.best_score_ == pytest.approx(usual.best_score_, abs=0.04)
    assert found.score(X, y * unit) > 0.75
    assert_score_is_real(found, X, y * unit)


@pytest.mark.parametrize("unit", [1 / 300, 1e-9, 1e4])
@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(),
        LGBMClassifier(verbose=-1),
        HistGradientBoostingClassifier(random_state=0),
        LogisticRegression(),
        SVC(),
    ],
    ids=name,
)
def test_the_unit_of_the_weights(model, unit):
    def tuned(weights):
        found = search(model, n_trials=2, scoring="roc_auc").fit(X, y > 14, sample_weight=weights)
        return found, next(trial for trial in found.study_.trials if trial.role == "start")

    (_, usual), (found, start) = tuned(WEIGHTS), tuned(WEIGHTS * unit)
    assert start.value == pytest.approx(usual.value, abs=0.015)
    assert_score_is_real(found, X, y > 14, sample_weight=WEIGHTS * unit)


def test_a_booster_that_can_take_the_units_stays_plain():
    found = search(XGBClassifier(), n_trials=1).fit(X, y > 14, sample_weight=WEIGHTS / 300)
    assert isinstance(found.best_estimator_, XGBClassifier)
    assert isinstance(search(Ridge(), n_trials=2).fit(X, y * 1e-9).best_estimator_, Ridge)


@pytest.mark.parametrize("family", ["xgboost", "linear", "svm", "extra_trees"])
def test_automl(family):
    usual = hpo.AutoMLRegressor([family], **AUTO).fit(X, y, WEIGHTS)
    found = hpo.AutoMLRegressor([family], **AUTO).fit(X, y * 1e-9, WEIGHTS * 1e-6)
    assert found.best_score_ * 1e9 == pytest.approx(usual.best_score_, rel=0.06)
    again = clone(found.best_estimator_).fit(X, y * 1e-9, sample_weight=WEIGHTS * 1e-6)
    assert again.predict(X) * 1e9 == pytest.approx(found.predict(X) * 1e9)


@every_library
def test_plain_boosting(library):
    model = hpo.BoostingRegressor(library=library.name, n_estimators=30, cv=2, random_state=0)
    usual, found = clone(model).fit(X, y, WEIGHTS), model.fit(X, y * 1e-9, WEIGHTS * 1e-6)
    assert np.abs(found.predict(X) * 1e9 - usual.predict(X)).mean() < 0.03 * y.std()
    assert found.cv_curve_.min() * 1e18 == pytest.approx(usual.cv_curve_.min(), rel=0.05)


@every_library
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_plain_boosting_learns_as_much_in_any_unit(library, loss):
    model = hpo.BoostingRegressor(library=library.name, loss=loss, n_estimators=10, cv=None)
    usual = model.fit(X, y).score(X, y)
    for target, weight in [(1e-4, 1), (3e-4, 1), (1e-6, 1), (1e-10, 1), (1e-25, 1), (1, 2e-6)]:
        found = model.fit(X, y * target, np.full(300, weight)).score(X, y * target)
        assert found == pytest.approx(usual, abs=0.03), (target, weight)


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(loss="poisson", max_iter=20),
        LGBMRegressor(objective="poisson", n_estimators=30, verbose=-1),
    ],
    ids=name,
)
def test_small_rates_under_the_poisson_loss(model):
    usual, found = (search(model, n_trials=2).fit(X, abs(y) * unit) for unit in (1, 1e-6))
    assert found.best_score_ > usual.best_score_ - 0.05


def test_a_target_keeps_its_unit_if_a_setting_or_an_offset_is_in_that_unit():
    model, small = XGBRegressor(n_estimators=5), y * 1e-3
    huber = clone(model).set_params(objective="reg:pseudohubererror", huber_slope=3e-3)
    for estimator, params in [(huber, {}), (model, {"base_margin": X[:, 3] * 1e-2})]:
        found = search(estimator, n_trials=1).fit(X, small, **params)
        plain = clone(estimator).set_params(**found.best_params_).fit(X, small, **params)
        np.testing.assert_allclose(found.predict(X), plain.predict(X), rtol=1e-5)


def test_units_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match="weight_unit == 0"):
        hpo.EncodedBooster(XGBRegressor(), weight_unit=0).fit(X, y)
    with pytest.raises(ValueError, match="Classes have no unit"):
        hpo.EncodedBooster(LGBMClassifier(), target_unit=2).fit(X, y > 14)
