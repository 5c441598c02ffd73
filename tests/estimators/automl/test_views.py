"""Views of the table, fold models as members, the opening and the limit on prediction time."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from xgboost import XGBClassifier, XGBRegressor

import hpo

VIEWS = ["arithmetic", "statistics", "linear", "all"]
OPTIONS = {"cv": 4, "n_jobs": 1, "random_state": 0, "verbose": 0}
# So long that only the count of trials ends a search.
TIMED = OPTIONS | {"time_budget": 1e4}

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(sigma=0.6, size=(rows, 3)), columns=["debt", "income", "age"])
    X["shop"], X["ware"] = rng.choice(list("abcdefgh"), (2, rows))
    X.loc[::17, "age"] = np.nan
    return X, (X["debt"] / X["income"]).clip(upper=4).to_numpy() + rng.normal(0, 0.05, rows)


def labels(y, count):
    return np.array(["low", "high", "middle"])[pd.qcut(y, count, labels=False)]


def viewed(view, booster=None):
    return hpo.EncodedBooster(booster or XGBRegressor(n_estimators=40, max_depth=3), view=view)


def rescored(found, X, y, scoring, **params):
    again = GridSearchCV(clone(found.best_estimator_), {}, cv=found.splits_, scoring=scoring)
    return again.set_params(refit=False).fit(X, y, **params).best_score_


def error_over_plain(view, X, y):
    half = len(y) // 2
    fitted = (viewed(each).fit(X[:half], y[:half]) for each in (view, "plain"))
    ours, plain = (root_mean_squared_error(y[half:], m.predict(X[half:])) for m in fitted)
    return ours / plain


def test_arithmetic_finds_a_ratio():
    X, y = loans(1200)
    assert error_over_plain("arithmetic", X, y) < 0.6
    model = viewed("arithmetic").fit(X, y)
    assert model.encoding_.derived_columns()[0] in ("debt / income", "income / debt")
    importances = dict(zip(X, model.feature_importances_, strict=True))
    assert importances["debt"] + importances["income"] > 0.9


def test_statistics_find_what_a_pair_of_codes_means():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(12, size=(4000, 2)), columns=["shop", "ware"])
    y = rng.normal(size=(12, 12))[X["shop"], X["ware"]] + rng.normal(0, 0.2, len(X))
    assert error_over_plain("statistics", X, y) < 0.6


def test_a_linear_start_follows_a_smooth_trend():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 12))
    assert error_over_plain("linear", X, X.sum(axis=1) + rng.normal(0, 0.3, 800)) < 0.4


def test_no_training_row_sees_its_own_target_in_a_derived_column():
    """A pair has two or three rows, so a plain mean would be close to each one's target."""
    rng = np.random.default_rng(0)
    X, y = rng.integers(28, size=(4000, 2)), rng.integers(2, size=4000)
    model = viewed("statistics", XGBClassifier(n_estimators=20, max_depth=2)).fit(X[::2], y[::2])
    assert "mean target by x" in " ".join(model.encoding_.derived_columns())
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < np.log(2) + 0.03


@pytest.mark.parametrize("view", VIEWS)
def test_units_and_weightless_rows_do_not_matter(view):
    X, y = loans(300)
    weights = np.r_[np.zeros(50), np.ones(250)]
    usual = viewed(view).fit(X, y, sample_weight=weights)
    rescaled = viewed(view).set_params(target_unit=2.0**-20, weight_unit=64.0)
    rescaled.fit(X, 2.0**-20 * np.r_[y[:50][::-1], y[50:]], sample_weight=64 * weights)
    assert 2.0**20 * rescaled.predict(X) == pytest.approx(usual.predict(X), abs=1e-3)


@pytest.mark.parametrize(
    "booster", [XGBClassifier(n_estimators=5), LGBMClassifier(verbose=-1, n_jobs=1)]
)
def test_a_view_takes_odd_tables(booster):
    X, y = loans(90)
    y = np.r_[["rare"], labels(y, 3)[1:]]
    odd = X.assign(income=0.0, age=np.nan, huge=1e38 * (X["debt"] > 1), one="same")
    for table in (odd, X[["shop"]], X[["debt"]].to_numpy(), odd[["one"]]):
        chances = viewed("all", booster).fit(table, y).predict_proba(table)
        assert chances.sum(axis=1) == pytest.approx(1, abs=1e-5)
    model = viewed("all", booster).fit(X, y)
    later = X[:3].assign(shop="new", ware=None, income=0.0, debt=np.inf)
    assert set(model.predict(later)) <= set(y)


