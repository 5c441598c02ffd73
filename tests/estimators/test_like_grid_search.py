"""With strategy="grid", SearchCV gives what GridSearchCV gives."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from xgboost import XGBClassifier, XGBRegressor

import hpo

BOOSTED = {"max_depth": [2, 4], "n_estimators": [12, 5], "subsample": [0.6, 1.0]}
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 300)
GROUPS = np.arange(300) % 17


def compare(estimator, grid, X, y=None, fit=None, n_jobs=1, **options):
    options = {"cv": 3} | options
    ours = hpo.SearchCV(estimator, grid, strategy="grid", n_jobs=n_jobs, **options)
    theirs = GridSearchCV(estimator, grid, **options).fit(X, y, **fit or {})
    results = ours.fit(X, y, **fit or {}).cv_results_
    for key, expected in theirs.cv_results_.items():
        if key == "params" or key.startswith("param_"):
            assert list(results[key]) == list(expected)
        elif key.endswith("_time"):
            assert results[key].shape == expected.shape
        else:
            np.testing.assert_allclose(results[key], expected, atol=1e-6, rtol=0, err_msg=key)
    for name in ("best_params_", "best_index_", "n_splits_", "multimetric_"):
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    assert getattr(ours, "best_score_", 0) == pytest.approx(getattr(theirs, "best_score_", 0))
    if theirs.refit:
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
        assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    return ours


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("estimator", "grid", "weight_name"),
    [
        (XGBClassifier(), BOOSTED, "sample_weight"),
        (SVC(), [{"C": [0.1, 1], "gamma": ["scale", 1]}, {"kernel": ["linear"]}], "sample_weight"),
        (
            Pipeline([("scale", StandardScaler()), ("xgb", XGBClassifier())]),
            {"scale__with_std": [True, False], "xgb__n_estimators": [3, 9]},
            "xgb__sample_weight",
        ),
        (
            Pipeline([("scale", StandardScaler()), ("model", SVC())]),
            [{"model": [LogisticRegression()], "model__C": [0.01, 1]}, {"scale": ["passthrough"]}],
            "model__sample_weight",
        ),
    ],
    ids=["xgboost", "svc", "boosted pipeline", "pipeline"],
)
def test_same_results(binary, estimator, grid, weight_name, weighted, grouped):
    fit = ({weight_name: WEIGHTS} if weighted else {}) | ({"groups": GROUPS} if grouped else {})
    compare(estimator, grid, *binary, fit=fit, cv=GroupKFold(3) if grouped else 3)


@pytest.mark.parametrize("estimator", [XGBClassifier(), SVC()], ids=["threads", "processes"])
def test_in_parallel(binary, estimator):
    grid = {"C": [0.1, 1, 10]} if isinstance(estimator, SVC) else BOOSTED
    compare(estimator, grid, *binary, n_jobs=2, scoring="roc_auc")


@pytest.mark.parametrize(
    "settings",
    [
        {"tree_method": "exact"},
        {"tree_method": "approx"},
        {"booster": "dart", "rate_drop": 0.3},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.3},
        {"num_parallel_tree": 2, "colsample_bynode": 0.5, "random_state": 5},
        {"max_bin": 16, "missing": 0.0},
    ],
    ids=str,
)
def test_xgboost_settings(regression, settings):
    compare(XGBRegressor(**settings), {"n_estimators": [3, 8], "subsample": [0.7]}, *regression)


def test_several_metrics_and_training_scores(multiclass):
    scoring = {"loss": "neg_log_loss", "f1": make_scorer(f1_score, average="macro")}
    for refit in ("f1", False, lambda results: 1):
        options = {"scoring": scoring, "refit": refit, "return_train_score": True}
        if callable(refit):
            search = hpo.SearchCV(XGBClassifier(), BOOSTED, strategy="grid", cv=2, **options)
            assert search.fit(*multiclass).best_index_ == 1
        else:
            compare(XGBClassifier(), BOOSTED, *multiclass, **options)


def test_a_scorer_that_looks_inside_the_model(binary):
    def scorer(model, X, y):
        return {"trees": model.get_booster().num_boosted_rounds(), "right": model.score(X, y)}

    compare(XGBClassifier(), {"n_estimators": [2, 4]}, *binary, scoring=scorer, refit="right")


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3),
        ShuffleSplit(2, random_state=0),
        PredefinedSplit(np.arange(300) % 3 - 1),
        [(list(range(200)), list(range(200, 300)))],
        [(np.arange(300) < 100, np.arange(300) >= 100)],
    ],
    ids=["time", "shuffle", "predefined", "lists", "masks"],
)
def test_forms_of_cv(regression, cv):
    compare(Ridge(), {"alpha": [1, 100, 1]}, *regression, cv=cv)


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.coo_array, pd.DataFrame, np.ndarray.tolist]
)
def test_forms_of_x(binary, form):
    X, y = binary
    compare(XGBClassifier(), {"n_estimators": [2, 6]}, form(X.clip(0)), list(y))


def test_text_no_target_and_kernels(binary):
    X, y = binary
    texts = [" ".join(f"w{i}" for i in np.flatnonzero(row > 0)) for row in X]
    for last in (LogisticRegression(), XGBClassifier(n_estimators=4)):
        compare(
            make_pipeline(TfidfVectorizer(), last),
            {"tfidfvectorizer__use_idf": [True, False]},
            texts,
            y,
        )
    compare(KMeans(random_state=0), {"n_clusters": [2, 3]}, X)
    compare(SVC(kernel="precomputed"), {"C": [0.01, 1]}, X @ X.T, y)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_error_score(binary, error_score):
    with pytest.warns(FitFailedWarning):
        compare(SVC(), {"C": [-1, 1, 2]}, *binary, error_score=error_score)
    search = hpo.SearchCV(SVC(), {"C": [1, -1]}, strategy="grid", error_score="raise", n_jobs=1)
    with pytest.raises(ValueError, match="'C' parameter"):
        search.fit(*binary)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_metadata_routing(binary, n_jobs):
    with config_context(enable_metadata_routing=True):
        scoring = make_scorer(accuracy_score).set_score_request(sample_weight="scored")
        fit = {"sample_weight": WEIGHTS, "scored": WEIGHTS[::-1], "groups": GROUPS}
        options = {"fit": fit, "scoring": scoring, "cv": GroupKFold(3), "n_jobs": n_jobs}
        booster = XGBClassifier().set_fit_request(sample_weight=True)
        compare(booster, {"n_estimators": [2, 6]}, *binary, **options)
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, SVC().set_fit_request(sample_weight=True))
        compare(model, {"svc__C": [0.1, 1]}, *binary, **options)


def test_clones_pickles_and_nests(binary):
    grid, cv = {"C": [0.01, 1]}, KFold(3)
    ours = hpo.SearchCV(SVC(), grid, strategy="grid", cv=2, n_jobs=1)
    expected = cross_val_score(GridSearchCV(SVC(), grid, cv=2), *binary, cv=cv)
    np.testing.assert_array_equal(cross_val_score(ours, *binary, cv=cv), expected)
    copy = pickle.loads(pickle.dumps(clone(ours).fit(*binary)))
    assert copy.score(*binary) > 0.8
    assert copy.study_.best.params == copy.best_params_


@pytest.mark.parametrize(
    ("estimator", "grid"), [(Ridge(), {"alpha": [0.1, 1]}), (LogisticRegression(), {"C": [0.1, 1]})]
)
def test_passes_the_checks_that_grid_search_passes(estimator, grid):
    def failures(search):
        with warnings.catch_warnings(action="ignore"):
            results = check_estimator(search, on_fail=None, on_skip=None)
        return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}

    ours = failures(hpo.SearchCV(estimator, grid, strategy="grid", cv=2, n_jobs=1))
    for name in failures(GridSearchCV(estimator, grid, cv=2)):
        ours.pop(name, None)
    assert not ours


@pytest.mark.parametrize("seed", range(4))
def test_default_scores_agree_to_the_last_bit(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(30, 900), 3))
    y = X[:, 0] * 10.0**seed + rng.normal(size=len(X))
    cases = [
        (Ridge(), "alpha", X, y),
        (Ridge(), "alpha", X.astype("f4"), pd.Series(y)),
        (Ridge(), "alpha", X, np.ones(len(y))),
        (Ridge(), "alpha", X, np.c_[y, X[:, 1]]),
        (LogisticRegression(), "C", X, y > 0),
        (LogisticRegression(), "C", X, np.where(y > 0, "a", "b").tolist()),
    ]
    for model, name, *data in cases:
        grid = {name: [0.1, 10]}
        ours = hpo.SearchCV(model, grid, strategy="grid", cv=2, n_jobs=1).fit(*data).cv_results_
        theirs = GridSearchCV(model, grid, cv=2).fit(*data).cv_results_
        assert list(ours["split0_test_score"]) == list(theirs["split0_test_score"])
