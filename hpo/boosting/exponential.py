"""AdaBoost's loss, exp(-s f), for the libraries that lack it.

s is -1 or +1 and f is half the log-odds. A regressor is fitted to the labels 0 and 1 with this
objective, so that no library applies a link of its own, and f is its output plus `offset`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo.boosting.stages import Prediction

# Keeps sums of the loss within single precision.
LARGEST_EXPONENT = 50.0


# Not frozen, since CatBoost marks the objectives that it has seen.
@dataclass
class Exponential:
    offset: float

    def __call__(
        self, y: np.ndarray, output: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gradient and Hessian, for XGBoost and LightGBM."""
        losses = self._losses(y, output)
        hessian = losses if sample_weight is None else losses * sample_weight
        return (1 - 2 * y) * hessian, hessian

    def calc_ders_range(self, output: Any, y: Any, weights: Any) -> list[list[float]]:
        """The same for CatBoost, which maximises."""
        weights = None if weights is None else np.asarray(weights)
        return (-np.column_stack(self(np.asarray(y), np.asarray(output), weights))).tolist()

    def score(self, y: np.ndarray, predicted: Prediction, weights: np.ndarray | None) -> float:
        """The negative mean loss. scikit-learn has this loss itself, and gives f as margins."""
        output = predicted.values if predicted.margins is None else predicted.margins
        return -float(np.average(self._losses(y, output), weights=weights))

    def _losses(self, y: np.ndarray, output: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum((1 - 2 * y) * (output + self.offset), LARGEST_EXPONENT))
