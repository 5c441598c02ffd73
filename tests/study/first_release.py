"""The searches in format_1_identities.sql. The store knows this code, so leave it as it is."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hpo

X = np.arange(24.0).reshape(12, 2) % 7
POWER = 2


def scaled(rows, factor=3):
    return rows * factor


def score(model, rows, y, margin=1):
    return -np.abs(scaled(model.predict(rows) - y)).mean() - margin


def function(store, n_trials, shift=1):
    def objective(params):
        """A bowl."""
        return scaled(params["x"] - shift) ** POWER + X.sum()

    options = {"n_trials": n_trials, "strategy": "random", "store": store, "name": "function"}
    return hpo.minimize(objective, {"x": hpo.Float(-2, 2)}, **options)


def search(store, n_trials, name, **changes):
    model = make_pipeline(FunctionTransformer(scaled if name == "own" else np.abs), Ridge())
    options = {"n_trials": n_trials, "strategy": "random", "store": store, "name": name}
    options |= {"cv": 2, "n_jobs": 1, "scoring": score if name == "own" else "r2"}
    space = {"ridge__alpha": hpo.Float(0.1, 9)}
    return hpo.SearchCV(model.set_params(**changes), space, **options).fit(X, X[:, 0]).study_
