"""Many small tasks from a few tables: other sizes, other targets and more columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import datasets
from experiments.datasets import Table

SIZES, SIZE_SHARES = (150, 300, 500, 900, 1600, 3500), (0.1, 0.17, 0.3, 0.23, 0.12, 0.08)
VALIDATION_ROWS, MOST_CLASSES, LEAST_IN_CLASS = 1500, 12, 25


@dataclass(frozen=True)
class Task:
    """A regression's target is standardised, so that parameters in its units mean the same."""

    name: str
    train: Table
    valid: Table

    @property
    def classes(self) -> int:
        return len(np.unique(self.train.y)) if self.train.classifies else 0

    @property
    def shape(self) -> dict[str, int]:
        X = self.train.X
        counts, is_text = X.nunique().to_numpy(), (X.dtypes == "category").to_numpy()
        most = [int(counts[kind].max(initial=0)) for kind in (is_text, ~is_text)]
        sizes = {"rows": len(X), "columns": X.shape[1], "classes": self.classes}
        return sizes | {"categories": most[0], "distinct": most[1]}

    @cached_property
    def codes(self) -> tuple[np.ndarray, np.ndarray]:
        """For trees that take only numbers, none of them missing."""
        X = pd.concat([self.train.X, self.valid.X])
        X = X.apply(lambda c: c.cat.codes if c.dtype == "category" else c).astype(np.float32)
        return self._parts(X.fillna(X.median()).fillna(0).to_numpy())

    @cached_property
    def scaled(self) -> tuple[np.ndarray, np.ndarray]:
        """One-hot and standardised, to a variance of 1 on average."""
        X = pd.concat([self.train.X, self.valid.X])
        numbers = X.select_dtypes(exclude="category").astype(float)
        X[numbers.columns] = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
        matrix = pd.get_dummies(X, dtype=float).to_numpy()
        return self._parts(matrix / matrix.var(axis=0).mean() ** 0.5)

    def _parts(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return matrix[: len(self.train.y)], matrix[len(self.train.y) :]


def tasks(folder: Path) -> Iterator[Task]:
    """Each table with its own target, then widened, then twice with another target."""
    for index, name in enumerate(datasets.names(folder)):
        table = datasets.load(folder, name)
        for variant in range(4):
            rng = np.random.default_rng([index, variant])
            varied = _other_target(table, rng) if variant > 1 else table
            if (variant == 1 and index % 2) or (variant == 3 and index % 4 == 0):
                varied = _widened(varied, rng)
            yield _split(f"{name}/{variant}", varied, rng.choice(SIZES, p=SIZE_SHARES), rng)
        if len(table.y) >= 10_000:
            yield _split(f"{name}/whole", table, 20_000, np.random.default_rng(index))


def _other_target(table: Table, rng: np.random.Generator) -> Table:
    for column in rng.permutation(table.X.columns):
        rows = table.take(np.flatnonzero(table.X[column].notna()))
        y, X = rows.X[column], rows.X.drop(columns=column)
        if len(y) < 800 or y.value_counts(normalize=True).iloc[0] > 0.9:
            continue
        if y.dtype != "category" and y.nunique() > 8:
            if rng.random() < 0.5:
                return Table(table.name, "regression", X, y.to_numpy(float))
            y = pd.qcut(y, rng.choice([2, 2, 4]), duplicates="drop")
        if (y.value_counts() >= LEAST_IN_CLASS).sum() > 1:
            return Table(table.name, "classes", X, pd.factorize(y)[0])
    return table


def _widened(table: Table, rng: np.random.Generator) -> Table:
    """Wide tables have columns that say much the same, and columns that say nothing."""
    X = pd.get_dummies(table.X, dtype=float).astype(float).iloc[:, :100]
    z = ((X - X.mean()) / X.std()).fillna(0).to_numpy()
    useless, extra = rng.uniform(0.1, 0.8), []
    for _ in range(int(rng.integers(25, 90))):
        a, b = z[:, rng.integers(z.shape[1], size=2)].T
        blend = a + rng.normal() * b + 0.3 * rng.normal(size=len(a))
        extra.append(rng.permutation(a) if rng.random() < useless else blend.round(1))
    matrix = np.column_stack([X, *extra])
    return replace(table, X=pd.DataFrame(matrix).add_prefix("x"))


def _split(name: str, table: Table, rows: int, rng: np.random.Generator) -> Task:
    if table.classifies:
        counts = pd.Series(table.y).value_counts()[:MOST_CLASSES]
        table = table.take(np.flatnonzero(np.isin(table.y, counts.index[counts >= LEAST_IN_CLASS])))
        y = np.unique(table.y, return_inverse=True)[1]
    else:
        y = (table.y - table.y.mean()) / table.y.std()
    X = table.X.set_axis([f"x{index}" for index in range(table.X.shape[1])], axis=1)
    train, valid = replace(table, X=X, y=y).split(0, min(int(rows), int(0.6 * len(y))))
    most = max(VALIDATION_ROWS, len(train.y) // 2)
    return Task(name, train, valid.take(rng.permutation(len(valid.y))[:most]))
