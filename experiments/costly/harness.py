"""What these benchmarks share: the command line, resuming, and the table of results.

A run is a curve of 100 regrets, one for each hundredth of its budget.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments import records
from experiments.surrogate.report import means, show, trials_to_reach, with_interval

Run = dict[str, Any]
MARKS = [10, 25, 50, 100]


def main(
    description: str | None,
    parts: Mapping[str, Sequence[str]],
    methods: Sequence[str],
    measure: Callable[[Path, str, str, int], Run],
    regrets: Callable[[list[Run]], np.ndarray],
    results: Path,
    needs_data: bool = True,
) -> None:
    """`regrets` gets all the runs of one problem."""
    parser = argparse.ArgumentParser(description=description)
    nargs = None if needs_data else "?"
    parser.add_argument("data", type=Path, nargs=nargs, help="the folder of YAHPO scenarios")
    parser.add_argument("--methods", nargs="*", choices=methods, default=methods)
    parser.add_argument("--part", choices=list(parts), default="reported")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--results", type=Path, default=results)
    args = parser.parse_args()
    for seed in range(args.seeds):
        for name in parts[args.part]:
            for method in args.methods:
                key = {"problem": name, "method": method, "seed": seed}
                key |= {"versions": records.versions("optuna")} if _is_peer(method) else {}
                records.once(args.results, key, partial(measure, args.data, name, method, seed))
    runs = [run for run in records.read(args.results) if run["problem"] in parts[args.part]]
    show_results(curves_of(runs, regrets))


def _is_peer(method: str) -> bool:
    return method.startswith("optuna")


def curves_of(
    runs: list[Run], regrets: Callable[[list[Run]], np.ndarray]
) -> dict[str, dict[str, np.ndarray]]:
    """Method, then problem, then log regrets with a row for each seed."""
    curves: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for problem in dict.fromkeys(run["problem"] for run in runs):
        own = [run for run in runs if run["problem"] == problem]
        rows, methods = np.log(regrets(own) + 1e-3), np.array([run["method"] for run in own])
        for method in dict.fromkeys(methods):
            curves[method][problem] = rows[methods == method]
    return curves


def show_results(curves: dict[str, dict[str, np.ndarray]]) -> None:
    peers = list(filter(_is_peer, curves))

    def needed(ours: dict[str, np.ndarray]) -> list[str]:
        """The share of the budget after which ours has the regret with which each peer ends."""
        ends = [means({name: curves[peer][name] for name in ours}, seed=1)[:, -1] for peer in peers]
        return [with_interval(trials_to_reach(means(ours), goals), "d") for goals in ends]

    rows = []
    for method, problems in curves.items():
        regrets = np.exp(means(problems)[0, np.subtract(MARKS, 1)])
        seeds = min(map(len, problems.values()))
        rows.append([method, seeds, *(f"{regret:.3f}" for regret in regrets), *needed(problems)])
    matches = [f"% to match {peer}" for peer in peers]
    show(["Method", "Seeds", *(f"Regret at {mark}%" for mark in MARKS), *matches], rows)
    if {"surrogate", "surrogate, no stopping"} <= curves.keys():
        logs = means(curves["surrogate"]) - means(curves["surrogate, no stopping"], seed=1)
        ratios = [with_interval(np.exp(logs[:, mark - 1]), ".2f") for mark in MARKS]
        show([f"With stopping over without, at {mark}%" for mark in MARKS], [ratios])
    rows = [[name, *needed({name: own})] for name, own in curves.get("surrogate", {}).items()]
    show(["The surrogate on", *matches], rows)
