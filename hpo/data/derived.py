"""Columns that trees would need many splits to imitate, found on training rows alone.

All of it works on a matrix in single precision, as the boosters do. A category is its code there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import joblib
import numpy as np

from hpo.data.blocks import inner_folds
from hpo.data.text import Lesson

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
# So many numbers are combined, beside so many other columns, and so many results are kept.
COMBINED, RIVALS, KEPT = 8, 20, 8
# So many categories are encoded alone, and so many of them in pairs, for so many classes.
ENCODED, PAIRED, MOST_MEANS = 8, 4, 3
# A number with no more values than this may be a code.
FEW_VALUES = 30
# A category's mean is drawn to the overall mean as if by so many rows.
SMOOTHING = 10
RANKED_ROWS = 4000


@dataclass(frozen=True)
class Training:
    """Training rows, and the positions of their categories. The lesson holds arrays of numbers."""

    matrix: np.ndarray
    categories: Sequence[int]
    lesson: Lesson

    def sample(self, count: int, *added: np.ndarray) -> "Training":
        """So many of the rows that have weight, and one of each class, with `added` columns."""
        lesson, weights = self.lesson, self.lesson.relative_weights()
        rows = np.random.default_rng(0).permutation(np.flatnonzero(weights > 0))[:count]
        firsts = np.unique(lesson.y, return_index=True)[1] if lesson.classifies else rows
        rows = np.union1d(rows, firsts)
        lesson = Lesson(lesson.y[rows], lesson.classifies, weights[rows])
        matrix = np.hstack([part[rows] for part in (self.matrix, *added)])
        return Training(matrix, self.categories, lesson)

    def digest(self) -> str:
        return str(joblib.hash(self))

    def distinct(self, column: int) -> int:
        return len(np.unique(self.matrix[:, column]))


def leading_columns(training: Training) -> list[int]:
    """Those that a quick booster splits on, the most useful first."""
    sample = training.sample(RANKED_ROWS)
    return _by_gain(sample.matrix, sample.lesson, rounds=15, share=0.7)


def _by_gain(matrix: np.ndarray, lesson: Lesson, rounds: int, share: float) -> list[int]:
    import xgboost

    targets = lesson.targets()
    params = {"max_depth": 4, "min_child_weight": 10, "lambda": 5, "colsample_bytree": share}
    coarse = {"max_bin": 32, "nthread": 1}
    rows = xgboost.QuantileDMatrix(matrix, targets, weight=lesson.weights, **coarse)
    # A round grows a tree for each target.
    model = xgboost.train(params | coarse, rows, max(rounds // targets.shape[1], 4))
    gains = model.get_score(importance_type="total_gain")
    return [int(name[1:]) for name in sorted(gains, key=gains.__getitem__, reverse=True)]


class Arithmetic:
    """The sums, differences, products and ratios that a quick booster prefers to their parts.

    Attributes:
        sources: For each new column, the two that it is made of.
    """

    def fit_transform(self, training: Training, leading: Sequence[int]) -> np.ndarray:
        sample = training.sample(RANKED_ROWS)
        numbers = [c for c in leading if c not in sample.categories and sample.distinct(c) > 2]
        pairs = combinations(numbers[:COMBINED], 2)
        self._formulas = [(sign, a, b) for a, b in pairs for sign in OPERATIONS]
        if self._formulas:
            matrix = np.hstack([self.transform(sample.matrix), sample.matrix[:, leading[:RIVALS]]])
            best = _by_gain(matrix, sample.lesson, rounds=25, share=0.4)
            self._formulas = [self._formulas[c] for c in best if c < len(self._formulas)][:KEPT]
        self.sources = [(a, b) for _, a, b in self._formulas]
        return self.transform(training.matrix)

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        columns = np.empty((len(matrix), len(self._formulas)), np.float32, order="F")
        with np.errstate(all="ignore"):
            for column, (sign, a, b) in zip(columns.T, self._formulas, strict=True):
                OPERATIONS[sign](matrix[:, a], matrix[:, b], out=column)
        columns[np.isinf(columns)] = np.nan
        return columns

    def names(self, features: Sequence[str]) -> list[str]:
        return [f"{features[a]} {sign} {features[b]}" for sign, a, b in self._formulas]


class Statistics:
    """The count and the mean target of each row's category, and of its pair of categories.

    A training row's mean comes from other rows, so a booster sees it as weak as it will be.

    Attributes:
        sources: For each new column, the two that it is made of, or the one twice.
    """

    def fit_transform(self, training: Training, leading: Sequence[int]) -> np.ndarray:
        sample = training.sample(RANKED_ROWS)
        coded = [c for c in leading if c in sample.categories or sample.distinct(c) <= FEW_VALUES]
        alone = [(c, c) for c in coded[:ENCODED] if sample.distinct(c) > 4]
        self._pairs = [*alone, *combinations(coded[:PAIRED], 2)]
        weights = training.lesson.relative_weights()
        targets = training.lesson.targets()[:, :MOST_MEANS]
        targets = targets - np.average(targets, axis=0, weights=weights)
        amounts = np.column_stack([weights, weights[:, None] * targets])
        self._width, self._tables = amounts.shape[1], []
        self.sources = [pair for pair in self._pairs for _ in range(self._width)]
        folds, parts = inner_folds(len(weights)), [np.empty((len(weights), 0), np.float32)]
        for pair in self._pairs:
            known, codes = np.unique(_keys(training.matrix, pair), return_inverse=True)
            sums = np.zeros((folds.max() + 1, len(known), self._width))
            np.add.at(sums, (folds, codes), amounts)
            totals = sums.sum(axis=0)
            table = _summaries(totals, totals)
            self._tables.append((known, np.vstack([table, np.eye(1, self._width)])))
            parts.append(_summaries(totals[codes], totals[codes] - sums[folds, codes]))
        return np.hstack(parts)

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        parts = [np.empty((len(matrix), 0))]
        for pair, (known, table) in zip(self._pairs, self._tables, strict=True):
            keys = _keys(matrix, pair)
            places = known.searchsorted(keys).clip(max=len(known) - 1)
            # The last row is for what is new: as common as a single row, and of an average target.
            parts.append(table[np.where(known[places] == keys, places, -1)])
        return np.hstack(parts, dtype=np.float32)

    def names(self, features: Sequence[str]) -> list[str]:
        keys = (" and ".join(features[c] for c in dict.fromkeys(pair)) for pair in self._pairs)
        kinds = ["count", *["mean target"] * (self._width - 1)]
        return [f"{kind} by {key}" for key in keys for kind in kinds]


def _keys(matrix: np.ndarray, pair: tuple[int, int]) -> np.ndarray:
    """One integer for each row's two values. Adding zero makes -0.0 the same as 0.0."""
    values = np.nan_to_num(matrix[:, pair] + np.float32(0), nan=float(np.finfo(np.float32).max))
    return np.ascontiguousarray(values).view(np.int64).ravel()


def _summaries(counted: np.ndarray, averaged: np.ndarray) -> np.ndarray:
    """Each has a column of weights, and then the weighted sums of the targets."""
    means = averaged[:, 1:] / (averaged[:, :1] + SMOOTHING)
    return np.hstack([counted[:, :1].clip(1), means], dtype=np.float32)
