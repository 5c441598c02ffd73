import random
import time

import numpy as np
import pandas as pd
import pytest
from scipy.stats import loguniform
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

import hpo

QUICK = {"cv": 3, "n_jobs": 1, "random_state": 0}
SVC_SPACE = {"C": loguniform(1e-3, 1e3), "gamma": loguniform(1e-4, 10)}


def assert_score_is_real(search, X, y, **fit):
    again = GridSearchCV(
        clone(search.best_estimator_), {}, cv=search.splits_, scoring=search.scoring
    )
    assert again.fit(X, y, **fit).best_score_ == pytest.approx(search.best_score_, rel=1e-6)


def outline(search):
    return [(trial.params, trial.state, trial.value) for trial in search.study_.trials]


@pytest.mark.parametrize(
    ("data", "scoring"),
    [
        ("binary", "neg_log_loss"),
        ("binary", "roc_auc"),
        ("binary", "f1"),
        ("binary", lambda model, X, y: model.score(X, y)),
        ("multiclass", None),
        ("regression", "neg_root_mean_squared_error"),
    ],
)
def test_the_best_score_is_that_of_the_plain_estimator(request, data, scoring):
    X, y = request.getfixturevalue(data)
    estimator = XGBRegressor() if data == "regression" else XGBClassifier()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    fit = {} if callable(scoring) else {"sample_weight": weights}
    search = hpo.SearchCV(estimator, scoring=scoring, n_trials=4, **QUICK).fit(X, y, **fit)
    assert type(search.best_estimator_) is type(estimator)
    rebuilt = clone(estimator).set_params(**search.best_params_).fit(X, y, **fit)
    np.testing.assert_array_equal(rebuilt.predict(X), search.predict(X))
    assert_score_is_real(search, X, y, **fit)


def test_a_messy_table_needs_no_preparation(messy):
    X, y = messy
    search = hpo.SearchCV(XGBClassifier(), scoring="neg_log_loss", n_trials=4, **QUICK).fit(X, y)
    assert_score_is_real(search, X, y)
    assert search.best_params_.keys() <= XGBClassifier().get_params().keys()
    assert list(search.classes_) == ["bad", "good"]
    assert (search.predict(X) == y).mean() > 0.8
    assert search.feature_importances_.idxmax() in ("income [k]", "home")
    unseen, missing = X.assign(home="castle"), X.assign(home=np.nan)
    np.testing.assert_array_equal(search.predict_proba(unseen), search.predict_proba(missing))
    np.testing.assert_array_equal(search.predict(X.iloc[5:6, ::-1]), search.predict(X)[5:6])
    with pytest.raises(ValueError, match="home"):
        search.predict(X.drop(columns="home"))


def test_a_plain_booster_survives_unseen_categories(messy):
    X, y = messy[0][["home"]].astype("category"), messy[1] == "good"
    search = hpo.SearchCV(XGBClassifier(enable_categorical=True), n_trials=2, **QUICK).fit(X, y)
    assert type(search.best_estimator_) is XGBClassifier
    assert_score_is_real(search, X, y)
    new = search.predict_proba(pd.DataFrame({"home": ["castle", None, "own"]}))
    assert new[0, 1] == new[1, 1] != new[2, 1]


@pytest.mark.parametrize("encodes_text", [True, False])
def test_a_booster_at_the_end_of_a_pipeline(messy, encodes_text):
    text = (OneHotEncoder(handle_unknown="ignore"), make_column_selector("home"))
    first = make_column_transformer(text) if encodes_text else FunctionTransformer()
    model = make_pipeline(first, XGBClassifier())
    search = hpo.SearchCV(model, scoring="neg_log_loss", n_trials=3, **QUICK).fit(*messy)
    assert "xgbclassifier__n_estimators" in search.best_params_
    assert set(search.predict(messy[0])) == {"good", "bad"}
    assert_score_is_real(search, *messy)


class Recorder(BaseEstimator):
    seen = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen.append(frozenset(X[:, 0]))
        return self

    def transform(self, X):
        return X


