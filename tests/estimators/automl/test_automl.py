import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from ConfigSpace import ConfigurationSpace, EqualsCondition, ForbiddenEqualsClause
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, get_scorer, log_loss
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import hpo

FAMILIES = [
    *("linear", "tree", "random_forest", "extra_trees", "svm", "knn"),
    *("hist_gradient_boosting", "xgboost", "lightgbm", "catboost"),
]
QUICK = ["linear", "svm", "knn", "tree"]
OPTIONS = {"cv": 3, "n_jobs": 1, "random_state": 0, "n_trials": 8}

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")


def classifier(families=QUICK, **options):
    return hpo.AutoMLClassifier(families, **OPTIONS | options)


def regressor(families=QUICK, **options):
    return hpo.AutoMLRegressor(families, **OPTIONS | options)


def rescored(found, X, y, scoring, **params):
    again = GridSearchCV(clone(found.best_estimator_), {}, cv=found.splits_, scoring=scoring)
    return again.set_params(refit=False).fit(X, y, **params).best_score_


def history(found):
    return [(trial.params, trial.value) for trial in found.study_.trials]


@pytest.fixture
def wiggly():
    """A straight part and a curved one, so that no family is best alone."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    return X, 3 * X[:, 0] + 4 * (X[:, 1] > 0) + rng.normal(size=300)


def test_every_family_takes_a_raw_table(messy):
    X, y = messy
    found = classifier(FAMILIES, n_trials=10).fit(X, y)
    board = found.leaderboard_
    assert sorted(board["family"]) == sorted(FAMILIES)
    assert (board["score"] > -0.69).all()
    assert board["score"].is_monotonic_decreasing
    assert board.loc[0, "tied"]
    assert board.loc[0, "family"] == found.best_params_["family"]
    assert board["weight"].sum() == pytest.approx(1)
    assert len(found.ensemble_) > 1
    assert found.best_score_ > found.best_single_score_ == found.study_.best.value
    assert rescored(found, X, y, "neg_log_loss") == pytest.approx(found.best_score_)

    saved = pickle.dumps(found.best_estimator_)
    assert b"Study" not in saved
    later = X.iloc[:20, ::-1].assign(home="tent", extra=1, **{"income [k]": np.inf})
    assert set(pickle.loads(saved).predict(later)) <= {"good", "bad"}
    assert found.predict_proba(X[5:9]) == pytest.approx(found.predict_proba(X)[5:9])
    assert found.score(X, y) == pytest.approx(-log_loss(y, found.predict_proba(X)))
    assert list(found.classes_) == ["bad", "good"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_regressors_score_is_real(family, messy):
    X = messy[0].drop(columns="since")
    y = 1e4 * (X["income [k]"].fillna(0) + (X["home"] == "own")).round()
    found = regressor([family], n_trials=1, cv=2).fit(X, y)
    assert rescored(found, X, y, "neg_root_mean_squared_error") == pytest.approx(found.best_score_)
    assert -found.best_score_ < 0.9 * y.std()


@pytest.mark.parametrize("scoring", ["neg_log_loss", "f1_macro", "roc_auc_ovr"])
def test_weighted_multiclass_scores_are_real(scoring, multiclass):
    X, y = multiclass
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    found = classifier(scoring=scoring, n_trials=5).fit(X, y, sample_weight=weights)
    assert rescored(found, X, y, scoring, sample_weight=weights) == pytest.approx(found.best_score_)
    board = found.leaderboard_.set_index("family")
    assert "sample_weight" in board.loc["knn", "note"]
    assert board.loc["svm", "score"] > board.loc["tree", "score"]


def test_the_ensemble_beats_its_members_on_new_rows(wiggly):
    X, y = wiggly
    both, single = (
        regressor(["linear", "tree"], ensemble=ensemble).fit(X[:150], y[:150])
        for ensemble in (True, False)
    )
    assert set(both.ensemble_["family"]) == {"linear", "tree"}
    assert both.score(X[150:], y[150:]) > single.score(X[150:], y[150:])
    assert len(single.ensemble_) == 1
    assert single.best_score_ == single.study_.best.value


def test_a_resumed_search_equals_an_unbroken_one(wiggly, tmp_path):
    whole = regressor(n_trials=16).fit(*wiggly)
    regressor(n_trials=9, store=tmp_path / "runs.db").fit(*wiggly)
    resumed = regressor(n_trials=16, store=tmp_path / "runs.db", random_state=None).fit(*wiggly)
    assert history(resumed) == history(whole)
    assert resumed.ensemble_["trial"].min() < 9
    pd.testing.assert_frame_equal(resumed.ensemble_, whole.ensemble_)
    assert len(hpo.load_study(tmp_path / "runs.db", name=resumed.study_.name).trials) == 16


def test_families_may_change_on_resuming_but_the_metric_may_not(binary, tmp_path):
    store = tmp_path / "runs.db"
    classifier(["svm", "tree"], n_trials=4, store=store).fit(*binary)
    found = classifier(["linear", "tree"], n_trials=7, store=store).fit(*binary)
    assert set(found.ensemble_["family"]) <= set(found.leaderboard_["family"]) == {"linear", "tree"}
    assert rescored(found, *binary, "neg_log_loss") == pytest.approx(found.best_score_)
    with pytest.raises(ValueError, match="other metric"):
        classifier(store=store, scoring="accuracy").fit(*binary)


def test_only_the_leaders_predictions_are_kept(wiggly):
    X, y = (np.tile(part.T, 20).T for part in wiggly)
    found = regressor(["linear"], n_trials=30, strategy="random").fit(X, y)
    assert len(pickle.dumps(found.study_)) < 3 * y.nbytes


def test_threads_and_processes_give_the_same_trials(binary):
    families = ["linear", "xgboost", "svm"]
    threads = classifier(families, n_jobs=2, n_trials=6).fit(*binary)
    processes = classifier(families, n_jobs=2, n_trials=6, isolate=True).fit(*binary)
    assert history(threads) == history(processes)
    assert threads.best_score_ == processes.best_score_


@pytest.mark.parametrize("families", [["linear"], ["xgboost", "extra_trees"]])
def test_more_workers_than_families_still_run_every_trial(families, wiggly):
    found = regressor(families, n_jobs=4, n_trials=5, cv=2).fit(*wiggly)
    assert (len(found.study_.trials), found.study_.stop_reason) == (5, "n_trials")


def test_groups_and_time_order_are_honoured(wiggly):
    X, y = wiggly
    groups = np.arange(len(y)) % 30
    for train, test in regressor(n_trials=2).fit(X, y, groups=groups).splits_:
        assert not set(groups[train]) & set(groups[test])
    found = regressor(cv=list(TimeSeriesSplit(3).split(X))).fit(X, y)
    assert len(found.ensemble_) > 1
    assert rescored(found, X, y, "neg_root_mean_squared_error") == pytest.approx(found.best_score_)


def test_a_class_with_one_row_fails_no_trial(multiclass):
    X, y = multiclass
    labels = np.array(["a", "c", "d", "b"])[np.r_[3, y[1:]]]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = classifier([*QUICK, "xgboost", "lightgbm"], n_trials=6).fit(X, labels)
    assert (found.leaderboard_["score"] > -1.1).all()
    assert found.predict_proba(X).shape == (len(X), 4)


@pytest.mark.parametrize("strategy", ["grid", "surrogate"])
def test_own_families_with_every_kind_of_space(strategy, binary):
    conditional = ConfigurationSpace({"kernel": ["rbf", "poly", "sigmoid"], "degree": [2, 3]})
    conditional.add(EqualsCondition(conditional["degree"], conditional["kernel"], "poly"))
    conditional.add(ForbiddenEqualsClause(conditional["kernel"], "sigmoid"))
    piped = make_pipeline(StandardScaler(), LogisticRegression())
    families = [
        (piped, [{"logisticregression__C": [0.1, 1]}, {"standardscaler__with_std": [False]}]),
        (SVC(C=2), conditional),
        (GaussianNB(), {}),
    ]
    found = classifier(families, strategy=strategy, n_trials=None).fit(*binary)
    trials = found.leaderboard_.set_index("family")["trials"].to_dict()
    assert trials == {"LogisticRegression": 3, "SVC": 3, "GaussianNB": 1}
    assert found.study_.stop_reason == "exhausted"
    assert rescored(found, *binary, "neg_log_loss") == pytest.approx(found.best_score_)


def test_nested_names_and_seeds_reach_the_right_estimator(binary):
    bagged = BaggingClassifier(DecisionTreeClassifier())
    space = {"estimator__max_features": [3], "random_state": [7]}
    model = classifier([(bagged, space)]).fit(*binary).best_estimator_.estimator_
    assert (model.max_features, model.estimator.max_features) == (1.0, 3)
    assert (model.random_state, model.estimator.random_state) == (7, 0)


def test_an_interrupted_search_keeps_its_standings(binary):
    def interrupt(study, trial):
        if trial.number == 1:
            raise KeyboardInterrupt

    found = classifier(callbacks=[interrupt])
    with pytest.raises(KeyboardInterrupt):
        found.fit(*binary)
    assert found.leaderboard_["trials"].sum() == 2
    assert found.best_single_score_ == found.study_.best.value


def test_a_space_replaces_the_built_in_one(binary):
    found = classifier(["xgboost"], space={"max_depth": [1, 2]}, ensemble=False).fit(*binary)
    assert sorted(t.params["xgboost__max_depth"] for t in found.study_.trials) == [1, 2]
    assert found.best_params_.keys() == {"family", "xgboost__max_depth"}


def test_a_scorer_that_needs_the_model_gets_it(binary):
    def scorer(model, X, y):
        return accuracy_score(y, model.predict(X)) - 1e-6 * model.estimator_.n_features_in_

    families = ["linear", (RidgeClassifier(), {"alpha": [1, 10]})]
    found = classifier(families, scoring=scorer, n_trials=4).fit(*binary)
    assert rescored(found, *binary, scorer) == pytest.approx(found.best_score_)


def test_a_failing_family_is_dropped_and_explained(binary):
    broken = (LogisticRegression(), {"C": hpo.Float(-2, -1)})
    with pytest.warns(FitFailedWarning, match="3 of 8 trials failed"):
        found = classifier([broken, "linear"]).fit(*binary)
    assert found.leaderboard_["note"].iloc[-1].startswith("Failed: InvalidParameterError")


def test_failing_families_are_not_reported_as_a_lack_of_time(binary):
    broken = (LogisticRegression(), {"C": hpo.Float(-2, -1)})
    with pytest.warns(FitFailedWarning):
        found = classifier([broken, (GaussianNB(), {})]).fit(*binary)
    assert found.study_.stop_reason == "exhausted"
    with pytest.raises(hpo.AllTrialsFailed) as caught:
        classifier([broken]).fit(*binary)
    assert caught.value.study.stop_reason == "failures"


@pytest.mark.parametrize(
    "scoring",
    [
        *("roc_auc_ovr", "roc_auc_ovr_weighted", "roc_auc_ovo", "roc_auc_ovo_weighted"),
        *("average_precision", "top_k_accuracy"),
        *("neg_brier_score", "d2_brier_score", "d2_log_loss_score"),
    ],
)
def test_metrics_of_probabilities_are_real_and_take_a_rare_class(scoring, multiclass):
    X, y = multiclass
    found = classifier(["linear"], n_trials=2, scoring=scoring).fit(X, y)
    assert found.best_score_ == pytest.approx(rescored(found, X, y, scoring))
    assert found.score(X, y) == pytest.approx(get_scorer(scoring)(found, X, y))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rare = classifier(["linear", "xgboost"], n_trials=2, scoring=scoring)
        rare.fit(X, np.r_[3, y[1:]])
    assert rare.leaderboard_["score"].notna().all()


def test_the_default_folds_suit_a_tiny_table():
    X, options = np.arange(12.0).reshape(6, 2), {"cv": None, "n_trials": 1}
    assert len(classifier(["linear"], **options).fit(X, list("aaabbb")).splits_) == 3
    assert len(regressor(["linear"], **options).fit(X[:4], X[:4, 0]).splits_) == 4
    assert len(regressor(["linear"], **options).fit(X, X[:, 0], groups=[0, 1] * 3).splits_) == 2


def test_a_family_that_cannot_scale_is_passed_over():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40_000, 20)), rng.normal(size=40_000)
    found = regressor(["linear", "svm", "random_forest"], time_budget=2, n_trials=None).fit(X, y)
    board = found.leaderboard_.set_index("family")
    assert "does not scale" in board.loc["svm", "note"]
    assert board["score"].notna().tolist() == [True, False, False]


def test_one_trial_finishes_whatever_the_budget(binary):
    with warnings.catch_warnings(action="ignore"):
        found = classifier(None, time_budget=1e-3, n_trials=None).fit(*binary)
    assert found.predict(binary[0]).shape == binary[1].shape


def test_a_family_can_be_used_alone(messy):
    X, y = messy
    for family in ("svm", "lightgbm"):
        assert classifier().untuned(family).fit(X, y).score(X, y) > 0.7
        estimator, space = classifier().search_for(family, X, y)
        assert (
            hpo.SearchCV(estimator, space, **OPTIONS | {"n_trials": 2}).fit(X, y).best_score_ > 0.5
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"families": "xgboost"}, "takes a list"),
        ({"families": ["xgbost"]}, "Did you mean 'xgboost'"),
        ({"families": [SVC()]}, "an .estimator, space. pair"),
        ({"families": [(Ridge(), {"alpha": [1]})]}, "not a classifier"),
        ({"families": [(SVC(), {"c": [1]})]}, "no such parameter"),
        ({"families": [(RidgeClassifier(), {"alpha": [1]})]}, "no probabilities"),
        ({"space": {"C": [1]}}, "name that family"),
        ({"scoring": ["accuracy", "f1"]}, "one metric"),
        ({"strategy": "grid"}, "your own lists"),
    ],
)
def test_bad_options_are_refused(options, message, binary):
    with pytest.raises(ValueError, match=message):
        classifier(**options).fit(*binary)


def test_bad_data_is_refused(binary):
    X, y = binary
    for estimator, data, message in [
        (classifier(), (X, X[:, 0]), "AutoMLRegressor"),
        (regressor(), (X, y.astype(str)), "AutoMLClassifier"),
        (classifier(), (X, 0 * y), "one class"),
        (classifier(), (X, np.where(y, np.nan, 1)), "contains NaN"),
        (classifier(), (X[:, 0], y), "must be a table"),
        (classifier(), (X, y[1:]), "inconsistent"),
        (classifier(), (X, y, -1.0 * y), "negative"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            estimator.fit(*data)


def test_a_constraint_by_position_reaches_its_column_or_is_refused():
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(90, 2)), columns=["a", "b"])
    y, rising = -X["b"], {"monotonic_cst": [0, 1]}
    own = regressor([(DecisionTreeRegressor(**rising), {})])
    assert (own.fit(X, y).predict(X.assign(b=1.0)) >= own.predict(X.assign(b=0.0))).all()
    named = regressor(["tree"], space={"monotonic_cst": [(0, 1), (0, 0)]})
    for model in (own, named):
        with pytest.raises(ValueError, match="monotonic_cst refers to columns"):
            model.fit(X.assign(a=np.where(X["a"] > 0.5, "high", "low")), y)


def test_a_family_whose_space_has_moved_is_tried_again(wiggly, tmp_path):
    for low, n_trials in ((100, 4), (0.01, 8)):
        families = ["tree", (Ridge(), {"alpha": hpo.Float(low, 10 * low)})]
        found = regressor(families, n_trials=n_trials, time_budget=1e4, store=tmp_path / "s.db")
        found.fit(*wiggly)
    assert found.leaderboard_["score"].notna().all()
