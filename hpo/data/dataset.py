"""The user's data and its folds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from hpo.data.cache import SHARED_CELLS, Cache, LocalLock
from hpo.data.frames import in_single_precision
from hpo.data.memory import release_freed_memory
from hpo_spaces.boosters import MANY_ROWS

CSR = sparse.csr_array, sparse.csr_matrix
Split = tuple[np.ndarray, np.ndarray]
# From this size on, copies of the table are what a search's memory goes on.
LARGE_CELLS = 2_000_000
BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Rows:
    X: Any
    y: Any
    fit_params: dict[str, Any] = field(default_factory=dict)
    score_params: dict[str, Any] = field(default_factory=dict)

    def take(
        self, rows: np.ndarray, columns: np.ndarray | None = None, single: bool = False
    ) -> "Rows":
        """`columns` is for a precomputed kernel, whose columns are the training rows."""
        take = _take_in_single_precision if single else _take_rows
        X = take(self.X, rows) if columns is None else self.X[np.ix_(rows, columns)]
        y = None if self.y is None else _take_rows(self.y, rows)
        return Rows(X, y, self._take(self.fit_params, rows), self._take(self.score_params, rows))

    def _take(self, params: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
        count = count_rows(self.X)
        return {
            name: _take_rows(value, rows) if count_rows(value) == count else value
            for name, value in params.items()
        }


@dataclass(frozen=True)
class Dataset:
    rows: Rows
    splits: list[Split]
    classifies: bool
    pairwise: bool = False
    #: For NumPy's global generator. One lock for all searches would hang a search in a search.
    random_lock: LocalLock = field(default_factory=LocalLock)
    #: For `sharing` among all models on these rows.
    shared: Cache = field(default_factory=lambda: Cache(SHARED_CELLS))

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(self.rows.y)

    @cached_property
    def training_classes(self) -> list[np.ndarray]:
        """For each fold. A rare class may be absent."""
        labels = np.ravel(self.rows.y)
        return [np.sort(pd.unique(labels[train])) for train, _ in self.splits]

    @cached_property
    def cells(self) -> int:
        return count_cells(self.rows.X)

    @property
    def row_count(self) -> int:
        return count_rows(self.rows.X) or 0

    @property
    def training_rows(self) -> int:
        """Those of the first fold."""
        return len(self.splits[0][0])

    @property
    def is_large(self) -> bool:
        return self.cells >= LARGE_CELLS

    @property
    def is_long_and_large(self) -> bool:
        """Whether AutoML leaves out what would take several times the table's memory."""
        return self.is_large and self.row_count >= MANY_ROWS

    @contextmanager
    def copying(self) -> Iterator[None]:
        """Around work that makes copies of the table for a while."""
        release = release_freed_memory if self.is_large else lambda: None
        release()
        yield
        release()

    def fold(self, index: int, fidelity: float = 1.0, single: bool = False) -> tuple[Rows, Rows]:
        """Training and validation rows. A lower fidelity takes a fixed share of each side, so
        groups and time order hold as they do in the whole fold. `single` allows single precision.
        """
        train, test = self.splits[index]
        if fidelity < 1:
            train, test = self.share(train, fidelity), self.share(test, fidelity)
        columns = train if self.pairwise else None
        return self.rows.take(train, columns, single), self.rows.take(test, columns, single)

    def share(self, rows: np.ndarray, share: float) -> np.ndarray:
        """Always the same of these rows."""
        shuffled = np.random.default_rng(0).permutation(rows)
        strata = [shuffled]
        if self.classifies:
            labels = np.ravel(self.rows.y)[shuffled]
            strata = [shuffled[labels == label] for label in self.classes]
        # A rare class keeps enough rows to be learnt.
        return np.sort(np.concatenate([s[: max(int(share * len(s)), 10)] for s in strata]))


def _take_rows(values: Any, rows: np.ndarray) -> Any:
    """To tell what kind of table it has can take scikit-learn a tenth of a small fit's time."""
    if type(values) is np.ndarray and values.flags.c_contiguous:
        return values.take(rows, axis=0)
    return values[rows] if isinstance(values, CSR) else _safe_indexing(values, rows)


def _take_in_single_precision(X: Any, rows: np.ndarray) -> Any:
    """Those rows, without ever holding them all in double precision."""
    if isinstance(X, pd.DataFrame):
        return in_single_precision(X, rows)
    if not isinstance(X, np.ndarray) or X.dtype != np.float64:
        return _take_rows(X, rows)
    single = np.empty((len(rows), *X.shape[1:]), np.float32)
    for start in range(0, len(rows), BLOCK_ROWS):
        single[start : start + BLOCK_ROWS] = X[rows[start : start + BLOCK_ROWS]]
    return single


def count_cells(X: Any) -> int:
    shape = getattr(X, "shape", [count_rows(X) or 0])
    return int(X.nnz if sparse.issparse(X) else np.prod(shape))


def count_rows(value: Any) -> int | None:
    """None for what has no rows."""
    if getattr(value, "shape", None):
        return int(value.shape[0])
    return len(value) if isinstance(value, list | tuple | range) else None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make code with random_state=None repeatable, without changing any of its parameters."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)
