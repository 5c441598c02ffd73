"""Stopping laggards on YAHPO's lcbench, where a step is one of 52 epochs.

python -m experiments.costly.epochs YAHPO_FOLDER

Regret is (best error after all epochs - best seen by any run) / (median random error - best seen).
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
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


@dataclass
class Problem:
    """`curve` gives the error after each of a trial's epochs, and `budget` counts epochs."""

    space: Any
    curve: Callable[[dict[str, Any]], Sequence[float]]
    epochs: int
    budget: int

    @cached_property
    def typical(self) -> float:
        """The median final error of random draws."""
        space = as_space(self.space)
        draws = map(space.decode, space.sample(500, np.random.default_rng(0)))
        return float(np.median([self.curve(params)[-1] for params in draws]))


def run_ours(problem: Problem, train: Train, seed: int, **options: Any) -> None:
    options |= {"n_trials": problem.budget + 1, "random_state": seed, "verbose": 0}
    hpo.minimize(train, problem.space, **options)


def run_optuna(problem: Problem, train: Train, seed: int, first_epoch: int = 1) -> None:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        for epoch, error in enumerate(train(peers.suggest(trial, problem.space)), 1):
            trial.report(error, epoch)
            if epoch < problem.epochs and trial.should_prune():
                raise optuna.TrialPruned
        return error

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        pruner = optuna.pruners.HyperbandPruner(first_epoch, max_resource=problem.epochs)
        sampler = optuna.samplers.TPESampler(seed=seed)
        # The study's name seeds the brackets.
        optuna.create_study(sampler=sampler, pruner=pruner, study_name=str(seed)).optimize(
            objective
        )


METHODS: dict[str, Callable[[Problem, Train, int], None]] = {
    "optuna-hyperband": run_optuna,
    # lcbench's first epoch is misleading.
    "optuna-hyperband from epoch 4": partial(run_optuna, first_epoch=4),
    "surrogate": run_ours,
    "surrogate, no stopping": partial(run_ours, racing=False),
    "random, stopping": partial(run_ours, strategy="random", racing=True),
}


@cache
def load(folder: Path, name: str) -> Problem:
    space, outputs = yahpo.network(folder, name)

    def curve(params: dict[str, Any]) -> list[float]:
        accuracies = outputs(params | {"epoch": np.arange(1, LAST_EPOCH + 1)})[:, 1]
        return [round(1 - float(accuracy) / 100, 6) for accuracy in accuracies]

    return Problem(space, curve, LAST_EPOCH, BUDGET)


def measure(folder: Path, name: str, method: str, seed: int) -> harness.Run:
    return spend(load(folder, name), method, seed)


def spend(problem: Problem, method: str, seed: int) -> harness.Run:
    """`bests` has [epochs so far, error] for each trial that ran to its end and was the best."""
    run: harness.Run = {"typical": problem.typical, "trials": 0, "epochs": 0, "bests": []}

    def train(params: dict[str, Any]) -> Iterator[float]:
        run["trials"] += 1
        for epoch, value in enumerate(problem.curve(params), 1):
            if run["epochs"] == problem.budget:
                raise Spent
            run["epochs"] += 1
            if epoch == problem.epochs and all(value < best for _, best in run["bests"]):
                run["bests"].append([run["epochs"], round(value, 6)])
            yield value

    try:
        METHODS[method](problem, train, seed)
    except Spent:
        return run
    raise RuntimeError(f"{method} ended after {run['epochs']} of {problem.budget} epochs.")


def regrets(runs: list[harness.Run]) -> np.ndarray:
    errors, marks = np.full((len(runs), 100), np.inf), np.linspace(0, runs[0]["epochs"], 101)[1:]
    for row, run in zip(errors, runs, strict=True):
        for epochs, error in run["bests"]:
            row[marks >= epochs] = error
    # The cap is for the time before any trial has ended.
    return np.minimum((errors - errors.min()) / (runs[0]["typical"] - errors.min()), 3)


if __name__ == "__main__":
    results = records.RESULTS / "epochs.jsonl"
    harness.main(__doc__, PARTS, list(METHODS), measure, regrets, results)
