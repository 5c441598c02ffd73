"""`hpo.OptunaSampler` beside `TPESampler`, in one unchanged Optuna script.

python -m experiments.optuna_sampler YAHPO_FOLDER

Each figure is the median over seeds of the best value after 60 trials, or after 600 epochs with a
pruner. The overhead is the CPU time a trial, over 500 trials of an objective that takes none.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import optuna

import hpo
from experiments import records
from experiments.surrogate import peers, yahpo
from hpo.integrations.optuna_history import Mirror

RESULTS = records.RESULTS / "optuna_sampler.jsonl"
TRIALS, EPOCHS, SEEDS = 60, 600, 5
SAMPLERS: dict[str, Callable[[int], Any]] = {
    "TPESampler": lambda seed: optuna.samplers.TPESampler(seed=seed),
    "OptunaSampler": lambda seed: hpo.OptunaSampler(random_state=seed),
}


def branin(trial: optuna.Trial) -> float:
    x, y = trial.suggest_float("x", -5, 10), trial.suggest_float("y", 0, 15)
    valley = y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10 - 0.397887


def rosenbrock(trial: optuna.Trial, width: int = 6) -> float:
    x = [trial.suggest_float(f"x{i}", -5, 10) for i in range(width)]
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(width - 1))


def layers(trial: optuna.Trial) -> float:
    """The shape of Optuna's own example of a network, with a made-up loss whose least is 0."""
    count = trial.suggest_int("layers", 1, 4)
    loss = 0.3 * abs(count - 3)
    for layer in range(count):
        units = trial.suggest_int(f"units_{layer}", 16, 256, step=16)
        dropout = trial.suggest_float(f"dropout_{layer}", 0, 0.6)
        loss += (math.log2(units / (192 >> layer % 3)) ** 2 / 8 + 4 * (dropout - 0.1) ** 2) / count
    optimizer = trial.suggest_categorical("optimizer", ["adam", "rmsprop", "sgd"])
    rate = math.log10(trial.suggest_float("rate", 1e-5, 1, log=True))
    if optimizer == "sgd":
        return loss + (rate + 1) ** 2 / 4 + abs(trial.suggest_float("momentum", 0, 1) - 0.9)
    return loss + (rate + 3.5) ** 2 / 4 + (0.2 if optimizer == "adam" else 0.4)


def best(objective: Any, sampler: Any) -> dict[str, float]:
    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, n_trials=TRIALS)
    return {"value": study.best_value}


def emulated(problem: Any, trial: optuna.Trial) -> float:
    return problem.loss(peers.suggest(trial, problem.space))


def best_with_pruning(network: Any, sampler: Any) -> dict[str, float]:
    (space, outputs), spent = network, 0

    def objective(trial: optuna.Trial) -> float:
        nonlocal spent
        params = peers.suggest(trial, space)
        for epoch in range(1, 53):
            trial.report(error := 1 - float(outputs(params | {"epoch": epoch})[1]) / 100, epoch)
            if (spent := spent + 1) >= EPOCHS:
                trial.study.stop()
            if epoch < 52 and epoch % 4 == 0 and trial.should_prune():
                raise optuna.TrialPruned
        return error

    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner())
    study.optimize(objective)
    return {"value": study.best_value}


def overhead(objective: Any, sampler: Any) -> dict[str, float]:
    study, start = optuna.create_study(sampler=sampler), time.process_time()
    study.optimize(objective, n_trials=500)
    return {"value": (time.process_time() - start) / 500 * 1000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yahpo", type=Path)
    folder = parser.parse_args().yahpo
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    runs = {each.__name__: partial(best, each) for each in (branin, rosenbrock, layers)}
    for name in ("rbv2_xgboost/3", "rbv2_xgboost/554", "rbv2_xgboost/1590"):
        runs[name] = partial(best, partial(emulated, yahpo.load(folder, name)))
    for name in ("lcbench/3945", "lcbench/168330"):
        runs[f"{name}, pruned"] = partial(best_with_pruning, yahpo.network(folder, name))
    runs["ms a trial, 10 floats"] = partial(overhead, partial(rosenbrock, width=10))
    runs["ms a trial, layers"] = partial(overhead, layers)
    for problem, run in runs.items():
        for seed in range(1 if problem.startswith("ms") else SEEDS):
            for name, make in SAMPLERS.items():
                version = records.commit() if name == "OptunaSampler" else optuna.__version__
                key = {"problem": problem, "sampler": name, "seed": seed, "version": version}
                records.once(RESULTS, key, partial(run, make(seed)))
            if problem.endswith("pruned"):
                # The ablation: a pruned trial's last value in place of an estimate of its end.
                with patch.object(Mirror, "_with_estimate", lambda self, trial: trial):
                    key["sampler"] = "OptunaSampler, no estimates"
                    records.once(RESULTS, key, partial(run, SAMPLERS["OptunaSampler"](seed)))
    frame = records.frame(RESULTS).drop_duplicates(["problem", "sampler", "seed"], keep="last")
    print(frame.pivot_table("value", "problem", "sampler", aggfunc="median").to_string())


if __name__ == "__main__":
    main()
