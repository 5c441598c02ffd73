"""Stepwise objectives and several objectives."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import optuna
from optuna.samplers import RandomSampler, TPESampler

import hpo
from experiments.timings import inputs
from experiments.timings.inputs import SEED, SPACE, objective, suggested
from experiments.timings.rows import Pair, row

STEPS, BOTH = 32, ["minimize", "minimize"]


def _curve(params: dict[str, Any]) -> Iterator[float]:
    value = objective(params)
    return (value + 1 / step for step in range(1, STEPS + 1))


def our_stepwise(trials: int) -> hpo.Study:
    study = hpo.Study(SPACE, strategy="random", racing=True, random_state=SEED)
    for _ in range(trials):
        trial = study.ask()
        for step, value in enumerate(_curve(trial.params), 1):
            if not study.report(trial, step, value):
                break
        study.tell(trial)
    return study


def optuna_stepwise(trials: int) -> optuna.Study:
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=2, reduction_factor=4)
    study = optuna.create_study(sampler=RandomSampler(SEED), pruner=pruner)
    space = inputs.distributions()
    for _ in range(trials):
        trial = study.ask(space)
        for step, value in enumerate(_curve(trial.params), 1):
            trial.report(value, step)
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, value)
    return study


@row("Study.report", "Optuna SuccessiveHalvingPruner", "trials", 40, 700)
def stepwise(trials: int) -> Pair:
    return Pair(
        partial(our_stepwise, trials),
        partial(optuna_stepwise, trials),
        same=lambda study: len(study.trials),
    )


def _two_objectives(params: dict[str, Any]) -> tuple[float, float]:
    return objective(params), params["x0"] + params["x1"]


def _minimize(trials: int, strategy: str) -> hpo.Study:
    options = {"strategy": strategy, "n_trials": trials, "random_state": SEED, "verbose": 0}
    return hpo.minimize(_two_objectives, SPACE, directions=BOTH, **options)


def two_objective_studies(trials: int) -> tuple[hpo.Study, optuna.Study]:
    study = _minimize(trials, "random")
    return study, inputs.as_optuna(study, directions=BOTH)


@row("Study.pareto_front", "Optuna best_trials", "trials", 80, 2000)
def front(trials: int) -> Pair:
    ours, theirs = two_objective_studies(trials)
    return Pair(
        lambda: ours.pareto_front,
        lambda: theirs.best_trials,
        same=lambda front: sorted(trial.number for trial in front),
    )


@row("minimize, two objectives", "Optuna TPESampler", "trials", 40, 150)
def searching(trials: int) -> Pair:
    def theirs() -> optuna.Study:
        study = optuna.create_study(directions=BOTH, sampler=TPESampler(seed=SEED))
        study.optimize(lambda t: (suggested(t), t.params["x0"] + t.params["x1"]), trials)
        return study

    return Pair(
        partial(_minimize, trials, "surrogate"),
        theirs,
        loss=lambda study: min(sum(trial.values) for trial in study.trials),
    )
