"""Common metrics without scikit-learn's input checks, which cost more than a boosting round.

Each takes the truth (for classes, the column of the right probability), the prediction and the
weights. Precision follows scikit-learn's, so that the scores agree to rounding.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.metrics import mean_absolute_error

from hpo.boosting.stages import Prediction

Weights = np.ndarray | None
Metric = Callable[[np.ndarray, Prediction, Weights], float]


def _mean(values: np.ndarray, weights: Weights) -> float:
    return float(values.mean() if weights is None else np.average(values, weights=weights))


def neg_log_loss(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    """A class that training lacked, at position -1, has probability 0."""
    tiny = np.finfo(predicted.values.dtype).eps
    right = predicted.values[np.arange(len(truth)), truth] * (truth >= 0)
    return _mean(np.log(right.clip(tiny, 1 - tiny)), weights)


def accuracy(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    return _mean(predicted.choices == truth, weights)


def _confusion(truth: np.ndarray, predicted: Prediction, weights: Weights) -> np.ndarray:
    """A row for each true class."""
    classes = predicted.values.shape[1]
    cells = np.bincount(truth * classes + predicted.choices, weights, classes**2)
    return cells.reshape(classes, classes)


def balanced_accuracy(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    table = _confusion(truth, predicted, weights)
    return float(np.mean(table.diagonal() / table.sum(axis=1)))


def _f1_by_class(truth: np.ndarray, predicted: Prediction, weights: Weights) -> np.ndarray:
    table = _confusion(truth, predicted, weights)
    return 2 * table.diagonal() / (table.sum(axis=0) + table.sum(axis=1))


def f1(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    return float(_f1_by_class(truth, predicted, weights)[1])


def f1_macro(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    return float(_f1_by_class(truth, predicted, weights).mean())


def _by_rank(
    is_positive: np.ndarray, scores: np.ndarray, weights: Weights
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of positive and of negative rows at each distinct score, lowest first."""
    weights = np.ones(len(scores)) if weights is None else weights
    _, rank = np.unique(scores, return_inverse=True)
    return np.bincount(rank, weights * is_positive), np.bincount(rank, weights * ~is_positive)


def _ranking(predicted: Prediction) -> np.ndarray:
    """scikit-learn's ranking scorers prefer `decision_function`."""
    return predicted.values[:, 1] if predicted.margins is None else predicted.margins


def _area(positive: np.ndarray, negative: np.ndarray) -> float:
    """The chance that a positive row outranks a negative one, with ties as half."""
    return float(positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum()))


def roc_auc(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    return _area(*_by_rank(truth == 1, _ranking(predicted), weights))


def roc_auc_ovr(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    columns = enumerate(predicted.values.T)
    return float(np.mean([_area(*_by_rank(truth == k, scores, weights)) for k, scores in columns]))


def average_precision(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    positive, negative = _by_rank(truth == 1, -_ranking(predicted), weights)
    found = positive > 0
    precision = positive.cumsum()[found] / (positive + negative).cumsum()[found]
    return float(positive[found] @ precision / positive.sum())


@cache
def _widens() -> bool:
    """scikit-learn 1.9 works in the widest precision given, and 1.10 in that of the predictions."""
    return bool(mean_absolute_error(np.array([1 + 1e-12]), np.ones(1, np.float32)))


def _errors(truth: np.ndarray, predicted: Prediction, weights: Weights) -> np.ndarray:
    arrays = (truth, predicted.values, weights) if _widens() else (predicted.values,)
    precision = np.result_type(*(a for a in arrays if a is not None and a.dtype.kind == "f"))
    return truth.astype(precision, copy=False) - predicted.values


def neg_squared_error(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    return -_mean(_errors(truth, predicted, weights) ** 2, weights)


def neg_root_squared_error(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    return -float(np.sqrt(np.average(_errors(truth, predicted, weights) ** 2, weights=weights)))


def neg_absolute_error(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    return -_mean(np.abs(_errors(truth, predicted, weights)), weights)


def neg_pinball_loss(
    quantile: float, truth: np.ndarray, predicted: Prediction, weights: Weights
) -> float:
    errors = _errors(truth, predicted, weights)
    return -_mean(errors * (quantile - (errors < 0)), weights)


def r2(truth: np.ndarray, predicted: Prediction, weights: Weights) -> float:
    spread = _mean((truth - _mean(truth, weights)) ** 2, weights)
    return 1 + neg_squared_error(truth, predicted, weights) / spread


FOR_CLASSES: dict[str | None, Metric] = {
    None: accuracy,
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "f1_macro": f1_macro,
    "neg_log_loss": neg_log_loss,
}
FOR_MANY_CLASSES = FOR_CLASSES | {"roc_auc_ovr": roc_auc_ovr}
FOR_TWO_CLASSES = FOR_CLASSES | {"roc_auc": roc_auc}
# These take the label 1 for the positive class.
FOR_ZERO_AND_ONE = FOR_TWO_CLASSES | {"f1": f1, "average_precision": average_precision}
FOR_NUMBERS: dict[str | None, Metric] = {
    None: r2,
    "r2": r2,
    "neg_mean_squared_error": neg_squared_error,
    "neg_root_mean_squared_error": neg_root_squared_error,
    "neg_mean_absolute_error": neg_absolute_error,
}
