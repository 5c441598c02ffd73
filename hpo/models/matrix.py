"""Turn any table into a matrix of finite numbers, learning only from training rows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from hpo.data.columns import Column
from hpo.data.dataset import LARGE_CELLS
from hpo.data.encoder import ColumnEncoder
from hpo.data.frames import as_csr, check_width, is_category
from hpo.data.text import Lesson

SCALINGS = ("standard", "ranks", "none")
# Rarer categories, and those past the most frequent, are treated as one.
LEAST_COUNT, MOST_CATEGORIES = 5, 60
QUANTILES, SAMPLED_ROWS = 101, 20_000
# One wild value must not decide a distance or a linear prediction.
MOST_DEVIATIONS = 8
# Each step makes copies, so a large table is encoded this many cells at a time.
BLOCK_CELLS = 250_000


class MatrixEncoder:
    """Missing values take the median, and a column that had any gains one that marks them.

    "standard" and "ranks" give numbers unit variance and each category a column. "none" is for
    trees: numbers stay as they are, and categories are numbered in order of their mean target.

    A sparse matrix stays sparse, with 0 for missing values. "standard" divides each column by its
    largest value, and "ranks" takes logarithms.
    """

    def __init__(self, scaling: str) -> None:
        if scaling not in SCALINGS:
            raise ValueError(f"scaling must be one of {SCALINGS}; got {scaling!r}.")
        self.scaling = scaling

    def fit_transform(self, X: Any, lesson: Lesson, columns: Sequence[Column]) -> Any:
        self._sparse = _Sparse(self.scaling).fit(X) if sparse.issparse(X) else None
        if self._sparse is not None:
            return self._sparse.transform(X)
        self._columns = ColumnEncoder(columns)
        numbers, categories = self._split(self._columns.fit_transform(X, lesson))
        target = lesson.codes if lesson.classifies else np.ravel(lesson.y).astype(float)
        self._dtype = np.float32 if np.prod(np.shape(X)) >= LARGE_CELLS else np.float64
        step = max(BLOCK_CELLS // len(numbers), 1)
        blocks = (slice(start, start + step) for start in range(0, numbers.shape[1], step))
        self._numbers = [
            (block, _Numbers(self.scaling).fit(numbers.iloc[:, block].to_numpy(float)))
            for block in blocks
        ]
        self._levels = [_Levels(self.scaling).fit(codes, target) for codes in categories]
        return self._join(numbers, categories)

    def transform(self, X: Any) -> Any:
        if self._sparse is not None:
            return self._sparse.transform(X)
        return self._join(*self._split(self._columns.transform(X)))

    @property
    def keeps_columns(self) -> bool:
        """Whether the matrix has just the table's columns, in their order."""
        if self._sparse is not None:
            return True
        is_marked = any(part._marked.any() for _, part in self._numbers)
        return not (self._levels or is_marked or self._columns.moves_columns)

    def _split(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[np.ndarray]]:
        """The columns of numbers, and the others' codes, with 0 where missing or unseen."""
        has_categories = np.array([is_category(dtype) for dtype in frame.dtypes])
        codes = [
            column.array.codes.astype(int) + 1 for _, column in frame.loc[:, has_categories].items()
        ]
        return frame.loc[:, ~has_categories], codes

    def _join(self, numbers: pd.DataFrame, categories: list[np.ndarray]) -> np.ndarray:
        parts = [
            part.transform(numbers.iloc[:, block].to_numpy(float)).astype(self._dtype, copy=False)
            for block, part in self._numbers
        ]
        parts += [
            part.transform(codes) for part, codes in zip(self._levels, categories, strict=True)
        ]
        if not any(part.shape[1] for part in parts):
            # No estimator takes a matrix without columns, which is what rare categories leave.
            return np.zeros((len(numbers), 1))
        return np.concatenate(parts, axis=1, dtype=self._dtype)


class _Sparse:
    """Centring would fill the matrix. Unit variance would make much of the rarest columns."""

    def __init__(self, scaling: str) -> None:
        self._scaling = scaling

    def fit(self, X: Any) -> Self:
        largest = abs(self._values(X)).max(axis=0).toarray().ravel()
        self._sizes = np.where((largest > 0) & (self._scaling == "standard"), largest, 1.0)
        return self

    def _values(self, X: Any) -> sparse.csr_matrix:
        matrix = as_csr(X).astype(float)
        matrix.data = np.nan_to_num(matrix.data)
        if self._scaling == "ranks":
            matrix.data = np.sign(matrix.data) * np.log1p(np.abs(matrix.data))
        return matrix

    def transform(self, X: Any) -> sparse.csr_matrix:
        matrix = self._values(X)
        check_width(matrix, len(self._sizes))
        matrix.data /= self._sizes[matrix.indices]
        return matrix


class _Numbers:
    def __init__(self, scaling: str) -> None:
        self._scaling = scaling

    def fit(self, values: np.ndarray) -> Self:
        missing = np.isnan(values)
        self._marked = missing.any(axis=0) & ~missing.all(axis=0)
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
        missing, values = np.isnan(values[:, self._marked]), self._reshape(values)
        if self._scaling != "none":
            values = (values - self._mean) / self._deviation
            values = values.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return np.hstack([values, missing])


class _Levels:
    """One column's categories. Saved models name this class."""

    def __init__(self, scaling: str) -> None:
        self._numbered = scaling == "none"

    def fit(self, codes: np.ndarray, target: np.ndarray) -> Self:
        counts = np.bincount(codes)
        frequent = np.flatnonzero(counts >= min(LEAST_COUNT, len(codes) / 20))
        self._frequent = frequent[np.argsort(-counts[frequent], kind="stable")[:MOST_CATEGORIES]]
        # A rare category's mean would give away its own rows' targets.
        means = np.bincount(codes, target) / np.maximum(counts, 1)
        means = np.where(counts >= 2 * LEAST_COUNT, means, target.mean())
        self._order = np.unique(means, return_inverse=True)[1].astype(float)
        return self

    def transform(self, codes: np.ndarray) -> np.ndarray:
        return self._order[codes, None] if self._numbered else codes[:, None] == self._frequent
