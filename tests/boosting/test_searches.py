"""What a search promises for every library: real scores, any table, no noise, no surprises."""

import json
import pickle
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

import hpo
from tests.boosting.helpers import (
    CATBOOST,
    HIST,
    LIGHTGBM,
    XGBOOST,
    assert_score_is_real,
    every_library,
    search,
)

WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 300)
DEPTHS = {"max_depth": [1, 2]}


@every_library
def test_scores_are_real_with_the_built_in_space(library, messy):
    # Any fixed rate would do. A high one keeps the fits short.
    model = library.kinds[0](learning_rate=0.4, max_depth=2)
    model.set_params(**{k: v for k, v in library.settings.items() if k not in model.get_params()})
    model.set_params(**{"verbose": -1} if library is LIGHTGBM else {})
    found = search(model, n_trials=1, scoring="neg_log_loss").fit(*messy, sample_weight=WEIGHTS)
    assert found.best_params_[library.rounds] < 100
    assert_score_is_real(found, *messy, sample_weight=WEIGHTS)


@every_library
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
@pytest.mark.filterwarnings("ignore:(?s)The scor.* does not support sample_weight")
def test_scores_are_real_with_chosen_rounds(library, scoring, messy):
    model = library.classifier(**{library.rounds: 60})
    found = search(model, DEPTHS, strategy="grid", scoring=scoring, early_stopping_rounds=3)
    found.fit(*messy, sample_weight=WEIGHTS)
    assert_score_is_real(found, *messy, sample_weight=WEIGHTS)


@every_library
def test_the_rounds_are_the_best_for_the_scorer(library, regression):
    model = library.regressor(learning_rate=0.8, **{library.rounds: 14})
    options = {"strategy": "grid", "scoring": "neg_median_absolute_error", "refit": False}
    found = search(model, {"max_depth": [4]}, early_stopping_rounds=14, **options).fit(*regression)
    every = search(model, {"max_depth": [4], library.rounds: range(1, 15)}, **options)
    assert found.best_params_.items() >= every.fit(*regression).best_params_.items()
    assert found.best_score_ == pytest.approx(every.best_score_)


@pytest.mark.parametrize(
    "model",
    [
        XGBOOST.regressor(early_stopping_rounds=3, n_estimators=None),
        LIGHTGBM.regressor(early_stopping_round=3, num_iterations=500),
        CATBOOST.regressor(early_stopping_rounds=3, use_best_model=True, num_trees=300),
        CATBOOST.regressor(od_wait=3, od_type="Iter", learning_rate=None, iterations=150),
    ],
    ids=["xgboost", "lightgbm", "catboost", "catboost's automatic rate"],
)
def test_the_boosters_own_early_stopping_chooses_the_rounds(model, regression):
    found = search(model, {"max_depth": [3]}, strategy="grid").fit(*regression)
    names = {"n_estimators", "num_iterations", "num_trees", "iterations"}
    [name] = names & set(found.best_params_)
    assert 3 < found.best_params_[name] <= (model.get_params()[name] or 100)
    assert_score_is_real(found, *regression)


def test_catboost_chooses_rounds_as_a_plain_fit_would_with_categories(messy):
    X, y = messy
    X = X.assign(id=[f"p{row % 70}" for row in range(300)], kind=["rare"] * 3 + ["usual"] * 297)
    X.loc[:100, "late"] = 1.0
    model = CATBOOST.classifier(iterations=230, learning_rate=0.01, one_hot_max_size=1)
    found = search(model, {"max_depth": [2]}, early_stopping_rounds=9, scoring="neg_log_loss")
    assert found.fit(X, y).best_params_["iterations"] > 200
    assert_score_is_real(found, X, y)


@every_library
def test_the_best_estimator_is_the_plain_one_with_the_best_params(library, multiclass):
    model = library.kinds[0](**{library.rounds: 4})
    found = search(model, DEPTHS, strategy="grid").fit(*multiclass)
    assert type(found.best_estimator_) is type(model)
    expected = clone(model).set_params(**found.best_params_).get_params()
    # XGBoost's estimator notes the objective that it went on to use.
    actual = found.best_estimator_.get_params() | {"objective": None}
    assert repr(sorted(actual.items())) == repr(sorted((expected | {"objective": None}).items()))


