"""Choose the starting configurations of a built-in space from measured runs.

Each table is searched on its own, and its two best configurations become candidates. Every
candidate is then scored on every table of its kind, on other folds. The portfolio grows greedily
by the candidate that most lowers the loss above each table's best, with a small charge for time.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hpo
from experiments import datasets, records
from experiments.boosting_peers import Job
from experiments.datasets import Table
from hpo.boosting.libraries import adapter_for
from hpo_spaces import portfolios
from hpo_spaces.boosters import SPACES, Shape
from hpo_spaces.families import nearest

# A few small tables cannot show what large or wide ones need, so three general starts always
# belong: one of middle depth, one for many columns that say much the same, and one deep. What is
# left out takes the middle of its range, which at a split is about the root of the column count.
SAMPLED = {"subsample": 0.75, "colsample_bytree": 1.0}
MIDDLE = SAMPLED | {"max_depth": 6, "min_child_weight": 0.3, "gamma": 0.03}
GENERAL: dict[str, list[dict[str, Any]]] = {
    "xgboost": [
        MIDDLE | {"max_depth": 5, "colsample_bynode": 0.6},
        MIDDLE,
        SAMPLED | {"max_depth": 9, "colsample_bynode": 0.6, "reg_lambda": 4.0, "max_bin": 512},
    ],
    "lightgbm": [
        SAMPLED | {"num_leaves": 20, "feature_fraction_bynode": 0.6},
        SAMPLED | {"num_leaves": 20},
        SAMPLED | {"num_leaves": 80, "min_child_samples": 3, "extra_trees": True},
    ],
    "catboost": [{"rsm": 0.6}, {}, {"depth": 8, "rsm": 1.0, "border_count": 255}],
    "gradient_boosting": [{"max_features": 0.6}, {}, {"max_depth": 8, "max_features": 0.6}],
    "hist_gradient_boosting": [
        {"max_features": 0.6},
        {},
        {"max_leaf_nodes": 64, "max_features": 0.6, "max_bins": 255},
    ],
}
LEAST_GAIN = 0.0015
# Twice the time must buy this much of the loss.
TIME_CHARGE = 0.002


def search(library: str, table: Table, space: Any, seed: int, **options: Any) -> list[hpo.Trial]:
    booster = Job(library, table, seed, cores=1, budget=0).model()
    adapter = adapter_for(booster)
    settings = {adapter.rate_name: 0.12, adapter.rounds_name: 800}
    booster.set_params(**adapter.settings_for_built_in_space() | settings)
    options |= {"cv": table.folds(seed, 3), "scoring": table.scoring, "random_state": seed}
    found = hpo.SearchCV(booster, space, early_stopping_rounds=15, refit=False, n_jobs=1, **options)
    return found.fit(table.X, table.y).study_.trials


def space_for(library: str, table: Table) -> dict[str, Any]:
    counts, is_text = table.X.nunique().to_numpy(), (table.X.dtypes == "category").to_numpy()
    levels, distinct = (int(counts[kind].max(initial=0)) for kind in (is_text, ~is_text))
    return SPACES[library](Shape(table.classifies, *table.X.shape, levels, distinct))


def nominate(library: str, table: Table, trials: int) -> dict[str, Any]:
    space = space_for(library, table)
    found = search(library, table, space, 0, n_trials=trials)
    best = sorted((trial for trial in found if trial.can_win), key=lambda trial: -trial.value)[:2]
    return {"candidates": [{name: rounded(t.params[name]) for name in space} for t in best]}


def rounded(value: Any) -> Any:
    return float(f"{value:.2g}") if isinstance(value, float) else value


def measure(library: str, table: Table, candidates: list[dict[str, Any]]) -> dict[str, Any]:
    space = space_for(library, table)
    starts = [nearest(candidate, space) for candidate in candidates]
    grid = [{name: [value] for name, value in start.items()} for start in starts]
    found = search(library, table, grid, 1, strategy="grid")
    return {
        "losses": [float(f"{-trial.value:.5g}") for trial in found],
        "seconds": [round(trial.cost, 3) for trial in found],
    }


def choose(regret: np.ndarray, required: list[int]) -> list[int]:
    """`regret` has a row for each table and a column for each candidate."""

    def badness(members: list[int]) -> float:
        # Squares favour a start that is poor nowhere, which matters when few trials fit.
        return float(np.sqrt(np.mean(regret[:, members].min(axis=1) ** 2)))

    members = list(required)
    while True:
        best = min(range(regret.shape[1]), key=lambda index: badness([*members, index]))
        if badness(members) - badness([*members, best]) < LEAST_GAIN:
            break
        members.append(best)
    # The first start may be the only one that there is time for.
    ordered = required[:1]
    while rest := [index for index in members if index not in ordered]:
        ordered.append(min(rest, key=lambda index: badness([*ordered, index])))
        print(f"{len(ordered)} starts: {badness(ordered):.2%} above the best candidate")
    return ordered


def build(library: str, tables: list[Table], trials: int, out: Path) -> list[dict[str, Any]]:
    def each_table(step: str, run: Any) -> pd.DataFrame:
        for table in tables:
            key = {"library": library, "step": step, "table": table.name}
            records.once(out, key, partial(run, library, table))
        runs = records.frame(out).query("library == @library and step == @step")
        return runs[runs["table"].isin([table.name for table in tables])]

    nominated = each_table("nominate", partial(nominate, trials=trials))
    candidates = [candidate for pair in nominated["candidates"] for candidate in pair]
    regrets = []
    for step, starts in [("general", GENERAL[library]), ("measure", candidates)]:
        runs = each_table(step, partial(measure, candidates=starts))
        regrets.append(np.log(list(runs["losses"])) + TIME_CHARGE * np.log2(list(runs["seconds"])))
    regret = np.hstack(regrets)
    chosen = choose(regret - regret.min(axis=1, keepdims=True), required=[0, 1, 2])
    return [[*GENERAL[library], *candidates][index] for index in chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="not the benchmark's tables")
    parser.add_argument("--library", choices=SPACES, default="xgboost")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--trials", type=int, default=35)
    parser.add_argument("--out", type=Path, default=records.RESULTS / "portfolio.jsonl")
    args = parser.parse_args()
    tables = [datasets.load(args.data, name) for name in args.tables or datasets.names(args.data)]
    rng = np.random.default_rng(0)
    tables = [table.take(rng.permutation(len(table.y))[: args.rows]) for table in tables]
    chosen = {}
    for kind, classifies in [("classification", True), ("regression", False)]:
        of_kind = [table for table in tables if table.classifies == classifies]
        chosen[kind] = build(args.library, of_kind, args.trials, args.out)
    stored = json.loads(portfolios.FILE.read_text()) | {args.library: chosen}
    portfolios.FILE.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main()
