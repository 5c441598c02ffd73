"""A grid that shares fits gives the scores of GridSearchCV, which fits each point afresh."""

import sys

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from tests.boosting.helpers import (
    CATBOOST,
    CLASSIC,
    HIST,
    LIGHTGBM,
    XGBOOST,
    assert_equals_grid_search,
    every_library,
    search,
)

WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 300)
ROUNDS = [2, 9]


def named(value):
    return getattr(value, "name", None) or " ".join(map(str, value))


@pytest.fixture
def categories(binary):
    X, y = binary
    frame = pd.DataFrame(X[:, :4], columns=["a", "b", "c", "d"], copy=True)
    frame["kind"] = pd.qcut(X[:, 4] + y, 6, labels=list("fbdace")).as_unordered()
    frame["place"] = pd.qcut(X[:, 5] - y, 4, labels=list("wxyz")).as_unordered()
    frame.loc[::7, "a"] = np.nan
    return frame, y


@every_library
def test_two_classes_with_weights_and_several_metrics(library, binary):
    assert_equals_grid_search(
        library.classifier(),
        {library.rounds: ROUNDS, "max_depth": [1, 3]},
        *binary,
        {"sample_weight": WEIGHTS},
        scoring=["neg_log_loss", "roc_auc", "f1"],
    )


@every_library
def test_many_classes_with_training_scores(library, multiclass):
    options = {"scoring": ["neg_log_loss", "accuracy"], "return_train_score": True}
    grid = {library.rounds: ROUNDS}
    assert_equals_grid_search(library.classifier(), grid, *multiclass, **options)


@every_library
def test_sparse_or_dense_regression_on_two_workers(library, regression):
    X, y = regression
    X = X if library is HIST else sparse.csr_matrix(np.maximum(X, 0))
    workers = 1 if library is HIST else 2
    assert_equals_grid_search(library.regressor(), {library.rounds: ROUNDS}, X, y, n_jobs=workers)


@pytest.mark.parametrize("library", [LIGHTGBM, CATBOOST, HIST], ids=named)
@pytest.mark.parametrize(
    "labels", [(True, False), (10, 2), ("b", "B"), (10, 9, -1), ("9", "10", "a")], ids=str
)
def test_labels_of_any_kind_and_order(library, labels, multiclass):
    X, y = multiclass
    y = np.array(labels)[y % len(labels)]
    scoring = ["neg_log_loss", "accuracy"]
    assert_equals_grid_search(library.classifier(), {library.rounds: [3]}, X, y, scoring=scoring)


@every_library
def test_pipeline(library, binary):
    steps = [("scale", StandardScaler()), ("pick", SelectKBest()), ("model", library.classifier())]
    grid = {f"model__{library.rounds}": ROUNDS, "pick__k": [2, 5]}
    weights = {"model__sample_weight": WEIGHTS}
    assert_equals_grid_search(Pipeline(steps), grid, *binary, weights, scoring="neg_log_loss")


