"""Optuna and SMAC. Each calls `evaluate` once a trial."""

import logging
import math
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ConfigSpace

Evaluate = Callable[[dict[str, Any]], float]


def suggest(trial: Any, space: ConfigSpace.ConfigurationSpace) -> dict[str, Any]:
    """The space as an Optuna user would write it, with an `if` for each condition."""
    params: dict[str, Any] = {}
    for name, h in space.items():
        if not all(rule.satisfied_by_value(params) for rule in space.parent_conditions_of[name]):
            continue
        if isinstance(h, ConfigSpace.CategoricalHyperparameter):
            params[name] = trial.suggest_categorical(name, h.choices)
        elif isinstance(h, ConfigSpace.UniformIntegerHyperparameter):
            params[name] = trial.suggest_int(name, h.lower, h.upper, log=h.log)
        else:
            params[name] = trial.suggest_float(name, h.lower, h.upper, log=h.log)
    return params


def run_optuna(
    sampler: str, space: Any, evaluate: Evaluate, trials: int, seed: int, **options: Any
) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed, **options))
        study.optimize(lambda trial: evaluate(suggest(trial, space)), n_trials=trials)


def run_smac(space: Any, evaluate: Evaluate, trials: int, seed: int) -> None:
    from smac import HyperparameterOptimizationFacade, Scenario

    known: list[float] = []

    def target(config: Any, seed: int = 0) -> float:
        params = {name: getattr(v, "item", lambda v=v: v)() for name, v in dict(config).items()}
        if math.isnan(loss := evaluate(params)):
            # SMAC's own cost for a crash, infinity, makes its model raise "Input y contains NaN".
            return max(known, default=1.0)
        known.append(loss)
        return loss

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        scenario = Scenario(
            space, deterministic=True, n_trials=trials, seed=seed, output_directory=Path(folder)
        )
        HyperparameterOptimizationFacade(scenario, target, logging_level=logging.ERROR).optimize()
