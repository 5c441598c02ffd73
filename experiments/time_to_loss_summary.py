"""Tables and the headline plot from the results of `experiments.time_to_loss`."""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import records

LABELS = {
    "hpo": "hpo",
    "optuna-informed": "Optuna: pruning, hpo's space and starts",
    "optuna-pruned": "Optuna: pruning",
    "optuna-plain": "Optuna: cross_val_score",
    "flaml": "FLAML",
    "randomized": "RandomizedSearchCV",
}
LIBRARIES = {"xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost"}


def log_ratios(runs: pd.DataFrame) -> pd.DataFrame:
    """Test loss over the untuned model's, by (table, seed) and (method, seconds).

    Of several commits, the latest counts.
    """
    losses = {}
    for run in runs.itertuples():
        method = run.method if run.cores == 1 else f"{run.method} on {run.cores} cores"
        losses |= {(run.table, run.seed, method, int(s)): loss for s, loss in run.losses.items()}
    wide = np.log(pd.Series(losses)).unstack([2, 3]).sort_index(axis=1)
    return wide.drop(columns="untuned", level=0).sub(wide["untuned", 0], axis=0)


def show_gap(ratios: pd.DataFrame, ours: tuple[str, int], theirs: tuple[str, int]) -> None:
    """Paired by seed, with the standard error over tables."""
    gap = (ratios[ours] - ratios[theirs]).dropna().groupby(level=0).mean()
    print(
        f"{ours} against {theirs}: {gap.mean():+.2%} ± {gap.sem():.2%}, ahead on "
        f"{(gap < 0).sum()} of {len(gap)}"
    )


def summarise(ratios: pd.DataFrame) -> None:
    by_table = ratios.groupby(level=0).mean()
    print(np.exp(by_table.mean()).unstack().round(3).to_string(), end="\n\n")
    print(np.exp(by_table).round(3).to_string(), end="\n\n")
    budgets = list(ratios["hpo"])
    for less, more in itertools.pairwise(budgets):
        show_gap(ratios, ("hpo", more), ("hpo", less))
    for method, seconds in ratios.drop(columns="hpo", level=0):
        if seconds in budgets:
            show_gap(ratios, ("hpo", seconds), (method, seconds))
        if seconds == max(ratios[method]) > 6:
            for budget in (b for b in budgets if b != seconds):
                show_gap(ratios, ("hpo", budget), (method, seconds))


def plot(by_library: dict[str, pd.DataFrame], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6 * len(by_library), 3.6), layout="constrained")
    panels = figure.subplots(1, len(by_library), squeeze=False)[0]
    for axes, (library, ratios) in zip(panels, by_library.items(), strict=True):
        means = np.exp(ratios.groupby(level=0).mean().mean())
        for method in (method for method in LABELS if method in ratios):
            style = {"color": "black", "linewidth": 2.5} if method == "hpo" else {}
            axes.plot(means[method], marker="o", label=LABELS[method], **style)
        axes.set(title=LIBRARIES[library], xscale="log", xlabel="seconds on one core")
        axes.set_xticks(means["hpo"].index, map(str, means["hpo"].index))
        axes.minorticks_off()
    panels[0].set(ylabel="test loss / the untuned model's")
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=records.RESULTS / "time_to_loss.jsonl")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    by_library = {}
    for library, runs in records.frame(args.results).groupby("library", sort=False):
        print(f"\n{library}; median calibration:")
        print(runs.groupby(["method", "cores"])["calibration"].median().to_string(), end="\n\n")
        by_library[library] = log_ratios(runs)
        summarise(by_library[library])
    if args.plot:
        plot(by_library, args.plot)


if __name__ == "__main__":
    main()