def test_any_booster_takes_derived_columns():
    X, y = loans(200)
    assert (
        viewed("arithmetic", HistGradientBoostingClassifier()).fit(X, y > 1).score(X, y > 1) > 0.9
    )


@pytest.mark.parametrize(
    ("view", "booster", "message"),
    [
        ("ratios", XGBRegressor(), "view must be one of"),
        ("linear", CatBoostRegressor(), "needs XGBoost or LightGBM"),
        ("all", LGBMRegressor(objective="poisson"), "log loss or squared error"),
        ("arithmetic", XGBRegressor(monotone_constraints={"debt": 1}), "monotone"),
    ],
)
def test_a_view_that_would_be_wrong_is_refused(view, booster, message):
    with pytest.raises(ValueError, match=message):
        viewed(view, booster).fit(*loans(50))


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("family", ["xgboost", "lightgbm", "catboost"])
def test_fold_models_predict_as_fresh_fits_on_their_folds_do(family, classes):
    X, y = loans(200)
    y, weights = labels(y, classes) if classes else 1e-7 * y, 1 + np.arange(200) % 3
    kind = hpo.AutoMLClassifier if classes else hpo.AutoMLRegressor
    found = kind([family], **OPTIONS, time_budget=8, n_trials=4).fit(X, y, sample_weight=weights)
    best, later = pickle.loads(pickle.dumps(found.best_estimator_)), loans(30, seed=1)[0]
    later.loc[0, "shop"], method = "new", "predict_proba" if classes else "predict"
    fresh = [clone(best).fit(X.iloc[rows], y[rows], weights[rows]) for rows, _ in found.splits_]
    expected = np.mean([getattr(model, method)(later) for model in fresh], axis=0)
    assert getattr(best, method)(later) == pytest.approx(expected, rel=1e-4, abs=1e-11)
    assert getattr(best, method)(later[:0]).shape == expected[:0].shape
    pairs = zip(fresh, found.splits_, strict=True)
    loss = log_loss if classes else root_mean_squared_error
    losses = [
        loss(y[rows], getattr(model, method)(X.iloc[rows]), sample_weight=weights[rows])
        for model, (_, rows) in pairs
    ]
    assert -np.mean(losses) == pytest.approx(found.best_score_, rel=1e-5)


def test_fold_models_of_any_view_read_an_array_alike():
    """For its labels alone, plain XGBoost is given the array as it is."""
    X = np.random.default_rng(0).integers(256, size=(500, 2), dtype=np.uint8)
    y = np.where(np.abs(X[:, 0] - 1.0 * X[:, 1]) < 40, "near", "far")
    plain = hpo.AutoMLClassifier(["xgboost"], n_trials=1, ensemble=False, **OPTIONS).fit(X, y)
    found = hpo.AutoMLClassifier(["xgboost"], n_trials=5, warm_start=plain.study_, **TIMED)
    best = found.fit(X, y).best_estimator_
    assert found.derived_columns_
    fresh = [clone(best).fit(X[rows], y[rows]).predict_proba(X) for rows, _ in found.splits_]
    assert best.predict_proba(X) == pytest.approx(np.mean(fresh, axis=0), abs=1e-5)


def test_the_search_chooses_a_view_and_names_its_columns(tmp_path):
    X, y = loans(400)
    found = hpo.AutoMLRegressor(["lightgbm"], n_trials=5, **OPTIONS).fit(X, y)
    assert found.best_params_["lightgbm__view"] in ("arithmetic", "all")
    assert {"debt / income", "income / debt"} & set(found.derived_columns_)
    assert rescored(found, X, y, "neg_root_mean_squared_error") == pytest.approx(found.best_score_)
    with pytest.raises(ValueError, match="one plain booster"):
        hpo.export_booster(found, tmp_path)
    found.set_params(ensemble=False).fit(X, y)
    assert found.derived_columns_ == []
    hpo.export_booster(found, tmp_path)


