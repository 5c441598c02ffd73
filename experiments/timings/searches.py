"""Estimators: grids on each library, Pipelines, sparse input, plain boosting and AutoML."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from flaml import AutoML
from lightgbm import LGBMClassifier
from optuna.distributions import FloatDistribution
from optuna_integration import OptunaSearchCV
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

import hpo
from experiments.timings import inputs
from experiments.timings.inputs import SEED
from experiments.timings.rows import Pair, row

QUIET = {"verbose": False, "allow_writing_files": False}
# library: (estimator, its name for the rounds, rows of the large table)
LIBRARIES = {
    "xgboost": (XGBClassifier(n_jobs=1, max_depth=4), "n_estimators", 25_000),
    "lightgbm": (LGBMClassifier(n_jobs=1, num_leaves=15, verbose=-1), "n_estimators", 18_000),
    "catboost": (CatBoostClassifier(thread_count=1, depth=4, **QUIET), "iterations", 9000),
    "gradient_boosting": (GradientBoostingClassifier(random_state=0), "n_estimators", 1200),
    "hist_gradient_boosting": (
        HistGradientBoostingClassifier(max_leaf_nodes=15, early_stopping=False),
        "max_iter",
        14_000,
    ),
}
SMALL, ROUNDS = 350, 60


def grid_pair(estimator: Any, grid: dict[str, Any], X: Any, y: Any, cv: Any = 3) -> Pair:
    ours = hpo.SearchCV(estimator, grid, strategy="grid", cv=cv, n_jobs=1, verbose=0)
    return Pair(
        lambda: ours.fit(X, y),
        lambda: GridSearchCV(estimator, grid, cv=cv).fit(X, y),
        same=lambda search: search.cv_results_["mean_test_score"],
    )


def library_grid(library: str, rows: int) -> Pair:
    estimator, rounds, _ = LIBRARIES[library]
    grid = {"learning_rate": [0.1, 0.3], rounds: [20, 40]}
    return grid_pair(estimator, grid, *inputs.classes(rows))


for _library, (*_, _large) in LIBRARIES.items():
    row(f"SearchCV: {_library}", "GridSearchCV", "rows", SMALL, _large)(
        partial(library_grid, _library)
    )


@row("SearchCV: SVC", "GridSearchCV", "rows", 250, 1800)
def svc(rows: int) -> Pair:
    return grid_pair(SVC(), {"C": [0.3, 1, 3], "gamma": [0.01, 0.1]}, *inputs.classes(rows))


@row("SearchCV: SVC, 20 surrogate trials", "OptunaSearchCV", "rows", 250, 1200)
def adaptive(rows: int) -> Pair:
    (X, y), ranges = inputs.classes(rows), {"C": (0.01, 100), "gamma": (0.001, 1)}
    options = {"n_trials": 20, "cv": 3, "n_jobs": 1, "random_state": SEED}
    space = {name: hpo.Float(*ends, log=True) for name, ends in ranges.items()}
    same = {name: FloatDistribution(*ends, log=True) for name, ends in ranges.items()}
    return Pair(
        lambda: hpo.SearchCV(SVC(), space, verbose=0, **options).fit(X, y),
        lambda: OptunaSearchCV(SVC(), same, **options).fit(X, y),
        loss=lambda search: 1 - search.best_score_,
    )


@row("SearchCV: a frame, default folds", "GridSearchCV", "rows", SMALL, 40_000)
def frame(rows: int) -> Pair:
    (X, y), grid = inputs.mixed(rows), {"max_depth": [2, 3]}
    model = XGBClassifier(n_jobs=1, n_estimators=10, enable_categorical=True)
    return grid_pair(model, grid, X, (y > 0).astype(int), cv=None)


@row("SearchCV: built-in space, 4 trials", "the same fits", "rows", SMALL, 8000, bare=True)
def built_in(rows: int) -> Pair:
    """Ours chooses the folds, reads the shipped memory and finds each trial's rounds."""
    (X, y), model = inputs.mixed(rows), XGBClassifier(n_jobs=1, enable_categorical=True)
    y = (y > 0).astype(int)
    ours = hpo.SearchCV(model, n_trials=4, racing=False, n_jobs=1, random_state=SEED, verbose=0)
    done = clone(ours).fit(X, y)
    points = [{k: [v] for k, v in params.items()} for params in done.cv_results_["params"]]
    theirs = GridSearchCV(model, points, cv=done.splits_)
    return Pair(lambda: ours.fit(X, y), lambda: theirs.fit(X, y))


@row("SearchCV: Ridge", "GridSearchCV", "rows", SMALL, 70_000)
def ridge(rows: int) -> Pair:
    return grid_pair(Ridge(), {"alpha": list(np.geomspace(0.1, 1e3, 20))}, *inputs.numbers(rows))


@row("SearchCV: Pipeline, linear", "GridSearchCV", "rows", SMALL, 30_000)
def linear_pipeline(rows: int) -> Pair:
    model = make_pipeline(StandardScaler(), LogisticRegression())
    grid = {"logisticregression__C": list(np.geomspace(1e-3, 1e3, 20))}
    return grid_pair(model, grid, *inputs.classes(rows))


