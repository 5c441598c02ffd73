"""One choice of folds at every door, and the sentence that tells it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import hpo
from hpo.tables import plan_validation

QUICK = {"n_trials": 1, "n_jobs": 1, "random_state": 0, "verbose": 0}


def search(model=None, **options):
    """A time budget leaves the folds to hpo."""
    model = make_pipeline(model or DummyRegressor())
    return hpo.SearchCV(model, {"verbose": [False]}, time_budget=1e6, **QUICK | options)


def automl(**options):
    return hpo.AutoMLRegressor(["tree"], **QUICK | options)


def are_apart(values, splits):
    values = np.asarray(values)
    return not any(np.isin(values[test], values[train]).any() for train, test in splits)


def as_lists(splits):
    return [[side.tolist() for side in split] for split in splits]


def table(kind):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 3)).round(4), columns=["a", "b", "y"])
    days, tie = pd.date_range("2024-01-01", periods=300), rng.integers(100, size=300)
    return {
        "blocks": rows,
        "copies": rows.iloc[tie].assign(id=np.arange(300)),
        "'patient'": rows.assign(patient=[f"P{number}" for number in tie]),
        "time order": rows.assign(day=days, y=rows.y.cumsum().round(4)).sort_values("a"),
    }[kind].reset_index(drop=True)


@pytest.mark.parametrize("kind", ["blocks", "copies", "'patient'", "time order"])
def test_every_door_makes_the_same_folds(kind, tmp_path):
    polars, rows = pytest.importorskip("polars"), table(kind)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    plan = plan_validation(hpo.read_table(path, "y"), test_size=0, random_state=0)
    assert kind in plan.description
    X, other = rows.drop(columns="y"), polars.read_csv(path, try_parse_dates=True).drop("y")
    boosting = hpo.BoostingRegressor(n_estimators=2, n_jobs=1, random_state=0)
    booster = hpo.SearchCV(XGBRegressor(n_estimators=2), **QUICK)
    for model, given in [(automl(), X), (automl(), other), (boosting, X), (booster, X)]:
        model.fit(given, rows.y)
        assert as_lists(model.splits_) == as_lists(plan.splits)
        assert model.validation_ == plan.description


def test_given_folds_are_used_and_named():
    rows = table("'patient'")
    for model in (automl(cv=KFold(3)), hpo.BoostingRegressor(n_estimators=2, cv=3, n_jobs=1)):
        model.fit(rows.drop(columns="y"), rows.y)
        assert as_lists(model.splits_) == as_lists(KFold(3).split(rows))
        assert model.validation_ == "Validation with KFold: 3 folds."


def test_another_seed_gives_other_folds():
    X = np.arange(100.0)[:, None]
    first, second = (search(random_state=seed).fit(X, X[:, 0]).splits_ for seed in (0, 1))
    assert not {tuple(test) for _, test in first} & {tuple(test) for _, test in second}


def test_a_table_sorted_by_a_long_tailed_target_scores_as_a_shuffled_one():
    x = np.random.default_rng(0).lognormal(size=3000)
    scores = [automl(scoring="r2").fit(own[:, None], own).best_score_ for own in (x, np.sort(x))]
    assert scores[1] > scores[0] - 0.03


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csc_array, lambda X: [f"text {row}" for row in X]]
)
def test_copies_stay_together_in_any_form(form):
    rng = np.random.default_rng(0)
    X, y, original = rng.normal(size=(100, 4)), rng.integers(2, size=100), rng.integers(0, 100, 250)
    found = search(DummyClassifier()).fit(form(X[original]), y[original])
    assert are_apart(original, found.splits_)


@pytest.mark.parametrize("case", ["survey", "one-hot", "no noise"])
def test_rows_that_are_equal_by_chance_are_split(case):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(1500, 4 if case == "no noise" else 6))
    y = X.sum(axis=1) + rng.normal(size=1500) * (case != "no noise") > 5
    X = np.eye(3)[X].reshape(1500, -1) if case == "one-hot" else X
    assert "copies" not in search(DummyClassifier()).fit(X, y).validation_


def test_copies_entities_and_groups_all_stay_together():
    rng = np.random.default_rng(0)
    original = np.r_[np.arange(570), rng.integers(570, size=30)]
    X = pd.DataFrame(rng.normal(size=(570, 2))[original], columns=["a", "b"])
    X["patient"] = np.arange(600) // 3
    groups = rng.permutation(100)[np.arange(600) // 6]
    splits = search().fit(X, X.a, groups=groups).splits_
    assert all(are_apart(tie, splits) for tie in (original, X.patient, groups))
    assert all((np.diff(side) > 0).all() for split in splits for side in split)


def test_a_large_dated_table_runs_its_latest_folds():
    X = pd.DataFrame({"time": pd.date_range("2020-01-01", periods=70_000, freq="h")})
    splits = search().fit(X, np.arange(70_000) % 7).splits_
    assert [(len(a), b[0], b[-1]) for a, b in splits] == [
        (56_000, 56_000, 62_999),
        (63_000, 63_000, 69_999),
    ]


def test_a_class_that_comes_only_at_the_end_gives_up_the_time_order_and_says_so():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "x": np.arange(60) / 7})
    found = hpo.AutoMLClassifier(["tree"], **QUICK).fit(X, np.arange(60) >= 55)
    assert "too scarce to run forwards" in found.validation_
    assert [np.sum(test >= 55) for _, test in found.splits_] == [1] * 5


def test_a_class_of_one_entity_gives_up_the_groups_and_says_so():
    X = pd.DataFrame({"patient": np.arange(100) // 5, "x": np.arange(100) / 7})
    found = search(LogisticRegression(), scoring="roc_auc").fit(X, X.patient == 3)
    assert "too scarce to keep related rows together" in found.validation_
    assert np.isfinite(found.best_score_)


@pytest.mark.parametrize("rows", [8, 10, 12])
def test_a_tiny_dated_table_has_a_score(rows):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=rows)})
    assert np.isfinite(search(scoring="r2").fit(X, np.arange(rows) % 3 / 2).best_score_)


def test_a_resumed_study_keeps_its_sentence_and_refuses_other_ties(tmp_path):
    rows = table("time order")
    X, model = rows.drop(columns="y"), automl(store=tmp_path / "runs.db", random_state=None)
    sentence = model.fit(X, rows.y).validation_
    assert model.set_params(n_trials=2).fit(X, rows.y).validation_ == sentence
    with pytest.raises(ValueError, match="other folds"):
        model.set_params(time_column=[]).fit(X, rows.y)


def test_one_group_is_refused():
    with pytest.raises(ValueError, match="two groups"):
        search().fit(np.eye(9), np.arange(9), groups=[0] * 9)


def test_dated_groups_are_whole_in_folds_that_run_forwards():
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=700, freq="h")})
    queries = np.arange(700) // 11
    for train, test in search().fit(X, np.arange(700) % 3, groups=queries).splits_:
        assert train.max() < test.min()
        for side in (train, test):
            assert np.isin(queries, queries[side]).sum() == len(side)


@pytest.mark.parametrize("y", [np.ones((300, 2)), np.zeros(300, "?, f8"), None])
def test_any_target_will_do(y):
    class Takes(DummyRegressor):
        def fit(self, X, y=None):
            return self

    X = table("time order").assign(note=[f"a few words on case {n}" for n in range(300)])
    assert search(Takes(), scoring=lambda *_: 0.0).fit(X, y).n_splits_ == 5
