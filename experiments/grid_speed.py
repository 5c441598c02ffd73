"""Whole grids beside GridSearchCV: the same candidates, folds, scores and n_jobs."""

import argparse
import itertools
import time
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import xgboost
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import hpo
from experiments import datasets, records
from experiments.boosting_peers import Job
from experiments.datasets import Table

OUT = records.RESULTS / "grid_speed.jsonl"
ROUNDS = [30, 60, 90, 120, 150]
SMALL = {"max_depth": [3, 6], "learning_rate": [0.05, 0.1, 0.3], "n_estimators": [50, 100]}
LONG = {"max_depth": [3, 6], "learning_rate": [0.05, 0.1], "n_estimators": ROUNDS}
# name: (a boosting library or an estimator, grid, rows)
CASES: dict[str, tuple[Any, dict[str, Any], int]] = {
    "xgboost, two round counts": ("xgboost", SMALL, 3000),
    "xgboost, two round counts, credit_data": ("xgboost", SMALL, 4454),
    "xgboost, five round counts": ("xgboost", LONG, 10_000),
    "xgboost, five round counts, diamonds": ("xgboost", LONG, 10_000),
    "lightgbm": ("lightgbm", {"num_leaves": [7, 15, 31], "n_estimators": ROUNDS}, 3000),
    "catboost": ("catboost", {"learning_rate": [0.05, 0.1, 0.3], "iterations": ROUNDS}, 3000),
    "GradientBoosting": (
        "gradient_boosting",
        {"max_depth": [1, 2, 3], "n_estimators": ROUNDS},
        400,
    ),
    "HistGradientBoosting": (
        "hist_gradient_boosting",
        {"max_leaf_nodes": [4, 8, 16], "max_iter": ROUNDS},
        3000,
    ),
    "SVC": (SVC(), {"C": [0.1, 1, 10, 100], "gamma": [0.001, 0.01, 0.1]}, 2000),
    "random forest": (
        RandomForestClassifier(20, random_state=0),
        {"max_depth": [3, 6, None], "min_samples_leaf": [1, 5]},
        2000,
    ),
    "Pipeline, 3 ms fits": (
        make_pipeline(StandardScaler(), LogisticRegression()),
        {"logisticregression__C": list(np.geomspace(1e-3, 1e3, 60))},
        500,
    ),
}


def table_for(case: str, rows: int) -> Table:
    """The public table that the case names, or else 20 synthetic columns."""
    name = case.rpartition(" ")[2]
    if name in datasets.PUBLIC:
        table = datasets.load(None, name)
        return table.take(np.random.default_rng(0).permutation(len(table.y))[:rows])
    X, y = make_classification(rows, 20, n_informative=10, flip_y=0.05, random_state=0)
    return Table("synthetic", "binary", pd.DataFrame(X), y)


def growing_seconds(search: Any, X: Any, y: Any) -> float:
    """The time that XGBoost takes to grow the trees that the scores need: no search can beat it."""
    spans, update = [], xgboost.Booster.update

    def timed(*arguments: Any, **options: Any) -> None:
        start = time.perf_counter()
        update(*arguments, **options)
        spans.append(time.perf_counter() - start)

    with patch.object(xgboost.Booster, "update", timed):
        search.fit(X, y)
    return round(sum(spans), 3)


def measure(case: str, n_jobs: int, repeats: int) -> dict[str, Any]:
    """The best of some runs each, in turn. Both include the refit, and reuse started workers."""
    estimator, grid, rows = CASES[case]
    table = table_for(case, rows)
    X, y = table.X if table.name in datasets.PUBLIC else table.X.to_numpy(), table.y
    if isinstance(estimator, str):
        estimator = Job(estimator, table, seed=0, cores=1, budget=0).model()
    options = {"cv": 3, "n_jobs": n_jobs}
    searches = {
        "GridSearchCV": partial(GridSearchCV, estimator, **options),
        "hpo": partial(hpo.SearchCV, estimator, strategy="grid", verbose=0, **options),
    }
    seconds, scores = dict.fromkeys(searches, np.inf), {}
    for search in searches.values():
        search({name: values[:1] for name, values in grid.items()}).fit(X[:200], y[:200])
    for _, (name, search) in itertools.product(range(repeats), searches.items()):
        start = time.perf_counter()
        scores[name] = search(grid).fit(X, y).cv_results_["mean_test_score"]
        seconds[name] = round(min(seconds[name], time.perf_counter() - start), 3)
    if case.startswith("xgboost") and n_jobs == 1:
        seconds["growing"] = growing_seconds(searches["hpo"](grid), X, y)
    return seconds | {"score_gap": float(np.abs(scores["hpo"] - scores["GridSearchCV"]).max())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--n-jobs", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; one worker")
    args = parser.parse_args()
    if args.cpu_time:
        records.charge_cpu_time()
        args.n_jobs = [1]
    for n_jobs, case in itertools.product(args.n_jobs, args.cases):
        key = {"case": case, "n_jobs": n_jobs, "versions": records.versions("scikit-learn")}
        key |= {"clock": "cpu" if args.cpu_time else "wall"}
        records.once(OUT, key, partial(measure, case, n_jobs, args.repeats))
    results = records.frame(OUT).drop(columns="versions")
    print(results.assign(ratio=results["GridSearchCV"] / results["hpo"]).to_string())


if __name__ == "__main__":
    main()
