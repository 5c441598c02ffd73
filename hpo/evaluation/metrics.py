"""Common metrics without scikit-learn's input checks, which cost more than a boosting round.

Each takes the truth (for classes, the column of the right probability), the predictions and the
weights. Precision follows scikit-learn's, so that the scores agree to rounding.
"""

from collections.abc import Callable

import numpy as np

Weights = np.ndarray | None
Metric = Callable[[np.ndarray, np.ndarray, Weights], float]


def _mean(values: np.ndarray, weights: Weights) -> float:
    return float(values.mean() if weights is None else np.average(values, weights=weights))


def neg_log_loss(truth: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    tiny = np.finfo(probabilities.dtype).eps
    right = probabilities[np.arange(len(truth)), truth].clip(tiny, 1 - tiny)
    return _mean(np.log(right), weights)


def accuracy(truth: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    return _mean(probabilities.argmax(axis=1) == truth, weights)


def roc_auc(truth: np.ndarray, probabilities: np.ndarray, weights: Weights) -> float:
    """The chance that a positive row outranks a negative one, with ties as half."""
    weights = np.ones(len(truth)) if weights is None else weights
    _, rank = np.unique(probabilities[:, 1], return_inverse=True)
    positive, negative = (
        np.bincount(rank, weights * truth),
        np.bincount(rank, weights * (1 - truth)),
    )
    return float(positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum()))


def _errors(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    arrays = (truth, predicted, weights)
    precision = np.result_type(*(a for a in arrays if a is not None and a.dtype.kind == "f"))
    return truth.astype(precision, copy=False) - predicted


def neg_squared_error(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    return -_mean(_errors(truth, predicted, weights) ** 2, weights)


def neg_root_squared_error(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    return -float(np.sqrt(np.average(_errors(truth, predicted, weights) ** 2, weights=weights)))


def neg_absolute_error(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    return -_mean(np.abs(_errors(truth, predicted, weights)), weights)


def r2(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    spread = _mean((truth - _mean(truth, weights)) ** 2, weights)
    return 1 + neg_squared_error(truth, predicted, weights) / spread


FOR_CLASSES: dict[str | None, Metric] = {
    None: accuracy,
    "accuracy": accuracy,
    "neg_log_loss": neg_log_loss,
}
FOR_TWO_CLASSES = FOR_CLASSES | {"roc_auc": roc_auc}
FOR_NUMBERS: dict[str | None, Metric] = {
    None: r2,
    "r2": r2,
    "neg_mean_squared_error": neg_squared_error,
    "neg_root_mean_squared_error": neg_root_squared_error,
    "neg_mean_absolute_error": neg_absolute_error,
}
