"""Milliseconds a trial for an objective that costs nothing, with SQLite and random sampling.

python -m experiments.store_cost
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import hpo
from experiments import records

PATH = records.RESULTS / "store_cost.jsonl"
NAMES = [f"x{index}" for index in range(5)]
WINDOW = 200


def with_hpo(path: str, n_trials: int, tick: Callable[..., None]) -> None:
    space = dict.fromkeys(NAMES, hpo.Float(0, 1))
    options = {"strategy": "random", "store": path, "callbacks": [tick], "verbose": 0}
    hpo.minimize(lambda params: sum(params.values()), space, n_trials=n_trials, **options)


def with_optuna(path: str, n_trials: int, tick: Callable[..., None]) -> None:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        return sum(trial.suggest_float(name, 0, 1) for name in NAMES)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(storage=f"sqlite:///{path}", sampler=sampler)
    study.optimize(objective, n_trials=n_trials, callbacks=[tick])


def measure(search: Callable[..., None], marks: list[int]) -> dict[str, Any]:
    """The mean over the trials around each mark."""
    ticks = []
    with tempfile.TemporaryDirectory() as folder:
        search(
            f"{folder}/runs.db",
            marks[-1] + WINDOW // 2 + 1,
            lambda *_: ticks.append((time.process_time(), time.perf_counter())),
        )
    spans = [np.subtract(ticks[at + WINDOW // 2], ticks[at - WINDOW // 2]) for at in marks]
    cpu, wall = (1000 * np.array(spans) / WINDOW).round(2).T.tolist()
    return {"at": marks, "cpu_ms": cpu, "wall_ms": wall}


if __name__ == "__main__":
    ours = partial(measure, with_hpo, [100, 1000, 5000, 10_000, 20_000])
    records.once(PATH, {"tool": "hpo"}, ours)
    records.once(PATH, {"tool": records.versions("optuna")}, partial(measure, with_optuna, [100]))
    print(records.frame(PATH).to_string())