@every_library
def test_new_rows_may_differ_from_the_training_rows(library, messy):
    X, y = messy
    found = search(library.classifier(**{library.rounds: 9}), DEPTHS, strategy="grid").fit(X, y)
    expected = found.predict_proba(X)
    assert log_loss(y, expected) < 0.55
    assert set(found.predict(X)) == {"good", "bad"}
    assert np.array_equal(found.predict_proba(X[X.columns[::-1]]), expected)
    assert np.array_equal(found.predict_proba(X.to_numpy()), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(found)).predict_proba(X[5:6]), expected[5:6])
    unseen, missing = (found.predict_proba(X.assign(home=home)) for home in ("castle", None))
    assert np.array_equal(unseen, missing)
    with pytest.raises(ValueError, match=r"lacks the columns \['home'\]"):
        found.predict(X.drop(columns="home"))


@every_library
@pytest.mark.parametrize("table", ["names", "objects", "levels", "gaps", "nullable"])
def test_awkward_tables(library, table, binary):
    X, y = binary
    frame = pd.DataFrame(X[:, :4]).add_prefix("c")
    X = {
        "names": frame.set_axis([1, "1", "a b", "a_b"], axis=1),
        "objects": frame.assign(text=np.where(y, "up", "down")).to_numpy(),
        "levels": frame.assign(id=pd.Categorical(range(300)), bins=pd.cut(frame["c0"], 3)),
        "gaps": np.where(X > 1, np.nan, X),
        "nullable": frame.convert_dtypes().mask(frame > 1).assign(flag=pd.array(y > 0, "boolean")),
    }[table]
    model = library.classifier(**{library.rounds: 3})
    found = search(model, {"max_depth": [2]}, scoring="neg_log_loss").fit(X, y)
    assert_score_is_real(found, X, y)


@pytest.mark.parametrize(
    ("library", "params"),
    [(XGBOOST, {"enable_categorical": True}), (LIGHTGBM, {}), (HIST, {}), (CATBOOST, {})],
    ids=["xgboost", "lightgbm", "hist", "catboost"],
)
def test_a_plain_booster_predicts_for_an_unseen_level(library, params):
    X, y = pd.DataFrame({"kind": pd.Categorical(["a", "b"] * 50)}), [0, 1] * 50
    params = params | ({"cat_features": ["kind"]} if library is CATBOOST else {})
    model = library.classifier(**{library.rounds: 5}, **params)
    found = search(model, {"max_depth": [1]}).fit(X, y)
    assert type(found.best_estimator_) is type(model)
    assert list(found.predict(pd.DataFrame({"kind": pd.Categorical(["b", "a", "0"])}))[:2]) == [
        1,
        0,
    ]


@every_library
def test_a_text_id_is_not_memorised(library, messy):
    X, y = messy
    X = X.assign(id=[f"customer {row}" for row in y.argsort().argsort()])
    model = hpo.EncodedBooster(library.classifier(**{library.rounds: 3})).fit(X, y)
    assert np.array_equal(model.predict_proba(X), model.predict_proba(X.assign(id="new")))


def test_catboost_with_lists_can_be_searched_and_cloned(messy):
    X, y = messy
    X = X[["home", "income [k]"]].fillna({"home": "?"})
    lists = {"cat_features": ["home"], "class_weights": [1, 2], "custom_metric": ["AUC"]}
    model = Pipeline([("model", CATBOOST.classifier(iterations=5, **lists))])
    found = search(model, {"model__max_depth": [1, 2]}, strategy="grid")
    assert cross_val_score(found, X, y, cv=2, error_score="raise").min() > 0.6
    found.set_params(estimator=CATBOOST.classifier(iterations=5, cat_features=["home"]))
    found.set_params(space=DEPTHS).fit(X, y)
    assert isinstance(found.best_estimator_, CatBoostClassifier)
    assert_score_is_real(found, X, y)


def test_declared_categories_of_numbers_stay_categories(messy):
    model = CATBOOST.classifier(iterations=3, cat_features=["children"])
    best = search(model, {"max_depth": [2]}).fit(*messy).best_estimator_
    assert best.estimator_.get_cat_feature_indices() == [2, 3, 4]


def test_catboost_keeps_a_plain_estimator_for_categories_named_in_fit(messy):
    X, y = messy[0][["region: {a, b}", "income [k]"]], messy[1]
    found = search(CATBOOST.classifier(iterations=3), DEPTHS).fit(X, y, cat_features=[0])
    assert found.best_estimator_.get_cat_feature_indices() == [0]


