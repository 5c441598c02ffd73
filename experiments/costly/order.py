"""What it costs to keep the trials of 64 workers in order, in idle time and in trials.

python -m experiments.costly.order YAHPO_FOLDER

The search is real and the clock is simulated. A trial takes a log-normal time whose logarithm has
a deviation of 1. Regret is as in `epochs`, after up to 400 trials.
"""

import heapq
import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import hpo
from experiments import records
from experiments.costly import epochs, harness, smooth
from experiments.surrogate.report import means, show, trials_to_reach, with_interval
from hpo.study import dispatcher, loop, study
from hpo.workers import Pool, Result, Task
from hpo.workers.tasks import run_task

WORKERS, TRIALS = 64, 400
NAMES = ["hartmann6/decay", "rosenbrock4/shifted", "ackley6/scaled"]
NAMES += ["lcbench/34539", "lcbench/167184", "lcbench/189865"]
# What is put in the place of the product's own.
METHODS: dict[str, dict[str, Callable[..., Any]]] = {
    "seeded": {},
    "unseeded": {"is_seed": lambda random_state: False},
    "seeded, window of 96": {"window": lambda *_: 96},
    "seeded, growing twice as fast": {"window": lambda k, *_: min(max(46 + k // 2, 96), 768)},
    "seeded, window of 272": {"window": lambda *_: 272},
}


class SimulatedPool(Pool):
    """Runs a task as it is submitted, and hands it back when its drawn time is over."""

    def __init__(self, seed: int) -> None:
        self.now, self.spans = 0.0, []
        self._rng, self._running = np.random.default_rng(seed), []

    def open(self, context: Any, resources: Any) -> "SimulatedPool":
        self._context = context
        return self

    def idle(self) -> int:
        return WORKERS - len(self._running)

    def submit(self, task: Task) -> None:
        end = self.now + self._rng.lognormal()
        self.spans.append((self.now, end))
        heapq.heappush(self._running, (end, task, run_task(task, self._context)))

    def collect(self, timeout: float | None) -> list[tuple[Task, Result]]:
        self.now, task, result = heapq.heappop(self._running)
        return [(task, result)]

    def close(self) -> None:
        pass

    def busy(self) -> list[float]:
        """The share of the workers' time until the last trial starts, and until it all ends."""
        starts, ends = np.array(self.spans).T
        marks = starts.max(), ends.max()
        return [(np.minimum(ends, mark) - starts).sum() / (WORKERS * mark) for mark in marks]


def simulate(method: str, seed: int, *arguments: Any, **options: Any) -> tuple[Any, SimulatedPool]:
    pool = SimulatedPool(seed)
    with ExitStack() as patches:
        patches.enter_context(patch.object(loop, "open_pool", pool.open))
        for name, stand_in in METHODS[method].items():
            module = dispatcher if name == "window" else study
            patches.enter_context(patch.object(module, name, stand_in))
        options |= {"n_jobs": WORKERS, "random_state": seed, "verbose": 0}
        return hpo.minimize(*arguments, **options), pool


def measure(folder: Path, name: str, method: str, seed: int) -> harness.Run:
    """`epochs.regrets` counts each trial as one epoch."""
    problem = epochs.load(folder, name) if name.startswith("lcbench") else smooth.load(name)
    found, _ = simulate(
        method, seed, lambda p: problem.curve(p)[-1], problem.space, n_trials=TRIALS
    )
    bests, least = [], math.inf
    for trial in found.trials:
        if trial.value < least:
            least = trial.value
            bests.append([trial.number + 1, round(least, 6)])
    return {"typical": problem.typical, "epochs": TRIALS, "bests": bests}


def show_costs(runs: list[harness.Run]) -> None:
    curves, marks = harness.curves_of(runs, epochs.regrets), [200, 300]
    goals = means(curves["seeded, window of 96"], seed=1)

    def cost(method: str, mark: int) -> str:
        share = trials_to_reach(means(curves[method]), goals[:, mark * 100 // TRIALS - 1])
        return with_interval(np.where(share > 100, np.inf, share * TRIALS / 100 / mark), ".2f")

    header = [f"Trials to match the window of 96 at {mark}, over {mark}" for mark in marks]
    show(["Method", *header], [[name, *(cost(name, mark) for mark in marks)] for name in curves])


class Blind(hpo.Random):
    """As cheap as random search, but kept in order as the surrogate is."""

    adaptive = True


def show_busy() -> None:
    def busy(method: str, trials: int) -> str:
        options = {"strategy": Blind(), "n_trials": trials}
        seeds, space = range(max(8000 // trials, 3)), {"x": hpo.Float(0, 1)}
        pools = [simulate(method, seed, len, space, **options)[1] for seed in seeds]
        return "{:.0%}, {:.0%}".format(*np.mean([pool.busy() for pool in pools], axis=0))

    counts = [400, 2000, 6400]
    header = [f"Busy in {count} trials: until the last starts, in all" for count in counts]
    show(["Method", *header], [[name, *(busy(name, n) for n in counts)] for name in METHODS])


if __name__ == "__main__":
    results = records.RESULTS / "order.jsonl"
    harness.main(__doc__, {"reported": NAMES}, list(METHODS), measure, epochs.regrets, results)
    show_costs(records.read(results))
    show_busy()