def test_a_timed_search_opens_with_several_views_of_the_default_families():
    def enough(study, trial):
        return len(study.trials) >= 8

    found = hpo.AutoMLRegressor(**OPTIONS, time_budget=600, callbacks=[enough]).fit(*loans(150))
    families = ["catboost", "extra_trees", "lightgbm", "linear", "svm", "xgboost"]
    assert sorted(found.leaderboard_["family"]) == families
    trials = found.study_.trials
    views = {trial.params.get(f"{trial.params['family']}__view") for trial in trials}
    assert views >= {"plain", "linear", "arithmetic", "all"}


def test_folds_in_time_order_do_not_stand_in_for_the_refit():
    """Only the last rows, from which no fold learns, show that the level has moved."""
    X = np.arange(400.0).reshape(-1, 1)
    y, cv = 1.0 * (X[:, 0] >= 360) + X[:, 0] / 400, list(TimeSeriesSplit(3, test_size=40).split(X))
    found = hpo.AutoMLRegressor(["xgboost"], n_trials=2, **TIMED | {"cv": cv}).fit(X, y)
    assert found.predict(X[-10:]).min() > 1.4


def test_a_resumed_search_refits_the_members_that_it_did_not_train(tmp_path):
    X, y = loans(200)
    options = TIMED | {"n_trials": 3, "store": tmp_path / "runs.db"}
    first, again = (hpo.AutoMLRegressor(["xgboost"], **options).fit(X, y) for _ in range(2))
    assert again.best_score_ == first.best_score_
    assert again.predict(X) == pytest.approx(clone(first.best_estimator_).fit(X, y).predict(X))


def test_plain_trials_still_count_when_a_search_resumes_without_views(tmp_path):
    found = hpo.AutoMLClassifier(["xgboost"], n_trials=3, store=tmp_path / "runs.db", **OPTIONS)
    X, y = loans(100)
    trials = found.fit(X, y > 1).study_.trials
    plain = [trial.value for trial in trials if trial.params["xgboost__view"] == "plain"]
    assert found.set_params(ensemble=False).fit(X, y > 1).best_score_ == max(plain)


def test_stored_trials_of_a_family_that_is_not_a_default_are_pointed_out(tmp_path):
    options = OPTIONS | {"n_trials": 2, "store": tmp_path / "runs.db"}
    hpo.AutoMLRegressor(["linear", "tree"], **options).fit(*loans(100))
    with pytest.warns(UserWarning, match=r"\['tree'\].*families"):
        hpo.AutoMLRegressor(**options).fit(*loans(100))


def test_statistics_are_not_searched_where_nothing_repeats():
    X = np.random.default_rng(0).normal(size=(80, 3))
    found = hpo.AutoMLRegressor(["xgboost"], n_trials=1, **OPTIONS).fit(X, X[:, 0])
    assert set(found.study_.space.choices("xgboost__view")) == {"plain", *VIEWS} - {"statistics"}


def test_the_members_together_predict_within_the_limit():
    X, y = loans(300)
    options = OPTIONS | {"n_trials": 6, "families": ["linear", "tree", "svm"]}

    def seconds(found):
        return [found.study_.trials[n].details["predict_time"] for n in found.ensemble_["trial"]]

    free = seconds(hpo.AutoMLRegressor(max_predict_time=1, **options).fit(X, y))
    assert len(free) > 1
    limit = 0.8 * sum(free)
    slow = (RandomForestRegressor(200), {})
    found = hpo.AutoMLRegressor(["linear", slow], n_trials=2, max_predict_time=limit, **OPTIONS)
    assert "max_predict_time" in found.fit(X, y).leaderboard_["note"].iloc[-1]
    assert sum(seconds(hpo.AutoMLRegressor(max_predict_time=limit, **options).fit(X, y))) <= limit
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="the fastest"):
        hpo.AutoMLRegressor(["xgboost"], n_trials=1, max_predict_time=1e-12, **OPTIONS).fit(X, y)
