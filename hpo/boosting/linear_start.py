"""A linear model whose margins a booster starts from, and goes on to correct.

Trees spend most of their rounds on imitating smooth trends, and still leave steps in them.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from hpo.data.derived import Training

PENALTY = 20.0
# A number with more values than this may change its slope at each of its quartiles.
FEWEST_BENDING = 8
# One wild value must not decide a prediction.
MOST_DEVIATIONS = 8
# It learns from about so many cells, and predicts so many at a time.
CELLS, FEWEST_ROWS = 300_000, 3000


class LinearStart:
    """Ridge or logistic regression, on standardised numbers and a column for each category."""

    def __init__(self, training: Training, added: np.ndarray) -> None:
        from sklearn.linear_model import LogisticRegression, Ridge

        width = training.matrix.shape[1] + added.shape[1]
        self._block = max(CELLS // width, FEWEST_ROWS)
        sample = training.sample(self._block, added)
        self._categories = list(sample.categories)
        self._numbers = [column for column in range(width) if column not in self._categories]
        self._measure(sample)
        lesson = sample.lesson
        model = LogisticRegression(tol=1e-3, max_iter=60) if lesson.classifies else Ridge()
        target = lesson.codes if lesson.classifies else np.asarray(lesson.y, float)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # Lighter rows are a heavier penalty, whose own name depends on the release.
            model.fit(self._design(sample.matrix), target, lesson.relative_weights() / PENALTY)
        slopes = np.atleast_2d(model.coef_).T
        self._slopes, self._effects = np.split(slopes, [len(slopes) - self._levels.sum()])
        self._intercept = model.intercept_

    def margins(self, matrix: np.ndarray, added: np.ndarray) -> np.ndarray:
        """One a row, or one for each of more than two classes."""
        margins = np.empty((len(matrix), self._slopes.shape[1]))
        for rows in gen_batches(len(matrix), self._block) if len(matrix) else ():
            block = np.hstack([matrix[rows], added[rows]])
            effects = self._effects[self._codes(block)].sum(axis=1)
            margins[rows] = self._bent(block) @ self._slopes + effects + self._intercept
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def _measure(self, sample: Training) -> None:
        numbers = sample.matrix[:, self._numbers].astype(float)
        numbers[:, np.isnan(numbers).all(axis=0)] = 0
        self._means, spreads = np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)
        self._spreads = np.where(spreads > 1e-9 * np.abs(self._means), spreads, np.inf)
        ordered = np.sort(self._standardised(sample.matrix), axis=0)
        self._bending = (np.diff(ordered, axis=0) > 0).sum(axis=0) >= FEWEST_BENDING
        self._knots = ordered[np.arange(1, 4) * len(ordered) // 4][:, self._bending]
        codes = np.nan_to_num(sample.matrix[:, self._categories])
        self._levels = codes.max(axis=0).astype(int) + 2

    def _standardised(self, matrix: np.ndarray) -> np.ndarray:
        deviations = (matrix[:, self._numbers] - self._means) / self._spreads
        return np.where(np.isnan(deviations), 0, deviations.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS))

    def _bent(self, matrix: np.ndarray) -> np.ndarray:
        numbers = self._standardised(matrix)
        hinges = ((numbers[:, self._bending] - knots).clip(0) for knots in self._knots)
        return np.hstack([numbers, *hinges])

    def _codes(self, matrix: np.ndarray) -> np.ndarray:
        """Numbered on from one column to the next. Each one's last is for what is missing."""
        codes = np.fmin(matrix[:, self._categories], self._levels - 1).astype(int)
        return codes + np.cumsum(self._levels) - self._levels

    def _design(self, matrix: np.ndarray) -> Any:
        codes, numbers = self._codes(matrix), self._bent(matrix)
        rows = np.arange(len(codes) + 1) * codes.shape[1]
        shape = len(codes), self._levels.sum()
        marks = sparse.csr_matrix((np.ones(codes.size), codes.ravel(), rows), shape)
        if marks.shape[1] > max(numbers.shape[1], 200):
            return sparse.hstack([numbers, marks], format="csr")
        return np.hstack([numbers, marks.toarray()])
