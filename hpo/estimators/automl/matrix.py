"""Turn any table into a matrix of finite numbers, learning only from training rows."""

from typing import Any, Self

import numpy as np
import pandas as pd

from hpo.boosting.columns import ColumnEncoder

SCALINGS = ("standard", "ranks", "none")
# Rarer levels, and those past the most frequent, are treated as one.
LEAST_COUNT, MOST_LEVELS = 5, 60
QUANTILES = 100
# One wild value must not decide a distance or a linear prediction.
MOST_DEVIATIONS = 8


class MatrixEncoder:
    """Gaps take the median, and a column that had gaps gains one that marks them.

    "standard" and "ranks" give numbers unit variance and each level a column. "none" is for
    trees: numbers stay as they are, and levels are numbered in order of their mean target.
    """

    def __init__(self, scaling: str) -> None:
        if scaling not in SCALINGS:
            raise ValueError(f"scaling must be one of {SCALINGS}; got {scaling!r}.")
        self.scaling = scaling

    def fit_transform(self, X: Any, target: np.ndarray) -> np.ndarray:
        self._columns = ColumnEncoder().fit(X)
        columns = self._split(X)
        self._parts = [
            (_Levels if column.dtype.kind == "i" else _Numbers)(self.scaling).fit(column, target)
            for column in columns
        ]
        return self._join(columns)

    def transform(self, X: Any) -> np.ndarray:
        return self._join(self._split(X))

    def _split(self, X: Any) -> list[np.ndarray]:
        """Floats for numbers, and integers for levels, with 0 for a missing or unseen one."""
        return [
            column.array.codes.astype(int) + 1
            if isinstance(column.dtype, pd.CategoricalDtype)
            else column.to_numpy(float)
            for _, column in self._columns.transform(X).items()
        ]

    def _join(self, columns: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self._parts, columns, strict=True)
        return np.column_stack([part.transform(column) for part, column in pairs])


class _Numbers:
    def __init__(self, scaling: str) -> None:
        self._scaling = scaling

    def fit(self, values: np.ndarray, target: np.ndarray) -> Self:
        known = np.sort(values[np.isfinite(values)])
        self._marks_gaps = 0 < len(known) < len(values)
        known = known if len(known) else np.zeros(1)
        self._median = known[len(known) // 2]
        self._knots = np.unique(known[np.linspace(0, len(known) - 1, QUANTILES).astype(int)])
        self._ranks = known.searchsorted(self._knots) + known.searchsorted(self._knots, "right")
        reshaped = self._reshape(known)
        self._mean, self._deviation = reshaped.mean(), reshaped.std()
        if len(self._knots) == 1:
            self._deviation = np.inf
        return self

    def _reshape(self, values: np.ndarray) -> np.ndarray:
        if self._scaling == "ranks":
            return np.interp(values, self._knots, self._ranks)
        # Trees work in single precision.
        return values.clip(-1e38, 1e38)

    def transform(self, values: np.ndarray) -> np.ndarray:
        gaps = ~np.isfinite(values)
        values = self._reshape(np.where(gaps, self._median, values))
        if self._scaling != "none":
            values = ((values - self._mean) / self._deviation).clip(
                -MOST_DEVIATIONS, MOST_DEVIATIONS
            )
        return np.column_stack([values, gaps]) if self._marks_gaps else values


class _Levels:
    def __init__(self, scaling: str) -> None:
        self._numbered = scaling == "none"

    def fit(self, codes: np.ndarray, target: np.ndarray) -> Self:
        counts = np.bincount(codes)
        frequent = np.flatnonzero(counts >= min(LEAST_COUNT, len(codes) / 20))
        self._frequent = frequent[np.argsort(-counts[frequent], kind="stable")[:MOST_LEVELS]]
        # A rare level's mean would give away its own rows' targets.
        means = np.bincount(codes, target) / np.maximum(counts, 1)
        means = np.where(counts >= 2 * LEAST_COUNT, means, target.mean())
        self._order = np.unique(means, return_inverse=True)[1].astype(float)
        return self

    def transform(self, codes: np.ndarray) -> np.ndarray:
        return self._order[codes] if self._numbered else 1.0 * (codes[:, None] == self._frequent)
