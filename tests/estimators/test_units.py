"""The units of the target and of the weights make no difference."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from xgboost import XGBClassifier, XGBRegressor

import hpo
from tests.boosting.helpers import assert_score_is_real, search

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


@pytest.mark.parametrize("library", ["xgboost", "gradient_boosting", "hist_gradient_boosting"])
def test_plain_boosting(library):
    model = hpo.BoostingRegressor(library=library, n_estimators=30, cv=2, random_state=0)
    usual, found = clone(model).fit(X, y, WEIGHTS), model.fit(X, y * 1e-9, WEIGHTS * 1e-6)
    assert np.abs(found.predict(X) * 1e9 - usual.predict(X)).mean() < 0.03 * y.std()
    assert found.cv_curve_.min() * 1e18 == pytest.approx(usual.cv_curve_.min(), rel=0.05)