@pytest.mark.parametrize(
    ("last", "scoring", "fits"),
    [
        (XGBRegressor(n_estimators=3), None, 3),
        (Ridge(), None, 3),
        (Ridge(), lambda model, X, y: model.score(X, y), 12),
    ],
)
def test_every_trial_sees_the_same_folds_and_only_training_rows(regression, last, scoring, fits):
    X, y = regression
    Recorder.seen.clear()
    name = "ridge__alpha" if isinstance(last, Ridge) else "xgbregressor__max_depth"
    options = {"cv": KFold(3, shuffle=True), "refit": False, "n_jobs": 1, "strategy": "grid"}
    model, space = make_pipeline(Recorder(), last), {name: [1, 2, 3, 4]}
    search = hpo.SearchCV(model, space, scoring=scoring, **options).fit(X, y)
    assert set(Recorder.seen) == {frozenset(X[train, 0]) for train, _ in search.splits_}
    assert len(Recorder.seen) == fits


def test_groups_stay_together_by_default(binary):
    groups = np.arange(300) % 20
    search = hpo.SearchCV(SVC(), SVC_SPACE, n_trials=1, n_jobs=1).fit(*binary, groups=groups)
    assert all(not set(groups[train]) & set(groups[test]) for train, test in search.splits_)


def test_racing_stops_poor_trials_which_never_win(binary):
    search = hpo.SearchCV(SVC(), SVC_SPACE, n_trials=25, n_jobs=1, random_state=0).fit(*binary)
    stopped = [trial for trial in search.study_.trials if trial.state == "stopped"]
    assert len(stopped) >= 5
    for trial in stopped:
        assert trial.value < search.best_score_
        assert np.isnan(search.cv_results_["mean_test_score"][trial.number])
        full = cross_val_score(SVC(**trial.params), *binary, cv=search.splits_).mean()
        assert full <= search.best_score_ + 0.01
    assert search.cv_results_["rank_test_score"].argmin() == search.best_index_
    assert_score_is_real(search, *binary)


@pytest.mark.parametrize("racing", [None, True])
def test_random_search_races_only_if_asked(binary, racing):
    options = {"strategy": "random", "n_trials": 12, "racing": racing}
    search = hpo.SearchCV(SVC(), SVC_SPACE, **options, **QUICK).fit(*binary)
    assert ("stopped" in search.cv_results_["state"]) == bool(racing)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
def test_a_failure_never_wins_even_with_a_generous_error_score(binary):
    options = {"strategy": "grid", "error_score": 5}
    search = hpo.SearchCV(SVC(), {"C": [-1, 1]}, **options, **QUICK).fit(*binary)
    assert search.best_params_ == {"C": 1}
    assert list(search.cv_results_["rank_test_score"]) == [2, 1]


def test_with_a_space_of_your_own_nothing_else_changes(binary):
    estimator = XGBClassifier(n_estimators=7)
    search = hpo.SearchCV(estimator, {"max_depth": [2, 3]}, **QUICK).fit(*binary)
    assert search.best_estimator_.get_params() | {"max_depth": None} == pytest.approx(
        estimator.get_params(), nan_ok=True
    )


def test_a_built_in_space_leaves_out_what_was_set_or_fixed(binary):
    estimator = XGBClassifier(max_depth=3, learning_rate=0.2)
    search = hpo.SearchCV(estimator, fixed=["subsample"], n_trials=11, **QUICK).fit(*binary)
    tried = search.cv_results_["params"]
    assert not {"max_depth", "learning_rate", "subsample"} & {name for p in tried for name in p}
    as_given = search.cv_results_["mean_test_score"][tried.index({})]
    assert as_given == pytest.approx(cross_val_score(estimator, *binary, cv=search.splits_).mean())


def test_a_fixed_round_count_stays(binary):
    search = hpo.SearchCV(XGBClassifier(n_estimators=9), n_trials=4, **QUICK).fit(*binary)
    assert search.best_estimator_.get_booster().num_boosted_rounds() == 9


