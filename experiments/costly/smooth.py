"""Stopping laggards on smooth learning curves, whose early values tell much of the end.

python -m experiments.costly.smooth

A problem is a test function, which gives the loss that training tends to, a shape of curve and a
number of steps. The budget is 30 whole trials, and regret is as in `epochs`.
"""

import math
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from ConfigSpace import ConfigurationSpace

from experiments import records
from experiments.costly import epochs, harness

WHOLE_TRIALS = 30
_HARTMANN_A = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_HARTMANN_P = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def _off_centre(x: np.ndarray) -> np.ndarray:
    """So that a search gains nothing by starting in the middle."""
    return x - np.linspace(0.2, 0.85, len(x))


def bowl(x: np.ndarray) -> float:
    return np.geomspace(1, 0.1, len(x)) @ _off_centre(x) ** 2


def valley(x: np.ndarray) -> float:
    return (np.cumsum(_off_centre(x)) ** 2).sum()


def ackley(x: np.ndarray) -> float:
    z = 10 * _off_centre(x)
    ripples = np.exp(np.cos(2 * np.pi * z).mean())
    return 20 + math.e - 20 * np.exp(-0.2 * np.sqrt((z**2).mean())) - ripples


def hartmann(x: np.ndarray) -> float:
    return 3.323 - [1, 1.2, 3, 3.2] @ np.exp(-(_HARTMANN_A * (x - _HARTMANN_P) ** 2).sum(axis=1))


def rosenbrock(x: np.ndarray) -> float:
    z = 5 * x - 3
    return np.log1p((100 * (z[1:] - z[:-1] ** 2) ** 2 + (1 - z[:-1]) ** 2).sum())


def styblinski(x: np.ndarray) -> float:
    z = 10 * x - 5
    return (z**4 - 16 * z**2 + 5 * z + 78.34).sum()


# Of the limit, which is 1 for a typical configuration, the share of the steps done, and a pace
# from 0.8 to 1.25 that follows the last parameter.
SHAPES: dict[str, Callable[[float, float, float], float]] = {
    "shifted": lambda limit, share, pace: limit + 0.3 / share**0.5,
    "scaled": lambda limit, share, pace: (0.2 + limit) * (1 + 0.2 / (pace * share) ** 0.7),
    "decay": lambda limit, share, pace: limit + (4 - limit / 2) * math.exp(-6 * pace * share),
}
# The function, its dimensions, the shape, the steps, and the deviation of a step's noise.
PROBLEMS = {
    "tuning": [
        (bowl, 5, "decay", 20, 0),
        (valley, 6, "scaled", 40, 0.003),
        (styblinski, 4, "shifted", 30, 0),
        (ackley, 4, "decay", 64, 0.003),
    ],
    "reported": [
        (hartmann, 6, "decay", 27, 0),
        (rosenbrock, 4, "shifted", 16, 0),
        (ackley, 6, "scaled", 50, 0),
        (bowl, 8, "shifted", 81, 0.003),
        (styblinski, 5, "scaled", 20, 0.003),
        (valley, 4, "decay", 40, 0),
    ],
}
_NAMED = {
    part: {f"{row[0].__name__}{row[1]}/{row[2]}": row for row in rows}
    for part, rows in PROBLEMS.items()
}
PARTS = {part: list(named) for part, named in _NAMED.items()}


@cache
def load(name: str) -> epochs.Problem:
    function, width, shape, steps, noise = (_NAMED["tuning"] | _NAMED["reported"])[name]
    names = [f"x{index}" for index in range(width)]
    typical = np.median([function(x) for x in np.random.default_rng(0).random((500, width))])

    def curve(params: dict[str, float]) -> list[float]:
        x = np.array([params[name] for name in names])
        limit, pace = function(x) / typical, 1.25 ** (2 * x[-1] - 1)
        rng, shares = random.Random(x.tobytes()), np.arange(1, steps + 1) / steps
        return [SHAPES[shape](limit, share, pace) + rng.gauss(0, noise) for share in shares]

    space = ConfigurationSpace(dict.fromkeys(names, (0.0, 1.0)))
    return epochs.Problem(space, curve, steps, WHOLE_TRIALS * steps)


def measure(folder: Path, name: str, method: str, seed: int) -> harness.Run:
    return epochs.spend(load(name), method, seed)


if __name__ == "__main__":
    methods = ["optuna-hyperband", "surrogate", "surrogate, no stopping"]
    results = records.RESULTS / "smooth.jsonl"
    harness.main(__doc__, PARTS, methods, measure, epochs.regrets, results, needs_data=False)
