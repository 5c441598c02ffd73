"""BoostingClassifier and BoostingRegressor."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import check_estimator

import hpo
from tests.boosting.helpers import assert_equals_grid_search

LIBRARIES = ["xgboost", "lightgbm", "catboost", "gradient_boosting", "hist_gradient_boosting"]
every_library = pytest.mark.parametrize("library", LIBRARIES)
AGES, WEIGHTS = np.arange(1, 7)[:, None], [40, 70, 100, 150, 170, 190]
ONE_STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "cv": None}


def boosting(loss, **params):
    kind = hpo.BoostingRegressor if loss.endswith("error") else hpo.BoostingClassifier
    return kind(loss=loss, **{"n_estimators": 8, "n_jobs": 1, "random_state": 0} | params)


@every_library
def test_two_stumps(library):
    model = hpo.BoostingRegressor(**ONE_STUMP | {"n_estimators": 2}, library=library)
    first, second = model.fit(AGES, WEIGHTS).staged_predict(AGES)
    assert first == pytest.approx([70, 70, 70, 170, 170, 170])
    assert second == pytest.approx([40, 76, 76, 176, 176, 176])
    assert model.predict(AGES) == pytest.approx(second)
    assert (model.best_iteration_, model.cv_curve_) == (2, None)


@every_library
@pytest.mark.parametrize("loss", ["exponential", "log_loss"])
def test_probabilities_converge_to_the_weighted_shares(library, loss):
    X, y = np.repeat([0, 0, 1, 1], 20)[:, None], np.repeat(["no", "yes", "no", "yes"], 20)
    model = boosting(loss, library=library, n_estimators=30, learning_rate=0.5, cv=None)
    model.fit(X, y, sample_weight=np.repeat([9, 1, 3, 7], 20))
    assert model.predict_proba([[0], [1]])[:, 1] == pytest.approx([0.1, 0.7], abs=1e-3)
    assert model.decision_function([[0]]) == pytest.approx(np.log(1 / 9), abs=1e-2)
    assert list(model.predict([[0], [1]])) == ["no", "yes"]


@every_library
def test_a_stump_takes_one_newton_step_on_the_exponential_loss(library):
    X, y = np.repeat([0, 1], 40)[:, None], np.repeat([0, 1, 0, 1], [36, 4, 20, 20])
    start = np.log(24 / 56) / 2
    positive, negative = np.array([4, 20]) * np.exp(-start), np.array([36, 20]) * np.exp(start)
    expected = 2 * (start + (positive - negative) / (positive + negative))
    model = boosting("exponential", library=library, **ONE_STUMP).fit(X, y)
    assert model.decision_function([[0], [1]]) == pytest.approx(expected, rel=1e-5)


@every_library
def test_absolute_error_finds_medians(library):
    X, y = np.repeat([0, 1], 15)[:, None], np.repeat([1, 2, 900, 10, 20, 30], 5)
    model = boosting("absolute_error", library=library, learning_rate=1, cv=None).fit(X, y)
    # XGBoost 3.5 smooths the loss a little. The first mean is 301.
    assert model.predict([[0], [1]]) == pytest.approx([2, 20], abs=0.6)


def staged_losses(model, X, y, weights):
    if model.loss == "exponential":
        stages = model.staged_decision_function(X)
        return [np.average(np.exp((0.5 - y) * odds), weights=weights) for odds in stages]
    if model.loss == "log_loss":
        return [log_loss(y, p, sample_weight=weights) for p in model.staged_predict_proba(X)]
    error = mean_squared_error if model.loss == "squared_error" else mean_absolute_error
    return [error(y, values, sample_weight=weights) for values in model.staged_predict(X)]


@every_library
@pytest.mark.parametrize(
    ("loss", "table"),
    [("log_loss", "multiclass"), ("exponential", "binary"), ("absolute_error", "regression")],
)
def test_the_curve_is_the_mean_loss_of_separate_fits(library, loss, table, request):
    X, y = request.getfixturevalue(table)
    # Halves with the same targets and weights, from which some settings are derived.
    X, y = np.vstack([X[:150], X[:150] + X[150:] / 3]), np.tile(y[:150], 2)
    weights, folds = np.tile([1, 2, 3], 100), list(KFold(2).split(X))
    model = boosting(loss, library=library, cv=folds, learning_rate=0.7, max_depth=2, n_jobs=2)
    model.fit(X, y, sample_weight=weights)
    expected = []
    for train, test in folds:
        alone = clone(model).set_params(cv=None).fit(X[train], y[train], weights[train])
        expected.append(staged_losses(alone, X[test], y[test], weights[test]))
    assert model.cv_curve_.to_numpy() == pytest.approx(np.mean(expected, axis=0), rel=1e-5)
    assert list(model.cv_curve_.index) == list(range(1, 9))
    stages = list(model.staged_predict(X))
    assert model.best_iteration_ == model.cv_curve_.idxmin() == len(stages)
    assert stages[-1] == pytest.approx(model.predict(X), rel=1e-4)


def test_it_stops_before_it_fits_noise(binary):
    X, y = binary
    model = boosting("log_loss", n_estimators=150, learning_rate=0.5).fit(X[:200], y[:200])
    full = clone(model).set_params(cv=None).fit(X[:200], y[:200])
    assert model.best_iteration_ < 30
    losses = [log_loss(y[200:], each.predict_proba(X[200:])) for each in (model, full)]
    assert losses[0] < losses[1]


@every_library
def test_messy_tables_quietly(library, messy, capfd, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    X, y = messy
    model = boosting("exponential", library=library, learning_rate=0.3, cv=2, max_depth=2).fit(X, y)
    influence = model.relative_influence_
    assert list(influence.index[:2]) == ["income [k]", "home"]
    assert influence.sum() == pytest.approx(100)
    new = X.assign(home="castle")
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))
    assert model.score(X, y) > 0.75
    # scikit-learn's own boosting calls a function that the newest NumPy deprecates.
    warned = [each for each in recwarn if "numpy.isfortran" not in str(each.message)]
    assert (capfd.readouterr(), list(tmp_path.iterdir()), warned) == (("", ""), [], [])


@pytest.mark.parametrize("library", [name for name in LIBRARIES if name != "catboost"])
def test_influence_is_the_share_of_the_fall_in_squared_error(library):
    X = pd.DataFrame([(0, a, b) for a in (0, 1) for b in "xy"] * 60, columns=["idle", "a", "b"])
    y = X["a"] + 3 * (X["b"] == "y")
    model = boosting("squared_error", library=library, **ONE_STUMP | {"n_estimators": 2}).fit(X, y)
    assert model.relative_influence_.to_dict() == pytest.approx({"b": 90, "a": 10, "idle": 0})


@pytest.mark.parametrize(
    ("setting", "libraries", "expected"),
    [
        ({"l2_regularization": 3}, "xgboost lightgbm catboost hist_gradient_boosting", [95, 145]),
        ({"min_split_gain": 14_900}, "xgboost lightgbm gradient_boosting", [70, 170]),
        ({"min_split_gain": 15_100}, "xgboost lightgbm gradient_boosting", [120, 120]),
        ({"min_samples_leaf": 3}, " ".join(LIBRARIES), [70, 170]),
        ({"min_samples_leaf": 4}, " ".join(set(LIBRARIES) - {"catboost"}), [120, 120]),
    ],
    ids=["l2", "gain reached", "gain missed", "leaf fits", "leaf too large"],
)
def test_regularisation_means_the_same_in_each_library(setting, libraries, expected):
    for library in libraries.split():
        model = hpo.BoostingRegressor(library=library, **ONE_STUMP, **setting).fit(AGES, WEIGHTS)
        assert model.predict([[1], [6]]) == pytest.approx(expected), library


@pytest.mark.parametrize("library", LIBRARIES[:4])
def test_subsampling_follows_the_seed(library, regression):
    first, again, other = (
        boosting("squared_error", library=library, subsample=0.5, cv=None, random_state=seed)
        .fit(*regression)
        .predict(regression[0])
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_groups_stay_together(regression):
    groups = np.arange(300) % 7
    by_number = boosting("squared_error", cv=3).fit(*regression, groups=groups)
    folds = list(GroupKFold(3).split(*regression, groups))
    assert by_number.cv_curve_.equals(
        boosting("squared_error", cv=folds).fit(*regression).cv_curve_
    )


@every_library
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_with_one_row(library, binary):
    X, y = binary
    model = boosting("log_loss", library=library, cv=2).fit(X, [-1, *y[1:]])
    assert model.predict_proba(X).shape == (300, 3)
    assert model.cv_curve_.iloc[-1] < model.cv_curve_.iloc[0]


def test_sparse_and_dense_rows_get_the_same_answer(regression):
    X, y = np.maximum(regression[0], 0), regression[1]
    for rows in (X, sparse.csr_array(X)):
        model = boosting("squared_error", cv=2).fit(rows, y)
        assert np.array_equal(model.predict(X), model.predict(sparse.csc_array(X)))


def test_search_tunes_it(binary):
    grid = {"max_depth": [1, 2], "loss": ["exponential", "log_loss"]}
    assert_equals_grid_search(boosting("log_loss", cv=2), grid, *binary, scoring="neg_log_loss")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"loss": "adaboost"}, "loss must be one of .*exponential"),
        ({"library": "gbm"}, "library must be one of .*lightgbm"),
        ({"subsample": 0}, "subsample must be above 0"),
        ({"learning_rate": np.nan}, "learning_rate"),
        ({"loss": "exponential"}, "3 classes. Use loss='log_loss'"),
        ({"library": "hist_gradient_boosting", "subsample": 0.5}, "has no subsample"),
        ({"cv": [([0], [1, 2])]}, "only one class"),
    ],
)
def test_bad_settings_are_refused(params, message, multiclass):
    with pytest.raises(ValueError, match=message):
        hpo.BoostingClassifier(**params).fit(*multiclass)


@pytest.mark.parametrize("loss", ["log_loss", "exponential", "squared_error"])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(loss):
    reason = "Repeating a row moves it between folds, and counts it again towards a leaf's size."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    model = boosting(loss, n_estimators=5, learning_rate=0.6, cv=2)
    check_estimator(model, expected_failed_checks=dict.fromkeys(names, reason))


@every_library
def test_the_curve_holds_with_missing_values_and_categories_that_a_fold_lacks(library, messy):
    X, y = messy
    train, test = np.arange(200), np.arange(200, len(y))
    X = X.assign(home=X["home"].astype(object).mask(np.arange(len(y)) > 280, "castle"))
    options = {"library": library, "learning_rate": 0.3, "n_estimators": 8, "random_state": 0}
    curve = hpo.BoostingClassifier(cv=[(train, test)], **options).fit(X, y).cv_curve_
    alone = hpo.BoostingClassifier(cv=None, **options).fit(X.iloc[train], y.iloc[train])
    stages = alone.staged_predict_proba(X.iloc[test])
    assert list(curve) == pytest.approx([log_loss(y.iloc[test], p) for p in stages], rel=1e-4)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_many_classes_do_not_make_the_steps_diverge(library):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 50, 2000)
    X = rng.normal(size=(50, 3))[y] + rng.normal(size=(2000, 3))
    options = {"n_estimators": 5, "learning_rate": 0.3, "cv": None, "n_jobs": 1, "random_state": 0}
    model = hpo.BoostingClassifier(library=library, **options).fit(X[:1000], y[:1000])
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < 0.95 * np.log(50)


def test_a_column_of_rare_categories_does_not_drown_the_others():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "noise": rng.integers(0, 300, 3000).astype(str)})
    y = X["x"] + 2 * rng.normal(size=3000)
    model = hpo.BoostingRegressor(n_estimators=40, cv=None, n_jobs=1, random_state=0)
    without = clone(model).fit(X[["x"]][:1500], y[:1500]).score(X[["x"]][1500:], y[1500:])
    assert model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > without - 0.02
