"""Plain gradient boosting, which each adapter translates into its library's terms."""

from dataclasses import dataclass, replace

import numpy as np

from hpo.boosting.exponential import Exponential
from hpo_spaces.boosters import MANY_CLASSES

# A class's Hessian is about its share, so with many classes a Newton step could be huge.
LONGEST_STEP = 2.0


@dataclass(frozen=True)
class BoostingParams:
    """The parameters of BoostingClassifier and BoostingRegressor, and facts about the rows."""

    loss: str
    n_estimators: int
    learning_rate: float
    max_depth: int
    subsample: float
    l2_regularization: float
    min_samples_leaf: int
    min_split_gain: float
    seed: int
    weights: np.ndarray
    #: Each class's share of the weight. None for a regressor.
    shares: np.ndarray | None
    #: The most categories in a column.
    categories: int

    def in_units(self, target: float, weight: float) -> "BoostingParams":
        """The same model, for a target and weights that have been divided by these."""
        power = 2 if self.loss == "squared_error" else 1
        return replace(
            self,
            weights=self.weights / weight,
            l2_regularization=self.l2_regularization / weight,
            min_split_gain=self.min_split_gain / (weight * target**power),
        )

    @property
    def exponential(self) -> Exponential | None:
        """The objective, if that is the loss. Boosting starts from the best constant."""
        if self.loss != "exponential" or self.shares is None:
            return None
        return Exponential(float(np.log(self.shares[1] / self.shares[0]) / 2))

    @property
    def step_limit(self) -> dict[str, float]:
        has_many = self.shares is not None and len(self.shares) >= MANY_CLASSES
        return {"max_delta_step": LONGEST_STEP} if has_many else {}
