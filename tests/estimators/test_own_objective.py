"""With a built-in space and no scoring, a booster is judged by its own objective."""

from functools import partial

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from xgboost import XGBRegressor

import hpo

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2))
Y = RNG.gamma(2, np.exp(X[:, 0]))
ABSOLUTE, POISSON = metrics.mean_absolute_error, metrics.mean_poisson_deviance
GAMMA = metrics.mean_gamma_deviance
XGB, LGBM = (
    partial(XGBRegressor, n_estimators=4),
    partial(LGBMRegressor, n_estimators=4, verbose=-1),
)
CAT = partial(CatBoostRegressor, 4, verbose=0, allow_writing_files=False)
GB, HGB = partial(GradientBoostingRegressor, n_estimators=4), HistGradientBoostingRegressor


def pinball(*alphas):
    def loss(y, predicted):
        columns = zip(alphas, predicted.reshape(len(y), -1).T, strict=True)
        return np.mean([metrics.mean_pinball_loss(y, each, alpha=a) for a, each in columns])

    return loss


def tweedie(power):
    return partial(metrics.mean_tweedie_deviance, power=power)


def search(model, space=None, **options):
    options = {"n_trials": 2, "cv": 2, "n_jobs": 1, "random_state": 0} | options
    return hpo.SearchCV(model, space, error_score="raise", **options).fit(X, Y)


def assert_judged_by(found, loss):
    fits = [(clone(found.best_estimator_).fit(X[a], Y[a]), b) for a, b in found.splits_]
    losses = [loss(Y[test], model.predict(X[test])) for model, test in fits]
    assert -found.best_score_ == pytest.approx(np.mean(losses), rel=1e-5)
    assert -found.score(X, Y) == pytest.approx(loss(Y, found.predict(X)))
    assert found.scorer_(found.best_estimator_, X, Y) == found.score(X, Y)


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.8), pinball(0.8)),
        (XGB(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), pinball(0.1, 0.9)),
        (XGB(objective="reg:absoluteerror"), ABSOLUTE),
        (XGB(objective="count:poisson"), POISSON),
        (XGB(objective="reg:gamma"), GAMMA),
        (XGB(objective="reg:tweedie"), tweedie(1.5)),
        (LGBM(objective="quantile"), pinball(0.9)),
        (LGBM(objective="Quantile", alpha=0.2), pinball(0.2)),
        (LGBM(objective="mae"), ABSOLUTE),
        (LGBM(objective="tweedie", tweedie_variance_power=1.2), tweedie(1.2)),
        (LGBM(application="poisson"), POISSON),
        (CAT(loss_function="Quantile"), pinball(0.5)),
        (CAT(objective="Quantile:delta=0.001;alpha=0.3"), pinball(0.3)),
        (CAT(loss_function="MultiQuantile:alpha=0.2,0.7"), pinball(0.2, 0.7)),
        (CAT(loss_function="Tweedie:variance_power=1.7"), tweedie(1.7)),
        (CAT(loss_function="Poisson"), POISSON),
        (GB(loss="quantile", alpha=0.7), pinball(0.7)),
        (HGB(loss="absolute_error", max_iter=4), ABSOLUTE),
        (HGB(loss="quantile", quantile=0.6, max_iter=4), pinball(0.6)),
        (HGB(loss="gamma", max_iter=4), GAMMA),
        (
            TransformedTargetRegressor(
                LGBM(objective="quantile"), func=np.log, inverse_func=np.exp
            ),
            pinball(0.9),
        ),
    ],
)
def test_each_librarys_spellings(model, loss):
    assert_judged_by(search(model), loss)


def test_with_entries_or_an_objective_that_is_fixed():
    space = hpo.BuiltIn({"tweedie_variance_power": [1.1, 1.9]})
    assert_judged_by(search(XGB(objective="reg:tweedie"), space), tweedie(1.5))
    assert_judged_by(search(XGB(), fixed={"objective": "count:poisson"}), POISSON)


def test_anything_else_keeps_r2():
    model = XGB(objective="count:poisson")
    for found in search(model, {"max_depth": [1, 2]}), search(model, scoring="r2"), search(XGB()):
        assert_judged_by(found, lambda y, predicted: -metrics.r2_score(y, predicted))


def test_a_quantile_objective_without_its_quantile():
    with pytest.raises(ValueError, match="set quantile_alpha"):
        search(XGB(objective="reg:quantileerror"))


@pytest.mark.parametrize(("family", "name"), [("xgboost", "max_depth"), ("catboost", "depth")])
@pytest.mark.parametrize(
    "scoring",
    [
        metrics.make_scorer(metrics.mean_pinball_loss, greater_is_better=False, alpha=0.8),
        metrics.make_scorer(metrics.mean_tweedie_deviance, greater_is_better=False, power=1.3),
    ],
    ids=["quantile", "tweedie"],
)
def test_the_objective_that_automl_takes_for_a_metric_leads_back_to_it(family, name, scoring):
    options = {"space": hpo.BuiltIn({name: [2]}), "n_trials": 1, "cv": 2, "n_jobs": 1}
    automl = hpo.AutoMLRegressor([family], scoring=scoring, **options).fit(X, Y)
    booster = automl.search_for(family, X, Y)[0].set_params(n_estimators=4)
    assert repr(search(booster, n_trials=1).scorer_) == repr(scoring)
