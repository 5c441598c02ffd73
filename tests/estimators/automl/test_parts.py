"""Preprocessing, calibration and selection, against independent answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from sklearn.datasets import make_blobs
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import hpo

OPTIONS = {"cv": 3, "n_jobs": 1, "random_state": 0}


def test_numbers_are_imputed_and_scaled_from_training_rows(regression):
    X, y = regression[0] * [1, 10, 100, 1e3, 1e4, 1e5], regression[1]
    X[3:201:9, 0] = X[250::5, :2] = np.nan
    ours = hpo.AutoMLRegressor().untuned("linear").fit(X[:201], y[:201])
    gaps = np.isnan(X[:, :1])
    scale = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(X[:201])
    matrix = np.hstack([scale.transform(X), gaps])
    theirs = Ridge().fit(matrix[:201], y[:201])
    assert ours.predict(X[201:]) == pytest.approx(theirs.predict(matrix[201:]))


@pytest.mark.parametrize("family", ["linear", "tree", "svm", "knn"])
def test_identifiers_and_empty_columns_teach_nothing(family):
    y = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"id": [f"row {i}" for i in range(200)], "empty": np.nan, "same": 0.1})
    model = hpo.AutoMLRegressor().untuned(family).fit(X, y)
    assert np.ptp(model.predict(X)) == 0


@pytest.mark.parametrize("classes", [2, 4])
def test_an_svms_probabilities_agree_with_its_votes(classes):
    X, y = make_blobs(300, centers=classes, cluster_std=1.5, random_state=0)
    probabilities = hpo.AutoMLClassifier().untuned("svm").fit(X, y).predict_proba(X)
    votes = make_pipeline(StandardScaler(), SVC()).fit(X, y).predict(X)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.mean(probabilities.argmax(axis=1) == votes) > 0.98


def test_calibration_mends_a_classifier_that_is_too_sure(binary):
    X, y = binary
    options = OPTIONS | {"space": {"n_neighbors": [2]}}
    found = hpo.AutoMLClassifier(["knn"], **options).fit(X[:200], y[:200])
    plain = KNeighborsClassifier(2).fit(X[:200], y[:200])
    assert (
        -found.score(X[200:], y[200:]) < np.log(2) < log_loss(y[200:], plain.predict_proba(X[200:]))
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_greedy_weights_are_close_to_the_best_possible(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(240, 3))
    y = X @ rng.uniform(1, 2, 3) + 3 * np.sign(X[:, 0]) + rng.normal(size=240)
    folds = KFold(OPTIONS["cv"], shuffle=True, random_state=seed)
    found = hpo.AutoMLRegressor(
        ["linear", "tree", "knn"], n_trials=3, **OPTIONS | {"random_state": seed, "cv": folds}
    ).fit(X, y)
    errors = []
    for family, params in found.leaderboard_[["family", "params"]].to_numpy():
        scaling = params.pop("scaling", "none")
        model = found.untuned(family).set_params(scaling=scaling)
        model.estimator.set_params(**params)
        errors.append(cross_val_predict(model, X, y, cv=found.splits_) - y)
    # The heavy last row makes the weights sum to one.
    weights = nnls(np.vstack([np.transpose(errors), [1e4] * 3]), np.r_[np.zeros(240), 1e4])[0]
    assert found.leaderboard_["weight"].to_numpy() == pytest.approx(weights, abs=0.04)


def test_families_are_tied_only_within_noise(regression):
    families = [(Ridge(1.0), {}), (Ridge(1.0001), {}), (Ridge(1e4), {})]
    board = hpo.AutoMLRegressor(families, **OPTIONS).fit(*regression).leaderboard_
    assert board["tied"].tolist() == [True, True, False]
    assert board["family"].iloc[-1] == "Ridge3"
