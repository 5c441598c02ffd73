"""Learn AutoML's opening: the order of trials that adds most to an ensemble for its time.

`record` cross-validates every candidate on every table, and keeps its out-of-fold and test
predictions. `choose` and `ablate` replay those records, and fit nothing.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from experiments import datasets, records
from experiments.datasets import Table

TRAIN_ROWS, TEST_ROWS, RATE = 2500, 3000, 0.1

_XGBOOST = {"subsample": 0.75, "colsample_bytree": 1.0, "colsample_bynode": 0.6, "gamma": 0.03}
_XGBOOST |= {"sampling_method": "uniform", "reg_lambda": 1.0, "max_bin": 96}
_LIGHTGBM = {"subsample": 0.75, "colsample_bytree": 1.0, "feature_fraction_bynode": 0.6}
_LIGHTGBM |= {"reg_lambda": 3.0, "min_child_samples": 10, "extra_trees": False, "max_bin": 96}
_RANDOM = _LIGHTGBM | {"extra_trees": True, "feature_fraction_bynode": 1.0, "max_bin": 255}
_CATBOOST = {"l2_leaf_reg": 3.0, "random_strength": 1.0, "rsm": 0.6, "border_count": 96}
_CATBOOST |= {"leaf_estimation_iterations": 1, "one_hot_max_size": 255}
# Each has its family, its parameters and the views to try it with.
CONFIGURATIONS: dict[str, tuple[str, dict[str, Any], str]] = {
    "xgboost 5": ("xgboost", _XGBOOST | {"max_depth": 5, "min_child_weight": 1.0}, "plain linear all"),
    "xgboost 3": ("xgboost", _XGBOOST | {"max_depth": 3, "min_child_weight": 3.0, "reg_lambda": 10.0}, "linear arithmetic"),
    "xgboost 9": ("xgboost", _XGBOOST | {"max_depth": 9, "min_child_weight": 1.0, "reg_lambda": 4.0, "max_bin": 255}, "plain"),
    "lightgbm 20": ("lightgbm", _LIGHTGBM | {"num_leaves": 20}, "plain linear all arithmetic statistics"),
    "lightgbm 6": ("lightgbm", _LIGHTGBM | {"num_leaves": 6, "feature_fraction_bynode": 0.3}, "plain all"),
    "random 60": ("lightgbm", _RANDOM | {"num_leaves": 60, "min_child_samples": 3, "reg_lambda": 1.0}, "plain arithmetic linear"),
    "random 8": ("lightgbm", _RANDOM | {"num_leaves": 8, "reg_lambda": 10.0}, "plain linear"),
    "catboost 6": ("catboost", _CATBOOST | {"depth": 6}, "plain arithmetic"),
    "catboost 5": ("catboost", _CATBOOST | {"depth": 5, "one_hot_max_size": 2, "rsm": 0.3}, "plain"),
    "linear": ("linear", {}, ""),
    "linear ranks": ("linear", {"scaling": "ranks"}, ""),
    "svm": ("svm", {}, ""),
    "svm ranks": ("svm", {"scaling": "ranks"}, ""),
    "extra_trees": ("extra_trees", {}, ""),
    "random_forest": ("random_forest", {"min_samples_leaf": 4}, ""),
    "knn": ("knn", {}, ""),
    "tree": ("tree", {}, ""),
    "hist_gradient_boosting": ("hist_gradient_boosting", {}, ""),
}  # fmt: skip
CANDIDATES = {
    f"{name}, {view}" if view else name: (family, params | ({"view": view} if view else {}))
    for name, (family, params, views) in CONFIGURATIONS.items()
    for view in views.split() or [""]
}


def cross_validate(train: Table, test: Table, step: tuple[str, Any], rate: float) -> dict[str, Any]:
    """One trial of AutoML's own, with what its fold models and its refit predict."""
    import hpo
    from hpo.estimators.automl.joint_space import FAMILY, qualified
    from hpo.estimators.automl.session import AutoSearch
    from hpo.estimators.session import Options
    from hpo.models.families import BY_NAME
    from hpo.models.opening import opened
    from hpo.planning.costs import Reserve
    from hpo.study.budget import Budget
    from hpo.workers import Result
    from hpo_strategies import Role, Trial

    kind, (family, _) = hpo.AutoMLClassifier if train.classifies else hpo.AutoMLRegressor, step
    automl = kind(n_jobs=1, random_state=0)
    lineup = automl._lineup([BY_NAME[family]], (train.X, train.y, {}), 5, may_drop=False)
    search = AutoSearch(lineup, "", True, Options.of(automl), Budget(None, 1e5, None), Reserve())
    evaluator, planner = search.evaluator, search.evaluator.searches[family].validation.planner
    settings = dict(planner.settings)
    if effort := planner.effort:
        settings |= effort.setting(1 / rate if effort.is_inverse else effort.first)
    start, settings = opened(lineup.specs, [step])[0][family].starts[0], qualified(family, settings)
    params = {FAMILY: family} | qualified(family, start) | settings
    evaluation = evaluator.evaluate([Trial(0, params, settings=settings, role=Role.START)])
    began, results = time.process_time(), None
    try:
        while True:
            tasks = evaluation.send(results)
            results = [Result(t.function(evaluator.context, *t.args)) for t in tasks]
    except StopIteration as end:
        [trial] = end.value
    record = {"seconds": time.process_time() - began}
    record["cv"] = np.concatenate(evaluator.leaders.predictions_of(trial))
    record["train"] = train.y[np.concatenate([rows for _, rows in lineup.inputs.data.splits])]
    method = "predict_proba" if train.classifies else "predict"
    if evaluator.leaders.models:
        record["folds"] = np.array(
            [m.outputs(m.encoding.matrix(test.X)) for m in evaluator.leaders.models.pop(0)]
        )
    began = time.process_time()
    model = search._fit(trial)
    record["refit_seconds"] = time.process_time() - began
    return record | {"refit": getattr(model, method)(test.X)}


def record(args: argparse.Namespace) -> None:
    args.records.mkdir(parents=True, exist_ok=True)
    for name in datasets.names(args.data):
        table = datasets.load(args.data, name)
        train, test = table.split(0, min(int(0.7 * len(table.y)), TRAIN_ROWS))
        test = test.take(np.arange(min(len(test.y), TEST_ROWS)))
        if table.classifies and len(set(table.y)) > 8:
            continue
        for label in args.candidates or CANDIDATES:
            path = args.records / f"{name}; {label}; {args.rate}.npz"
            if not path.exists():
                found = cross_validate(train, test, CANDIDATES[label], args.rate)
                np.savez(path, test=test.y, **found)
        print(name, round(time.process_time()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["record"])
    parser.add_argument("--data", type=Path, help="folder of tables (default: public packages)")
    parser.add_argument("--records", type=Path, default=Path("opening-records"))
    parser.add_argument("--candidates", nargs="+", choices=CANDIDATES)
    parser.add_argument("--rate", type=float, default=RATE)
    args = parser.parse_args()
    records.charge_cpu_time()
    globals()[args.command](args)


if __name__ == "__main__":
    main()
