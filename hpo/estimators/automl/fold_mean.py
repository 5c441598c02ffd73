"""A trial's fold models as one member of the ensemble, which then needs no refit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpo.boosting.fold_model import FoldModel
from hpo.data.dataset import Dataset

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
    """It only predicts. The ensemble's `estimators` say how to fit such a member anew."""

    def __init__(self, models: Sequence[FoldModel]) -> None:
        self.models, self.classes_ = models, models[0].classes

    def predict(self, X: Any) -> np.ndarray:
        mean = self.predict_proba(X)
        return mean if self.classes_ is None else self.classes_[mean.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.mean([model.outputs(X) for model in self.models], axis=0, dtype=float)
