"""The surrogate's tables in experiments/README.md, from the results files.

Regret is (best so far - best seen by any run) / (median random loss - best seen) + 0.001, and is
averaged geometrically. Intervals are 90%, from resampling the seeds of each problem.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from experiments import records
from experiments.surrogate.ablations import ABLATIONS
from experiments.surrogate.run import PEERS, RESULTS, SUITES, TRIALS

ABLATION_RESULTS = records.RESULTS / "surrogate_ablations.jsonl"
ABLATION_TRIALS = 50
RESAMPLES = 1000

Runs = list[dict[str, Any]]
# method: problem: log regrets, with a row for each seed and a column for each trial
Curves = dict[str, dict[str, np.ndarray]]


def curves_of(runs: Runs) -> Curves:
    # Of several commits, the latest.
    runs = list({(run["problem"], run["method"], run["seed"]): run for run in runs}.values())
    curves: Curves = defaultdict(dict)
    for problem in dict.fromkeys(run["problem"] for run in runs):
        mine = sorted((run for run in runs if run["problem"] == problem), key=lambda r: r["seed"])
        best = min(run["bests"][-1][1] for run in mine)
        typical = np.median([run["median"] for run in mine if run["method"] == "random"])
        for method in dict.fromkeys(run["method"] for run in mine):
            losses = np.array([best_so_far(run) for run in mine if run["method"] == method])
            # The cap is for the first trials, before anything has succeeded.
            curves[method][problem] = np.log(
                np.minimum((losses - best) / (typical - best), 3) + 1e-3
            )
    return curves


def best_so_far(run: dict[str, Any]) -> np.ndarray:
    losses = np.full(TRIALS, np.inf)
    for trial, loss in run["bests"]:
        losses[trial - 1 :] = loss
    return losses


def means(problems: dict[str, np.ndarray], seed: int = 0) -> np.ndarray:
    """The mean curve in the first row, and resampled ones below. One `seed` pairs the draws."""
    rng = np.random.default_rng(seed)
    total = np.zeros((1 + RESAMPLES, TRIALS))
    for rows in problems.values():
        draws = rng.integers(len(rows), size=(RESAMPLES, len(rows)))
        # Resampling n seeds understates their variance by (n - 1) / n.
        widening = np.sqrt(len(rows) / max(len(rows) - 1, 1))
        total += rows.mean(axis=0)
        total[1:] += widening * (rows[draws].mean(axis=1) - rows.mean(axis=0))
    return total / len(problems)


def trials_to_reach(curves: np.ndarray, goals: np.ndarray) -> np.ndarray:
    return 1 + (curves > goals[:, None]).sum(axis=1)


def with_interval(values: np.ndarray, form: str) -> str:
    found = [values[0], *np.quantile(values[1:], [0.05, 0.95], method="nearest")]
    texts = [f"over {TRIALS}" if form == "d" and x > TRIALS else format(x, form) for x in found]
    return "{} ({} to {})".format(*texts)


def show(header: list[str], rows: list[list[Any]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def show_regrets(curves: Curves, runs: Runs) -> None:
    rows = []
    for method, problems in curves.items():
        regrets = np.exp(means(problems)[0, [9, 24, 49, 99]])
        overhead = np.mean([run["overhead"] for run in runs if run["method"] == method])
        seeds = min(map(len, problems.values()))
        rows.append([method, seeds, *(f"{x:.4f}" for x in regrets), f"{overhead:.1f}"])
    show(["Method", "Seeds", "Regret at 10", "25", "50", "100", "ms a trial"], rows)


def show_trials_needed(curves: Curves) -> None:
    ours = {name: means(curves[name]) for name in ("surrogate", "surrogate@4")}
    goals = {f"{peer} at 100": means(curves[peer], seed=1)[:, -1] for peer in ("random", *PEERS)}
    goals["surrogate at 50"] = ours["surrogate"][:, 49]
    rows = [
        [name, *(with_interval(trials_to_reach(curve, goal), "d") for curve in ours.values())]
        for name, goal in goals.items()
    ]
    show(["Trials to the regret of", *ours], rows)


def show_problems(curves: Curves) -> None:
    methods = ["surrogate", "random", *PEERS]
    rows = []
    for problem in curves["surrogate"]:
        ends = [means({problem: curves[method][problem]})[:, -1] for method in methods]
        regrets = [f"{np.exp(end[0]):.3f}" for end in ends]
        rows.append([problem, *regrets, with_interval(np.exp(ends[0] - ends[1]), ".2f")])
    show(["Regret at 100", *methods, "surrogate / random"], rows)


def show_ablations(runs: Runs) -> None:
    def late(problems: dict[str, np.ndarray]) -> np.ndarray:
        return means(problems)[:, ABLATION_TRIALS // 2 : ABLATION_TRIALS].mean(axis=1)

    def cell(curves: Curves, name: str) -> str:
        ratios = np.exp(late(curves[name]) - late(curves["surrogate"]))
        return f"{with_interval(ratios, '.2f')}, {min(map(len, curves[name].values()))} seeds"

    suites = [curves_of([r for r in runs if r["problem"] in s.NAMES]) for s in SUITES.values()]
    rows = [[name, *(cell(curves, name) for curves in suites)] for name in (*ABLATIONS, "random")]
    show(["Regret relative to the whole", *SUITES], rows)


def plot(suites: dict[str, Curves], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, (name, curves) in zip(figure.subplots(1, len(suites)), suites.items(), strict=True):
        for method, problems in sorted(curves.items()):
            axes.plot(range(1, TRIALS + 1), np.exp(means(problems)[0]), label=method)
        axes.set(title=name, xlabel="Trials", ylabel="Regret", yscale="log")
        axes.legend()
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="where to draw the regret curves")
    args = parser.parse_args()
    suites = {}
    for name, suite in SUITES.items():
        runs = [run for run in records.read(RESULTS) if run["problem"] in suite.REPORTED]
        suites[name] = curves_of(runs)
        print(f"## {name}\n")
        show_regrets(suites[name], runs)
        show_trials_needed(suites[name])
        show_problems(suites[name])
    show_ablations(records.read(ABLATION_RESULTS))
    if args.plot:
        plot(suites, args.plot)


if __name__ == "__main__":
    main()
