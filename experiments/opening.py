"""Learn AutoML's opening: the order of trials that adds most to an ensemble for its time.

`record` cross-validates every candidate on every table, and keeps its out-of-fold and test
predictions. `choose` and `ablate` replay those records, and fit nothing.
"""

import argparse
import json
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean, sem

from experiments import datasets, records
from experiments.datasets import Table

TRAIN_ROWS, TEST_ROWS, RATE = 2500, 3000, 0.1
STEPS, YARDSTICK = 12, "xgboost 5, plain"
# Larger gains in loss count less than in proportion.
USUAL_GAP = 0.03
# What the opening is compared with: each family's first start in turn.
EACH_FAMILY = [YARDSTICK, "linear", "catboost 6, plain", "lightgbm 20, plain", "svm"]
EACH_FAMILY += ["extra_trees", "knn", "random_forest", "tree", "hist_gradient_boosting"]

_XGBOOST = {"subsample": 0.75, "colsample_bytree": 1.0, "colsample_bynode": 0.6, "gamma": 0.03}
_XGBOOST |= {"sampling_method": "uniform", "reg_lambda": 1.0, "max_bin": 96}
_LIGHTGBM = {"subsample": 0.75, "colsample_bytree": 1.0, "feature_fraction_bynode": 0.6}
_LIGHTGBM |= {"reg_lambda": 3.0, "min_child_samples": 10, "extra_trees": False, "max_bin": 96}
_RANDOM = _LIGHTGBM | {"extra_trees": True, "feature_fraction_bynode": 1.0, "max_bin": 255}
_CATBOOST = {"l2_leaf_reg": 3.0, "random_strength": 1.0, "rsm": 0.6, "border_count": 96}
_CATBOOST |= {"leaf_estimation_iterations": 1, "one_hot_max_size": 255}
_WEAK = {"max_depth": 3, "min_child_weight": 3.0, "reg_lambda": 10.0}
_DEEP = {"max_depth": 9, "min_child_weight": 1.0, "reg_lambda": 4.0, "max_bin": 255}
_BUSHY = {"num_leaves": 60, "min_child_samples": 3, "reg_lambda": 1.0}
CONFIGURATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "xgboost 5": ("xgboost", _XGBOOST | {"max_depth": 5, "min_child_weight": 1.0}),
    "xgboost 3": ("xgboost", _XGBOOST | _WEAK),
    "xgboost 9": ("xgboost", _XGBOOST | _DEEP),
    "lightgbm 20": ("lightgbm", _LIGHTGBM | {"num_leaves": 20}),
    "lightgbm 6": ("lightgbm", _LIGHTGBM | {"num_leaves": 6, "feature_fraction_bynode": 0.3}),
    "random 60": ("lightgbm", _RANDOM | _BUSHY),
    "random 8": ("lightgbm", _RANDOM | {"num_leaves": 8, "reg_lambda": 10.0}),
    "catboost 6": ("catboost", _CATBOOST | {"depth": 6}),
    "catboost 5": ("catboost", _CATBOOST | {"depth": 5, "one_hot_max_size": 2, "rsm": 0.3}),
    "linear": ("linear", {}),
    "linear ranks": ("linear", {"scaling": "ranks"}),
    "svm": ("svm", {}),
    "svm ranks": ("svm", {"scaling": "ranks"}),
    "extra_trees": ("extra_trees", {}),
    "random_forest": ("random_forest", {"min_samples_leaf": 4}),
    "knn": ("knn", {}),
    "tree": ("tree", {}),
    "hist_gradient_boosting": ("hist_gradient_boosting", {}),
}
VIEWS = {
    "xgboost 5": "plain linear all",
    "xgboost 3": "linear arithmetic",
    "xgboost 9": "plain",
    "lightgbm 20": "plain linear all arithmetic statistics",
    "lightgbm 6": "plain all",
    "random 60": "plain arithmetic linear",
    "random 8": "plain linear",
    "catboost 6": "plain arithmetic",
    "catboost 5": "plain",
}
CANDIDATES = {
    f"{name}, {view}" if view else name: (family, params | ({"view": view} if view else {}))
    for name, (family, params) in CONFIGURATIONS.items()
    for view in VIEWS.get(name, "").split() or [""]
}


