"""A small XGBoost regression on one thread."""

import numpy as np

from hpo_spaces import Vector


class Trees:
    def __init__(self, inputs: Vector, targets: Vector, rounds: int, depth: int) -> None:
        import xgboost

        settings = {
            "max_depth": depth,
            "eta": 4.5 / rounds,
            "subsample": 0.8,
            "colsample_bylevel": 0.5,
            "min_child_weight": 2,
            "max_bin": 32,
            "base_score": float(targets.mean()),
            "nthread": 1,
        }
        matrix = xgboost.DMatrix(inputs, targets, nthread=1)
        self._booster = xgboost.Booster(settings, [matrix])
        for index in range(rounds):
            self._booster.update(matrix, index)

    def predict(self, inputs: Vector) -> Vector:
        return self._booster.inplace_predict(inputs, validate_features=False).astype(np.float64)
