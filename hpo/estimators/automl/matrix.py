"""Turn any table into a matrix of finite numbers, learning only from training rows."""

from typing import Any, Self

import numpy as np

from hpo.boosting.columns import ColumnEncoder

SCALINGS = ("standard", "ranks", "none")
# Rarer levels, and those past the most frequent, are treated as one.
LEAST_COUNT, MOST_LEVELS = 5, 60
QUANTILES, SAMPLED_ROWS = 101, 20_000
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
        numbers, levels = self._split(X)
        self._numbers = _Numbers(self.scaling).fit(numbers)
        self._levels = [_Levels(self.scaling).fit(codes, target) for codes in levels]
        return self._join(numbers, levels)

    def transform(self, X: Any) -> np.ndarray:
        return self._join(*self._split(X))

    def _split(self, X: Any) -> tuple[np.ndarray, list[np.ndarray]]:
        """The columns of numbers, and the others' codes, with 0 for a missing or unseen level."""
        frame = self._columns.transform(X)
        has_levels = np.array([levels is not None for levels in self._columns.levels])
        codes = [
            column.array.codes.astype(int) + 1 for _, column in frame.loc[:, has_levels].items()
        ]
        return frame.loc[:, ~has_levels].to_numpy(float), codes

    def _join(self, numbers: np.ndarray, levels: list[np.ndarray]) -> np.ndarray:
        coded = [part.transform(codes) for part, codes in zip(self._levels, levels, strict=True)]
        matrix = np.column_stack([self._numbers.transform(numbers), *coded])
        # No estimator takes a matrix without columns, which is what identifiers alone leave.
        return matrix if matrix.shape[1] else np.zeros((len(matrix), 1))


class _Numbers:
    def __init__(self, scaling: str) -> None:
        self._scaling = scaling

    def fit(self, values: np.ndarray) -> Self:
        gaps = np.isnan(values)
        self._marked = gaps.any(axis=0) & ~gaps.all(axis=0)
        sample = np.sort(values[:: len(values) // SAMPLED_ROWS + 1], axis=0)
        last = np.maximum((~np.isnan(sample)).sum(axis=0) - 1, 0)
        places = np.linspace(0, last, QUANTILES).astype(int)
        self._quantiles = np.nan_to_num(np.take_along_axis(sample, places, axis=0))
        reshaped = self._reshape(values)
        self._mean = reshaped.mean(axis=0)
        self._deviation = np.where(np.ptp(reshaped, axis=0) > 0, reshaped.std(axis=0), np.inf)
        return self

    def _reshape(self, values: np.ndarray) -> np.ndarray:
        values = np.where(np.isnan(values), self._quantiles[QUANTILES // 2], values)
        if self._scaling == "ranks":
            for column, knots in zip(values.T, self._quantiles.T, strict=True):
                # Equal values share their mean rank.
                ranks = knots.searchsorted(knots) + knots.searchsorted(knots, "right")
                column[:] = np.interp(column, knots, ranks)
        # Trees work in single precision.
        return values.clip(-1e38, 1e38)

    def transform(self, values: np.ndarray) -> np.ndarray:
        gaps, values = np.isnan(values[:, self._marked]), self._reshape(values)
        if self._scaling != "none":
            values = (values - self._mean) / self._deviation
            values = values.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return np.hstack([values, gaps])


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
