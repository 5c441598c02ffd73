"""The peers of the time-to-loss benchmark, each set up as its documentation advises.

A peer returns every configuration that took the lead, with the time at which it did.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import optuna
import xgboost
from scipy import stats
from sklearn import ensemble
from sklearn.model_selection import RandomizedSearchCV, cross_val_score

from experiments.datasets import Table
from hpo_spaces.boosters import Shape
from hpo_spaces.portfolios import booster_space

# name: (low, high, log), or a list of choices
Ranges = dict[str, Any]
MeanCurve = Callable[[dict[str, Any], optuna.Trial], list[float]]
RANGES: dict[str, Ranges] = {
    "xgboost": {
        "learning_rate": (0.01, 0.3, True),
        "max_depth": (2, 10, False),
        "min_child_weight": (0.01, 30.0, True),
        "subsample": (0.5, 1.0, False),
        "colsample_bytree": (0.3, 1.0, False),
        "colsample_bylevel": (0.3, 1.0, False),
        "reg_lambda": (0.01, 30.0, True),
        "reg_alpha": (0.001, 5.0, True),
        "n_estimators": (50, 1000, True),
    },
    "lightgbm": {
        "learning_rate": (0.01, 0.3, True),
        "num_leaves": (2, 200, True),
        "min_child_samples": (1, 64, True),
        "subsample": (0.5, 1.0, False),
        "colsample_bytree": (0.3, 1.0, False),
        "reg_lambda": (0.01, 30.0, True),
        "reg_alpha": (0.001, 5.0, True),
        "n_estimators": (50, 1000, True),
    },
    "catboost": {
        "learning_rate": (0.01, 0.3, True),
        "depth": (4, 8, False),
        "l2_leaf_reg": (0.1, 30.0, True),
        "random_strength": (0.1, 10.0, True),
        "rsm": (0.3, 1.0, False),
        "n_estimators": (50, 1000, True),
    },
}
Lead = tuple[float, Callable[[], Any]]


@dataclass(frozen=True)
class Job:
    library: str
    train: Table
    seed: int
    cores: int
    budget: float

    def stopwatch(self) -> Callable[[], float]:
        # On one core a peer is charged its CPU time alone, so other load cannot slow it.
        clock = time.process_time if self.cores == 1 else time.perf_counter
        start = clock()
        return lambda: clock() - start

    def model(self, **params: Any) -> Any:
        kind = "Classifier" if self.train.classifies else "Regressor"
        params["random_state"] = self.seed
        if self.library == "xgboost":
            build = getattr(xgboost, f"XGB{kind}")
            return build(enable_categorical=True, n_jobs=1, **params)
        if self.library == "lightgbm":
            import lightgbm

            params |= {"subsample_freq": 1} if "subsample" in params else {}
            return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1, **params)
        if self.library != "catboost":
            prefix = "Hist" if self.library.startswith("hist") else ""
            return getattr(ensemble, f"{prefix}GradientBoosting{kind}")(**params)
        import catboost

        text = tuple(self.train.X.select_dtypes("category").columns) or None
        quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
        return getattr(catboost, f"CatBoost{kind}")(cat_features=text, **quiet, **params)

    def refit(self, params: dict[str, Any]) -> Any:
        return self.model(**params).fit(self.train.X, self.train.y)


def suggest(trial: optuna.Trial, ranges: Ranges) -> dict[str, Any]:
    def one(name: str, values: Any) -> Any:
        if isinstance(values, list):
            return trial.suggest_categorical(name, values)
        low, high, log = values
        kind = trial.suggest_int if isinstance(low, int) else trial.suggest_float
        return kind(name, low, high, log=log)

    return {name: one(name, values) for name, values in ranges.items()}


def run_optuna(
    job: Job, objective: Callable[[optuna.Trial], float], starts: Sequence[dict[str, Any]] = ()
) -> list[Lead]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=job.seed),
        pruner=optuna.pruners.MedianPruner(n_warmup_steps=20),
    )
    for start in starts:
        study.enqueue_trial(start)
    elapsed, leads = job.stopwatch(), []

    def note(study: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
        if trial.state == optuna.trial.TrialState.COMPLETE and trial.value == study.best_value:
            leads.append((elapsed(), partial(job.refit, trial.params | trial.user_attrs)))
        if elapsed() >= job.budget:
            study.stop()

    # On tables of this size, trials side by side use two cores better than one threaded fit.
    study.optimize(objective, n_jobs=job.cores, callbacks=[note])
    return leads


def optuna_plain(job: Job) -> list[Lead]:
    """TPE over `cross_val_score`."""
    train = job.train

    def objective(trial: optuna.Trial) -> float:
        model = job.model(**suggest(trial, RANGES[job.library]))
        folds = train.folds(job.seed)
        return -cross_val_score(model, train.X, train.y, cv=folds, scoring=train.scoring).mean()

    return run_optuna(job, objective)


def optuna_pruned(
    job: Job, ranges: Ranges | None = None, starts: Sequence[dict[str, Any]] = ()
) -> list[Lead]:
    """TPE over the library's own `cv`, with early stopping and Optuna's pruning callback."""
    ranges = {k: v for k, v in (ranges or RANGES[job.library]).items() if k != "n_estimators"}
    folds = list(job.train.folds(job.seed).split(job.train.X, job.train.y))
    mean_curve = {"xgboost": xgboost_cv, "lightgbm": lightgbm_cv}[job.library](job, folds)

    def objective(trial: optuna.Trial) -> float:
        curve = mean_curve(suggest(trial, ranges), trial)
        trial.set_user_attr("n_estimators", len(curve))
        return float(curve[-1])

    return run_optuna(job, objective, starts)


def optuna_informed(job: Job) -> list[Lead]:
    """The same in hpo's built-in space and from its starts, so that only the searches differ."""
    X, rows = job.train.X, len(job.train.y) * 4 // 5
    counts, is_category = X.nunique(), X.dtypes == "category"
    most = (int(max(counts[kind], default=0)) for kind in (is_category, ~is_category))
    classes = len(np.unique(job.train.y)) if job.train.classifies else 0
    shape = Shape(job.train.classifies, rows, X.shape[1], *most, classes)
    built_in = booster_space(job.library, shape)
    space = built_in.space
    ranges = {k: v if isinstance(v, list) else (v.low, v.high, v.log) for k, v in space.items()}
    starts = [start | {"learning_rate": 0.1} for start in built_in.portfolio()]
    return optuna_pruned(job, ranges | {"learning_rate": (0.01, 0.3, True)}, starts)


