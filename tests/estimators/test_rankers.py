"""XGBRanker and LGBMRanker in a search."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRanker
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import make_scorer, ndcg_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRanker

import hpo

RNG = np.random.default_rng(0)
NUMBERS = RNG.permutation(np.repeat(np.arange(40), RNG.integers(2, 12, 40)))
QUERY = np.array([f"q{number:02}" for number in NUMBERS])
X = pd.DataFrame(RNG.normal(size=(len(QUERY), 3))).add_prefix("x")
Y = np.digitize(X.x0 + RNG.normal(size=len(X)) / 2, [0, 0.7, 1.4])
WEIGHTS = RNG.uniform(1, 5, 40)[NUMBERS]
SPACE = {"n_estimators": [3, 8], "subsample": [0.7]}
RANKERS = pytest.mark.parametrize("kind", [XGBRanker, LGBMRanker])


def search(estimator, space=None, **options):
    options = {"n_trials": 3, "cv": 2, "n_jobs": 1, "random_state": 0} | options
    return hpo.SearchCV(estimator, space, error_score="raise", **options)


def by_query(y, predicted, queries, weights=None, k=None):
    parts = [queries == query for query in np.unique(queries)]
    scores = [ndcg_score([y[part]], [predicted[part]], k=k) for part in parts]
    return np.average(scores, weights=None if weights is None else [weights[p][0] for p in parts])


def by_hand(found, table=X, weights=None, k=None, step=""):
    scores, takes_one_a_query = [], "XGBRanker" in repr(found.best_estimator_)
    for train, test in found.splits_:
        assert not set(QUERY[train]) & set(QUERY[test])
        train = train[np.argsort(QUERY[train], kind="stable")]
        _, first, sizes = np.unique(QUERY[train], return_index=True, return_counts=True)
        params = {f"{step}group": sizes}
        if weights is not None:
            params[f"{step}sample_weight"] = weights[train[first] if takes_one_a_query else train]
        model = clone(found.best_estimator_).fit(table.iloc[train], Y[train], **params)
        tested = None if weights is None else weights[test]
        scores.append(by_query(Y[test], model.predict(table.iloc[test]), QUERY[test], tested, k))
    return pytest.approx(np.mean(scores))


@RANKERS
@pytest.mark.parametrize("space", [None, SPACE], ids=["built-in", "own"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_score_is_the_mean_ndcg_of_plain_fits(kind, space, weights):
    params = {} if weights is None else {"sample_weight": weights}
    found = search(kind(), space, return_train_score=True).fit(X, Y, groups=QUERY, **params)
    assert type(found.best_estimator_) is kind
    assert found.best_score_ == by_hand(found, weights=weights)
    expected = by_query(Y, found.predict(X), QUERY, weights)
    found = pickle.loads(pickle.dumps(found))
    assert found.score(X, Y, groups=QUERY, **params) == pytest.approx(expected)
    assert found.scorer_(found.best_estimator_, X, Y, qid=QUERY, **params) == pytest.approx(
        expected
    )
    if space is None:
        assert "n_estimators" not in found.study_.space.names
        assert all(trial.steps for trial in found.study_.trials if trial.role == "start")


@pytest.mark.parametrize(
    "ranker",
    [
        XGBRanker(objective="rank:pairwise", lambdarank_pair_method="mean"),
        XGBRanker(lambdarank_unbiased=True, tree_method="approx"),
        XGBRanker(feature_weights=(1, 2, 3)),
        LGBMRanker(objective="rank_xendcg", min_child_samples=5, subsample_freq=1),
    ],
)
def test_other_ways_to_rank(ranker):
    found = search(ranker, SPACE).fit(X, Y, groups=QUERY)
    assert found.best_score_ == by_hand(found)


@RANKERS
@pytest.mark.parametrize("routes", [False, True])
def test_in_a_pipeline(kind, routes):
    model = Pipeline([("scale", StandardScaler()), ("rank", kind())])
    with config_context(enable_metadata_routing=routes):
        found = search(model).fit(X, Y, groups=QUERY, sample_weight=WEIGHTS)
        assert found.score(X, Y, groups=QUERY) > 0.8
    assert found.best_score_ == by_hand(found, weights=WEIGHTS, step="rank__")


@RANKERS
def test_text_dates_and_our_folds(kind):
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        NUMBERS * 3 + RNG.integers(0, 5, len(X)), "D"
    )
    table = X.assign(day=day, kind=np.where(Y > 1, "good", "bad"))
    found = search(kind(), cv=None).fit(table, Y, groups=QUERY, sample_weight=WEIGHTS)
    assert isinstance(found.best_estimator_, hpo.EncodedBooster)
    assert found.best_score_ == by_hand(found, table, WEIGHTS)


@RANKERS
def test_every_way_to_state_the_queries(kind):
    order = np.argsort(QUERY, kind="stable")
    table, y, numbers = X.iloc[order], Y[order], NUMBERS[order]
    ways = [{"groups": pl.Series(QUERY[order])}, {"qid": numbers}, {"group": np.bincount(numbers)}]
    found = [search(kind(), SPACE).fit(table, y, **way) for way in ways]
    scores = [each.score(table, y, **way) for each, way in zip(found, ways, strict=True)]
    assert len({each.best_score_ for each in found}) == len(set(scores)) == 1


@pytest.mark.parametrize(
    "extra", [{}, {"kind": np.where(X.x1 > 0, "a", "b")}], ids=["plain", "text"]
)
def test_xgboosts_column_of_queries(extra):
    table = X.assign(qid=NUMBERS, **extra)
    found = search(XGBRanker()).fit(table, Y)
    assert found.best_score_ == by_hand(found, table.drop(columns="qid"))
    assert found.score(table, Y) == pytest.approx(by_query(Y, found.predict(table), QUERY))


def test_wider_groups_for_the_folds():
    found = search(XGBRanker(), SPACE, cv=GroupKFold(2)).fit(X, Y, qid=QUERY, groups=NUMBERS // 4)
    assert all(not set(NUMBERS[a] // 4) & set(NUMBERS[b] // 4) for a, b in found.splits_)
    assert found.best_score_ == by_hand(found)


def test_scorers_of_the_users():
    def top_three(y, predicted, qid):
        return by_query(y, predicted, qid, k=3)

    def of_the_model(model, X, y, groups):
        return top_three(y, model.predict(X), groups)

    several = {"a": make_scorer(ndcg_score, k=3), "b": make_scorer(top_three), "c": "r2"}
    found = search(XGBRanker(), SPACE, scoring=several, refit="a", racing=False).fit(
        X, Y, groups=QUERY
    )
    assert found.best_score_ == by_hand(found, k=3)
    assert found.cv_results_["mean_test_b"] == pytest.approx(found.cv_results_["mean_test_a"])
    found = search(XGBRanker(), scoring=of_the_model).fit(X, Y, groups=QUERY)
    assert found.best_score_ == by_hand(found, k=3)


def test_a_query_of_one_row_and_one_with_nothing_relevant():
    found = search(XGBRanker(), SPACE).fit(X, Y, groups=QUERY)
    assert found.score(X[:3], [2, 0, 0], groups=["a", "b", "b"]) == 0.5


def test_in_worker_processes_and_from_a_store(tmp_path):
    options = {"store": tmp_path / "runs.db", "name": "a"}
    search(XGBRanker(), n_trials=2, isolate=True, **options).fit(X, Y, qid=QUERY)
    found = search(XGBRanker(), **options).fit(X, Y, qid=QUERY)
    assert found.best_score_ == by_hand(found)
    with pytest.raises(ValueError, match="data"):
        search(XGBRanker(), **options).fit(X, Y, qid=NUMBERS // 2)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "Pass groups="),
        ({"group": NUMBERS}, "must add up"),
        ({"groups": np.bincount(NUMBERS)}, "pass group="),
        ({"qid": np.where(NUMBERS, NUMBERS, np.nan)}, "a query for each"),
        ({"qid": NUMBERS, "group": np.bincount(NUMBERS)}, "Leave one of them out"),
        ({"qid": NUMBERS, "groups": np.arange(len(X))}, "split a query"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        search(LGBMRanker()).fit(X, Y, **params)
