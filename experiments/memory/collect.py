"""Score random configurations of each model on the practice tasks. It resumes where it stopped.

The ranges are wider than any built-in space, and a parameter often keeps its default, because the
memory must also serve the spaces that users write. One fit is scored at many sizes.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import rankdata
from sklearn import ensemble, linear_model, neighbors, svm, tree

from experiments import records
from experiments.memory.tasks import Task, tasks

OUT = records.RESULTS / "memory_trials.jsonl"
Params = dict[str, Any]
# The size of the model so far, and its predictions for the validation rows.
Stages = Iterator[tuple[int, np.ndarray]]
ROUNDS = [4, 8, 14, 24, 40, 64, 100, 160, 250, 400, 640, 1000]
LONGEST_FIT = 1.5


class Draw:
    """With a `usual` value, that is what comes in a `share` of the draws."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def log(self, low: float, high: float, usual: Any = None, share: float = 0.0) -> Any:
        value = np.exp(self.rng.uniform(np.log(low), np.log(high)))
        value = round(value) if isinstance(low, int) else float(f"{value:.3g}")
        return usual if self.rng.random() < share else value

    def part(self, low: float, whole: float) -> float:
        return 1.0 if self.rng.random() < whole else round(self.rng.uniform(low, 1), 2)

    def one(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def rate(self) -> float:
        return self.log(0.03, 0.3) if self.rng.random() < 0.7 else self.log(0.004, 0.9)


def xgboost_params(d: Draw, task: Task) -> Params:
    return {
        "learning_rate": d.rate(),
        "max_depth": d.log(2, 14, 1, 0.05),
        "min_child_weight": d.log(0.01 if task.classes else 0.5, 70.0, 1.0, 0.2),
        "subsample": d.part(0.3, 0.2),
        "sampling_method": d.one("uniform", "uniform", "gradient_based"),
        "colsample_bytree": d.part(0.2, 0.25),
        "colsample_bylevel": d.part(0.3, 0.85),
        "colsample_bynode": d.log(0.05, 1.0, 1.0, 0.5),
        "reg_lambda": d.log(0.005, 100.0, 1.0, 0.15),
        "reg_alpha": d.log(0.01, 30.0, 0.0, 0.6),
        "gamma": d.log(0.003, 10.0, 0.0, 0.5),
        "max_bin": d.one(32, 96, 256, 256, 1024 if len(task.train.y) > 3000 else 96),
        "max_cat_to_onehot": d.one(4, 100_000),
        "max_cat_threshold": d.log(2, 64, 64, 0.5),
    }


def lightgbm_params(d: Draw, task: Task) -> Params:
    return {
        "learning_rate": d.rate(),
        "num_leaves": d.log(2, 256, 31, 0.1),
        "max_depth": d.log(2, 12, -1, 0.7),
        "min_child_samples": d.log(1, 130, 20, 0.15),
        "min_child_weight": d.log(0.01, 30.0, 0.001, 0.85),
        "subsample": d.part(0.3, 0.3),
        "subsample_freq": 1,
        "colsample_bytree": d.part(0.2, 0.25),
        "feature_fraction_bynode": d.log(0.05, 1.0, 1.0, 0.5),
        "reg_lambda": d.log(0.005, 100.0, 0.0, 0.2),
        "reg_alpha": d.log(0.01, 30.0, 0.0, 0.6),
        "min_split_gain": d.log(0.003, 10.0, 0.0, 0.75),
        "extra_trees": d.one(False, False, True),
        "max_bin": d.one(32, 96, 255, 255),
        "max_cat_to_onehot": d.one(4, 100_000),
    }


def catboost_params(d: Draw, task: Task) -> Params:
    return {
        "learning_rate": d.log(0.04, 0.4),
        "depth": d.one(2, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9),
        "l2_leaf_reg": d.log(0.1, 50.0),
        "random_strength": d.log(0.05, 20.0),
        "rsm": d.log(0.08, 1.0, 1.0, 0.3),
        "leaf_estimation_iterations": d.one(1, 5) if task.classes else 1,
        "one_hot_max_size": d.one(255, 255, 2),
        "border_count": d.one(32, 32, 96, 254),
    }


def gradient_boosting_params(d: Draw, task: Task) -> Params:
    return {
        "learning_rate": d.log(0.04, 0.4),
        "max_depth": d.log(1, 10),
        "min_samples_leaf": d.log(1, 100),
        "subsample": d.part(0.3, 0.3),
        "max_features": d.log(0.05, 1.0, 1.0, 0.2),
    }


def hist_gradient_boosting_params(d: Draw, task: Task) -> Params:
    return {
        "learning_rate": d.log(0.05, 0.4),
        "max_leaf_nodes": d.log(3, 100),
        "max_depth": d.log(2, 10, None, 0.7),
        "min_samples_leaf": d.log(1, 100),
        "l2_regularization": d.log(0.02, 60.0, 0.0, 0.15),
        "max_features": d.log(0.05, 1.0, 1.0, 0.3),
        "max_bins": d.one(32, 96, 255) if task.shape["categories"] <= 32 else 255,
    }


def tree_params(d: Draw, task: Task) -> Params:
    return {
        "max_depth": d.log(1, 30, None, 0.3),
        "min_samples_leaf": d.log(1, 200, 1, 0.15),
        "min_samples_split": d.log(2, 100, 2, 0.6),
        "max_features": d.log(0.05, 1.0, 1.0, 0.7),
    } | ({"criterion": d.one("gini", "entropy")} if task.classes else {})


def forest_params(d: Draw, task: Task, bootstraps: bool) -> Params:
    bootstrap = d.one(*[bootstraps] * 4, not bootstraps)
    return tree_params(d, task) | {
        "max_depth": d.log(2, 32, None, 0.5),
        "min_samples_leaf": d.log(1, 50, 1, 0.25),
        "max_features": d.one(d.log(0.03, 1.0), d.part(0.1, 0.2)),
        "bootstrap": bootstrap,
        "max_samples": d.part(0.2, 0.4) if bootstrap else None,
    }


def svm_params(d: Draw, task: Task) -> Params:
    kernel = d.one(*["rbf"] * 12, "linear", "poly", "sigmoid")
    params = {"kernel": kernel, "C": d.log(0.01, 3000.0 if kernel == "rbf" else 30.0)}
    params["gamma"] = d.log(0.001, 100.0 if kernel == "rbf" else 5.0) / task.scaled[0].shape[1]
    params |= {"degree": d.one(2, 3, 4)} if kernel == "poly" else {}
    return params | ({} if task.classes else {"epsilon": d.log(0.003, 1.5)})


def neighbours_params(d: Draw, task: Task) -> Params:
    count = d.log(1, min(len(task.train.y) // 2, 250))
    return {"n_neighbors": count, "weights": d.one("uniform", "distance"), "p": d.one(1, 2)}


def ridge_params(d: Draw, task: Task) -> Params:
    return {"alpha": d.log(1e-4, 1e5)}


def linear_params(d: Draw, task: Task) -> Params:
    if task.classes:
        return {"C": d.log(1e-5, 1e4)}
    return {"alpha": d.log(1e-5, 10.0), "l1_ratio": d.part(0.02, 0.4)}


def xgboost_stages(task: Task, params: Params) -> Stages:
    import xgboost

    if (key := ("xgboost", params["max_bin"])) not in (cache := vars(task)):
        options = {"enable_categorical": True, "nthread": 1, "max_bin": params["max_bin"]}
        train = xgboost.QuantileDMatrix(task.train.X, task.train.y, **options)
        cache[key] = train, xgboost.DMatrix(task.valid.X, enable_categorical=True, nthread=1)
    train, valid = cache[key]
    goal = {0: {}, 2: {"objective": "binary:logistic"}}.get(
        task.classes, {"objective": "multi:softprob", "num_class": task.classes}
    )
    booster = xgboost.Booster(params | goal | {"nthread": 1}, [train, valid])
    for index in range(ROUNDS[-1]):
        booster.update(train, index)
        if index + 1 in ROUNDS:
            yield index + 1, booster.predict(valid, validate_features=False)


def lightgbm_stages(task: Task, params: Params) -> Stages:
    import lightgbm

    goal = {0: {"objective": "l2"}, 2: {"objective": "binary"}}.get(
        task.classes, {"objective": "multiclass", "num_class": task.classes}
    )
    params = params | goal | {"num_threads": 1, "verbose": -1, "force_col_wise": True}
    booster = lightgbm.Booster(params, lightgbm.Dataset(task.train.X, task.train.y, params=params))
    valid = task.valid.X.apply(lambda c: c.cat.codes if c.dtype == "category" else c)
    valid, margin, done = valid.to_numpy(float), 0.0, 0
    for rounds in ROUNDS:
        for _ in range(rounds - done):
            booster.update()
        if booster.current_iteration() > done:
            margin = margin + booster.predict(valid, done, -1, raw_score=True, num_threads=1)
        done = rounds
        yield rounds, _from_margin(task, margin) if np.ndim(margin) else np.full(len(valid), np.nan)


def catboost_stages(task: Task, params: Params) -> Stages:
    import catboost

    names = list(task.train.X.select_dtypes("category"))
    train, valid = (
        part.X.apply(lambda c: c.cat.codes if c.dtype == "category" else c)
        for part in (task.train, task.valid)
    )
    sizes = [size for size in ROUNDS if size <= 25 / params["learning_rate"]]
    goal = {0: "RMSE", 2: "Logloss"}.get(task.classes, "MultiClass")
    quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    fixed = {"loss_function": goal, "iterations": sizes[-1], "max_ctr_complexity": 1}
    model, end = catboost.CatBoost(params | quiet | fixed), time.process_time() + LONGEST_FIT / 2
    clock = type("Clock", (), {"after_iteration": lambda *_: time.process_time() < end})
    model.fit(train, task.train.y, cat_features=names, callbacks=[clock()])
    pool = catboost.Pool(valid, cat_features=names, thread_count=1)
    for size in sorted({min(size, model.tree_count_) for size in sizes}):
        yield size, _from_margin(task, model.predict(pool, ntree_end=size, thread_count=1))


def grown_stages(kind: str, size_name: str, task: Task, params: Params, **fixed: Any) -> Stages:
    model = _estimator(ensemble, kind, task)(**params, **fixed, warm_start=True, random_state=0)
    train, valid = task.codes
    for size in ROUNDS[2::2] if "Boosting" in kind else (10, 40, 160):
        model.set_params(**{size_name: size}).fit(train, task.train.y)
        yield size, model.predict_proba(valid) if task.classes else model.predict(valid)


def plain_stages(make: Callable[[Task], Any], task: Task, params: Params) -> Stages:
    model = make(task).set_params(**params)
    train, valid = task.codes if "max_depth" in params else task.scaled
    model.fit(train, task.train.y)
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    yield 1, getattr(model, method)(valid)


def _estimator(module: Any, kind: str, task: Task) -> Any:
    return getattr(module, kind + ("Classifier" if task.classes else "Regressor"))


def _from_margin(task: Task, margin: np.ndarray) -> np.ndarray:
    return margin if not task.classes else expit(margin) if margin.ndim == 1 else softmax(margin, 1)


def _svm(task: Task) -> Any:
    return (svm.SVC if task.classes else svm.SVR)(max_iter=10 * len(task.train.y) + 10_000)


def _linear(task: Task) -> Any:
    return linear_model.LogisticRegression() if task.classes else linear_model.ElasticNet()


def _ridge(task: Task) -> Any:
    return linear_model.RidgeClassifier() if task.classes else linear_model.Ridge()


# Seconds for a task in one pass, the configurations, and the fit.
MODELS: dict[str, tuple[float, Callable[..., Params], Callable[[Task, Params], Stages]]] = {
    "xgboost": (2.0, xgboost_params, xgboost_stages),
    "lightgbm": (1.3, lightgbm_params, lightgbm_stages),
    "catboost": (0.55, catboost_params, catboost_stages),
    "gradient_boosting": (
        0.15,
        gradient_boosting_params,
        partial(grown_stages, "GradientBoosting", "n_estimators"),
    ),
    "hist_gradient_boosting": (
        0.15,
        hist_gradient_boosting_params,
        partial(grown_stages, "HistGradientBoosting", "max_iter", early_stopping=False),
    ),
    "random_forest": (
        0.55,
        partial(forest_params, bootstraps=True),
        partial(grown_stages, "RandomForest", "n_estimators"),
    ),
    "extra_trees": (
        0.2,
        partial(forest_params, bootstraps=False),
        partial(grown_stages, "ExtraTrees", "n_estimators"),
    ),
    "tree": (
        0.06,
        tree_params,
        partial(plain_stages, lambda task: _estimator(tree, "DecisionTree", task)()),
    ),
    "svm": (0.55, svm_params, partial(plain_stages, _svm)),
    "neighbours": (
        0.12,
        neighbours_params,
        partial(plain_stages, lambda task: _estimator(neighbors, "KNeighbors", task)()),
    ),
    "linear": (0.06, linear_params, partial(plain_stages, _linear)),
    "ridge": (0.025, ridge_params, partial(plain_stages, _ridge)),
}


def losses(task: Task, predicted: np.ndarray) -> tuple[float, float]:
    """The log loss or RMSE; and a loss that ignores calibration, or the absolute error."""
    y = task.valid.y
    if not task.classes:
        return float(np.mean((predicted - y) ** 2) ** 0.5), float(np.abs(predicted - y).mean())
    is_probability = predicted.min() >= 0 and predicted.max() <= 1
    if predicted.ndim == 1:
        predicted = np.column_stack([is_probability - predicted, predicted])
    truth = y[:, None] == np.arange(task.classes)
    ones, ranks = truth.sum(axis=0).clip(1), rankdata(predicted, axis=0)
    auc = ((ranks * truth).sum(axis=0) / ones - (ones + 1) / 2) / (len(y) - ones)
    wrong = ((predicted.argmax(axis=1) != y).mean() + 0.002) * (1.002 - auc.mean())
    log_loss = -np.log(predicted[truth].clip(1e-15)).mean() if is_probability else wrong**0.5
    return float(log_loss), float(wrong**0.5)


def trial(model: str, task: Task, draw: Draw) -> dict[str, Any]:
    """Sizes up to `planned` do not depend on the scores, and so give an unbiased picture.

    A booster goes further while it still gains, to find its best round.
    """
    params = MODELS[model][1](draw, task)
    rate = params.get("learning_rate")
    planned = draw.log(4.0, 120.0) / rate if rate else draw.one(40, 40, 40, 40, 40, 160)
    start, scoring, curve = time.process_time(), 0.0, []
    for size, predicted in MODELS[model][2](task, params):
        before = time.process_time()
        curve.append([size, *(float(f"{loss:.5g}") for loss in losses(task, predicted))])
        scoring += time.process_time() - before
        gains = rate and (len(curve) < 2 or curve[-1][1] < 0.998 * curve[-2][1])
        is_over = before - start > LONGEST_FIT or (size >= planned and not gains)
        if is_over and model != "catboost":
            break
    seconds = round(time.process_time() - start - scoring, 4)
    return {"params": params, "planned": round(planned), "curve": curve, "seconds": seconds}


def batch(model: str, task: Task, seed: list[int]) -> dict[str, Any]:
    draw, trials = Draw(np.random.default_rng(seed)), []
    end = time.process_time() + MODELS[model][0] * max(len(task.train.y) / 900, 0.5) ** 0.5
    while not trials or (time.process_time() < end and len(trials) < 40):
        trials.append(trial(model, task, draw))
    columns = task.scaled[0].shape[1]
    return {"shape": task.shape, "one_hot_columns": columns, "trials": trials}


def is_too_slow(model: str, task: Task) -> bool:
    if model.endswith("gradient_boosting"):
        # They share a model with the other boosters, whose trials are far cheaper.
        return task.classes > 2 or task.train.X.size > 12_000
    return model in ("svm", "neighbours") and len(task.train.y) > 4000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="not the benchmark's tables")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--passes", type=int, default=1, help="each takes about 15 minutes")
    parser.add_argument("--out", type=Path, default=OUT)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    done = {(each["model"], each["task"], each["pass"]) for each in records.read(args.out)}
    for turn in range(args.passes):
        for index, task in enumerate(tasks(args.data)):
            for model in args.models:
                if not is_too_slow(model, task) and (model, task.name, turn) not in done:
                    found = batch(model, task, [turn, index, list(MODELS).index(model)])
                    record = {"model": model, "task": task.name, "pass": turn} | found
                    with args.out.open("a") as file:
                        file.write(json.dumps(record, separators=(",", ":")) + "\n")
            print(turn, task.name, task.shape, round(time.process_time()), flush=True)


if __name__ == "__main__":
    main()
