"""Is a budget of a few untuned fits kept and used, and is the result no worse than untuned?"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.linear_model import ElasticNet
from sklearn.metrics import root_mean_squared_error
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from experiments import records

# Each with the rows on which its untuned fit takes a second or a few.
MODELS: dict[str, tuple[Any, int]] = {
    "xgboost": (XGBRegressor(n_jobs=1), 100_000),
    "xgboost, fewer rows": (XGBRegressor(n_jobs=1), 20_000),
    "lightgbm": (LGBMRegressor(n_jobs=1, verbose=-1), 100_000),
    "catboost": (CatBoostRegressor(thread_count=1, verbose=0, allow_writing_files=False), 2000),
    "hist_gradient_boosting": (ensemble.HistGradientBoostingRegressor(), 100_000),
    "gradient_boosting": (ensemble.GradientBoostingRegressor(), 2500),
    "random_forest": (ensemble.RandomForestRegressor(), 1500),
    "extra_trees": (ensemble.ExtraTreesRegressor(), 4000),
    "tree": (DecisionTreeRegressor(), 50_000),
    "svm": (SVR(), 6000),
    "elastic_net": (ElasticNet(), 1_500_000),
    "automl": (XGBRegressor(n_jobs=1), 100_000),
}


def measure(name: str, budgets: list[float]) -> dict[str, Any]:
    import hpo

    model, rows = MODELS[name]
    (X, y), (later, truth) = (
        make_friedman1(n, 20, noise=0.5, random_state=n) for n in (rows, 9999)
    )
    start = time.process_time()
    untuned = clone(model).fit(X, y)
    fit = time.process_time() - start
    loss, runs = root_mean_squared_error(truth, untuned.predict(later)), []
    search = hpo.AutoMLRegressor() if name == "automl" else hpo.SearchCV(model)
    for fits in budgets:
        start = time.process_time()
        with warnings.catch_warnings(record=True, action="always") as said:
            search.set_params(time_budget=fits * fit, n_jobs=1, random_state=0).fit(X, y)
        run = {"fits": fits, "used": round((time.process_time() - start) / (fits * fit), 2)}
        run["loss"] = round(root_mean_squared_error(truth, search.predict(later)) / loss, 3)
        run["warned"] = any("time_budget" in str(warning.message) for warning in said)
        runs.append(run | {"folds": len(search.splits_), "trials": len(search.study_.trials)})
    return {"fit_seconds": round(fit, 2), "runs": runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    parser.add_argument("--fits", nargs="+", type=float, default=[1, 2, 3, 6])
    parser.add_argument("--out", type=Path, default=records.RESULTS / "budgets.jsonl")
    args = parser.parse_args()
    records.charge_cpu_time()
    with threadpool_limits(1):
        for name in args.models:
            key = {"model": name, "commit": records.commit()}
            records.once(args.out, key, partial(measure, name, args.fits))
    latest = {record["model"]: record for record in records.read(args.out)}
    runs = pd.json_normalize(list(latest.values()), "runs", ["model", "fit_seconds"])
    print(runs.pivot(index=["model", "fit_seconds"], columns="fits").to_string())


if __name__ == "__main__":
    main()
