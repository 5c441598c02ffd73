"""How many folds a time budget can afford, where the user has left that open."""

# Folds are given up until the work buys the first number of trials, or, once they would validate
# on too few rows, the second.
MANY_TRIALS, FEW_TRIALS = 8, 4
# To save less time than this is no reason for fewer folds.
LEAST_SECONDS = 0.5


def affordable(wanted: int, least: int, work: float, fit: float) -> int:
    """`work` is the seconds of all workers together, and `fit` those of the model as given."""
    fits = max(work, LEAST_SECONDS) / max(fit, 1e-9)
    return int(max(min(wanted, fits / MANY_TRIALS), min(least, fits / FEW_TRIALS), 1))


def cheap_fit(work: float, folds: int = 5) -> float:
    """The longest fit with which no fold is given up."""
    return max(work, LEAST_SECONDS) / (folds * MANY_TRIALS)
