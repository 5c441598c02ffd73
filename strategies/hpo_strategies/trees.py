"""Small XGBoost models, on one thread."""

import json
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
        self._read_paths()

    def _read_paths(self) -> None:
        """A row for each split and a column for each leaf, with 1 for a left turn, -1 for a right.

        XGBoost's own `pred_leaf` needs a DMatrix, which would take a third of a proposal's time.
        """
        model = json.loads(self._booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        trees = model["trees"]
        columns, thresholds, missing_left = (
            np.concatenate([tree[name] for tree in trees])
            for name in ("split_indices", "split_conditions", "default_left")
        )
        turns = np.zeros((len(columns), len(columns)), np.float32)
        leaves, start = [], 0
        for tree in trees:
            children = zip(tree["left_children"], tree["right_children"], strict=True)
            for node, (left, right) in enumerate(children, start):
                if left < 0:
                    leaves.append(node)
                    continue
                for child, sign in ((start + left, 1), (start + right, -1)):
                    turns[:, child] = turns[:, node]
                    turns[node, child] = sign
            start += len(tree["left_children"])
        splits = turns.any(axis=1)
        self._columns, self._missing_left = columns[splits], missing_left[splits] == 1
        self._thresholds = thresholds[splits].astype(np.float32)
        self._paths = turns[splits][:, leaves]
        self._left_turns = (self._paths > 0).sum(axis=0, dtype=np.float32)

    def leaves(self, inputs: Vector) -> NDArray[np.float32]:
        """Indicators of leaves. The product of two rows is the number of trees that join them."""
        values = inputs.astype(np.float32)[:, self._columns]
        left = values < self._thresholds
        left |= np.isnan(values) & self._missing_left
        # Only on the path taken is every left turn met and no right turn.
        met = left.astype(np.float32) @ self._paths
        return (met == self._left_turns).astype(np.float32)