def xgboost_cv(job: Job, folds: list[Any]) -> MeanCurve:
    from optuna_integration import XGBoostPruningCallback

    train = job.train
    matrix = xgboost.DMatrix(train.X, train.y, enable_categorical=True, nthread=1)
    fixed = {
        "binary": {"objective": "binary:logistic", "eval_metric": "logloss"},
        "multiclass": {
            "objective": "multi:softprob",
            "eval_metric": "mlogloss",
            "num_class": len(np.unique(train.y)),
        },
        "regression": {"objective": "reg:squarederror", "eval_metric": "rmse"},
    }[train.task] | {"nthread": 1, "seed": job.seed}
    metric = f"test-{fixed['eval_metric']}"

    def mean_curve(params: dict[str, Any], trial: optuna.Trial) -> list[float]:
        stops = {"early_stopping_rounds": 50, "callbacks": [XGBoostPruningCallback(trial, metric)]}
        return list(
            xgboost.cv(fixed | params, matrix, 2000, folds=folds, **stops)[f"{metric}-mean"]
        )

    return mean_curve


def lightgbm_cv(job: Job, folds: list[Any]) -> MeanCurve:
    import lightgbm
    from optuna_integration import LightGBMPruningCallback

    train = job.train
    fixed = {
        "binary": {"objective": "binary", "metric": "binary_logloss"},
        "multiclass": {
            "objective": "multiclass",
            "metric": "multi_logloss",
            "num_class": len(np.unique(train.y)),
        },
        "regression": {"objective": "regression", "metric": "rmse"},
    }[train.task] | {"num_threads": 1, "seed": job.seed, "verbose": -1, "subsample_freq": 1}

    def mean_curve(params: dict[str, Any], trial: optuna.Trial) -> list[float]:
        stops = [lightgbm.early_stopping(50, verbose=False)]
        stops.append(LightGBMPruningCallback(trial, fixed["metric"]))
        rows = lightgbm.Dataset(train.X, train.y)
        curves = lightgbm.cv(fixed | params, rows, 2000, folds, callbacks=stops)
        return curves[f"valid {fixed['metric']}-mean"]

    return mean_curve


def randomized(job: Job) -> list[Lead]:
    """`RandomizedSearchCV`, a draw at a time because it has no time budget."""

    def distribution(low: Any, high: Any, log: bool) -> Any:
        if isinstance(low, int):
            return np.geomspace(low, high, 100).astype(int) if log else range(low, high + 1)
        return stats.loguniform(low, high) if log else stats.uniform(low, high - low)

    train = job.train
    search = RandomizedSearchCV(
        job.model(),
        {name: distribution(*span) for name, span in RANGES[job.library].items()},
        n_iter=1,
        cv=train.folds(job.seed),
        scoring=train.scoring,
        refit=False,
        n_jobs=job.cores,
        random_state=np.random.RandomState(job.seed),
    )
    elapsed, leads, best = job.stopwatch(), [], -np.inf
    while elapsed() < job.budget:
        if search.fit(train.X, train.y).best_score_ > best:
            best = search.best_score_
            leads.append((elapsed(), partial(job.refit, search.best_params_)))
    return leads


def flaml(job: Job) -> list[Lead]:
    """FLAML with cross-validation, on this one library and with its own space."""
    from flaml import AutoML

    train = job.train
    learner = {"lightgbm": "lgbm"}.get(job.library, job.library)
    settings = {
        "task": "classification" if train.classifies else "regression",
        "metric": "log_loss" if train.classifies else "rmse",
        "estimator_list": [learner],
        "n_jobs": job.cores,
        "seed": job.seed,
        "verbose": 0,
    }

    def refit(config: dict[str, Any]) -> Any:
        model = AutoML()
        model.fit(train.X, train.y, starting_points={learner: config}, max_iter=1, **settings)
        return model

    search = AutoML()
    search.fit(train.X, train.y, time_budget=job.budget, eval_method="cv", n_splits=5, **settings)
    *earlier, last = search.config_history.values()
    leads: list[Lead] = [(seconds, partial(refit, config)) for _, config, seconds in earlier]
    return [*leads, (last[2], lambda: search)]


PEERS: dict[str, tuple[Callable[[Job], list[Lead]], str]] = {
    "flaml": (flaml, "flaml"),
    "optuna-pruned": (optuna_pruned, "optuna"),
    "optuna-informed": (optuna_informed, "optuna"),
    "optuna-plain": (optuna_plain, "optuna"),
    "randomized": (randomized, "scikit-learn"),
}
