"""The peers of the time-to-loss benchmark, each set up as its documentation advises.

A peer returns every configuration that took the lead, with the time at which it did.
"""

import time
from collections.abc import Callable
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

# name: (low, high, log)
RANGES: dict[str, dict[str, tuple[Any, Any, bool]]] = {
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


def suggest(trial: optuna.Trial, ranges: dict[str, tuple[Any, Any, bool]]) -> dict[str, Any]:
    return {
        name: (trial.suggest_int if isinstance(low, int) else trial.suggest_float)(
            name, low, high, log=log
        )
        for name, (low, high, log) in ranges.items()
    }


def run_optuna(job: Job, objective: Callable[[optuna.Trial], float]) -> list[Lead]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=job.seed),
        pruner=optuna.pruners.MedianPruner(n_warmup_steps=20),
    )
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


def optuna_pruned(job: Job) -> list[Lead]:
    """TPE over `xgboost.cv`, with early stopping and Optuna's pruning callback."""
    from optuna_integration import XGBoostPruningCallback

    train = job.train
    matrix = xgboost.DMatrix(train.X, train.y, enable_categorical=True, nthread=1)
    folds = list(train.folds(job.seed).split(train.X, train.y))
    fixed = {
        "binary": {"objective": "binary:logistic", "eval_metric": "logloss"},
        "multiclass": {
            "objective": "multi:softprob",
            "eval_metric": "mlogloss",
            "num_class": len(np.unique(train.y)),
        },
        "regression": {"objective": "reg:squarederror", "eval_metric": "rmse"},
    }[train.task] | {"nthread": 1, "seed": job.seed}
    ranges = {name: span for name, span in RANGES["xgboost"].items() if name != "n_estimators"}
    metric = f"test-{fixed['eval_metric']}"

    def objective(trial: optuna.Trial) -> float:
        curve = xgboost.cv(
            fixed | suggest(trial, ranges),
            matrix,
            num_boost_round=2000,
            folds=folds,
            early_stopping_rounds=50,
            callbacks=[XGBoostPruningCallback(trial, metric)],
        )[f"{metric}-mean"]
        trial.set_user_attr("n_estimators", len(curve))
        return float(curve.iloc[-1])

    return run_optuna(job, objective)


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
    "optuna-plain": (optuna_plain, "optuna"),
    "randomized": (randomized, "scikit-learn"),
}
