"""Each column of predict_proba belongs to its entry of classes_, and the scores are right."""

import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import hpo
from tests.boosting.helpers import CATBOOST, LIGHTGBM, assert_score_is_real, every_library, search

X = np.random.default_rng(0).normal(size=(150, 2))
TWO, THREE = np.digitize(X[:, 0], [0.3]), np.digitize(X[:, 0], [-0.5, 0.3])
LABELS = {
    "numbers as text": np.array(["2", "10", "9"])[THREE],
    "numbered categories": pd.Series(pd.Categorical(THREE, [2, 0, 1])),
    "flags": TWO == 0,
    "negative floats": np.array([3.0, -1.0])[TWO],
    "ordered": pd.Series(pd.Categorical.from_codes(THREE, ["low", "mid", "high"], ordered=True)),
}
CATBOOST_SETTINGS = [
    (TWO, {"class_weights": {1: 3, 0: 1}}),
    (TWO, {"class_weights": {0: 1, 1: 3}}),
    (TWO, {"class_names": [1, 0], "scale_pos_weight": 3}),
    (np.array(list("abc"))[THREE], {"class_names": list("cab"), "class_weights": [1, 2, 5]}),
    (THREE - 1, {"class_weights": {1: 1, -1: 5, 0: 2}}),
    (LABELS["numbers as text"], {"class_weights": [1, 2, 5]}),
]


def assert_in_step(model, y):
    assert list(model.classes_) == sorted(set(y))
    assert np.mean(model.classes_[model.predict_proba(X).argmax(axis=1)] == y) > 0.85
    assert np.mean(np.ravel(model.predict(X)) == y) > 0.85


def real_log_loss(model, X, y):
    return -log_loss(y, model.predict_proba(X))


@every_library
@pytest.mark.parametrize("kind", LABELS)
def test_any_labels(library, kind):
    y, grid = LABELS[kind], {library.rounds: [10]}
    found = search(library.classifier(), grid, scoring="neg_log_loss").fit(X, y)
    assert found.best_score_ > -0.5
    assert_in_step(found, y)
    assert_score_is_real(found, X, y)
    plain = hpo.BoostingClassifier(library=library.name, n_estimators=5, learning_rate=1, cv=None)
    assert_in_step(plain.fit(X, y), y)


@pytest.mark.parametrize("scoring", ["neg_log_loss", real_log_loss], ids=["fast", "general"])
@pytest.mark.parametrize(("y", "settings"), CATBOOST_SETTINGS)
def test_catboost_gives_the_model_that_its_settings_ask_for(y, settings, scoring):
    booster = CATBOOST.classifier(iterations=10, **settings)
    found = search(booster, {"l2_leaf_reg": [3]}, scoring=scoring).fit(X, y)
    losses = []
    for train, test in found.splits_:
        plain = CATBOOST.classifier(iterations=10, **settings).fit(X[train], y[train])
        columns = pd.Index(plain.classes_).get_indexer(y[test])
        losses.append(np.log(plain.predict_proba(X[test])[np.arange(len(test)), columns]).mean())
    assert found.best_score_ == pytest.approx(np.mean(losses))
    assert_in_step(found, y)
    assert_score_is_real(found, X, y)


@pytest.mark.parametrize(
    ("y", "settings"),
    [
        (TWO == 1, {"class_weights": {True: 2, False: 1}}),
        (TWO, {"class_names": ["1", "0"]}),
        (TWO, {"class_names": [2, 1, 0], "class_weights": [9, 2, 1]}),
    ],
)
def test_catboost_in_a_pipeline_with_chosen_rounds(y, settings):
    model = Pipeline([("scale", StandardScaler()), ("cat", CATBOOST.classifier(**settings))])
    space = {"cat__iterations": [12]}
    found = search(model, space, scoring="roc_auc", early_stopping_rounds=12).fit(X, y)
    assert found.best_score_ > 0.95
    assert_in_step(found, y)
    assert_score_is_real(found, X, y)


def test_searched_class_weights_share_no_fold():
    weights = [{1: 1, 0: 1}, {1: 30, 0: 1}, {0: 1, 1: 30}]
    found = search(CATBOOST.classifier(iterations=10), {"class_weights": weights})
    found.set_params(strategy="grid", scoring="neg_log_loss").fit(X, TWO)
    even, uneven, reordered = found.cv_results_["mean_test_score"]
    assert uneven == pytest.approx(reordered, rel=0.1)
    assert uneven < 1.2 * even


def test_a_class_that_catboost_was_not_told_of_is_named():
    with pytest.raises(ValueError, match=r"y has the classes \[2\]"):
        hpo.EncodedBooster(CATBOOST.classifier(class_names=[1, 0])).fit(X, THREE)


def test_a_plain_catboost_is_pickled_without_hpo():
    booster = CATBOOST.classifier(class_weights={0: 1, 1: 2})
    best = search(booster, {"iterations": [2]}).fit(X, TWO).best_estimator_
    assert type(best) is CatBoostClassifier
    assert b"hpo.boosting" not in pickle.dumps(best)


class Subclass(CatBoostClassifier):
    pass


def test_a_model_that_keeps_its_own_order_is_scored_rightly():
    model = Subclass(**CATBOOST.settings, iterations=10, class_names=(1, 0))
    found = search(model, {"iterations": [10]}, scoring="roc_auc").fit(X, TWO)
    assert min(found.best_score_, found.score(X, TWO)) > 0.95
    assert np.mean(found.classes_[found.predict_proba(X).argmax(axis=1)] == TWO) > 0.9


@pytest.mark.parametrize("kind", [CatBoostClassifier, Subclass])
def test_automl_mixes_models_that_order_the_classes_differently(kind):
    y = LABELS["numbers as text"]
    families = [
        (kind(**CATBOOST.settings, iterations=20, l2_leaf_reg=3), {"l2_leaf_reg": [1]}),
        "linear",
    ]
    automl = hpo.AutoMLClassifier(families, n_trials=3, cv=2, n_jobs=1, random_state=0, verbose=0)
    assert (automl.fit(X, y).leaderboard_["score"] > -0.6).all()
    assert_in_step(automl, y)


@pytest.mark.parametrize("kind", ["numbers as text", "flags", "negative floats"])
def test_lightgbm_weights_the_class_that_is_named(kind):
    y = LABELS[kind]
    weights = dict.fromkeys(y.tolist(), 1) | {y[0].item(): 20}
    booster = LIGHTGBM.classifier(class_weight=weights, learning_rate=0.01)
    found = search(booster, {"n_estimators": [1]}, scoring="neg_log_loss").fit(X, y)
    assert found.classes_[found.predict_proba(X).mean(axis=0).argmax()] == y[0]
    assert_score_is_real(found, X, y)
