"""Input on which a shortcut or an encoding could go wrong."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

import hpo
from tests.boosting.helpers import (
    CLASSIC,
    HIST,
    LIGHTGBM,
    XGBOOST,
    assert_equals_grid_search,
    assert_score_is_real,
    search,
)

DEPTHS = {"max_depth": [2]}


def test_closures_that_look_alike_share_no_folds(regression):
    def pick(columns):
        return lambda X: X[:, columns]

    model = Pipeline([("pick", FunctionTransformer()), ("boost", XGBOOST.regressor())])
    grid = {"pick__func": [pick([0]), pick([1, 2])], "boost__n_estimators": [2, 4]}
    assert_equals_grid_search(model, grid, *regression)


def test_objectives_that_look_alike_share_no_fit(regression):
    def weighted(weights):
        return lambda y, output: (weights[0] * (output - y), np.ones_like(y))

    grid = {"objective": [weighted([1.0]), weighted([0.1])], "n_estimators": [2, 4]}
    assert_equals_grid_search(XGBOOST.regressor(), grid, *regression)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_numbered_class_that_a_training_fold_lacks(binary):
    X, y = binary[0], np.r_[0, binary[1][1:] + 1]
    assert_score_is_real(search(XGBOOST.classifier(n_estimators=3), DEPTHS).fit(X, y), X, y)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(
    ("library", "cell", "first_label"),
    [(XGBOOST, np.inf, 0), (XGBOOST, -np.inf, 1), (CLASSIC, np.inf, 0), (CLASSIC, np.nan, 0)],
)
def test_one_cell_that_the_library_refuses(binary, form, library, cell, first_label):
    X, y = binary[0].copy(), binary[1] + first_label
    X[0, 0] = cell
    found = search(library.classifier(n_estimators=3), DEPTHS).fit(form(X), y)
    assert_score_is_real(found, form(X), y)


def test_a_search_says_that_it_takes_the_missing_values_that_it_encodes():
    assert get_tags(search(CLASSIC.classifier())).input_tags.allow_nan


def test_columns_that_are_empty_in_a_training_fold(messy):
    X, y = messy
    X = X.assign(number=np.nan, text=None, once=np.r_[1, np.full(len(X) - 1, np.nan)])
    assert_score_is_real(search(HIST.classifier(max_iter=3), DEPTHS).fit(X, y), X, y)


def test_boosters_that_the_space_puts_last_take_text(messy):
    X, y = messy[0], messy[1].eq("good") * 1.0
    boosters = [library.regressor(n_estimators=3) for library in (XGBOOST, LIGHTGBM)]
    model = Pipeline([("first", "passthrough"), ("last", Ridge())])
    assert_score_is_real(search(model, {"last": boosters}).fit(X, y), X, y)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize(
    ("labels", "scoring", "weight", "message"),
    [
        (np.r_[2, 2, np.arange(298) % 2], "neg_log_loss", 1, r"classes \[2\] on one side only"),
        (np.arange(300) % 3, "roc_auc", 1, "'roc_auc' cannot score these classes"),
        (["no", "yes"] * 150, "f1", 1, "make_scorer"),
        (np.arange(300) / 7, None, 1, "Use a regressor"),
        ((np.arange(300) % 2).astype(object), None, 1, "Unknown label type: y has the dtype"),
        (np.arange(300) % 2, None, np.nan, "sample_weight is NaN or infinite in 300 rows"),
    ],
)
def test_what_would_fail_every_trial_is_refused(binary, tmp_path, labels, scoring, weight, message):
    found = search(XGBOOST.classifier(), scoring=scoring, cv=5, store=tmp_path / "runs.db")
    with pytest.raises(ValueError, match=message):
        found.fit(binary[0], labels, sample_weight=np.full(300, weight))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", [{"space": DEPTHS}, {"fixed": ["learning_rate"]}])
def test_trials_of_a_built_in_space_do_not_join_another_search(binary, tmp_path, change):
    options = {"n_trials": 2, "store": tmp_path / "runs.db"}
    model = XGBOOST.kinds[0]()
    search(model, **options).fit(*binary)
    with pytest.raises(ValueError, match="space: was built-in, now"):
        search(model, **options | change).fit(*binary)


def test_a_search_repeats_for_an_unseeded_boosting_estimator(regression):
    model = hpo.BoostingRegressor(n_estimators=3, subsample=0.5, cv=None)
    first, second = (search(model, DEPTHS).fit(*regression).best_score_ for _ in range(2))
    assert first == second


@pytest.mark.parametrize("library", [XGBOOST, CLASSIC, HIST], ids=lambda library: library.name)
def test_boosting_estimators_have_a_built_in_space(messy, library):
    model = hpo.BoostingClassifier(library=library.name, n_estimators=3, cv=None, max_depth=2)
    found = search(model, n_trials=2).fit(*messy)
    tried = found.cv_results_["params"][1]
    assert "learning_rate" in tried
    assert "max_depth" not in tried
    assert_score_is_real(found, *messy)


NESTED = """
import hpo
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

model = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=2))
inner = hpo.SearchCV(model, {"xgbclassifier__max_depth": [1]}, cv=2, n_jobs=2)
outer = hpo.SearchCV(CalibratedClassifierCV(inner, cv=2), {"method": ["sigmoid"]}, cv=2, n_jobs=1)
outer.fit(*load_iris(return_X_y=True))
"""


def test_a_search_on_threads_inside_another_does_not_hang():
    subprocess.run([sys.executable, "-c", NESTED], check=True, timeout=120)


def test_folds_that_name_rows_beyond_the_table_are_refused(regression):
    with pytest.raises(ValueError, match="cv names rows from 0 to 300, but X has 300"):
        search(Ridge(), {"alpha": [1]}, cv=[([0, 300], [1, 2])]).fit(*regression)


def test_a_new_category_that_a_pipeline_passes_on_counts_as_missing():
    X, y = pd.DataFrame({"size": pd.Categorical([1, 2, 3] * 20)}), [1.0, 2.0, 3.0] * 20
    booster = XGBOOST.regressor(n_estimators=3, enable_categorical=True)
    model = Pipeline([("first", FunctionTransformer()), ("last", booster)])
    found = search(model, {"last__max_depth": [2]}).fit(X, y)
    new, missing = found.predict(pd.DataFrame({"size": pd.Categorical([4, None])}))
    assert new == missing


def test_a_start_at_the_end_of_its_range_is_that_end(binary):
    found = search(XGBOOST.kinds[0](), n_trials=5).fit(*binary)
    shares = [params.get("colsample_bytree", 0) for params in found.cv_results_["params"]]
    assert max(shares) == 1


def test_validation_rows_are_encoded_in_each_form_that_a_library_takes(regression):
    X, y = regression
    X = pd.DataFrame(X).add_prefix("x").assign(text=np.where(y > np.median(y), "high", "low"))
    model = hpo.EncodedBooster(LIGHTGBM.regressor(n_estimators=5), target_unit=8)
    losses = model.fit(X, y, eval_set=(X, y)).estimator_.evals_result_["valid_0"]["l2"]
    assert 64 * losses[-1] == pytest.approx(np.mean((model.predict(X) - y) ** 2), rel=1e-4)
    model.set_params(estimator=HIST.regressor(max_iter=5, early_stopping=True))
    inner = model.fit(X, y, X_val=X, y_val=y).estimator_
    np.testing.assert_allclose(inner.validation_score_, inner.train_score_)


def test_moved_columns_beside_a_renamed_one_are_refused(regression):
    X, y = pd.DataFrame(regression[0]).add_prefix("x"), regression[1]
    found = search(LIGHTGBM.regressor(n_estimators=5), DEPTHS).fit(X, y)
    with pytest.raises(ValueError, match=r"lacks the columns \['x1'\]"):
        found.predict(X.iloc[:, ::-1].rename(columns={"x1": "X1"}))
