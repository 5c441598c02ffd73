"""Test loss against time, tuning one boosting library, beside the peers."""

import argparse
import itertools
import time
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any

from threadpoolctl import threadpool_limits

from experiments import ablations, datasets, records
from experiments.boosting_peers import PEERS, Job
from experiments.datasets import Table

CHECKPOINTS = (2, 6, 20)


def run_peer(method: str, job: Job, test: Table) -> dict[str, Any]:
    """The peer's refit is free, and its last trial may overrun the budget."""
    leads = PEERS[method][0](job)
    loss = cache(lambda index: test.loss(leads[index][1]()))
    losses = {}
    for seconds in CHECKPOINTS:
        in_time = sum(when <= seconds for when, _ in leads)
        losses[seconds] = loss(max(in_time - 1, 0))
    return {"losses": losses | {int(job.budget): loss(len(leads) - 1)}}


def run_ours(job: Job, test: Table, variant: str) -> dict[str, Any]:
    """The budget includes the refit."""
    import hpo

    train, elapsed = job.train, job.stopwatch()
    with ablations.applied(variant) as options:
        search = hpo.SearchCV(
            job.model(),
            time_budget=job.budget,
            cv=train.folds(job.seed),
            scoring=train.scoring,
            n_jobs=job.cores,
            random_state=job.seed,
            **options,
        ).fit(train.X, train.y)
    result = {"seconds": round(elapsed(), 2), "trials": len(search.study_.trials)}
    result["winner"] = search.study_.best.role
    confirmed = [t for t in search.study_.trials if t.role == "confirm" and t.can_win]
    if confirmed and result["winner"] != "confirm":
        # What it would have gained to distrust the winner's lead.
        params = max(confirmed, key=lambda trial: trial.value).params
        result["best_confirmed"] = test.loss(job.model().set_params(**params).fit(train.X, train.y))
    return result | {"losses": {int(job.budget): test.loss(search)}}


def run(method: str, job: Job, test: Table) -> dict[str, Any]:
    calibration = records.calibrate()
    wall, cpu = perf_counter(), time.process_time()
    if method == "untuned":
        result = {"losses": {0: test.loss(job.refit({}))}}
    elif method in PEERS:
        result = run_peer(method, job, test)
    else:
        result = run_ours(job, test, method.partition("-")[2])
    share = (time.process_time() - cpu) / (perf_counter() - wall)
    return result | {"calibration": calibration, "cpu_share": round(share, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder of tables (default: public packages)")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--methods", nargs="+", default=["untuned", *PEERS, "hpo"])
    parser.add_argument("--library", default="xgboost")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--budgets", nargs="+", type=int, default=[2, 6, 20, 60], help="ours")
    parser.add_argument("--train-rows", type=int, help="few make trials cheap and tests precise")
    parser.add_argument("--out", type=Path, default=records.RESULTS / "time_to_loss.jsonl")
    args = parser.parse_args()
    if args.cores == 1:
        records.charge_cpu_time()
    tables = args.tables or datasets.names(args.data)
    for method, seed, name in itertools.product(args.methods, args.seeds, tables):
        train, test = datasets.load(args.data, name).split(seed, args.train_rows)
        packages = [args.library, *PEERS[method][1:]] if method in PEERS else [args.library]
        for budget in args.budgets if method.startswith("hpo") else [60]:
            job = Job(args.library, train, seed, args.cores, budget)
            key = {"library": job.library, "method": method, "table": name, "seed": seed}
            key |= {"cores": job.cores, "budget": budget, "versions": records.versions(*packages)}
            key |= {"commit": records.commit()} if method.startswith("hpo") else {}
            key |= {"train_rows": args.train_rows} if args.train_rows else {}
            with threadpool_limits(args.cores):
                records.once(args.out, key, partial(run, method, job, test))


if __name__ == "__main__":
    main()
