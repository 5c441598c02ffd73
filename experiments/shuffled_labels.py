"""How often do the intervals of `hpo tune` cover chance when there is nothing to learn?

python -m experiments.shuffled_labels [--model linear] [--n-trials 10] [--seeds 20]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import entropy
from sklearn.datasets import load_breast_cancer

from experiments.command_line import tune


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="linear")
    parser.add_argument("--n-trials", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    shares = y.value_counts(normalize=True)
    chance = {"log loss": entropy(shares), "AUC": 0.5, "accuracy": shares.max()}
    tally: Counter[str] = Counter()
    for seed in range(arguments.seeds):
        options = ("--model", arguments.model, "--n-trials", arguments.n_trials, "--seed", seed)
        with tempfile.TemporaryDirectory() as name:
            data = Path(name) / "shuffled.csv"
            X.assign(label=np.random.default_rng(seed).permutation(y)).to_csv(data, index=False)
            result = tune(data, "label", Path(name), *options, "--n-jobs", 1)["result"]
        for metric, level in chance.items():
            found = result["held_back"][metric]["tuned"]
            # A model that predicts a constant has an AUC of exactly 0.5, and no interval.
            low, high = (found["value"] if found[e] is None else found[e] for e in ("low", "high"))
            tally[f"the interval of {metric} covers chance"] += low <= level <= high
        tally["the model is said to beat guessing"] += result["gain_over"]["baseline"]["is_clear"]
    for claim, seeds in tally.items():
        print(f"{seeds} of {arguments.seeds}: {claim}")


if __name__ == "__main__":
    main()
