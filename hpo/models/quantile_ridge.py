"""A linear model of a quantile."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

STEPS = 30
# Smaller errors, as a share of the target's spread, weigh no more than this one.
LEAST_ERROR = 1e-3


class QuantileRidge(RegressorMixin, BaseEstimator):
    """Lowers the pinball loss by reweighted least squares (Hunter and Lange, 2000).

    scikit-learn's QuantileRegressor solves a linear program, whose time grows with the square of
    the rows. `alpha` is as in Ridge, and as there it does not depend on the target's unit.
    """

    def __init__(self, quantile: float = 0.5, alpha: float = 1.0) -> None:
        self.quantile = quantile
        self.alpha = alpha

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = np.asarray(y, dtype=float)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        aims, shares, least = y, 1.0, LEAST_ERROR * y.std() or 1.0
        for _ in range(STEPS):
            self.coef_ = Ridge(self.alpha).fit(X, aims, weights * shares).coef_
            errors = y - X @ self.coef_
            self.intercept_ = quantile_of(errors, self.quantile, weights)
            sizes = np.maximum(np.abs(errors - self.intercept_), least)
            aims, shares = y + (2 * self.quantile - 1) * sizes, sizes.mean() / sizes
        return self

    def predict(self, X: Any) -> np.ndarray:
        return X @ self.coef_ + self.intercept_


def quantile_of(values: np.ndarray, quantile: float, weights: np.ndarray) -> float:
    order = np.argsort(values)
    totals = weights[order].cumsum()
    return float(values[order[totals.searchsorted(quantile * totals[-1])]])
