"""Optuna's sampler and studies, and MLflow."""

from functools import partial
from pathlib import Path
from uuid import uuid4

import mlflow
import optuna
from optuna.samplers import RandomSampler, TPESampler
from optuna_integration import MLflowCallback

import hpo
from experiments.timings import inputs
from experiments.timings.inputs import SEED, suggested
from experiments.timings.rows import Pair, row
from experiments.timings.studies import FURTHER_TRIALS, optimize


@row("OptunaSampler", "Optuna TPESampler", "trials", 60, 900)
def sampler(last: int) -> Pair:
    known = inputs.our_study(max(last - FURTHER_TRIALS, 1))
    ours, theirs = partial(hpo.OptunaSampler, random_state=SEED), partial(TPESampler, seed=SEED)
    further = partial(optimize, trials=FURTHER_TRIALS)
    return Pair(
        (lambda: inputs.as_optuna(known, sampler=ours()), further),
        (lambda: inputs.as_optuna(known, sampler=theirs()), further),
        loss=float,
    )


def _copy(study: optuna.Study) -> optuna.Study:
    copy = optuna.create_study()
    copy.add_trials(study.get_trials(deepcopy=False))
    return copy


@row("from_optuna", "Optuna add_trials", "trials", 80, 2000)
def importing(trials: int) -> Pair:
    source = inputs.as_optuna(inputs.our_study(trials))
    return Pair(
        lambda: hpo.from_optuna(source).best.value, lambda: _copy(source).best_value, same=float
    )


@row("Study.to_optuna", "Optuna add_trials", "trials", 80, 2000, bare=True)
def exporting(trials: int) -> Pair:
    source = inputs.our_study(trials)
    return Pair(source.to_optuna, partial(inputs.as_optuna, source), same=lambda s: s.best_value)


@row("MLflow, on SQLite", "Optuna's MLflowCallback", "trials", 5, 30)
def tracking(trials: int) -> Pair:
    uri = f"sqlite:///{Path('mlflow.db').resolve()}"
    # To make the database's tables takes seconds.
    mlflow.MlflowClient(uri).search_experiments()

    def ours() -> bool:
        tracker = hpo.MLflow(str(uuid4()), tracking_uri=uri)
        inputs.our_study(trials, callbacks=[tracker])
        return tracker.wait()

    def theirs() -> bool:
        study = optuna.create_study(sampler=RandomSampler(SEED))
        study.optimize(suggested, trials, callbacks=[MLflowCallback(uri)])
        return True

    return Pair(ours, theirs, same=float)
