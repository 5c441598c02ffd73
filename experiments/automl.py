"""Test loss of AutoML at a time budget, beside FLAML and AutoGluon with the same cores."""

import argparse
import itertools
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from experiments import datasets, records
from experiments.datasets import Table

Fitted = tuple[Any, dict[str, Any]]


def ours(train: Table, budget: int, cores: int, seed: int, **options: Any) -> Fitted:
    import hpo

    kind = hpo.AutoMLClassifier if train.classifies else hpo.AutoMLRegressor
    model = kind(time_budget=budget, n_jobs=cores, random_state=seed, verbose=0, **options)
    model.fit(train.X, train.y)
    weights = model.ensemble_.groupby("family")["weight"].sum().round(2).to_dict()
    return model, {"trials": len(model.study_.trials), "chosen": weights, "cv": -model.best_score_}


def flaml(train: Table, budget: int, cores: int, seed: int, ensemble: bool = False) -> Fitted:
    """Its default learners and its own choice of validation. Its refit comes after the budget."""
    from flaml import AutoML

    model = AutoML()
    model.fit(
        train.X,
        train.y,
        task="classification" if train.classifies else "regression",
        metric="log_loss" if train.classifies else "rmse",
        time_budget=budget,
        n_jobs=cores,
        seed=seed,
        ensemble=ensemble,
        verbose=0,
    )
    return model, {"chosen": {model.best_estimator: 1.0}}


def autogluon(train: Table, budget: int, cores: int, seed: int) -> Fitted:
    """Its best preset. On one core, a second layer and a process for each fold only cost time."""
    from autogluon.tabular import TabularPredictor

    folder = tempfile.TemporaryDirectory()
    metric = "log_loss" if train.classifies else "root_mean_squared_error"
    options = {"verbosity": 0, "learner_kwargs": {"random_state": seed}}
    predictor = TabularPredictor("_target", train.task, metric, folder.name, **options).fit(
        train.X.assign(_target=train.y),
        time_limit=budget,
        presets="best_quality",
        num_bag_folds=5,
        num_stack_levels=0,
        dynamic_stacking=False,
        num_cpus=cores,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    predictor.persist()  # Otherwise each prediction loads the models from disk.
    model = SimpleNamespace(
        predict=predictor.predict, predict_proba=predictor.predict_proba, folder=folder
    )
    board = predictor.leaderboard().set_index("model")
    return model, {"models": len(board), "cv": -board["score_val"][predictor.model_best]}


METHODS = {
    "hpo": (ours, "surrogate-hpo"),
    "hpo_single": (partial(ours, ensemble=False), "surrogate-hpo"),
    "flaml": (flaml, "flaml"),
    "flaml_ensemble": (partial(flaml, ensemble=True), "flaml"),
    "autogluon": (autogluon, "autogluon.tabular"),
}


def measure(method: str, table: Table, budget: int, cores: int, seed: int) -> dict[str, Any]:
    train, test = table.split(seed)
    calibration = records.calibrate()
    start = time.perf_counter()
    model, notes = METHODS[method][0](train, budget, cores, seed)
    seconds = time.perf_counter() - start
    return notes | {
        "seconds": round(seconds, 2),
        "calibration": calibration,
        "loss": test.loss(model),
        "predict_seconds": predict_seconds(model, test.X),
        "row_seconds": predict_seconds(model, test.X.iloc[:1]),
    }


def predict_seconds(model: Any, X: Any) -> float:
    once = timeit.repeat(lambda: model.predict(X), timer=time.perf_counter, number=1, repeat=2)
    return round(min(once), 5)


def run(args: argparse.Namespace) -> None:
    if args.cores == 1:
        records.charge_cpu_time()
    tables = args.tables or datasets.names(args.data)
    for method, seed, name in itertools.product(args.methods, args.seeds, tables):
        table = datasets.load(args.data, name)
        for budget in args.budgets or ([6, 60] if method == "hpo" else [60]):
            key = {"method": method, "table": name, "seed": seed, "budget": budget}
            key |= {"cores": args.cores, "versions": records.versions(METHODS[method][1])}
            key |= {"commit": records.commit()} if method.startswith("hpo") else {}
            with threadpool_limits(args.cores):
                work = partial(measure, method, table, budget, args.cores, seed)
                records.once(args.out, key, work)


def summary(args: argparse.Namespace) -> None:
    """Each loss as a share of the peer's at its longest budget, on the same split."""
    runs = records.frame(args.out).query("cores == @args.cores")
    # Of several commits, the latest.
    runs = runs.drop_duplicates(["method", "budget", "table", "seed"], keep="last")
    logs = np.log(runs.pivot_table("loss", ["table", "seed"], ["method", "budget"]))
    ratios = logs.sub(logs[args.peer].iloc[:, -1], axis=0).groupby("table").mean()
    print(np.exp(ratios).round(3).to_string())
    for method, budget in ratios:
        ratio = ratios[method, budget].dropna()
        seconds = runs.query("method == @method and budget == @budget")["seconds"]
        print(
            f"{method} at {budget} s: geometric mean {np.exp(ratio.mean()):.3f} ± "
            f"{ratio.sem():.3f}, ahead on {(ratio < 0).sum()} of {len(ratio)}, longest fit "
            f"{seconds.max():.1f} s"
        )
    shown = list(runs.filter(["cv", "loss"]))
    print(runs.pivot_table(shown, "table", ["method", "budget"]).round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="?", choices=["run", "summary"], default="run")
    parser.add_argument("--data", type=Path, help="folder of tables (default: public packages)")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["hpo"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--budgets", nargs="+", type=int, help="default: 60, and 6 too for hpo")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--peer", choices=METHODS, default="flaml", help="of the summary")
    parser.add_argument("--out", type=Path, default=records.RESULTS / "automl.jsonl")
    args = parser.parse_args()
    (run if args.command == "run" else summary)(args)


if __name__ == "__main__":
    main()
