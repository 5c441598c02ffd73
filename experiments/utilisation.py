"""How busy 64 Dask slots stay with trials that sleep.

python -m experiments.utilisation

`experiments.costly.order` has longer searches on a simulated clock, and the cost in trials.
"""

import os
import random
import time
from functools import partial
from typing import Any

import dask
import numpy as np
from distributed import Client, LocalCluster

import hpo
from experiments import records

PATH = records.RESULTS / "utilisation.jsonl"
SLOTS = 64
SPACE = {f"x{index}": hpo.Float(0, 1) for index in range(5)}
_USUAL = {"strategy": "surrogate", "seconds": 5, "spread": 1.0, "random_state": 0}
RUNS = [
    _USUAL | changes
    for changes in [
        # Long enough for a coordinator that gets a small share of a core.
        {"n_trials": 400, "random_state": None, "seconds": 20},
        {"n_trials": 400, "random_state": None},
        {"n_trials": 400},
        {"time_budget": 60},
        {"time_budget": 60, "spread": 0.2},
        {"n_trials": 1000, "seconds": 0.01, "spread": 0.2},
        {"n_trials": 1000, "seconds": 0.01, "spread": 0.2, "strategy": "random"},
    ]
]


def warm_up(client: Client) -> None:
    """All the slots' processes start on this one machine, where a cluster would spread them."""

    def process_id(params: dict[str, float]) -> int:
        time.sleep(3)
        return os.getpid()

    for _ in range(5):
        options = {"strategy": "random", "n_trials": SLOTS, "executor": client, "verbose": 0}
        trials = hpo.minimize(process_id, SPACE, **options).trials
        if len({trial.value for trial in trials}) == SLOTS:
            return


def measure(client: Client, seconds: float, spread: float, **options: Any) -> dict[str, Any]:
    """Durations are log-normal with mean `seconds`. Busy time is the time in the objective."""

    def duration(params: dict[str, float]) -> float:
        # Seeded by all of them, since the surrogate often leaves one as it was.
        return seconds * random.Random(repr(params)).lognormvariate(-(spread**2) / 2, spread)

    def objective(params: dict[str, float]) -> float:
        time.sleep(duration(params))
        return sum((x - 0.3) ** 2 for x in params.values())

    warm_up(client)
    start, cpu = time.time(), time.thread_time()
    study = hpo.minimize(objective, SPACE, executor=client, verbose=0, **options)
    end, cpu = time.time(), time.thread_time() - cpu
    lengths = np.array([duration(trial.params) for trial in study.trials])
    ends = np.array([trial.ended for trial in study.trials])
    # After the last start the search only drains, whatever the policy.
    last_start = max(trial.started for trial in study.trials)
    until_then = (np.minimum(ends, last_start) - (ends - lengths)).clip(0).sum()
    return {
        "load": round(os.getloadavg()[0], 1),
        "trials": len(lengths),
        "finished_work": round(lengths.sum() / (SLOTS * (end - start)), 3),
        "busy_until_last_start": round(until_then / (SLOTS * (last_start - start)), 3),
        "trials_a_second": round(len(lengths) / (end - start), 1),
        "coordinator_ms_a_trial": round(1000 * cpu / len(lengths), 1),
    }


if __name__ == "__main__":
    # Dask's profiler samples every busy thread, and here they all share the coordinator's core.
    dask.config.set({"distributed.worker.profile.enabled": False})
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=4, threads_per_worker=SLOTS // 4, **options) as cluster,
        Client(cluster) as client,
    ):
        for run in RUNS:
            records.once(PATH, run, partial(measure, client, **run))
    print(records.frame(PATH).to_string())