@pytest.mark.parametrize("on_booster", [True, False])
def test_early_stopping_finds_the_best_round_on_the_mean_curve(binary, on_booster):
    stopping = {"early_stopping_rounds": 10}
    estimator = XGBClassifier(n_estimators=300, learning_rate=0.1, **stopping if on_booster else {})
    options = {"scoring": "neg_log_loss", "strategy": "grid", **QUICK}
    search = hpo.SearchCV(
        estimator, {"max_depth": [3]}, **{} if on_booster else stopping, **options
    )
    assert_score_is_real(search.fit(*binary), *binary)
    every = {"max_depth": [3], "n_estimators": range(2, 150, 2)}
    brute = hpo.SearchCV(XGBClassifier(learning_rate=0.1), every, **options).fit(*binary)
    assert search.best_score_ == pytest.approx(brute.best_score_, rel=0.01)


class Sleepy(RegressorMixin, BaseEstimator):
    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y):
        time.sleep(random.SystemRandom().random() * 0.01)
        self.model_ = RandomForestRegressor(2, min_impurity_decrease=self.alpha).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


@pytest.mark.parametrize(
    ("estimator", "space"), [(Sleepy(), {"alpha": loguniform(1, 1e4)}), (XGBRegressor(), None)]
)
def test_a_seed_and_the_worker_count_fix_the_trials_and_the_races(regression, estimator, space):
    search = hpo.SearchCV(estimator, space, n_trials=14, cv=3, n_jobs=2, random_state=1)
    first, second = (outline(clone(search).fit(*regression)) for _ in range(2))
    assert first == second
    assert "stopped" in [state for _, state, _ in first]


def test_a_resumed_search_equals_an_unbroken_one(binary, tmp_path):
    options = {"cv": KFold(3, shuffle=True), "scoring": "neg_log_loss", "n_jobs": 1}
    search = hpo.SearchCV(XGBClassifier(), n_trials=10, store=tmp_path / "runs.db", **options)
    clone(search).set_params(random_state=5).fit(*binary)
    resumed = search.set_params(n_trials=20).fit(*binary)
    whole = hpo.SearchCV(XGBClassifier(), n_trials=20, random_state=5, **options).fit(*binary)
    assert outline(resumed) == outline(whole)
    np.testing.assert_array_equal(*(s.cv_results_["split0_test_score"] for s in (resumed, whole)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"space": {"max_dept": [2]}}, "Did you mean 'max_depth'"),
        ({"space": {}}, "empty"),
        ({"space": {"max_depth": []}}, "no values"),
        ({"space": {"subsample": (0.5, 1.0)}}, r"hpo\.Float"),
        ({"scoring": "log_loss"}, "neg_log_loss"),
        ({"scoring": ["accuracy", "f1"]}, "refit must name"),
        ({"strategy": "best"}, "surrogate"),
        ({"time_budget": 0}, "time_budget must be"),
        ({"fixed": ["depth"]}, "fixed has 'depth'"),
        ({"estimator": XGBClassifier}, r"XGBClassifier\(\)"),
        ({"y": np.zeros(299)}, "X has 300 rows, but y has 299"),
        ({"y": np.r_[np.nan, np.zeros(299)]}, "y contains NaN"),
        ({"y": [None, *"ab" * 149, "a"]}, "y contains NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_anything_is_fitted_or_stored(
    binary, tmp_path, changes, message
):
    options = {"estimator": XGBClassifier(), "store": tmp_path / "runs.db"} | changes
    y = options.pop("y", binary[1])
    with pytest.raises((ValueError, TypeError), match=message):
        hpo.SearchCV(**options).fit(binary[0], y)
    assert not list(tmp_path.iterdir())


def test_if_every_trial_fails_one_error_shows_the_first_cause(messy):
    search = hpo.SearchCV(SVC(), SVC_SPACE, time_budget=600, n_jobs=1)
    with pytest.raises(ValueError, match=r"trials failed(.|\n)*could not convert"):
        search.fit(messy[0][["home"]], messy[1])
    assert len(search.study_.trials) <= 20
