"""CPU time per proposal beside Optuna's TPE, and failed trials where part of a range fails."""

import itertools
import math
import time
from functools import partial
from typing import Any

import numpy as np
from ConfigSpace import ConfigurationSpace

from experiments import records
from experiments.surrogate.run import drive, method_named
from hpo_strategies import Random, State, Trial, as_strategy

RESULTS = records.RESULTS / "surrogate_overhead.jsonl"


def loss(params: dict[str, Any]) -> float:
    return sum((x - 0.3) ** 2 + 0.02 * math.sin(40 * x) for x in params.values())


def our_step(name: str, space: Any, known: int) -> Any:
    history, strategy = drive(Random(), space, loss, known, seed=0), as_strategy(name)
    numbers = itertools.count(known)

    def step(rng: np.random.Generator) -> None:
        vector = strategy.propose(history.space, history, rng)
        assert vector is not None
        params = history.space.decode(vector)
        history.record(Trial(next(numbers), params, State.COMPLETE, (loss(params),), vector=vector))

    return step


def optuna_step(space: Any, known: int) -> Any:
    import optuna

    def objective(trial: Any) -> float:
        return loss({name: trial.suggest_float(name, 0, 1) for name in space})

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(objective, n_trials=known)
    study.sampler = optuna.samplers.TPESampler(seed=0)
    return lambda rng: study.tell(trial := study.ask(), objective(trial))


def time_proposals(method: str, trial: int, dimensions: int) -> dict[str, float]:
    # One collection of the interpreter's garbage can outweigh a whole short window.
    repeats = 5 if trial <= 100 else 1
    return {
        "ms": float(np.median([time_window(method, trial, dimensions) for _ in range(repeats)]))
    }


def time_window(method: str, trial: int, dimensions: int) -> float:
    """The mean over a window around `trial` that is long enough to hold a refit."""
    window = max(25, trial // 6) if method == "surrogate" else min(max(25, trial // 8), 50)
    space = ConfigurationSpace({f"x{i}": (0.0, 1.0) for i in range(dimensions)})
    known = trial - window // 2
    step = optuna_step(space, known) if method == "optuna-tpe" else our_step(method, space, known)
    rng = np.random.default_rng(0)
    step(rng)
    start = time.process_time()
    for _ in range(window):
        step(rng)
    return round(1000 * (time.process_time() - start) / window, 3)


def count_failures(method: str) -> dict[str, Any]:
    """Minimise x on [0, 1] in 50 trials, where x < 0.3 fails."""
    failures, bests = [], []
    for seed in range(10):
        tried: list[float] = []

        def evaluate(params: dict[str, Any], tried: list[float] = tried) -> float:
            tried.append(params["x"])
            return params["x"] if params["x"] >= 0.3 else math.nan

        method_named(method)[0](ConfigurationSpace({"x": (0.0, 1.0)}), evaluate, 50, seed)
        failures.append(sum(x < 0.3 for x in tried))
        bests.append(min(x for x in tried if x >= 0.3))
    return {"failures": failures, "best": round(float(np.mean(bests)), 4)}


def main() -> None:
    sizes = [(100, 10), (1000, 10), (5000, 50)]
    runs = list(itertools.product(["surrogate", "optuna-tpe"], sizes))
    runs += [("greedy", size) for size in sizes[:2]]
    for method, (trial, dimensions) in [*runs, ("random", (100, 10)), ("random", (20000, 10))]:
        key = {"method": method, "trial": trial, "dimensions": dimensions}
        records.once(RESULTS, key, partial(time_proposals, method, trial, dimensions))
    for method in ("surrogate", "random", "optuna-tpe"):
        records.once(RESULTS, {"method": method, "fails": 0.3}, partial(count_failures, method))
    print(*records.read(RESULTS), sep="\n")


if __name__ == "__main__":
    main()
