"""The folds of a search that was given no cv."""

import time

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from xgboost import XGBClassifier, XGBRegressor

import hpo

pytestmark = pytest.mark.filterwarnings("ignore:The search took")


def splits(y, groups=None, model=None, sample_weight=None, **options):
    model = model or DummyRegressor()
    space = {"random_state" if hasattr(model, "random_state") else "quantile": [0]}
    options = {"time_budget": 1e6, "n_jobs": 1, "random_state": 0, "verbose": 0} | options
    found = hpo.SearchCV(model, space, **options)
    return found.fit(np.zeros((len(y), 1)), y, groups=groups, sample_weight=sample_weight).splits_


@pytest.mark.parametrize(
    ("rows", "folds", "validated"),
    [(10_000, 5, 2_000), (30_000, 2, 6_000), (100_000, 1, 20_000), (1_000_000, 1, 50_000)],
)
def test_a_larger_table_needs_fewer_folds(rows, folds, validated):
    found = splits(np.arange(rows))
    assert [(len(train), len(test)) for train, test in found] == [
        (rows - validated, validated)
    ] * folds
    assert len(np.unique(np.concatenate([test for _, test in found]))) == folds * validated
    assert all(len(np.union1d(*split)) == rows for split in found)


@pytest.mark.parametrize("rows", [1_000, 30_000])
@pytest.mark.parametrize("classifies", [False, True])
def test_most_rows_keep_their_neighbours_and_each_fold_has_every_stretch(classifies, rows):
    y = np.random.default_rng(0).integers(0, 2, rows)
    for _, test in splits(y, model=DummyClassifier() if classifies else None):
        assert np.mean(np.diff(test) == 1) > 0.85
        assert np.histogram(test, 5, (0, rows))[0].min() > rows / 100
        assert not classifies or y[test].sum() == pytest.approx(y.sum() / 5, abs=1)


def test_a_front_gets_five_of_our_folds_for_its_standard_error():
    tests = [test for _, test in splits(np.arange(100_000), minimize_predict_time=True)]
    assert [test.mean() for test in tests] == pytest.approx([50_000] * 5, rel=0.03)


def test_one_split_is_a_fair_sample_of_a_sorted_table():
    [(_, test)] = splits(np.arange(100_000))
    assert test.mean() == pytest.approx(50_000, rel=0.02)


@pytest.mark.parametrize("options", [{"time_budget": None}, {"strategy": "grid"}, {"cv": 5}])
def test_what_grid_search_could_be_asked_keeps_its_folds(options):
    y = np.arange(100_000)
    pairs = zip(splits(y, **options), KFold(5).split(y), strict=True)
    assert all(np.array_equal(ours[1], theirs[1]) for ours, theirs in pairs)


def test_a_scarce_class_keeps_more_folds_and_a_rare_one_is_on_both_sides():
    scarce = np.arange(200_000) < 600
    assert len(splits(scarce, model=DummyClassifier())) == 5
    rare = np.r_[[2] * 6, np.arange(400_000) % 2]
    [split] = splits(rare, model=DummyClassifier())
    assert all(set(rare[side]) == {0, 1, 2} for side in split)


@pytest.mark.parametrize("model", [DummyRegressor(), DummyClassifier()])
@pytest.mark.parametrize(("groups", "folds"), [(20, 5), (600, 1), (30_000, 1)])
def test_groups_stay_whole(model, groups, folds):
    rng = np.random.default_rng(0)
    y, group = rng.integers(0, 2, 70_000), rng.integers(0, groups, 70_000)
    found = splits(y, group, model)
    assert len(found) == folds
    assert not any(np.isin(group[test], group[train]).any() for train, test in found)


def test_a_class_that_few_groups_have_is_on_both_sides():
    group = np.arange(240_000) // 200
    y = np.where(group % 200 == 0, 2, np.arange(240_000) % 2)
    [split] = splits(y, group, DummyClassifier())
    assert all(set(y[side]) == {0, 1, 2} for side in split)
    assert len(split[1]) == pytest.approx(240_000 / 6, rel=0.05)


def test_weights_that_leave_the_score_to_few_rows_keep_all_folds():
    weights = np.where(np.arange(100_000) % 100, 1e-3, 1)
    assert len(splits(np.arange(100_000), sample_weight=weights)) == 5


def test_a_booster_short_of_time_gets_fewer_folds_and_keeps_them_on_resuming(tmp_path):
    def slow_squared_error(y, output):
        time.sleep(0.15)
        return output - y, np.ones_like(y)

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8_000, 2)), rng.normal(size=8_000)
    model = XGBRegressor(n_estimators=1, max_depth=1, objective=slow_squared_error)
    search = hpo.SearchCV(model, n_jobs=1, n_trials=1, random_state=0, verbose=0)
    assert search.set_params(time_budget=1000).fit(X, y).n_splits_ == 5
    [(_, test)] = search.set_params(time_budget=1, store=tmp_path / "runs.db").fit(X, y).splits_
    for trials, seconds in [(2, 1000), (3, None)]:
        [(_, again)] = search.set_params(time_budget=seconds, n_trials=trials).fit(X, y).splits_
        assert np.array_equal(again, test)
    assert len(search.cv_results_["params"]) == 3


def test_your_own_space_on_a_small_table_gets_five_folds_whatever_the_budget():
    X, y = load_digits(return_X_y=True)
    model, space = XGBClassifier(n_estimators=1), {"max_depth": [1]}
    ours = hpo.SearchCV(model, space, time_budget=1, n_jobs=1, verbose=0).fit(X, y)
    assert ours.n_splits_ == 5
    automl = hpo.AutoMLClassifier([(model, space)], time_budget=1, n_jobs=1, verbose=0)
    assert len(automl.fit(X, y).splits_) == 5


@pytest.mark.parametrize("classifies", [False, True])
def test_on_one_fold_a_family_is_tied_unless_it_is_clearly_behind(classifies):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 2))
    y = X[:, 0] + rng.normal(size=70_000)
    options = {"n_trials": 3, "n_jobs": 1, "random_state": 0, "verbose": 0}
    if classifies:
        alike = [(LogisticRegression(), {}), (GaussianNB(), {}), (DummyClassifier(), {})]
        found = hpo.AutoMLClassifier(alike, scoring="roc_auc", **options).fit(X, y > 0)
    else:
        alike = [(Ridge(), {}), (Lasso(1e-3), {}), (DummyRegressor(), {})]
        found = hpo.AutoMLRegressor(alike, **options).fit(X, y)
    assert len(found.splits_) == 1
    assert found.leaderboard_["score"].is_unique
    assert list(found.leaderboard_["tied"]) == [True, True, False]


def test_built_in_spaces_and_automl_need_no_time_budget_for_fewer_folds():
    X, options = np.arange(80_000.0)[:, None], {"n_trials": 1, "n_jobs": 1, "verbose": 0}
    assert len(hpo.SearchCV(Ridge(), **options).fit(X, X[:, 0]).splits_) == 1
    assert len(hpo.AutoMLRegressor(["linear"], **options).fit(X, X[:, 0]).splits_) == 1
