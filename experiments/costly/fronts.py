"""Two objectives at once: how much of the Pareto front each method has found after 100 trials.

python -m experiments.costly.fronts YAHPO_FOLDER

The hypervolume is measured from a reference point that is worse, on each objective, than 90% of
random configurations. Regret is the share of the largest hypervolume of any run that is missing.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from ConfigSpace import ConfigurationSpace

import hpo
from experiments import records
from experiments.costly import harness
from experiments.surrogate import peers, yahpo
from hpo_spaces import as_space

TRIALS = 100
PARTS = {
    "tuning": [
        *("lcbench/3945 time", "lcbench/168330 time", "rbv2_xgboost/32 memory"),
        *("rbv2_xgboost/554 time", "rbv2_xgboost/1590 time", "zdt1", "branin-currin"),
    ],
    "reported": [
        *("lcbench/167184 time", "lcbench/189909 time", "lcbench/34539 time"),
        *("rbv2_xgboost/188 time", "rbv2_xgboost/1480 memory", "rbv2_xgboost/40927 time"),
        *("rbv2_xgboost/41278 memory", "zdt2", "zdt3", "dtlz2", "kursawe"),
    ],
}

Losses = Callable[[dict[str, Any]], tuple[float, float]]


def _zdt(shape: Callable[[float, float], float], x: np.ndarray) -> tuple[float, float]:
    g = 1 + 9 * x[1:].mean()
    return x[0], g * shape(x[0], x[0] / g)


def _dtlz2(x: np.ndarray) -> tuple[float, float]:
    # Moved from the usual 0.5, which is the surrogate's first trial.
    radius = 1 + ((x[1:] - [0.2, 0.7, 0.35, 0.85, 0.6]) ** 2).sum()
    return radius * math.cos(x[0] * math.pi / 2), radius * math.sin(x[0] * math.pi / 2)


def _kursawe(unit: np.ndarray) -> tuple[float, float]:
    # The usual range is -5 to 5, whose middle is on the front.
    x = 10 * unit - 3.5
    first = (-10 * np.exp(-0.2 * np.hypot(x[:-1], x[1:]))).sum()
    return first, (abs(x) ** 0.8 + 5 * np.sin(x**3)).sum()


def _branin_currin(x: np.ndarray) -> tuple[float, float]:
    u, v = 15 * x[0] - 5, 15 * x[1]
    branin = (v - 5.1 / (4 * math.pi**2) * u**2 + 5 / math.pi * u - 6) ** 2
    branin += 10 * (1 - 1 / (8 * math.pi)) * math.cos(u) + 10
    ratio = np.polyval([2300, 1900, 2092, 60], x[0]) / np.polyval([100, 500, 4, 20], x[0])
    return branin, (1 - math.exp(-1 / (2 * max(x[1], 1e-9)))) * ratio


# name: (dimensions, the losses at a point of the unit cube)
SYNTHETIC: dict[str, tuple[int, Callable[[np.ndarray], tuple[float, float]]]] = {
    "zdt1": (6, partial(_zdt, lambda first, r: 1 - r**0.5)),
    "zdt2": (6, partial(_zdt, lambda first, r: 1 - r**2)),
    "zdt3": (6, partial(_zdt, lambda first, r: 1 - r**0.5 - r * math.sin(10 * math.pi * first))),
    "dtlz2": (6, _dtlz2),
    "kursawe": (3, _kursawe),
    "branin-currin": (2, _branin_currin),
}
# The columns of each scenario's outputs. Its accuracy is a percentage or a share.
_COSTS = {"lcbench": {"time": 0}, "rbv2_xgboost": {"time": 6, "memory": 8}}
_ACCURACY = {"lcbench": (1, 100), "rbv2_xgboost": (0, 1)}


def _problem(folder: Path, name: str) -> tuple[ConfigurationSpace, Losses]:
    if name in SYNTHETIC:
        width, function = SYNTHETIC[name]
        space = ConfigurationSpace({f"x{index}": (0.0, 1.0) for index in range(width)})
        return space, lambda params: function(np.array([params[key] for key in space]))
    task, cost = name.split()
    scenario = task.partition("/")[0]
    space, outputs = yahpo.network(folder, task)

    def error_and_log_cost(params: dict[str, Any]) -> tuple[float, float]:
        found, (column, whole) = outputs(params), _ACCURACY[scenario]
        return 1 - found[column] / whole, math.log10(max(found[_COSTS[scenario][cost]], 1e-3))

    return space, error_and_log_cost


@cache
def load(folder: Path, name: str) -> tuple[ConfigurationSpace, Losses, np.ndarray]:
    space, losses = _problem(folder, name)
    ours = as_space(space)
    draws = [losses(ours.decode(row)) for row in ours.sample(500, np.random.default_rng(0))]
    return space, losses, np.quantile(draws, 0.9, axis=0)


def hypervolume(points: np.ndarray, reference: np.ndarray) -> float:
    first, second = np.minimum(points[np.argsort(points[:, 0])], reference).T
    widths = np.diff(first, append=reference[0])
    return float(widths @ (reference[1] - np.minimum.accumulate(second)))


def run_ours(space: Any, losses: Losses, seed: int, strategy: str) -> None:
    options = {"strategy": strategy, "n_trials": TRIALS, "random_state": seed, "verbose": 0}
    hpo.minimize(losses, space, directions=["minimize"] * 2, **options)


def run_optuna(space: Any, losses: Losses, seed: int) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.TPESampler(seed=seed)
        study = optuna.create_study(sampler=sampler, directions=["minimize"] * 2)
        study.optimize(lambda trial: losses(peers.suggest(trial, space)), n_trials=TRIALS)


METHODS: dict[str, Callable[[Any, Losses, int], None]] = {
    "optuna-tpe": run_optuna,
    "surrogate": partial(run_ours, strategy="surrogate"),
    "random": partial(run_ours, strategy="random"),
}


def measure(folder: Path, name: str, method: str, seed: int) -> harness.Run:
    """`gains` has [trials so far, hypervolume] for each trial that added to it."""
    space, losses, reference = load(folder, name)
    points: list[tuple[float, ...]] = []

    def evaluate(params: dict[str, Any]) -> Any:
        points.append(tuple(map(float, losses(params))))
        return points[-1]

    METHODS[method](space, evaluate, seed)
    volumes = [0.0] + [hypervolume(np.array(points[: n + 1]), reference) for n in range(TRIALS)]
    gains = np.flatnonzero(np.diff(volumes) > 1e-12) + 1
    return {"gains": [[int(count), float(f"{volumes[count]:.6g}")] for count in gains]}


def regrets(runs: list[harness.Run]) -> np.ndarray:
    volumes = np.zeros((len(runs), TRIALS))
    for row, run in zip(volumes, runs, strict=True):
        for count, volume in run["gains"]:
            row[count - 1 :] = volume
    return 1 - volumes / volumes.max()


if __name__ == "__main__":
    results = records.RESULTS / "fronts.jsonl"
    harness.main(__doc__, PARTS, list(METHODS), measure, regrets, results)
