"""Small XGBoost models, on one thread."""

import ctypes
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hpo_spaces import Vector

FOREST_SIZE = 12
FOREST_DEPTH = 3


def check_xgboost() -> None:
    """Raise unless XGBoost loads. Its native library alone loads far faster than the package."""
    if sys.modules.get("xgboost") is None:
        with suppress(Exception):
            spec: Any = importlib.util.find_spec("xgboost")
            [library] = Path(spec.origin).parent.glob("lib/*xgboost.*")
            ctypes.cdll.LoadLibrary(str(library))
            return
        import_xgboost()


def import_xgboost() -> Any:
    try:
        import xgboost
    except Exception as error:
        # Its own error for a missing runtime is of a class that could not be imported.
        raise ImportError(
            "The strategies 'surrogate' and 'greedy' need XGBoost, which does not load. It needs "
            "OpenMP: on macOS run `brew install libomp`, and on Linux install libgomp. Or pass "
            f"strategy='random' or 'tpe'. The import gave: {str(error).strip()}"
        ) from error
    return xgboost


class Trees:
    """Boosted regression trees."""

    def __init__(self, inputs: Vector, targets: Vector, rounds: int, **settings: Any) -> None:
        xgboost = import_xgboost()
        shared = {"max_bin": 32, "base_score": float(targets.mean()), "nthread": 1}
        matrix = xgboost.DMatrix(inputs, targets, nthread=1)
        self._booster = xgboost.Booster(shared | settings, [matrix])
        for index in range(rounds):
            self._booster.update(matrix, index)

    def predict(self, inputs: Vector) -> Vector:
        return self._booster.inplace_predict(inputs, validate_features=False).astype(np.float64)


class Forest(Trees):
    """Trees grown side by side, each on its own rows and columns."""

    def __init__(self, inputs: Vector, targets: Vector) -> None:
        shape = {"num_parallel_tree": FOREST_SIZE, "max_depth": FOREST_DEPTH, "min_child_weight": 2}
        super().__init__(inputs, targets, 1, eta=1, subsample=0.7, colsample_bynode=0.5, **shape)
