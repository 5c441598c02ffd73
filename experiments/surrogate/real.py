"""Two-fold cross-validation of real models on a few hundred rows of real tables."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from ConfigSpace import Categorical, ConfigurationSpace, EqualsCondition, Float, Integer
from sklearn import decomposition, ensemble, linear_model, neighbors, preprocessing, svm, tree
from sklearn.feature_selection import SelectPercentile
from sklearn.pipeline import make_pipeline

from experiments import datasets
from experiments.surrogate.problem import Problem

ROWS = 500

# model/table/metric. Every third is kept for the report.
NAMES = [
    "xgboost/phoneme/log_loss",
    "xgboost/saratoga/rmse",
    "xgboost/beps/log_loss",
    "lightgbm/abalone/rmse",
    "lightgbm/orange_juice/error",
    "lightgbm/deliveries/rmse",
    "svm/wine_white/error",
    "forest/chicago/rmse",
    "svm/sacramento/rmse",
    "pipeline/adult/error",
    "families/quakes/rmse",
    "families/phoneme/error",
    "failing/wage/rmse",
    "svm/abalone/rmse",
    "failing/saratoga/rmse",
    "xgboost/hmda/error",
    "lightgbm/sacramento/rmse",
    "pipeline/beps/error",
]
REPORTED = NAMES[2::3]

Params = dict[str, Any]
# Fit on (X, y) and predict: class probabilities, or numbers if `classes` is 0.
Predict = Callable[[Params, np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]


def _log(name: str, low: float, high: float) -> Any:
    return (Integer if isinstance(low, int) else Float)(name, (low, high), log=True)


def _space(*parameters: Any, **shorthand: Any) -> ConfigurationSpace:
    space = ConfigurationSpace(shorthand)
    space.add(parameters)
    return space


def _probabilities(predicted: np.ndarray, classes: int) -> np.ndarray:
    return np.column_stack([1 - predicted, predicted]) if classes == 2 else predicted


def _xgboost() -> tuple[ConfigurationSpace, Predict]:
    import xgboost

    def predict(params: Params, X: Any, y: Any, new: Any, classes: int) -> np.ndarray:
        settings = params | {"nthread": 1, "max_bin": 32}
        if classes == 2:
            settings["objective"] = "binary:logistic"
        elif classes:
            settings |= {"objective": "multi:softprob", "num_class": classes}
        rounds = settings.pop("rounds")
        booster = xgboost.train(settings, xgboost.DMatrix(X, y, nthread=1), rounds)
        return _probabilities(booster.inplace_predict(new), classes)

    logs = [("rounds", 4, 40), ("eta", 0.02, 1.0), ("min_child_weight", 0.01, 30.0)]
    logs += [("lambda", 0.01, 100.0), ("alpha", 0.001, 10.0)]
    shares = {"subsample": (0.3, 1.0), "colsample_bytree": (0.3, 1.0)}
    return _space(*(_log(*log) for log in logs), max_depth=(1, 8), **shares), predict


def _lightgbm() -> tuple[ConfigurationSpace, Predict]:
    import lightgbm

    def predict(params: Params, X: Any, y: Any, new: Any, classes: int) -> np.ndarray:
        settings = params | {"num_threads": 1, "verbose": -1, "bagging_freq": 1, "max_bin": 32}
        settings |= {"objective": "binary" if classes else "l2", "force_col_wise": True}
        rounds, rows = settings.pop("rounds"), lightgbm.Dataset(X, y)
        booster = lightgbm.train(settings, rows, rounds, keep_training_booster=True)
        return _probabilities(np.asarray(booster.predict(new, num_threads=1)), classes)

    logs = [("rounds", 5, 60), ("learning_rate", 0.02, 1.0), ("num_leaves", 2, 32)]
    logs += [("min_data_in_leaf", 1, 60), ("lambda_l2", 0.001, 100.0)]
    shares = {"feature_fraction": (0.2, 1.0), "bagging_fraction": (0.3, 1.0)}
    return _space(*(_log(*log) for log in logs), extra_trees=[False, True], **shares), predict


def _estimator(make: Callable[[Params, int], Any]) -> Predict:
    def predict(params: Params, X: Any, y: Any, new: Any, classes: int) -> np.ndarray:
        predicted = make(dict(params), classes).fit(X, y).predict(new)
        return np.eye(classes)[predicted] if classes else predicted

    return predict


def _svm() -> tuple[ConfigurationSpace, Predict]:
    def make(params: Params, classes: int) -> Any:
        if classes:
            del params["epsilon"]
        return (svm.SVC if classes else svm.SVR)(max_iter=1000, **params)

    logs = [("C", 0.01, 1000.0), ("gamma", 0.0001, 10.0), ("epsilon", 0.001, 1.0)]
    kernels = ["poly", "rbf", "sigmoid"]
    space = _space(*(_log(*log) for log in logs), kernel=kernels, degree=(1, 4), coef0=(-1.0, 1.0))
    space.add(EqualsCondition(space["degree"], space["kernel"], "poly"))
    return space, _estimator(make)


def _forest() -> tuple[ConfigurationSpace, Predict]:
    def make(params: Params, classes: int) -> Any:
        return ensemble.RandomForestRegressor(6, random_state=0, **params)

    logs = [("min_samples_leaf", 1, 40), ("min_samples_split", 2, 60), ("ccp_alpha", 1e-5, 0.1)]
    shares = {"max_features": (0.05, 1.0), "max_samples": (0.1, 1.0)}
    return _space(*(_log(*log) for log in logs), max_depth=(1, 12), **shares), _estimator(make)


def _pipeline() -> tuple[ConfigurationSpace, Predict]:
    scalers = {
        "none": preprocessing.FunctionTransformer,
        "binary": preprocessing.Binarizer,
        "minmax": preprocessing.MinMaxScaler,
        "maxabs": preprocessing.MaxAbsScaler,
        "rows": preprocessing.Normalizer,
    }

    def make(params: Params, classes: int) -> Any:
        weights = {"class_weight": "balanced" if params.pop("balanced") else None}
        steps = scalers[params.pop("scaler")](), SelectPercentile(percentile=params.pop("kept"))
        model = linear_model.SGDClassifier(max_iter=15, random_state=0, **params, **weights)
        return make_pipeline(*steps, model)

    space = _space(
        _log("alpha", 1e-6, 1.0),
        scaler=list(scalers),
        kept=[10, 25, 50, 100],
        loss=["hinge", "log_loss", "modified_huber", "perceptron"],
        penalty=["l1", "l2", "elasticnet"],
        balanced=[False, True],
        average=[False, True],
    )
    return space, _estimator(make)


def _families() -> tuple[ConfigurationSpace, Predict]:
    models = {
        "linear": (linear_model.Ridge, linear_model.RidgeClassifier),
        "neighbours": (neighbors.KNeighborsRegressor, neighbors.KNeighborsClassifier),
        "svm": (svm.SVR, svm.SVC),
        "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier),
    }
    fixed = {"svm": {"max_iter": 1000}, "tree": {"random_state": 0}}
    own = {
        "linear": [_log("alpha", 0.001, 1000.0)],
        "neighbours": [
            _log("n_neighbors", 1, 60),
            Categorical("weights", ["uniform", "distance"]),
            Categorical("p", [1, 2]),
        ],
        "svm": [_log("C", 0.01, 1000.0), _log("gamma", 0.0001, 10.0)],
        "tree": [
            Integer("max_depth", (1, 12)),
            _log("min_samples_leaf", 1, 40),
            Float("max_features", (0.2, 1.0)),
        ],
    }

    def make(params: Params, classes: int) -> Any:
        family = params.pop("family")
        return models[family][bool(classes)](**params, **fixed.get(family, {}))

    space = _space(*(h for group in own.values() for h in group), family=list(models))
    space.add([EqualsCondition(h, space["family"], name) for name in own for h in own[name]])
    return space, _estimator(make)


def _failing() -> tuple[ConfigurationSpace, Predict]:
    """PCA refuses more components than columns, and a high rate diverges or overflows."""

    def make(params: Params, classes: int) -> Any:
        reduce = decomposition.PCA(params.pop("components"), whiten=params.pop("whiten"))
        settings = {"penalty": "elasticnet", "max_iter": 20, "random_state": 0}
        return make_pipeline(reduce, linear_model.SGDRegressor(**params, **settings))

    logs = [("eta0", 0.0001, 10.0), ("alpha", 1e-5, 10.0)]
    shares = {"l1_ratio": (0.0, 1.0), "power_t": (0.0, 0.8)}
    space = _space(
        *(_log(*log) for log in logs), components=(1, 40), whiten=[False, True], **shares
    )
    return space, _estimator(make)


_MODELS = {
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "svm": _svm,
    "forest": _forest,
    "pipeline": _pipeline,
    "families": _families,
    "failing": _failing,
}
_METRICS = {
    "rmse": lambda y, predicted: np.sqrt(np.mean((y - predicted) ** 2)),
    "error": lambda y, predicted: np.mean(y != predicted.argmax(axis=1)),
    "log_loss": lambda y, predicted: -np.log(predicted[np.arange(len(y)), y] + 1e-15).mean(),
}


def load(folder: Path, name: str) -> Problem:
    model, table_name, metric = name.split("/")
    table = datasets.load(folder, table_name)
    table = table.take(np.random.default_rng(0).permutation(len(table.y))[:ROWS])
    columns = pd.get_dummies(table.X.select_dtypes(["number", "bool", "category"]), dtype=float)
    columns = columns.loc[:, columns.nunique() > 1]
    X = preprocessing.scale(columns.fillna(columns.median()).to_numpy(float)[:, :30])
    y = table.y if table.classifies else preprocessing.scale(table.y)
    classes = len(np.unique(y)) if table.classifies else 0
    folds = list(table.folds(seed=0, count=2).split(X, y))
    space, predict = _MODELS[model]()

    def objective(params: Params) -> float:
        with warnings.catch_warnings(action="ignore"), sklearn.config_context(assume_finite=True):
            pairs = [(y[b], predict(params, X[a], y[a], X[b], classes)) for a, b in folds]
            return float(np.mean([_METRICS[metric](*pair) for pair in pairs]))

    return Problem(space, objective)
