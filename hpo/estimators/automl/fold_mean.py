"""A trial's fold models as one member of the ensemble, which then needs no refit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpo.boosting.fold_model import FoldModel
from hpo.boosting.inputs import Encoding
from hpo.data.cache import shared
from hpo.data.dataset import Dataset, count_cells

# Of the rows, what each model must have learnt from. Every row must have taught half of them.
LEAST_SHARE = 0.7


def folds_can_stand_in(data: Dataset) -> bool:
    """Not so a lone fold, or folds in time order, which never learn from the latest rows."""
    trains = [train for train, _ in data.splits]
    taught = np.bincount(np.concatenate(trains), minlength=data.row_count)
    has_rows = min(map(len, trains)) >= LEAST_SHARE * data.row_count
    has_classes = not data.classifies or {*map(len, data.training_classes)} == {len(data.classes)}
    return has_rows and has_classes and 2 * taught.min() >= len(trains)


class FoldMean:
    """The mean of `models`. Each fold's table is encoded by its one of `readers`.

    All members have the same readers, so that a prediction encodes the table once a fold.
    """

    def __init__(self, models: Sequence[FoldModel], readers: Sequence[Encoding]) -> None:
        self.models, self._readers = models, readers
        self.classes_ = models[0].encoding.classes

    def predict(self, X: Any) -> np.ndarray:
        mean = self._mean(X)
        return mean if self.classes_ is None else self.classes_[mean.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._mean(X)

    def _mean(self, X: Any) -> np.ndarray:
        pairs = zip(self.models, self._readers, strict=True)
        return np.mean([m.outputs(_matrix(reader, X)) for m, reader in pairs], axis=0, dtype=float)


def _matrix(reader: Encoding, X: Any) -> Any:
    # The cache holds X too, so that no other table can take its id.
    return shared(lambda: (reader, id(X)), lambda: (X, reader.matrix(X)), count_cells(X))[1]
