"""The classic spam study with boosted stumps, beside the figures of R's gbm.

python -m experiments.spam_study spam.csv --plot experiments/results/spam_study.png

The file is the `spam` table of the R package kernlab: 57 columns and the class in `type`.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score, roc_curve

import hpo
from experiments import records

TRAINING_ROWS = 3000
RATES = {"exponential": 0.01, "log_loss": 0.05}
GBM_ROUNDS = {"exponential": 1575, "log_loss": 1163}
GBM_INFLUENCE = {"charDollar": 19, "charExclamation": 16, "remove": 14}
RESULTS = records.RESULTS / "spam_study.jsonl"
# Points kept of each curve, for the plot.
CURVE_STEP = 20
FALSE_POSITIVE_RATES = np.linspace(0, 0.2, 81)


def run(table: pd.DataFrame, library: str, loss: str, seed: int) -> dict[str, Any]:
    table = table.sample(frac=1, random_state=seed)
    X, y = table.drop(columns="type"), table["type"] == "spam"
    model = hpo.BoostingClassifier(
        loss=loss,
        learning_rate=RATES[loss],
        n_estimators=3000,
        max_depth=1,
        subsample=0.5,
        min_samples_leaf=10,
        cv=5,
        library=library,
        random_state=seed,
    ).fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
    X, y, curve = X[TRAINING_ROWS:], y[TRAINING_ROWS:], model.cv_curve_
    odds = model.decision_function(X)
    return {
        "rounds": model.best_iteration_,
        "within_1_percent": int((curve <= 1.01 * curve.min()).idxmax()),
        "cv_loss": round(curve.min(), 4),
        "test_error": round(1 - model.score(X, y), 4),
        "test_auc": round(roc_auc_score(y, odds), 4),
        "curve": curve.iloc[CURVE_STEP - 1 :: CURVE_STEP].round(4).tolist(),
        "roc": np.interp(FALSE_POSITIVE_RATES, *roc_curve(y, odds)[:2]).round(3).tolist(),
        "influence": model.relative_influence_.round(1).to_dict(),
    }


def influence(runs: pd.DataFrame) -> pd.DataFrame:
    """The ten columns with the most influence on average, by library and loss."""
    shares = pd.DataFrame(runs["influence"].tolist(), runs.index)
    table = shares.groupby([runs["library"], runs["loss"]], sort=False).mean().T
    return table.loc[table.mean(axis=1).nlargest(10).index]


def plot(runs: pd.DataFrame, path: Path) -> None:
    figure = Figure((10, 7), layout="constrained")
    axes = figure.subplot_mosaic([list(RATES), ["roc", "influence"]])
    colours = {library: f"C{index}" for index, library in enumerate(runs["library"].unique())}
    for one in runs.itertuples():
        colour, rounds = colours[one.library], CURVE_STEP * np.arange(1, len(one.curve) + 1)
        axes[one.loss].plot(rounds, one.curve, color=colour, label=one.library)
        axes[one.loss].plot(one.rounds, one.cv_loss, "o", color=colour)
        style = {"linestyle": "-" if one.loss == "log_loss" else "--", "color": colour}
        axes["roc"].plot(FALSE_POSITIVE_RATES, one.roc, label=f"{one.library}, {one.loss}", **style)
    for loss, rate in RATES.items():
        axes[loss].axvline(GBM_ROUNDS[loss], color="grey", linestyle=":", label="gbm's choice")
        lowest = runs.loc[runs["loss"] == loss, "cv_loss"].min()
        axes[loss].set(title=f"{loss}, shrinkage {rate}", ylim=(0.9 * lowest, 1.8 * lowest))
        axes[loss].set(xlabel="Rounds (dot: chosen)", ylabel="Cross-validated loss")
        axes[loss].legend()
    axes["roc"].set(title="ROC on the test rows", ylim=(0.7, 1))
    axes["roc"].set(xlabel="False positive rate", ylabel="True positive rate")
    axes["roc"].legend()
    shares = influence(runs).xs("exponential", axis=1, level="loss")
    shares.assign(gbm=pd.Series(GBM_INFLUENCE))[::-1].plot.barh(
        ax=axes["influence"], width=0.8, color=colours | {"gbm": "grey"}
    )
    axes["influence"].set(title="Relative influence, exponential", xlabel="Per cent")
    axes["influence"].legend(title=None)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--libraries", nargs="+", default=["xgboost", "gradient_boosting"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--plot", type=Path, help="where to draw the runs with seed 0")
    options = parser.parse_args()
    table = pd.read_csv(options.data)
    for library, loss, seed in product(options.libraries, RATES, range(options.seeds)):
        key = {"library": library, "loss": loss, "seed": seed}
        records.once(options.results, key, partial(run, table, **key))
    runs = records.frame(options.results)
    summary = runs.drop(columns=["curve", "roc", "influence"])
    print(summary.assign(gbm_rounds=runs["loss"].map(GBM_ROUNDS)).to_string(index=False))
    first = runs[runs["seed"] == 0]
    shares = influence(first)
    shares["gbm", ""] = pd.Series(GBM_INFLUENCE)
    print(shares.to_string(na_rep=""))
    if options.plot:
        plot(first, options.plot)


if __name__ == "__main__":
    main()
