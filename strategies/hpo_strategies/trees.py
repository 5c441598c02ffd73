"""Small XGBoost models, on one thread."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpo_spaces import Vector

FOREST_SIZE = 12
FOREST_DEPTH = 3


class Trees:
    """Boosted regression trees."""

    def __init__(self, inputs: Vector, targets: Vector, rounds: int, **settings: Any) -> None:
        import xgboost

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

    def leaves(self, inputs: Vector) -> NDArray[np.float32]:
        """Indicators of leaves. The product of two rows is the number of trees that join them."""
        import xgboost

        matrix = xgboost.DMatrix(inputs, nthread=1)
        nodes = self._booster.predict(matrix, pred_leaf=True, validate_features=False)
        room = 2 ** (FOREST_DEPTH + 1)
        places = nodes.reshape(-1, FOREST_SIZE).astype(int) + room * np.arange(FOREST_SIZE)
        indicators = np.zeros((len(inputs), room * FOREST_SIZE), np.float32)
        np.put_along_axis(indicators, places, 1, axis=1)
        return indicators
