"""Run methods on a suite, skipping the runs that the results file already holds."""

import argparse
import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments import records
from experiments.surrogate import peers, real, yahpo
from experiments.surrogate.ablations import ABLATIONS
from experiments.surrogate.problem import Problem
from hpo_spaces import as_space
from hpo_strategies import History, State, Strategy, Trial, as_strategy

TRIALS = 100
SUITES = {"yahpo": yahpo, "real": real}
RESULTS = records.RESULTS / "surrogate.jsonl"

Method = Callable[[Any, peers.Evaluate, int, int], object]

# name: (how to run it, the package whose version is part of a run's key)
PEERS: dict[str, tuple[Method, str]] = {
    "optuna-tpe": (partial(peers.run_optuna, "TPESampler"), "optuna"),
    # As Optuna advises for conditional spaces.
    "optuna-tpe-group": (
        partial(peers.run_optuna, "TPESampler", multivariate=True, group=True),
        "optuna",
    ),
    "optuna-gp": (partial(peers.run_optuna, "GPSampler"), "optuna"),
    "smac": (peers.run_smac, "smac"),
}


def drive(
    strategy: Strategy, spec: Any, evaluate: peers.Evaluate, trials: int, seed: int, width: int = 1
) -> History:
    """The search loop, with the result of trial k known only from trial k + `width` on."""
    space = as_space(spec)
    history = History(space)
    history.seed = seed
    running: deque[Trial] = deque()
    for number in range(trials + width - 1):
        if number < trials:
            vector = strategy.propose(space, history, np.random.default_rng([seed, number]))
            assert vector is not None
            running.append(Trial(number, space.decode(vector), vector=vector))
            history.record(running[-1])
        if number >= width - 1:
            trial = running.popleft()
            loss = evaluate(trial.params)
            failed = math.isnan(loss)
            trial.state, trial.values = (State.FAILED, ()) if failed else (State.COMPLETE, (loss,))
            history.record(trial)
    return history


def measure(method: Method, problem: Problem, seed: int, trials: int = TRIALS) -> dict[str, Any]:
    """`bests` has [trials so far, loss] for each improvement. Times are CPU ms a trial."""
    losses: list[float] = []
    inside = 0.0

    def evaluate(params: dict[str, Any]) -> float:
        nonlocal inside, start
        before = time.process_time()
        # The clock starts at the first trial, after the imports.
        start = start or before
        losses.append(float(f"{problem.loss(params):.7g}"))
        inside += time.process_time() - before
        return losses[-1]

    start = 0.0
    method(problem.space, evaluate, trials, seed)
    total = time.process_time() - start
    best = np.minimum.accumulate(np.nan_to_num([np.inf, *losses], nan=np.inf, posinf=np.inf))
    return {
        "bests": [[int(k) + 1, losses[k]] for k in np.flatnonzero(best[1:] < best[:-1])],
        "median": float(f"{np.nanmedian(losses):.7g}"),
        "failed": int(np.isnan(losses).sum()),
        "overhead": round(1000 * (total - inside) / len(losses), 2),
        "objective": round(1000 * inside / len(losses), 1),
    }


def method_named(name: str) -> tuple[Method, dict[str, str]]:
    """A peer, a strategy or an ablation; with "@4" after it, four trials are pending at a time."""
    if name in PEERS:
        return PEERS[name][0], {"versions": records.versions(PEERS[name][1])}
    base, _, width = name.partition("@")
    ours = {"commit": records.commit()}
    return partial(drive, as_strategy(ABLATIONS.get(base, base)), width=int(width or 1)), ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("data", type=Path, help="the folder of YAHPO scenarios, or of tables")
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--part", choices=["tuning", "reported"], default="reported")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=TRIALS)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    suite = SUITES[args.suite]
    names = [n for n in suite.NAMES if (n in suite.REPORTED) == (args.part == "reported")]
    problems = {name: suite.load(args.data, name) for name in names}
    for seed in range(args.seeds):
        for name, problem in problems.items():
            for method_name in args.methods:
                method, versions = method_named(method_name)
                key = {"problem": name, "method": method_name, "seed": seed} | versions
                records.once(
                    args.results, key, partial(measure, method, problem, seed, args.trials)
                )


if __name__ == "__main__":
    main()
