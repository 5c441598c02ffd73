"""The model that cross-validation has trained on one fold, kept to predict with."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hpo.boosting.adapter import Adapter
from hpo.boosting.inputs import Encoding, outputs


@dataclass(frozen=True)
class FoldModel:
    """`trees` is the library's own model. Only its first `rounds` count, so it is `trimmed`."""

    adapter: Adapter
    trees: Any
    rounds: int
    encoding: Encoding
    unit: float

    def trimmed(self) -> Self:
        return replace(self, trees=self.adapter.first_rounds(self.trees, self.rounds))

    def outputs(self, matrix: Any) -> np.ndarray:
        """For the `matrix` of any encoding that was learnt on the same rows."""
        return outputs(self.adapter, self.trees, self.encoding.view, matrix, self.unit)