def cross_validate(train: Table, test: Table, step: tuple[str, Any], rate: float) -> dict[str, Any]:
    """One trial of AutoML's own, with what its fold models and its refit predict."""
    import hpo
    from hpo.estimators.automl.session import AutoSearch
    from hpo.estimators.session import Options
    from hpo.models.families import BY_NAME
    from hpo.models.naming import FAMILY, qualified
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
        record["folds"] = np.array([m.outputs(test.X) for m in evaluator.leaders.models.pop(0)])
    began = time.process_time()
    model = search._fit(trial)
    record["refit_seconds"] = time.process_time() - began
    return record | {"refit": getattr(model, method)(test.X)}


def record(args: argparse.Namespace) -> None:
    args.records.mkdir(parents=True, exist_ok=True)
    for name in args.tables or datasets.names(args.data):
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


class Replay:
    """One table's records. A row's outcome is its error, or the probability of its class."""

    def __init__(self, folder: Path, name: str, rate: float = RATE) -> None:
        self.seconds, self.cv, self.test, self.refit, self.found = {}, {}, {}, {}, {}
        for label in CANDIDATES:
            with np.load(folder / f"{name}; {label}; {rate}.npz") as file:
                found = self.found[label] = dict(file)
                self.classifies = found["cv"].ndim == 2
                self.cv[label] = self.outcomes(found["cv"], found["train"])
                self.refit[label] = self.test[label] = self.outcomes(found["refit"], found["test"])
                self.seconds[label] = float(found["seconds"] + found["refit_seconds"])
                if "folds" in found:
                    self.test[label] = self.outcomes(found["folds"].mean(axis=0), found["test"])
                    self.seconds[label] = float(found["seconds"])

    def outcomes(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return predicted[np.arange(len(y)), y] if self.classifies else predicted - y

    @property
    def task(self) -> str:
        return "classes" if self.classifies else "numbers"

    def within(self, labels: list[str], trials: float) -> list[str]:
        """The first of them that take no longer than so many trials of the yardstick."""
        spent = np.cumsum([self.seconds[label] for label in labels])
        return labels[: max((spent <= trials * self.seconds[YARDSTICK]).sum(), 1)]

    def _losses(self, outcomes: np.ndarray) -> np.ndarray:
        return -np.log(outcomes + 1e-15) if self.classifies else outcomes**2

    @cache  # noqa: B019
    def weights(self, labels: frozenset[str]) -> dict[str, float]:
        from hpo.estimators.automl.leaders import greedy_weights

        outcomes = np.array([self.cv[label] for label in sorted(labels)], np.float32)
        rows, free = np.ones(outcomes.shape[1], np.float32), np.zeros((len(labels), 1))
        shares = greedy_weights(outcomes, rows, self._losses, free, np.ones(1))
        return dict(zip(sorted(labels), shares, strict=True))

    def loss(self, labels: Iterable[str], *kinds: dict[str, np.ndarray]) -> float:
        """The logarithm of the ensemble's loss. By default, on the test rows."""
        weights = self.weights(frozenset(labels)).items()
        mixed = [sum(w * kind[label] for label, w in weights) for kind in kinds or [self.test]]
        return self.log_of_mean(np.mean(mixed, axis=0))

    def log_of_mean(self, outcomes: np.ndarray) -> float:
        return float(np.log(self._losses(outcomes).mean()) / (2 - self.classifies))


def second_layer(table: Replay) -> float:
    """The same loss, where a booster goes on from the ensemble, on its members' predictions."""
    import xgboost

    weights = {k: w for k, w in table.weights(frozenset(CANDIDATES)).items() if w}
    members, sides = [table.found[label] for label in weights], []
    for rows, side in (("train", "cv"), ("test", "folds")):
        made = [each.get(side, each["refit"][None]) for each in members]
        made = made if side == "cv" else [each.mean(axis=0) for each in made]
        mean = np.average(made, axis=0, weights=list(weights.values()))
        start = np.log(mean + 1e-9) if table.classifies else mean
        sides.append(xgboost.DMatrix(np.column_stack(made), members[0][rows], base_margin=start))
    params = {"max_depth": 2, "eta": 0.05, "min_child_weight": 10, "nthread": 1}
    params |= {"objective": "multi:softprob", "num_class": mean.shape[1]} if mean.ndim > 1 else {}
    rounds = len(xgboost.cv(params, sides[0], 300, nfold=3, early_stopping_rounds=15))
    predicted = xgboost.train(params, sides[0], rounds).predict(sides[1])
    return table.log_of_mean(table.outcomes(predicted, members[0]["test"]))


def replays(args: argparse.Namespace) -> list[Replay]:
    last = f"; {list(CANDIDATES)[-1]}; {RATE}.npz"
    paths = sorted(args.records.glob(f"*{last}"))
    return [Replay(args.records, path.name.removesuffix(last)) for path in paths]


def mean_loss(tables: list[Replay], labels: list[str]) -> float:
    """Out-of-fold and test rows are both evidence, and a few tables must not decide for all."""
    gaps = [
        t.loss(labels, kind) - t.loss([YARDSTICK], kind) for t in tables for kind in (t.cv, t.test)
    ]
    return float(np.mean(np.arcsinh(np.divide(gaps, USUAL_GAP)))) * USUAL_GAP


def order(tables: list[Replay], labels: Iterable[str], steps: int = STEPS) -> list[str]:
    """Each step gains most for its time. The first is XGBoost's, which is always installed."""
    cost = {label: gmean([table.seconds[label] for table in tables]) for label in labels}
    firsts = (label for label in cost if label.startswith("xgboost"))
    chosen = [min(firsts, key=lambda label: mean_loss(tables, [label]) / cost[label])]
    while len(chosen) < steps:
        now, left = mean_loss(tables, chosen), [label for label in cost if label not in chosen]
        gains = {label: (now - mean_loss(tables, [*chosen, label])) / cost[label] for label in left}
        if max(gains.values(), default=0) <= 0:
            break
        chosen.append(max(gains, key=gains.__getitem__))
    return chosen


def by_task(tables: list[Replay]) -> dict[str, list[str]]:
    """The tables of a task count twice for it. Alone, they would be too few."""
    from hpo.models.families import BY_NAME

    usual = [label for label, (family, _) in CANDIDATES.items() if BY_NAME[family].is_default]
    return {
        task: order(tables + [table for table in tables if table.task == task], usual)
        for task in ("classes", "numbers")
    }


def choose(args: argparse.Namespace) -> None:
    from hpo.models.opening import FILE

    chosen = by_task(replays(args))
    lines = {k: ",\n".join(json.dumps(CANDIDATES[c]) for c in v) for k, v in chosen.items()}
    FILE.write_text("{\n" + ",\n".join(f'"{k}": [\n{v}\n]' for k, v in lines.items()) + "\n}\n")
    print(chosen)


def ablate(args: argparse.Namespace) -> None:
    """Changes in the ensemble's test loss."""
    tables, everything = replays(args), list(CANDIDATES)
    plain = [label for label, (_, p) in CANDIDATES.items() if p.get("view", "plain") == "plain"]

    def show(name: str, gaps: list[float]) -> None:
        print(f"{name:45}{np.mean(gaps):7.2%} ± {sem(gaps):.2%}, at most {max(gaps, key=abs):.1%}")

    for view in ("arithmetic", "statistics", "linear", "all", ""):
        added = [c for c, (_, p) in CANDIDATES.items() if p.get("view", "").startswith(view)]
        gaps = [t.loss([*plain, *added]) - t.loss(plain) for t in tables]
        show(f"plain models, with {view or 'every view'}", gaps)
    for family in dict.fromkeys(family for family, _ in CANDIDATES.values()):
        others = [label for label, (name, _) in CANDIDATES.items() if name != family]
        show(f"without {family}", [t.loss(others) - t.loss(everything) for t in tables])
    for name, labels in (("one model", [YARDSTICK]), ("all", everything)):
        gaps = [t.loss(labels) - t.loss(labels, t.refit) for t in tables]
        show(f"{name}: fold models in place of the refit", gaps)
        gaps = [t.loss(labels, t.test, t.refit) - t.loss(labels) for t in tables]
        show(f"{name}: the refit beside them", gaps)
    show("a second layer", [second_layer(t) - t.loss(everything) for t in tables])
    learnt = [by_task(tables[1 - half :: 2]) for half in (0, 1)]
    for fits in (3, 6, 12):
        gaps = [
            t.loss(t.within(learnt[i % 2][t.task], fits)) - t.loss(t.within(EACH_FAMILY, fits))
            for i, t in enumerate(tables)
        ]
        show(f"an opening from other tables, time of {fits} trials", gaps)


def main() -> None:
    commands = {"record": record, "choose": choose, "ablate": ablate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--data", type=Path, help="folder of tables (default: public packages)")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--records", type=Path, default=Path("opening-records"))
    parser.add_argument("--candidates", nargs="+", choices=CANDIDATES)
    parser.add_argument("--rate", type=float, default=RATE)
    args = parser.parse_args()
    records.charge_cpu_time()
    commands[args.command](args)


if __name__ == "__main__":
    main()
