"""Time, peak memory and test loss on large, wide and otherwise awkward tables, beside FLAML."""

import argparse
import itertools
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from experiments import records
from experiments.datasets import Table
from experiments.generated import KINDS, Source

TEST_CELLS = 5_000_000
# Loaded before the baseline of memory is taken.
IMPORTS = "xgboost lightgbm catboost sklearn.ensemble sklearn.svm hpo.estimators.automl"


@dataclass(frozen=True)
class Case:
    rows: int
    budget: float | None = None
    trials: int | None = None
    shape: dict[str, int] = field(default_factory=dict)


CASES = {
    "100k": Case(100_000, 120),
    "1m": Case(1_000_000, 120),
    "1m-240s": Case(1_000_000, 240),
    "1m-text-240s": Case(1_000_000, 240, shape={"words": 10}),
    "100k-12s": Case(100_000, 12),
    "300k-15s": Case(300_000, 15),
    "wide": Case(5_000, 30, shape={"columns": 2000}),
    "classes": Case(10_000, 30, shape={"classes": 100}),
    "levels": Case(200_000, 30, shape={"levels": 50_000}),
    "10k-5-trials": Case(10_000, trials=5),
    "100k-5-trials": Case(100_000, trials=5),
    "1k-10-trials": Case(1_000, trials=10),
    "1k-100-trials": Case(1_000, trials=100),
}


def search(train: Table, case: Case, cores: int) -> Any:
    from xgboost import XGBClassifier

    import hpo

    model = hpo.SearchCV(XGBClassifier(), scoring="neg_log_loss", **_options(case, cores))
    return model.fit(train.X, train.y)


def automl(train: Table, case: Case, cores: int) -> Any:
    import hpo

    return hpo.AutoMLClassifier(**_options(case, cores)).fit(train.X, train.y)


def _options(case: Case, cores: int) -> dict[str, Any]:
    limits = {"time_budget": case.budget, "n_trials": case.trials}
    return limits | {"n_jobs": cores, "random_state": 0, "verbose": 0}


def boosting(train: Table, case: Case, cores: int) -> Any:
    """It has no time budget, so it gets few rounds and folds."""
    import hpo

    options = {"n_estimators": 100, "learning_rate": 0.3, "cv": 2, "random_state": 0}
    return hpo.BoostingClassifier(n_jobs=cores, **options).fit(train.X, train.y)


def untuned(train: Table, case: Case, cores: int) -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(enable_categorical=True, n_jobs=cores).fit(train.X, train.y)


def flaml(learners: Any, train: Table, case: Case, cores: int) -> Any:
    """With its own choice of validation. By default its refit would have no time limit."""
    from flaml import AutoML
    from flaml.automl.model import CatBoostResourceLimit

    # FLAML 2.8 gives CatBoost a deadline but never checks it, and runs minutes over its budget.
    CatBoostResourceLimit.after_iteration = lambda limit, _: time.time() < limit.deadline
    model = AutoML(metric="log_loss", estimator_list=learners, n_jobs=cores, seed=0, verbose=0)
    model.fit(train.X, train.y, time_budget=case.budget, retrain_full="budget")
    return model


METHODS = {
    "untuned": (untuned, "xgboost"),
    "flaml-xgboost": (partial(flaml, ["xgboost"]), "flaml"),
    "flaml": (partial(flaml, "auto"), "flaml"),
    "search": (search, "surrogate-hpo"),
    "automl": (automl, "surrogate-hpo"),
    "boosting": (boosting, "surrogate-hpo"),
}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(method: str, kind: str, case: Case, cores: int) -> dict[str, Any]:
    """For a process of its own. The memory is its peak over the imports', the table included."""
    if cores == 1:
        records.charge_cpu_time()
    for module in [*IMPORTS.split(), *(["flaml"] if "flaml" in method else [])]:
        import_module(module)
    imported, source = peak_megabytes(), Source(kind, **case.shape)
    train = source.table(case.rows, seed=0)
    wall, cpu = time.perf_counter(), time.process_time()
    with threadpool_limits(cores):
        model = METHODS[method][0](train, case, cores)
    seconds, used = time.perf_counter() - wall, time.process_time() - cpu
    return {
        "seconds": round(seconds, 1),
        "cpu_seconds": round(used, 1),
        "megabytes": round(peak_megabytes() - imported),
        "table_megabytes": round(train.X.memory_usage(deep=True).sum() / 2**20, 1),
        "trials": len(model.study_.trials) if hasattr(model, "study_") else None,
        "loss": source.table(TEST_CELLS // source.columns, seed=1).loss(model),
        "calibration": records.calibrate(),
    }


def in_new_process(*args: Any) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *args).result()


def run(args: argparse.Namespace) -> None:
    for name, method in itertools.product(args.cases, args.methods):
        case = CASES[name]
        if "flaml" in method and case.budget is None:
            continue
        key = {"kind": args.kind, "case": name, "method": method, "cores": args.cores}
        key |= {"versions": records.versions(METHODS[method][1])}
        key |= {"commit": records.commit()} if METHODS[method][1] == "surrogate-hpo" else {}
        records.once(args.out, key, partial(in_new_process, method, args.kind, case, args.cores))


def summary(args: argparse.Namespace) -> None:
    runs = (
        records.frame(args.out).query("kind == @args.kind").set_index(["case", "cores", "method"])
    )
    runs = runs[~runs.index.duplicated(keep="last")].copy()
    runs["tables"] = (runs["megabytes"] / runs["table_megabytes"]).round(1)
    shown = ["loss", "seconds", "cpu_seconds", "megabytes", "tables", "trials"]
    print(runs[shown].sort_index().round(4).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="?", choices=["run", "summary"], default="run")
    parser.add_argument("--kind", choices=KINDS, default="bumps")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--out", type=Path, default=records.RESULTS / "large_tables.jsonl")
    args = parser.parse_args()
    (run if args.command == "run" else summary)(args)


if __name__ == "__main__":
    main()
