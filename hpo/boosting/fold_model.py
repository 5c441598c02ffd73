"""The model that cross-validation has trained on one fold, kept to predict with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo.boosting.adapter import Adapter
from hpo.boosting.inputs import Encoding, outputs
from hpo.data.cache import shared
from hpo.data.dataset import count_cells


@dataclass(frozen=True)
class Trained:
    """What it takes to make a `FoldModel`. That costs a copy, and only a few are wanted."""

    adapter: Adapter
    trees: Callable[[], Any]
    encoding: Encoding
    unit: float


class FoldModel:
    """`reader` is any encoding of the same training rows.

    Models that have the same one encode a table only once, inside `sharing`.
    """

    def __init__(self, trained: Trained, reader: Encoding) -> None:
        self._adapter, self._trees, self._unit = trained.adapter, trained.trees(), trained.unit
        self._view, self._reader = trained.encoding.view, reader
        self.classes = trained.encoding.classes
        self.derived_columns = trained.encoding.derived_columns()

    def outputs(self, X: Any) -> np.ndarray:
        """Probabilities or numbers."""
        reader = self._reader
        # The cache holds X too, so that no other table can take its id.
        _, matrix = shared(lambda: (reader, id(X)), lambda: (X, reader.matrix(X)), count_cells(X))
        if matrix.shape[0] == 0:
            # Each library has its own shape or error for this.
            return np.empty(0 if self.classes is None else (0, len(self.classes)))
        return outputs(self._adapter, self._trees, self._view, matrix, self._unit)
