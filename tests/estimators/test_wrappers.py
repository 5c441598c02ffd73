"""Built-in spaces inside scikit-learn's wrappers."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder, PowerTransformer, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

import hpo


def search(estimator, X, y, space=None, params=None, **options):
    options = {"n_trials": 3, "cv": 2, "n_jobs": 1, "random_state": 0} | options
    found = hpo.SearchCV(estimator, space, error_score="raise", **options)
    return found.fit(X, y, **params or {})


def logged(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


def assert_repeats(found, X, y, **params):
    again = GridSearchCV(clone(found.best_estimator_), {}, cv=found.splits_, refit=False)
    assert again.fit(X, y, **params).best_score_ == pytest.approx(found.best_score_)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "z": rng.normal(size=200)})
    return X, np.exp(X.x + 0.1 * rng.normal(size=200))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (logged(XGBRegressor()), "regressor__max_depth"),
        (logged(CatBoostRegressor(20, verbose=0, allow_writing_files=False)), "regressor__depth"),
        (logged(make_pipeline(StandardScaler(), Lasso())), "regressor__lasso__alpha"),
        (
            Pipeline([("scale", StandardScaler()), ("log", logged(LGBMRegressor()))]),
            "log__regressor__num_leaves",
        ),
        (CalibratedClassifierCV(SVC(), cv=2), "estimator__gamma"),
        (FixedThresholdClassifier(LGBMClassifier(), threshold=0.3), "estimator__n_estimators"),
        (
            TunedThresholdClassifierCV(
                CalibratedClassifierCV(XGBClassifier(n_estimators=10), cv=2), cv=0.3, thresholds=5
            ),
            "estimator__estimator__max_depth",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_best_params_repeat_the_score(model, name, table):
    X, y = table
    y = (y > 1) * 1 if is_classifier(model) else y
    found = search(model, X, y)
    assert name in found.study_.space.names
    assert [trial.role for trial in found.study_.trials].count("given") == 1
    again = clone(model).set_params(**found.best_params_)
    assert cross_val_score(again, X, y, cv=found.splits_).mean() == pytest.approx(found.best_score_)
    assert repr(found.best_estimator_) == repr(again)


def selected(model):
    return Pipeline([("select", SelectKBest(f_regression, k=1)), ("model", model)])


@pytest.mark.parametrize(
    ("model", "prefix", "fit_prefix"),
    [
        (logged(XGBRegressor()), "regressor__", ""),
        (selected(logged(LGBMRegressor(verbose=-1))), "model__regressor__", "model__"),
        (logged(selected(XGBRegressor())), "regressor__model__", "model__"),
        (
            TransformedTargetRegressor(XGBRegressor(), transformer=PowerTransformer("box-cox")),
            "regressor__",
            "",
        ),
    ],
)
def test_rounds_share_a_fit_under_a_transformed_target(model, prefix, fit_prefix, table):
    X, y = table
    # The steps select this column for the target as it is, and the other for its logarithm.
    X, params = X.assign(z=y), {f"{fit_prefix}sample_weight": np.linspace(1, 3, len(y))}
    grid, options = {f"{prefix}n_estimators": [2, 6]}, {"cv": 2, "return_train_score": True}
    found = search(model, X, y, grid, params, strategy="grid", **options)
    plain = GridSearchCV(model, grid, **options).fit(X, y, **params)
    for name in ("mean_test_score", "mean_train_score"):
        assert found.cv_results_[name] == pytest.approx(plain.cv_results_[name])
    stopped = search(model, X, y, {f"{prefix}max_depth": [2]}, early_stopping_rounds=3)
    assert f"{prefix}n_estimators" in stopped.best_params_
    assert_repeats(stopped, X, y)


def test_the_rounds_are_chosen_under_a_transformed_target(table):
    found = search(logged(HistGradientBoostingRegressor()), *table)
    assert "regressor__max_iter" not in found.study_.space.names
    assert all(trial.steps for trial in found.study_.trials if trial.role == "start")
    assert_repeats(found, *table)


def test_ranges_follow_the_transformed_target(table):
    X, y = table
    wrapped, plain = search(logged(Lasso()), X, y * 1e9), search(Lasso(), X, np.log(y))
    assert wrapped.study_.space.dimensions == plain.study_.space.dimensions


def test_a_transform_that_makes_the_target_tiny(table):
    model = TransformedTargetRegressor(
        XGBRegressor(), func=lambda y: y / 1e9, inverse_func=lambda y: y * 1e9
    )
    found = search(model, *table)
    assert found.best_score_ > 0.6
    assert_repeats(found, *table)


def test_what_is_set_or_fixed_stays(table):
    X, y = table
    model = CalibratedClassifierCV(XGBClassifier(max_depth=2, n_estimators=5), cv=2)
    found = search(model, X, y > 1, fixed={"eta": 0.2, "method": "isotonic"})
    assert found.best_estimator_.method == "isotonic"
    left_alone = {"estimator__max_depth", "estimator__n_estimators", "estimator__learning_rate"}
    assert not any(left_alone & set(trial.params) for trial in found.study_.trials)


@pytest.mark.parametrize("classifies", [False, True])
def test_text_and_dates(classifies):
    rng = np.random.default_rng(0)
    days = pd.Series(pd.date_range("2024-01-01", periods=400))
    X = pd.DataFrame({"day": days, "shop [id]": rng.choice(["a", "b"], 400)})
    y = 1.0 + 5 * (days.dt.day_of_week > 4) + 2 * (X["shop [id]"] == "a")
    model = logged(XGBRegressor(n_estimators=30))
    if classifies:
        y = np.where(y > 4, "busy", "calm")
        model = CalibratedClassifierCV(XGBClassifier(n_estimators=10), cv=2)
    weights = rng.uniform(1, 2, 300)
    found = search(model, X[:300], y[:300], params={"sample_weight": weights})
    assert found.score(X[300:], y[300:]) > 0.95
    assert found.schema_.kinds["day"] == "date"
    assert_repeats(found, X[:300], y[:300], sample_weight=weights)


def test_a_pipeline_that_the_space_puts_inside_is_left_alone(table):
    X, y = table
    X = X.assign(day=pd.date_range("2024-01-01", periods=200), shop=["a", "b"] * 100)
    encoder = make_column_transformer((OrdinalEncoder(), ["shop"]), ("passthrough", ["x"]))
    space = {"regressor": [make_pipeline(encoder, XGBRegressor(n_estimators=5))]}
    found = search(logged(XGBRegressor()), X, y, space, n_trials=1)
    assert type(found.best_estimator_.regressor[-1]) is XGBRegressor


def test_a_wrapper_around_an_unknown_model(table):
    with pytest.raises(ValueError, match="no built-in space for CalibratedClassifierCV"):
        search(CalibratedClassifierCV(), table[0], table[1] > 1)