@pytest.mark.parametrize(
    ("library", "params"),
    [
        (XGBOOST, {"booster": "dart", "rate_drop": 0.3, "subsample": 0.7}),
        (XGBOOST, {"learning_rate": None, "eta": 0.05, "nthread": 1, "scale_pos_weight": 3}),
        (XGBOOST, {"tree_method": "exact", "colsample_bytree": 0.5}),
        (LIGHTGBM, {"class_weight": "balanced", "subsample": 0.6, "subsample_freq": 2}),
        (LIGHTGBM, {"class_weight": {0: 1, 1: 5}, "feature_fraction": 0.5, "extra_trees": True}),
        (LIGHTGBM, {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        (LIGHTGBM, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        (LIGHTGBM, {"data_sample_strategy": "goss", "min_data_in_leaf": 3}),
        (LIGHTGBM, {"is_unbalance": True, "sigmoid": 2, "linear_tree": True}),
        (LIGHTGBM, {"min_split_gain": 25, "colsample_bytree": 0.2}),
        (LIGHTGBM, {"num_iterations": 5}),
        (LIGHTGBM, {"random_state": np.random.RandomState(0), "colsample_bytree": 0.5}),
        (CATBOOST, {"auto_class_weights": "Balanced", "rsm": 0.5, "eval_metric": "AUC"}),
        (CATBOOST, {"class_weights": (1, 4), "boosting_type": "Ordered"}),
        (CATBOOST, {"learning_rate": None}),
        (CATBOOST, {"learning_rate": None, "reg_lambda": 5, "grow_policy": "Lossguide"}),
        (CATBOOST, {"monotone_constraints": "0:1"}),
        (CATBOOST, {"loss_function": "MultiClass"}),
        (CLASSIC, {"loss": "exponential", "subsample": 0.5, "max_features": 2}),
        (CLASSIC, {"n_iter_no_change": 1, "tol": 0.05, "init": "zero"}),
        (HIST, {"class_weight": "balanced", "max_features": 0.5}),
        (HIST, {"early_stopping": True, "n_iter_no_change": 1, "tol": 0.05}),
    ],
    ids=named,
)
def test_unusual_classifiers(library, params, binary):
    scoring = ["neg_log_loss", "average_precision", "accuracy"]
    grid = {library.rounds: ROUNDS}
    assert_equals_grid_search(library.classifier(**params), grid, *binary, scoring=scoring)


def halved_squared_error(y, predicted):
    return (predicted - y) / 2, np.ones(len(y))


@pytest.mark.parametrize(
    ("library", "params"),
    [
        (XGBOOST, {"objective": "count:poisson"}),
        (XGBOOST, {"objective": "reg:absoluteerror"}),
        (XGBOOST, {"objective": halved_squared_error}),
        (LIGHTGBM, {"objective": "tweedie"}),
        (LIGHTGBM, {"objective": "quantile", "alpha": 0.8}),
        (LIGHTGBM, {"reg_sqrt": True}),
        (LIGHTGBM, {"objective": halved_squared_error}),
        (CATBOOST, {"loss_function": "Poisson"}),
        (CATBOOST, {"objective": "MAE", "learning_rate": None}),
        (CLASSIC, {"loss": "huber"}),
        (HIST, {"loss": "gamma"}),
    ],
    ids=named,
)
def test_unusual_regressors(library, params, regression):
    X, y = regression
    grid = {library.rounds: ROUNDS}
    assert_equals_grid_search(library.regressor(**params), grid, X, np.exp(y / y.std() / 2))


@pytest.mark.parametrize(
    ("library", "grid"),
    [
        (XGBOOST, {"max_bin": [4, 64]}),
        (LIGHTGBM, {"max_bin": [4, 64], "min_child_samples": [60, 2], "colsample_bytree": [0.5]}),
        (LIGHTGBM, {"class_weight": [None, {0: 9, 1: 1}], "min_data_in_bin": [1, 30]}),
        (CATBOOST, {"max_bin": [4, 64], "n_estimators": ROUNDS}),
        (HIST, {"max_bins": [4, 64]}),
    ],
    ids=named,
)
def test_a_prepared_fold_serves_only_the_settings_that_it_fits(library, grid, binary):
    X, y = binary
    X = np.column_stack([X, (X[:, 0] > 1) * y])
    rounds = {} if "n_estimators" in grid else {library.rounds: 5}
    assert_equals_grid_search(library.classifier(**rounds), grid, X, y, scoring="neg_log_loss")


@pytest.mark.parametrize(
    ("library", "params"),
    [
        (XGBOOST, {"enable_categorical": True}),
        (XGBOOST, {"enable_categorical": True, "monotone_constraints": {"b": 1}}),
        (LIGHTGBM, {"min_data_per_group": 5, "cat_smooth": 1}),
        (CATBOOST, {"cat_features": ("kind", "place")}),
        (HIST, {}),
        (HIST, {"categorical_features": ["kind", "place"], "monotonic_cst": {"b": 1}}),
    ],
    ids=named,
)
def test_category_columns_and_gaps(library, params, categories):
    model, grid = library.classifier(**params), {library.rounds: ROUNDS}
    assert_equals_grid_search(model, grid, *categories, scoring="neg_log_loss")


def test_catboost_categories_named_in_fit(categories):
    named_in_fit = {"cat_features": ["kind", "place"], "verbose": False}
    model, grid = CATBOOST.classifier(), {"iterations": ROUNDS}
    assert_equals_grid_search(model, grid, *categories, named_in_fit, scoring="neg_log_loss")


@pytest.mark.parametrize("table", ["narrow", "wide", "categories", "classes", "regression"])
def test_catboost_defaults_that_change_at_200_rounds(table, request):
    model = CATBOOST.classifier(max_depth=2, learning_rate=0.05)
    if table == "wide":
        X, y = make_classification(100, 20, random_state=0)
    else:
        X, y = request.getfixturevalue(
            {"narrow": "binary", "classes": "multiclass"}.get(table, table)
        )
    if table == "categories":
        model.set_params(cat_features=("kind", "place"), leaf_estimation_iterations=1)
    if table == "regression":
        model = CATBOOST.regressor(max_depth=2)
    scoring = None if table == "regression" else "neg_log_loss"
    assert_equals_grid_search(model, {"iterations": [199, 200]}, X, y, scoring=scoring)


@pytest.mark.parametrize(("rounds", "fits"), [([5, 10, 20], 2), ([5, 10, 200, 210], 4)])
def test_catboost_fits_once_for_round_counts_with_equal_defaults(rounds, fits, binary, request):
    count = []
    fit = CatBoostClassifier.fit.__code__

    def note(frame, event, _):
        count.extend([1] * (event == "call" and frame.f_code is fit))

    request.addfinalizer(lambda: sys.setprofile(None))
    sys.setprofile(note)
    search(CATBOOST.classifier(), {"iterations": rounds}, strategy="grid", refit=False).fit(*binary)
    assert len(count) == fits


@pytest.mark.parametrize("library", [LIGHTGBM, CLASSIC, HIST], ids=named)
def test_scorers_get_margins_where_probabilities_have_saturated(library, binary):
    if not hasattr(library.classifier(), "decision_function"):
        pytest.skip("LightGBM 4.6 gives no margins to GridSearchCV either.")
    hinge = make_scorer(hinge_loss, response_method="decision_function")
    model, grid = library.classifier(learning_rate=30.0), {library.rounds: [1, 3]}
    assert_equals_grid_search(model, grid, *binary, scoring={"auc": "roc_auc", "hinge": hinge})


@every_library
def test_a_tie_goes_to_the_class_that_the_library_picks(library):
    X, y = np.tile([0.0, 0, 1, 1], 20)[:, None], np.tile([0, 1], 40)
    model = library.classifier(**{"bootstrap_type": "No"} if library is CATBOOST else {})
    assert_equals_grid_search(model, {library.rounds: [1, 2]}, X, y, scoring="recall")


def test_automatic_early_stopping_on_a_large_table():
    X, y = make_classification(20_100, 4, flip_y=0.5, random_state=0)
    model = HIST.classifier(learning_rate=1.0, n_iter_no_change=1)
    found = assert_equals_grid_search(model, {"max_iter": [1, 20, 40]}, X, y, scoring="roc_auc")
    first, second, third = found.cv_results_["mean_test_score"]
    assert first != second == third
