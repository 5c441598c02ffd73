"""Settings that name columns, are spelt freely, or switch others off; and scorer objects."""

import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR

import hpo
from tests.boosting.helpers import (
    CATBOOST,
    CLASSIC,
    HIST,
    LIGHTGBM,
    XGBOOST,
    assert_score_is_real,
    search,
)


@pytest.fixture
def houses():
    """The first name is one that the encoder gives to another column."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["f2", "lot [sqft]"])
    X.insert(0, "town", rng.choice(list("uvw"), 200))
    return X, X["f2"] * (1 + X["lot [sqft]"]) + X["lot [sqft]"] + (X["town"] == "u")


@pytest.mark.parametrize("name", ["f2", "lot [sqft]"])
@pytest.mark.parametrize(
    ("library", "setting"),
    [
        (XGBOOST, "monotone_constraints"),
        (CATBOOST, "monotone_constraints"),
        (HIST, "monotonic_cst"),
    ],
)
def test_a_monotone_constraint_holds_for_the_named_column(houses, library, setting, name):
    X, y = houses
    found = search(library.regressor(**{setting: {name: -1}}), {library.rounds: [8]}).fit(X, y)
    # The target rises with both columns, so only the constraint keeps the model from it.
    for column in ("f2", "lot [sqft]"):
        rise = found.predict(X.assign(**{column: X[column] + 1})) - found.predict(X)
        assert (rise.max() <= 1e-6) == (column == name)
    assert_score_is_real(found, X, y)


def test_searched_interaction_constraints(houses):
    X, y = houses
    apart, together = [["f2"], ["lot [sqft]", "town"]], [["f2", "lot [sqft]"], ["town"]]
    space = {"interaction_constraints": [apart, together]}
    found = search(XGBOOST.regressor(n_estimators=20), space, strategy="grid").fit(X, y)
    assert found.best_params_["interaction_constraints"] == together
    assert_score_is_real(found, X, y)


def test_lightgbm_is_told_of_a_category_by_an_awkward_name():
    X = pd.DataFrame({"a": np.zeros(200), "zip: code": np.arange(200) % 4})
    stump = LIGHTGBM.regressor(n_estimators=1, num_leaves=2, learning_rate=1, min_data_per_group=1)
    y = X["zip: code"] == 1
    model = hpo.EncodedBooster(stump).fit(X, y * 1.0, categorical_feature=["zip: code"])
    # As a number, no single split could set 1 apart from 0, 2 and 3.
    assert model.score(X, y * 1.0) > 0.9


@pytest.mark.parametrize(
    ("setting", "word", "left_out"),
    [
        ("boosting_type", "GOSS", "subsample"),
        ("boosting", "Goss", "subsample"),
        ("data_sample_strategy", "GOSS", "subsample"),
        ("boosting_type", "Random_Forest", "learning_rate"),
    ],
)
def test_lightgbm_reads_words_in_any_case(regression, setting, word, left_out):
    model = LGBMRegressor(n_estimators=3, colsample_bytree=0.5, **{setting: word})
    found = search(model, n_trials=3).fit(*regression)
    assert left_out not in found.study_.space.names
    assert_score_is_real(found, *regression)


def last(step):
    return Pipeline([("last", step)])


@pytest.mark.parametrize(
    ("model", "space", "needs"),
    [
        (LIGHTGBM.regressor(n_estimators=2), {"bagging_fraction": [0.5, 1]}, "subsample_freq"),
        (LIGHTGBM.regressor(n_estimators=2), {"drop_rate": hpo.Float(0, 1)}, "dart"),
        (XGBOOST.regressor(n_estimators=2), {"huber_slope": [1, 2]}, "pseudohuber"),
        (CATBOOST.regressor(iterations=2), {"bagging_temperature": [0, 1]}, "Bayesian"),
        (CATBOOST.regressor(iterations=2), {"min_child_samples": [1, 9]}, "grow_policy"),
        (CLASSIC.regressor(n_estimators=2), {"alpha": [0.1, 0.9]}, "huber"),
        (SGDRegressor(), {"l1_ratio": [0.1, 0.9], "penalty": ["l1", "l2"]}, "elasticnet"),
        (last(SVR()), {"last__degree": [2, 3]}, "poly"),
        (last(Ridge()), {"last": [SVR()], "last__degree": [2, 3]}, "poly"),
        (SVR(), [{"kernel": ["linear"], "gamma": [1, 2]}, {"kernel": ["rbf"]}], "rbf"),
        (LIGHTGBM.regressor(n_estimators=2, bagging_freq=1), {"subsample": [0.5, 1]}, None),
        (LIGHTGBM.regressor(n_estimators=2, boosting="DART"), {"drop_rate": [0, 1]}, None),
        (LIGHTGBM.regressor(n_estimators=2), {"subsample": [0.5, 1], "bagging_freq": [0, 1]}, None),
        (SVR(), {"degree": [2, 3], "kernel": ["rbf", "poly"]}, None),
        (SVR(), {"degree": [2], "C": [1, 2]}, None),
        (last(SVR()), {"last": [SVR(kernel="poly")], "last__degree": [2, 3]}, None),
    ],
)
def test_a_searched_parameter_that_is_switched_off(regression, model, space, needs):
    with warnings.catch_warnings(record=True, action="always") as caught:
        search(model, space, n_trials=1, refit=False).fit(*regression)
    said = [str(warning.message) for warning in caught if "has no effect" in str(warning.message)]
    assert [needs in text for text in said] == ([True] if needs else [])


@pytest.mark.parametrize("weights", [{}, {"sample_weight": np.arange(300.0)}])
@pytest.mark.parametrize("as_object", [True, False])
@pytest.mark.filterwarnings("ignore:The scorer")
def test_a_function_among_several_scorers_gets_a_real_model(regression, as_object, weights):
    def trees(model, X, y):
        return model.get_booster().num_boosted_rounds()

    model, scoring = XGBOOST.regressor(), {"r2": "r2", "trees": trees}
    scoring = check_scoring(model, scoring) if as_object else scoring
    found, alone = (
        search(model, {"n_estimators": [2, 4]}, strategy="grid", scoring=scoring, refit=False)
        .fit(*regression, **weights)
        .cv_results_
        for scoring in (scoring, "r2")
    )
    assert list(found["mean_test_trees"]) == [2, 4]
    np.testing.assert_allclose(found["mean_test_r2"], alone["mean_test_score"])