@row("SearchCV: Pipeline, xgboost", "GridSearchCV", "rows", SMALL, 16_000)
def boosting_pipeline(rows: int) -> Pair:
    X, y = inputs.mixed(rows)
    encoder = OneHotEncoder(), make_column_selector(dtype_include="category")
    columns = make_column_transformer(encoder, remainder="passthrough")
    model = make_pipeline(columns, XGBClassifier(n_jobs=1, n_estimators=30))
    return grid_pair(model, {"xgbclassifier__max_depth": [2, 3, 4]}, X, (y > 0).astype(int))


def _sparse(rows: int) -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng([SEED, rows])
    X = sparse.random_array((rows, 1000), density=0.02, format="csr", rng=rng)
    return X, (X @ rng.normal(size=1000) + rng.normal(size=rows) > 0).astype(int)


@row("SearchCV: sparse, xgboost", "GridSearchCV", "rows", SMALL, 2500)
def sparse_boosting(rows: int) -> Pair:
    model = XGBClassifier(n_jobs=1, n_estimators=20)
    return grid_pair(model, {"max_depth": [2, 3, 4]}, *_sparse(rows))


@row("SearchCV: sparse, linear", "GridSearchCV", "rows", SMALL, 30_000)
def sparse_linear(rows: int) -> Pair:
    return grid_pair(LogisticRegression(), {"C": list(np.geomspace(0.01, 3, 8))}, *_sparse(rows))


def _loss_by_round(library: str, model: Any, train: Any, test: Any) -> Any:
    """From the library's own tracking of a validation set, or else its staged predictions."""
    if library == "xgboost":
        model.fit(*train, eval_set=[test], verbose=False)
        [curve] = model.evals_result()["validation_0"].values()
    elif library == "lightgbm":
        [curve] = (
            model.fit(*train, eval_X=test[0], eval_y=test[1]).evals_result_["valid_0"].values()
        )
    elif library == "catboost":
        [curve] = model.fit(*train, eval_set=test).get_evals_result()["validation"].values()
    elif hasattr(model.fit(*train), "predict_proba"):
        stages = model.staged_predict_proba(test[0])
        return [-np.log(stage[np.arange(len(stage)), test[1]]).mean() for stage in stages]
    else:
        return [np.mean((stage - test[1]) ** 2) for stage in model.staged_predict(test[0])]
    is_root = library != "lightgbm" and not hasattr(model, "predict_proba")
    return np.square(curve) if is_root else curve


def boosting(kind: Any, library: str, rows: int) -> Pair:
    X, y = (inputs.classes if kind is hpo.BoostingClassifier else inputs.numbers)(rows)
    folds, rounds = list(KFold(3).split(X)), LIBRARIES[library][1]
    ours = kind(library=library, n_estimators=ROUNDS, cv=folds, n_jobs=1, random_state=SEED)
    # The library's estimator, with the settings that ours gives it.
    plain = clone(clone(ours).set_params(cv=None, n_estimators=1).fit(X, y).estimator_.estimator_)
    plain.set_params(**{rounds: ROUNDS})

    def theirs() -> np.ndarray:
        sides = (((X[train], y[train]), (X[test], y[test])) for train, test in folds)
        curve = np.mean([_loss_by_round(library, clone(plain), *own) for own in sides], axis=0)
        clone(plain).set_params(**{rounds: int(curve.argmin()) + 1}).fit(X, y)
        return curve

    return Pair(lambda: ours.fit(X, y).cv_curve_, theirs, same=np.asarray)


for _kind in (hpo.BoostingClassifier, hpo.BoostingRegressor):
    for _library, (*_, _large) in LIBRARIES.items():
        row(f"{_kind.__name__}: {_library}", "the library", "rows", SMALL, _large, bare=True)(
            partial(boosting, _kind, _library)
        )


@row("EncodedBooster.fit", "astype, xgboost", "rows", SMALL, 70_000, bare=True)
def encoded(rows: int) -> Pair:
    table = inputs.export(rows).drop(columns=["id", "date"])
    labels, booster = table.pop("target"), XGBClassifier(n_jobs=1, n_estimators=30, max_depth=4)

    def theirs() -> Any:
        X = table.astype(dict.fromkeys(table.select_dtypes("str"), "category"))
        return clone(booster).set_params(enable_categorical=True).fit(X, labels == "yes")

    ours = partial(hpo.EncodedBooster(booster).fit, table, labels)
    return Pair(ours, theirs, same=lambda model: model.feature_importances_)


def automl(classifies: bool, seconds: int, rows: int) -> Pair:
    (X, y), (new, truth) = inputs.mixed(rows), inputs.mixed(20_000, seed=SEED + 1)
    y = (y > 0).astype(int) if classifies else y
    kind = hpo.AutoMLClassifier if classifies else hpo.AutoMLRegressor
    task, metric = ("classification", "log_loss") if classifies else ("regression", "rmse")

    def theirs() -> AutoML:
        model = AutoML(task=task, metric=metric, n_jobs=1, seed=SEED, verbose=0)
        model.fit(X, pd.Series(y), time_budget=seconds)
        return model

    def loss(model: Any) -> float:
        if classifies:
            return metrics.log_loss(truth > 0, model.predict_proba(new))
        return metrics.root_mean_squared_error(truth, model.predict(new))

    ours = kind(time_budget=seconds, n_jobs=1, random_state=SEED, verbose=0)
    return Pair(lambda: ours.fit(X, y), theirs, loss=loss)


row("AutoMLClassifier, 3 s", "FLAML", "rows", 800)(partial(automl, True, 3))
row("AutoMLRegressor, 4 s", "FLAML", "rows", 25_000)(partial(automl, False, 4))
