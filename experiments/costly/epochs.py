"""Stopping laggards on YAHPO's lcbench, where a step is one of 52 epochs.

python -m experiments.costly.epochs YAHPO_FOLDER

Regret is (best error after all epochs - best seen by any run) / (median random error - best seen).
"""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import hpo
from experiments import records
from experiments.costly import harness
from experiments.surrogate import peers, yahpo
from hpo_spaces import as_space

LAST_EPOCH, BUDGET = 52, 2000
_TASKS = [3945, 34539, 126026, 146212, 167149, 167161, 167184, 167190]
_TASKS += [167201, 168330, 168335, 168908, 189354, 189865, 189905, 189909]
_NAMES = [f"lcbench/{task}" for task in _TASKS]
# Alternate tasks, except that those on which the surrogate was tuned are never reported.
_TUNING = {*_NAMES[::2], *yahpo.NAMES} - {*yahpo.REPORTED}
PARTS = {
    "tuning": [name for name in _NAMES if name in _TUNING],
    "reported": [name for name in _NAMES if name not in _TUNING],
}

Train = Callable[[dict[str, Any]], Iterator[float]]


class Spent(BaseException):
    """The budget of epochs is used up. No method takes this for a failed trial."""


def run_ours(space: Any, train: Train, seed: int, **options: Any) -> None:
    hpo.minimize(train, space, n_trials=BUDGET + 1, random_state=seed, verbose=0, **options)


def run_optuna(space: Any, train: Train, seed: int, first_epoch: int = 1) -> None:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        for epoch, error in enumerate(train(peers.suggest(trial, space)), 1):
            trial.report(error, epoch)
            if epoch < LAST_EPOCH and trial.should_prune():
                raise optuna.TrialPruned
        return error

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        pruner = optuna.pruners.HyperbandPruner(min_resource=first_epoch, max_resource=LAST_EPOCH)
        sampler = optuna.samplers.TPESampler(seed=seed)
        # The study's name seeds the brackets.
        optuna.create_study(sampler=sampler, pruner=pruner, study_name=str(seed)).optimize(
            objective
        )


METHODS: dict[str, Callable[[Any, Train, int], None]] = {
    "optuna-hyperband": run_optuna,
    # lcbench's first epoch is misleading, and ours is not judged before the fourth either.
    "optuna-hyperband from epoch 4": partial(run_optuna, first_epoch=4),
    "surrogate": run_ours,
    "surrogate, no stopping": partial(run_ours, racing=False),
    "random, stopping": partial(run_ours, strategy="random", racing=True),
}


@cache
def load(folder: Path, name: str) -> tuple[Any, Callable[[dict[str, Any], int], float], float]:
    """The space, the error after an epoch, and the median final error of random draws."""
    space, outputs = yahpo.network(folder, name)

    def error(params: dict[str, Any], epoch: int) -> float:
        return round(1 - float(outputs(params | {"epoch": epoch})[1]) / 100, 6)

    ours = as_space(space)
    draws = map(ours.decode, ours.sample(500, np.random.default_rng(0)))
    return space, error, float(np.median([error(params, LAST_EPOCH) for params in draws]))


def measure(folder: Path, name: str, method: str, seed: int) -> harness.Run:
    """`bests` has [epochs so far, error] for each trial that ran to its end and was the best."""
    space, error, typical = load(folder, name)
    run: harness.Run = {"typical": typical, "trials": 0, "epochs": 0, "bests": []}

    def train(params: dict[str, Any]) -> Iterator[float]:
        run["trials"] += 1
        for epoch in range(1, LAST_EPOCH + 1):
            if run["epochs"] == BUDGET:
                raise Spent
            run["epochs"] += 1
            value = error(params, epoch)
            if epoch == LAST_EPOCH and all(value < best for _, best in run["bests"]):
                run["bests"].append([run["epochs"], value])
            yield value

    try:
        METHODS[method](space, train, seed)
    except Spent:
        return run
    raise RuntimeError(f"{method} ended after {run['epochs']} of {BUDGET} epochs.")


def regrets(runs: list[harness.Run]) -> np.ndarray:
    errors, marks = np.full((len(runs), 100), np.inf), np.linspace(0, BUDGET, 101)[1:]
    for row, run in zip(errors, runs, strict=True):
        for epochs, error in run["bests"]:
            row[marks >= epochs] = error
    # The cap is for the time before any trial has ended.
    return np.minimum((errors - errors.min()) / (runs[0]["typical"] - errors.min()), 3)


if __name__ == "__main__":
    results = records.RESULTS / "epochs.jsonl"
    harness.main(__doc__, PARTS, list(METHODS), measure, regrets, results)
