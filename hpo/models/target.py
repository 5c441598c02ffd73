"""The form in which models learn a numeric target."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TargetScale:
    """It is fixed before the search, so that all folds and clones share it. Saved models name it.

    Attributes:
        unit: The target is divided by this.
        is_log: Models learn log(1 + y).
        floor: No prediction is lower.
        is_relative: A row weighs 1 / |y|, which makes an absolute error a percentage.
    """

    unit: float = 1.0
    is_log: bool = False
    floor: float = -math.inf
    is_relative: bool = False

    def forward(self, y: Any) -> np.ndarray:
        y = np.ravel(y).astype(float) / self.unit
        return np.log1p(y) if self.is_log else y

    def back(self, learnt: np.ndarray) -> np.ndarray:
        learnt = np.asarray(learnt, dtype=float)
        return self.unit * (np.expm1(learnt) if self.is_log else learnt)

    def predictions(self, learnt: np.ndarray) -> np.ndarray:
        return np.maximum(self.back(learnt), self.floor)

    def weights(self, learnt: np.ndarray, sample_weight: Any) -> Any:
        if not self.is_relative:
            return sample_weight
        return (1 if sample_weight is None else np.asarray(sample_weight)) / np.abs(learnt)
