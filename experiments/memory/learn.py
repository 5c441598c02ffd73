"""Learn the shipped memory from the collected trials.

A task's log gaps are taken to be a shared mean plus its own mix of a few effects. One XGBoost
model has the mean and the effects as its outputs, and the mixes are fitted between its rounds.
"""

import argparse
import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from experiments import records
from experiments.memory.collect import OUT
from hpo_spaces.boosters import Shape
from hpo_strategies.memory import log_gaps
from hpo_strategies.shipped import MODELS, Facts, recall
from hpo_strategies.shipped.inputs import as_matrix, inputs, number

# The effects, the rounds and the depth.
SIZES = {"boosters": (3, 110, 5), "forests": (2, 80, 5), "svm": (3, 80, 5)}
SMALL = (2, 50, 4)
TASKS_KEPT, STAGES_KEPT = 32, 3
SLOWER = ("depth", "leaves", "size", "bins", "share", "columns", "subsample", "by_gradient", "C")
SLOWER += ("by_tree", "by_level", "by_node", "newton_steps")
QUICKER = ("leaf", "leaf_rows", "leaf_weight", "leaf_share", "gain", "l1")
# Configurations' worth of belief that a task is like the mean.
SHRINKAGE = 1.5


def rows_of(batch: dict[str, Any], rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    """A row for each of a few sizes of a trial's model, and for a booster's best size."""
    model, sizes = batch["model"], dict(batch["shape"])
    linear = "logistic" if sizes["classes"] else "elastic_net"
    model = {"linear": linear, "neighbours": "knn"}.get(model, model)
    group, parameters = MODELS[model]
    if group in ("svm", "neighbours", "linear"):
        sizes["columns"] = batch["one_hot_columns"]
    if model not in ("xgboost", "lightgbm", "catboost"):
        sizes["categories"] = 0
    shape = Shape(bool(sizes["classes"]), **sizes)
    size_name = next((n for n, (role, _) in parameters.items() if role in ("rounds", "trees")), "")
    for trial in batch["trials"]:
        curve = np.array(trial["curve"])
        if not np.isfinite(curve).all():
            continue
        planned = curve[curve[:, 0] <= max(1.6 * trial["planned"], curve[0, 0])]
        for metric in (1, 2) if shape.classifies else (1,):
            facts, best = Facts(shape, is_calibrated=metric == 1), curve[curve[:, metric].argmin()]
            numbers = {n: number(model, n, facts, trial["params"].get(n)) for n in parameters}
            # Users seldom ask for the fewest rounds.
            odds = np.sqrt(planned[:, 0]) / np.sqrt(planned[:, 0]).sum()
            stages = rng.choice(planned, min(len(planned), STAGES_KEPT), replace=False, p=odds)
            pairs = [(stage[0], stage[metric], 1 / len(stages)) for stage in stages]
            pairs += [(np.nan, best[metric], 1.0)] if group == "boosters" else []
            for size, loss, weight in pairs:
                yield {
                    "group": group,
                    "task": batch["task"],
                    "classifies": shape.classifies,
                    "rows": shape.rows,
                    "metric": metric,
                    "inputs": (model, facts, numbers | {size_name: size}),
                    "loss": np.log(loss + 1e-3),
                    "is_stopped": np.isnan(size),
                    "weight": weight / (1 + shape.classifies),
                    "seconds": np.log(
                        max(trial["seconds"], 1e-4) / curve[-1, 0] / recall.work(facts)
                    ),
                    "steps": np.log(best[0] * trial["params"].get("learning_rate", 1)),
                }


def table_of(batches: list[dict[str, Any]]) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    rows = pd.DataFrame([row for batch in batches for row in rows_of(batch, rng)])
    by_task = ["group", "task", "metric"]
    gaps = rows["loss"] - rows.groupby(by_task)["loss"].transform("min")
    # A booster's scale is that of its fits at their best size, among which a search must choose.
    usual = gaps.where(rows["is_stopped"] | (rows["group"] != "boosters"))
    typical = usual.groupby([rows[name] for name in by_task]).transform("median")
    typical = typical.clip(lower=0.004)
    # Where every configuration does much the same, a wrong guess costs little.
    stakes = (typical / typical.groupby(rows["group"]).transform("median")).clip(0.2, 3)
    # Most tasks are small to be cheap, and most tables of users are not.
    stakes *= (rows["rows"] / 700).clip(upper=8) ** 0.5
    weights = rows["weight"] * stakes / stakes.groupby(rows["group"]).transform("mean")
    return rows.assign(
        target=log_gaps(gaps.clip(upper=16 * typical), 2 * typical), stakes=stakes, weight=weights
    )


def matrix_of(rows: pd.DataFrame) -> pd.DataFrame:
    matrices = []
    for (model, facts), part in rows.groupby(rows["inputs"].str[:2], sort=False):
        numbers = pd.DataFrame(list(part["inputs"].str[2]))
        columns = {name: numbers[name].to_numpy() for name in numbers}
        found = inputs(model, facts, columns)
        matrices.append(pd.DataFrame(as_matrix(found, len(part)), part.index, list(found)))
    return pd.concat(matrices).loc[rows.index]


def mixes_for(effects: np.ndarray, rest: np.ndarray, weights: np.ndarray, tasks: Any) -> np.ndarray:
    """For each task, an offset and a mix of the effects."""
    design = np.column_stack([np.ones(len(rest)), effects])
    penalty, found = SHRINKAGE * np.eye(design.shape[1]), []
    for rows in tasks:
        weighted = design[rows].T * weights[rows]
        found.append(np.linalg.solve(weighted @ design[rows] + penalty, weighted @ rest[rows]))
    return np.array(found)


def first_mixes(X: np.ndarray, rest: np.ndarray, weights: np.ndarray, tasks: Any) -> np.ndarray:
    """The principal components of the tasks' linear trends, for the boosting to start from."""
    ranks = pd.DataFrame(X[:, 4:]).rank(pct=True).fillna(0.5).to_numpy() - 0.5
    trends = mixes_for(ranks / 2, rest, weights, tasks)[:, 1:] @ np.cov(ranks.T)
    found = np.linalg.svd(trends - trends.mean(axis=0), full_matrices=False)[0]
    return np.column_stack([np.zeros(len(found)), found * len(found) ** 0.5])


def drawn(mixes: np.ndarray, stakes: np.ndarray) -> np.ndarray:
    """Some of the tasks, each about as often as its stakes say."""
    order = np.argsort(mixes[:, 1])
    places = (np.arange(TASKS_KEPT) + 0.5) / TASKS_KEPT * stakes.sum()
    return mixes[order][np.cumsum(stakes[order]).searchsorted(places)]


def fit_losses(rows: pd.DataFrame, X: np.ndarray, size: tuple[int, int, int]) -> xgboost.Booster:
    (count, rounds, depth), y, weights = size, rows["target"].to_numpy(), rows["weight"].to_numpy()
    codes, names = pd.factorize(rows["task"])
    tasks = [np.flatnonzero(codes == code) for code in range(len(names))]
    stakes = rows.groupby(codes)["stakes"].mean().to_numpy()
    settings = {"max_depth": depth, "eta": 7 / rounds, "min_child_weight": 8, "reg_lambda": 20}
    settings |= {"subsample": 0.7, "colsample_bynode": 0.4, "max_bin": 48, "nthread": 1}
    pilot = xgboost.train(settings | {"eta": 0.25}, xgboost.DMatrix(X, y, weight=weights), 20)
    mixes = first_mixes(X, y - pilot.inplace_predict(X), weights, tasks)[:, : count + 1]
    data = xgboost.DMatrix(X, np.zeros((len(y), count + 1)))
    booster = xgboost.Booster(settings | {"base_score": 0.0}, [data])
    y = y - np.average(y, weights=weights)
    for index in range(rounds):
        outputs = booster.predict(data, output_margin=True)
        if index >= rounds // 5 and index % 5 == 0:
            mixes = mixes_for(outputs[:, 1:], y - outputs[:, 0], weights, tasks)
            mixes -= np.average(mixes, axis=0, weights=stakes)
            mixes[:, 1:] /= np.average(mixes[:, 1:] ** 2, axis=0, weights=stakes) ** 0.5
        slopes = np.column_stack([np.ones(len(y)), mixes[codes, 1:]])
        errors = (outputs * slopes).sum(axis=1) + mixes[codes, 0] - y
        gradient, hessian = slopes * (weights * errors)[:, None], slopes**2 * weights[:, None]
        booster.boost(data, index, grad=gradient, hess=hessian)
    mixes[:, 0] = 1
    classifies = rows.groupby(codes)["classifies"].first().to_numpy()
    kept = [drawn(mixes[classifies == kind], stakes[classifies == kind]) for kind in (False, True)]
    booster.set_attr(tasks=json.dumps([each.round(2).tolist() for each in kept]))
    return booster


def fit_number(rows: pd.DataFrame, X: pd.DataFrame, name: str) -> xgboost.Booster:
    """Timings are noisy, and a search for cheap configurations would find every lucky one."""
    settings = {"max_depth": 3, "eta": 0.15, "min_child_weight": 10, "nthread": 1}
    if name == "seconds":
        signs = [(c in SLOWER) - (c in QUICKER) for c in X.columns]
        settings["monotone_constraints"] = f"({','.join(map(str, signs))})"
    data = xgboost.DMatrix(X.to_numpy(), rows[name], weight=rows["weight"])
    return xgboost.train(
        settings | {"colsample_bynode": 0.5}, data, 60 if len(X.columns) > 20 else 25
    )


def save(booster: xgboost.Booster, path: Path) -> None:
    path.write_bytes(gzip.compress(booster.save_raw("ubj"), mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=Path, default=OUT)
    parser.add_argument("--without", nargs="+", default=[], help="tables to leave out")
    parser.add_argument("--out", type=Path, default=recall.FOLDER)
    args = parser.parse_args()
    batches = [b for b in records.read(args.trials) if b["task"].split("/")[0] not in args.without]
    for group, rows in table_of(batches).groupby("group"):
        X = matrix_of(rows)
        save(fit_losses(rows, X.to_numpy(), SIZES.get(group, SMALL)), args.out / f"{group}.ubj.gz")
        save(fit_number(rows, X, "seconds"), args.out / f"{group}_seconds.ubj.gz")
        if (stopped := rows["is_stopped"]).any():
            save(fit_number(rows[stopped], X[stopped], "steps"), args.out / f"{group}_steps.ubj.gz")


if __name__ == "__main__":
    main()