def test_declared_categories_may_be_made_by_an_earlier_step(messy):
    rename = FunctionTransformer(lambda X: X[["home", "children"]].add_prefix("new "))
    booster = CATBOOST.classifier(iterations=3, cat_features=["new children"])
    found = search(Pipeline([("rename", rename), ("model", booster)]), {"model__max_depth": [2]})
    assert_score_is_real(found.fit(*messy), *messy)
    with pytest.raises(ValueError, match=r"names \['new children'\] as categories"):
        search(booster, DEPTHS).fit(*messy)


@every_library
def test_earlier_steps_run_once_a_fold(library, binary):
    calls = []
    steps = FunctionTransformer(lambda X: calls.append(len(X)) or X)
    model = Pipeline([("count", steps), ("model", library.classifier(**{library.rounds: 2}))])
    search(model, {"model__max_depth": [1, 2, 3]}, strategy="grid", refit=False).fit(*binary)
    assert calls == [150] * 4


@pytest.mark.parametrize(
    ("model", "absent"),
    [
        (
            LIGHTGBM.regressor(min_data_in_leaf=7, bagging_fraction=0.9),
            "min_child_samples subsample",
        ),
        (LIGHTGBM.regressor(data_sample_strategy="goss"), "subsample subsample_freq"),
        (CATBOOST.regressor(learning_rate=None, eta=0.5, reg_lambda=2), "depth l2_leaf_reg eta"),
        (XGBOOST.regressor(learning_rate=None, eta=0.5, tree_method="exact"), "eta max_bin"),
    ],
    ids=["lightgbm", "goss", "catboost", "xgboost"],
)
def test_a_setting_under_another_name_stays_fixed(model, absent, regression):
    tried = search(model, n_trials=1).fit(*regression).best_params_
    assert tried
    assert not {"learning_rate", *absent.split()} & set(tried)


@pytest.mark.filterwarnings("ignore")
def test_a_gpu_estimator_keeps_its_device_and_gets_one_worker(binary):
    """XGBoost falls back to the CPU where there is no GPU."""
    threads = set()
    note = FunctionTransformer(lambda X: threads.add(threading.current_thread()) or X)
    model = Pipeline([("note", note), ("model", XGBClassifier(device="cuda", n_estimators=2))])
    found = search(model, {"model__max_depth": [1, 2]}, n_jobs=2).fit(*binary)
    assert found.best_estimator_[-1].device == "cuda"
    assert threads == {threading.current_thread()}


QUIET = """
import hpo, numpy as np, catboost, lightgbm, xgboost
X = np.random.default_rng(0).normal(size=(60, 3))
for kind in catboost.CatBoostRegressor, lightgbm.LGBMRegressor, xgboost.XGBRegressor:
    for workers, scoring in (2, None), (1, lambda model, X, y: 0.0):
        options = dict(strategy="grid", cv=4, n_jobs=workers, scoring=scoring, verbose=0)
        search = hpo.SearchCV(kind(n_estimators=3), {"max_depth": [1, 2]}, **options)
        search.fit(X, X[:, 0]).predict(X)
"""


def test_nothing_is_printed_or_written(tmp_path):
    """In a new process, since LightGBM remembers that it was once told to be quiet."""
    done = subprocess.run(
        [sys.executable, "-c", QUIET], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("", "", [])


def test_the_refit_keeps_to_the_usable_cores(regression):
    found = search(CatBoostRegressor(iterations=2), {"depth": [1]}).fit(*regression)
    used = json.loads(found.best_estimator_.get_metadata()["params"])
    assert used["system_options"]["thread_count"] == 1
    found = search(LGBMRegressor(n_estimators=2), {"max_depth": [1]}).fit(*regression)
    assert found.best_estimator_.booster_.params["num_threads"] == 1


@every_library
@pytest.mark.filterwarnings("ignore")
def test_the_time_budget_ends_a_fit_that_has_rounds_left(library, regression):
    model = library.regressor(learning_rate=0.005, **{library.rounds: 500_000})
    options = {"time_budget": 0.2, "early_stopping_rounds": 500_000, "refit": False}
    found = search(model, {"max_depth": [1]}, **options).fit(*regression)
    assert found.study_.best.steps[-1][0] < 500_000
