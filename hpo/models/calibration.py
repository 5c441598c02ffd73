"""Make a classifier's probabilities as sure as its validation rows warrant.

Forests and neighbours give shares of votes, and an SVM gives only margins. With `shares` the
classes' shares of the training rows, a calibration (sharpness, floor) makes the probabilities
proportional to shares * (probabilities / shares + floor) ** sharpness.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

Calibration = tuple[float, float]
FLOORS = (0.001, 0.01, 0.1, 1.0)
NEWTON_STEPS, MOST_SHARPNESS, MOST_ROWS = 4, 6.0, 10_000


def calibrate(probabilities: np.ndarray, shares: np.ndarray, how: Calibration | None) -> np.ndarray:
    if how is None:
        return probabilities
    sharpness, floor = how
    return softmax(np.log(shares) + sharpness * np.log(probabilities / shares + floor), axis=1)


def choose_calibration(
    folds: Sequence[tuple[np.ndarray, np.ndarray]], truth: np.ndarray, weights: np.ndarray
) -> Calibration:
    """The one with the least log loss on these (probabilities, shares), which cover all classes."""
    step = len(truth) // MOST_ROWS + 1
    # A row for each class, since NumPy is slow to sum along a short last axis.
    ratios = np.vstack([found / shares for found, shares in folds])[::step].T.copy()
    base = np.vstack([np.tile(np.log(s), (len(found), 1)) for found, s in folds])[::step].T.copy()
    truth, weights = truth[::step], weights[::step]
    fitted = [(*_fit(base, np.log(ratios + floor), truth, weights), floor) for floor in FLOORS]
    _, sharpness, floor = min(fitted)
    return round(sharpness, 3), floor


def _fit(
    base: np.ndarray, evidence: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    right, sharpness = (truth, np.arange(len(truth))), 1.0
    for _ in range(NEWTON_STEPS):
        probabilities = softmax(base + sharpness * evidence, axis=0)
        expected = (probabilities * evidence).sum(axis=0)
        curvature = weights @ (probabilities * (evidence - expected) ** 2).sum(axis=0)
        moved = sharpness - weights @ (expected - evidence[right]) / (curvature + 1e-9)
        sharpness = float(np.clip(moved, sharpness / 2, min(2 * sharpness, MOST_SHARPNESS)))
    logits = base + sharpness * evidence
    return float(weights @ (logsumexp(logits, axis=0) - logits[right])), sharpness


def probabilities_from_margins(margins: Any, classes: int) -> np.ndarray:
    """Couple an SVC's one-against-one margins (Price, Knerr, Personnaz and Dreyfus, 1994)."""
    # With two classes, scikit-learn turns the sign round.
    margins = -margins[:, None] if classes == 2 else margins
    odds_against = np.zeros((len(margins), classes, classes))
    first, second = np.triu_indices(classes, 1)
    odds_against[:, first, second] = np.exp(-2 * margins.clip(-15, 15))
    odds_against[:, second, first] = 1 / odds_against[:, first, second]
    probabilities = 1 / (1 + odds_against.sum(axis=2))
    return probabilities / probabilities.sum(axis=1, keepdims=True)
