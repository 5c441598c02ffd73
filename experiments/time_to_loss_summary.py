"""Tables and the headline plot from the results of `experiments.time_to_loss`."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import records

LABELS = {
    "hpo": "hpo",
    "optuna-pruned": "Optuna, xgb.cv with pruning",
    "optuna-plain": "Optuna, cross_val_score",
    "flaml": "FLAML",
    "randomized": "RandomizedSearchCV",
}


def log_ratios(runs: pd.DataFrame) -> pd.DataFrame:
    """Test loss over the untuned model's, by (table, seed) and (method, seconds)."""
    losses = {
        (run.table, run.seed, run.method, int(seconds)): loss
        for run in runs.itertuples()
        for seconds, loss in run.losses.items()
    }
    wide = np.log(pd.Series(losses)).unstack([2, 3]).sort_index(axis=1)
    return wide.drop(columns="untuned", level=0).sub(wide["untuned", 0], axis=0)


def summarise(ratios: pd.DataFrame) -> None:
    print(np.exp(ratios.mean()).unstack().round(3).to_string(), end="\n\n")
    by_table = np.exp(ratios.groupby(level=0).mean())
    final = by_table.xs(60, axis=1, level=1)
    if "hpo" in final:
        peers = final.drop(columns="hpo")
        print(final.assign(**{"hpo at 6 s": by_table["hpo", 6]}).round(3).to_string())
        print("ahead at 60 s:", peers.gt(final["hpo"], axis=0).sum().to_dict())
        for peer, seconds in [(peer, seconds) for peer in peers for seconds in (6, 60)]:
            gap = (ratios["hpo", seconds] - ratios[peer, 60]).groupby(level=0).mean()
            print(f"hpo at {seconds} s against {peer} at 60 s: {gap.mean():+.2%} ± {gap.sem():.2%}")


def plot(ratios: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes, means = figure.subplots(), np.exp(ratios.mean())
    for method, label in LABELS.items():
        style = {"color": "black", "linewidth": 2.5} if method == "hpo" else {}
        axes.plot(means[method], marker="o", label=label, **style)
    axes.set(xscale="log", xlabel="seconds on one core", ylabel="test loss / untuned XGBoost's")
    axes.set_xticks([6, 20, 60], ["6", "20", "60"])
    axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=records.RESULTS / "time_to_loss.jsonl")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    for (library, cores), runs in records.frame(args.results).groupby(["library", "cores"]):
        low, high = runs["calibration"].quantile([0.1, 0.9])
        print(f"\n{library} on {cores} cores; calibration {low:.3f} to {high:.3f} s")
        summarise(ratios := log_ratios(runs))
        if args.plot and (library, cores) == ("xgboost", 1):
            plot(ratios, args.plot)


if __name__ == "__main__":
    main()
