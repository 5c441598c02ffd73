"""The metric decides what is trained, and how probabilities become labels."""

import pickle
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import QuantileRegressor, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import hpo

OPTIONS = {"cv": 2, "n_jobs": 1, "random_state": 0, "n_trials": 1}
BOOSTERS = ["xgboost", "lightgbm", "catboost", "hist_gradient_boosting"]

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")


def loss(function, **arguments):
    return make_scorer(function, greater_is_better=False, **arguments)


def regressor(families, scoring, **options):
    return hpo.AutoMLRegressor(families, scoring=scoring, **OPTIONS | options)


def classifier(scoring, families=("linear",), **options):
    return hpo.AutoMLClassifier(families, scoring=scoring, **OPTIONS | options)


def assert_real(found, X, y, scoring, **params):
    scores = []
    for train, test in found.splits_:
        sides = [{name: values[rows] for name, values in params.items()} for rows in (train, test)]
        model = clone(found.best_estimator_).fit(X[train], y[train], **sides[0])
        scores.append(get_scorer(scoring)(model, X[test], y[test], **sides[1]))
    assert found.best_score_ == pytest.approx(np.mean(scores), rel=1e-5)


def skewed(rows=2400):
    """The first 400 rows are for training."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    return X, np.exp(X[:, 0]) * rng.gamma(2, 0.5, rows)


def rare(rows=3000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    chances = expit(1.2 * X[:, 0] - 3)
    return X, (rng.random(rows) < chances) * 1, chances


def cost(y, flagged):
    return np.mean(9 * ((y == 1) & (flagged == 0)) + ((y == 0) & (flagged == 1)))


@pytest.mark.parametrize("family", [*BOOSTERS, "linear"])
def test_a_pinball_metric_gives_its_quantile(family):
    X, y = skewed()
    scoring = loss(metrics.mean_pinball_loss, alpha=0.9)
    found = regressor([family], scoring).fit(X[:400], y[:400])
    assert 0.83 < np.mean(found.predict(X[400:]) >= y[400:]) < 0.94
    assert_real(found, X, y, scoring)
    # Hundreds of rounds more would be wasted on a squared error that still falls.
    assert all(rounds < 400 for rounds, _ in found.study_.trials[0].steps)


@pytest.mark.parametrize(
    "scoring",
    [
        make_scorer(metrics.d2_pinball_score, alpha=0.2),
        loss(partial(metrics.mean_pinball_loss, alpha=0.2)),
        loss(lambda y, stock: np.sum(np.maximum(y - stock, 4 * (stock - y)))),
        lambda model, X, y: -metrics.mean_pinball_loss(y, model.predict(X), alpha=0.2),
    ],
)
def test_a_quantile_is_known_in_any_spelling(scoring):
    X, y = skewed(400)
    found = regressor(["linear", "svm", "tree"], scoring, n_trials=3).fit(X, y)
    assert np.mean(found.predict(X) >= y) == pytest.approx(0.2, abs=0.01)
    assert np.mean(found.untuned("linear").fit(X, y).predict(X) >= y) == pytest.approx(
        0.2, abs=0.01
    )
    assert found.leaderboard_["note"].tolist()[1:] == 2 * ["It cannot predict the 0.2 quantile."]


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])
def test_the_linear_quantile_is_that_of_the_linear_program(quantile):
    X, y = skewed(400)
    weights, scoring = np.arange(400) % 3, loss(metrics.mean_pinball_loss, alpha=quantile)
    ours = (
        regressor(None, scoring)
        .untuned("linear")
        .set_params(estimator__alpha=1e-3)
        .fit(X, y, weights)
    )
    exact = QuantileRegressor(quantile=quantile, alpha=0).fit(X, y, weights)
    scores = [scoring(model, X, y, sample_weight=weights) for model in (ours, exact)]
    assert scores[0] == pytest.approx(scores[1], rel=0.01)


@pytest.mark.parametrize(
    ("scoring", "family"),
    [
        *(("neg_mean_poisson_deviance", f) for f in ("xgboost", "catboost", "tree", "linear")),
        *(("neg_mean_gamma_deviance", f) for f in ("lightgbm", "catboost", BOOSTERS[-1])),
        *((loss(metrics.mean_tweedie_deviance, power=1.3), f) for f in ("xgboost", "lightgbm")),
        (make_scorer(metrics.d2_tweedie_score, power=3), "linear"),
        *(("neg_mean_absolute_percentage_error", f) for f in ("lightgbm", "linear")),
    ],
)
def test_scores_are_real_and_units_do_not_matter(scoring, family):
    X, y = skewed(300)
    weights = 1.0 + np.arange(300) % 3
    usual, tiny = (regressor([family], scoring).fit(X, y * unit, weights) for unit in (1, 2**-30))
    assert (usual.predict(3 * X) > 0).all() or "percentage" in str(scoring)
    assert tiny.predict(X) * 2**30 == pytest.approx(usual.predict(X))
    assert_real(usual, X, y, scoring, sample_weight=weights)
    assert usual.score(X, y) == pytest.approx(get_scorer(scoring)(usual, X, y))


@pytest.mark.parametrize(
    "scoring",
    [
        *("neg_root_mean_squared_log_error", "neg_mean_squared_log_error"),
        *("neg_mean_absolute_percentage_error", "neg_median_absolute_error"),
    ],
)
def test_a_metric_is_better_served_by_its_own_objective(scoring):
    X, y = skewed()
    families, y = ["linear", "tree", "knn", (Ridge(), {})], 100 * y
    own, plain = (regressor(families, s, n_trials=4).fit(X[:400], y[:400]) for s in (scoring, None))
    function = get_scorer(scoring)._score_func
    losses = [function(y[400:], m.predict(X[400:]).clip(0)) for m in (own, plain)]
    assert losses[0] < 0.97 * losses[1]
    assert_real(own, X, y, scoring)


@pytest.mark.parametrize(
    ("own", "known"),
    [
        (
            loss(lambda y, p: metrics.mean_squared_log_error(y, p) ** 0.5),
            "neg_root_mean_squared_log_error",
        ),
        (loss(lambda y, p: 100 * np.mean(abs(1 - p / y))), "neg_mean_absolute_percentage_error"),
        (loss(lambda y, p: np.sum(p - y * np.log(p))), "neg_mean_poisson_deviance"),
        (lambda m, X, y: -metrics.mean_gamma_deviance(y, m.predict(X)), "neg_mean_gamma_deviance"),
        (loss(lambda y, p: abs(y - p).sum() / y.sum()), "neg_mean_absolute_error"),
        (loss(lambda y, p: np.mean(abs(y - p) ** 1.1)), None),
        (loss(lambda y, p: np.mean(abs(y - p) / (abs(y) + abs(p)))), None),
        (loss(lambda y, p: -np.mean(abs(y - p))), None),
    ],
)
def test_a_metric_of_the_users_own_trains_what_its_twin_does(own, known):
    X, y = skewed(200)
    found, twin = (regressor(["linear"], each).fit(X, y) for each in (own, known))
    assert found.predict(X) == pytest.approx(twin.predict(X))
    assert_real(found, X, y, own)


@pytest.mark.parametrize(
    ("estimator", "space", "is_aimed"),
    [
        (XGBRegressor(), hpo.BuiltIn({"max_depth": [2]}), True),
        (make_pipeline(StandardScaler(), XGBRegressor(max_depth=2)), hpo.BuiltIn(), True),
        (XGBRegressor(objective="reg:absoluteerror"), hpo.BuiltIn(), False),
        (XGBRegressor(), hpo.BuiltIn({"objective": ["reg:squarederror"]}), False),
        (XGBRegressor(), {"max_depth": [2]}, False),
    ],
)
def test_the_users_booster_with_a_built_in_space_gets_the_objective(estimator, space, is_aimed):
    X, y = skewed(1400)
    scoring = loss(metrics.mean_pinball_loss, alpha=0.9)
    found = regressor([(estimator, space)], scoring).fit(X[:400], y[:400])
    assert (np.mean(found.predict(X[400:]) >= y[400:]) > 0.78) == is_aimed
    assert_real(found, X, y, scoring)


def test_a_family_under_a_transformed_target_takes_weights():
    X, y = skewed(100)
    logged = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
    found = regressor([(logged, hpo.BuiltIn())], "r2").fit(X, y, sample_weight=y)
    assert_real(found, X, y, "r2", sample_weight=y)


def test_counts_get_no_negative_prediction_from_any_family():
    X, y = skewed(300)
    y = np.floor(y)
    for scoring in ("neg_root_mean_squared_log_error", "neg_mean_poisson_deviance"):
        found = regressor([(Ridge(), {})], scoring).fit(X, y)
        assert found.predict(3 * X).min() >= 0
        assert_real(found, X, y, scoring)


def test_a_grid_with_a_pair_of_numbers_gets_the_objective():
    X, y = skewed(200)
    options = {"space": {"alpha": (1, 2)}, "strategy": "grid"}
    found = regressor(["linear"], "neg_mean_absolute_error", **options).fit(X, y)
    assert np.mean(found.predict(X) >= y) == pytest.approx(0.5, abs=0.01)


def test_an_objective_in_the_users_space_is_left_alone():
    space = {"objective": ["Huber:delta=1"], "iterations": [5]}
    found = regressor(["catboost"], "neg_mean_gamma_deviance", space=space).fit(*skewed(100))
    assert (
        "Huber" in found.best_estimator_.estimators_[0].estimator_.get_all_params()["loss_function"]
    )


@pytest.mark.parametrize(
    ("family", "space"),
    [("linear", {"solver": ["svd"]}), ("lightgbm", {"monotone_constraints": [[1, 0]]})],
)
def test_settings_that_rule_out_a_quantile(family, space):
    X, y = skewed(100)
    median, mean = (
        regressor([family], scoring, space=space).fit(X, y)
        for scoring in ("neg_mean_absolute_error", None)
    )
    assert median.predict(X) == pytest.approx(mean.predict(X))
    with pytest.raises(ValueError, match=r"0\.9 quantile\. Your settings rule that out"):
        regressor([family], loss(metrics.mean_pinball_loss, alpha=0.9), space=space).fit(X, y)


@pytest.mark.parametrize(
    ("scoring", "least", "message"),
    [
        ("neg_mean_poisson_deviance", -0.5, "0 or more, and 1 of the 50 are not. Drop"),
        ("neg_mean_gamma_deviance", 0, "above 0.*Tweedie"),
        ("neg_mean_squared_log_error", -1, "above -1"),
        ("neg_mean_absolute_percentage_error", 0, "other than 0.*MAE"),
        (loss(metrics.mean_pinball_loss, alpha=90), 1, "between 0 and 1"),
        (make_scorer(metrics.mean_pinball_loss), 1, "greater_is_better=False"),
    ],
)
def test_what_a_metric_cannot_take_is_refused(scoring, least, message):
    X, y = skewed(50)
    with pytest.raises(ValueError, match=message):
        regressor(None, scoring).fit(X, np.r_[least, y[1:]])


@pytest.mark.parametrize("families", [["linear"], ["lightgbm", "linear", "knn"]])
def test_a_cost_sets_the_threshold_that_theory_gives(families):
    X, y, chances = rare()
    found = classifier(loss(cost), families, n_trials=3).fit(X, y)
    assert 0.07 < found.threshold_ < 0.14
    assert (found.predict(X) == (found.predict_proba(X)[:, 1] >= found.threshold_)).all()
    assert np.abs(found.predict_proba(X)[:, 1] - chances).mean() < 0.015
    assert_real(found, X, y, loss(cost))
    assert found.leaderboard_["score"].between(-0.65, -0.35).all()
    assert found.untuned("linear").fit(X, y).predict(X).mean() > 0.1
    found.best_estimator_.set_params(threshold=0.9)
    assert (found.threshold_, found.predict(X).sum()) == (0.9, 0)


def test_the_threshold_is_no_lucky_spike():
    def spiked(y, flagged):
        return cost(y, flagged) - 0.06 * (0.065 < flagged.mean() < 0.09)

    X, y, _ = rare()
    assert classifier(loss(spiked)).fit(X, y).predict(X).mean() > 0.12


def test_amounts_reach_the_metric_and_not_the_models():
    def lost(y, flagged, amount):
        return np.mean(amount * (y == 1) * (flagged == 0) + flagged)

    X, y, chances = rare()
    amount = np.random.default_rng(1).uniform(10, 30, len(y))
    labels = pd.Series(y, index=np.arange(len(y))[::-1])
    by_index = loss(lambda y, flagged: lost(y, flagged, amount[::-1][y.index]))
    found = classifier(loss(lost)).fit(X, y, amount=amount)
    assert 0.03 < found.threshold_ < 0.075
    assert found.predict_proba(X)[:, 1].mean() == pytest.approx(chances.mean(), abs=0.01)
    assert found.score(X, y, amount=amount) == pytest.approx(-lost(y, found.predict(X), amount))
    assert classifier(by_index).fit(X, labels).best_score_ == pytest.approx(found.best_score_)
    with config_context(enable_metadata_routing=True):
        scoring = loss(lost).set_score_request(amount="owed")
        options = {"scoring": scoring, "params": {"owed": amount}}
        routed = classifier(scoring).fit(X, y, owed=amount)
        again = cross_val_score(routed.best_estimator_, X, y, cv=routed.splits_, **options)
        nested = cross_validate(classifier(scoring), X, y, cv=2, error_score="raise", **options)
    assert again.mean() == pytest.approx(found.best_score_) == routed.best_score_
    assert nested["test_score"].mean() == pytest.approx(found.best_score_, rel=0.15)
    with pytest.raises(ValueError, match="Pass amount="):
        found.fit(X, y)
    with pytest.raises(TypeError, match="'amuont'"):
        found.fit(X, y, amuont=amount)


def test_a_plain_function_that_reads_its_amounts_from_the_table():
    def saved(model, X, y):
        flagged = model.predict(X) == "fraud"
        return np.mean(flagged * (X["amount"] * (y == "fraud") - 1))

    X, y, _ = rare()
    X = pd.DataFrame({"x": X[:, 0], "amount": 20 + X[:, 1]}, index=np.arange(len(y))[::-1])
    y = pd.Series(np.where(y, "fraud", "fine"), X.index)
    found = classifier(saved).fit(X, y)
    assert 0.03 < found.threshold_ < 0.075
    again = cross_val_score(found.best_estimator_, X, y, cv=found.splits_, scoring=saved)
    assert found.best_score_ == pytest.approx(again.mean())
    named = classifier(lambda *arguments: get_scorer("f1_macro")(*arguments)).fit(X, y)
    assert named.threshold_ == classifier("f1_macro").fit(X, y).threshold_


@pytest.mark.parametrize(
    "penalty",
    [
        lambda model, X: model.predict_proba(X).std(),
        lambda model, X: getattr(model, "n_features_in_", 0),
        lambda model, X: len(pickle.dumps(model)),
        lambda model, X: model.predict(X[::-1])[0],
        lambda model, X: time.perf_counter(),
    ],
)
def test_a_plain_function_that_needs_more_than_labels_judges_real_models(penalty):
    X, y, _ = rare(300)
    found = classifier(lambda m, X, y: -cost(y, m.predict(X)) - penalty(m, X)).fit(X, y)
    assert (found.threshold_, found.best_score_) == (0.5, found.study_.best.value)


def test_a_regression_metric_takes_an_amount_too():
    X, y = skewed(200)
    scoring = loss(lambda y, predicted, price: np.mean(price * (y - predicted) ** 2))
    doubled = regressor(["xgboost"], scoring).fit(X, y, price=np.full(200, 2.0))
    plain = regressor(["xgboost"], "neg_mean_squared_error").fit(X, y)
    assert doubled.best_score_ == pytest.approx(2 * plain.best_score_)


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("stay", "churn"), (2, 5)])
@pytest.mark.parametrize(
    "scoring",
    [
        *("f1", "precision", "recall", "jaccard", "average_precision", "neg_brier_score"),
        *("balanced_accuracy", "matthews_corrcoef", "roc_auc"),
        make_scorer(metrics.fbeta_score, beta=2),
        make_scorer(metrics.f1_score, average="macro"),
        loss(metrics.brier_score_loss, response_method="predict_proba"),
    ],
)
def test_any_labels_score_as_zero_and_one_do(scoring, no, yes):
    X, y, _ = rare(600)
    y |= X[:, 0] > 1.2
    labels, cv = np.where(y, yes, no), [(np.arange(300), np.arange(300, 600))]
    coded, found = (classifier(scoring, cv=cv).fit(X, each) for each in (y, labels))
    assert found.pos_label_ == yes
    assert found.threshold_ == pytest.approx(coded.threshold_, abs=1e-3)
    assert found.best_score_ == pytest.approx(coded.best_score_, rel=1e-3)
    assert found.score(X, labels) == pytest.approx(get_scorer(scoring)(coded, X, y), rel=1e-3)


def test_the_scorers_own_positive_class_counts():
    X, y, _ = rare(600)
    labels = np.where(y, "yes", "no")
    found = classifier(make_scorer(metrics.f1_score, pos_label="no")).fit(X, labels)
    assert found.pos_label_ == "no"
    assert found.best_score_ > 0.9
    with pytest.raises(ValueError, match=r"one of \['no', 'yes'\]"):
        classifier(make_scorer(metrics.f1_score, pos_label="maybe")).fit(X, labels)


def test_more_classes_are_weighed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = (softmax(X + np.array([2, 0, -1.5]), axis=1).cumsum(1) < rng.random((4000, 1))).sum(1)
    y, weights = np.array(["a", "b", "c"])[y], rng.uniform(1, 2, 4000)
    found = classifier("balanced_accuracy").fit(X[:1500], y[:1500], weights[:1500])
    plain = classifier(None).fit(X[:1500], y[:1500])
    assert found.threshold_ is None
    gain = found.score(X[1500:], y[1500:]) - get_scorer(found.scoring)(plain, X[1500:], y[1500:])
    assert gain > 0.08
    assert_real(found, X, y, "balanced_accuracy", sample_weight=weights)
    missed_b = loss(lambda y, said: np.mean((y != said) * np.where(y == "b", 20, 1)))
    assert np.mean(classifier(missed_b).fit(X, y).predict(X[y == "b"]) == "b") > 0.85
    with pytest.raises(ValueError, match="'f1' cannot score these classes"):
        classifier("f1").fit(X, y)


def test_a_family_without_probabilities_is_judged_by_the_metric_itself():
    X, y, _ = rare(600)
    found = classifier("f1", [(RidgeClassifier(class_weight="balanced"), {})]).fit(X, y)
    assert found.best_score_ == found.study_.best.value > 0.1


def test_a_resumed_search_finds_its_threshold_again(tmp_path):
    X, y, _ = rare(600)
    options = {"store": tmp_path / "runs.db", "n_trials": 2}
    first, again = (classifier("f1", **options).fit(X, y) for _ in range(2))
    assert (again.threshold_, again.best_score_) == (first.threshold_, first.best_score_)
    assert "log loss" in hpo.plot_history(again).get_ylabel()
