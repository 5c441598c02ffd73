"""The model that cross-validation has trained on one fold, kept to predict with."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hpo.boosting.adapter import Adapter
from hpo.boosting.inputs import Encoding, outputs


@dataclass(frozen=True)
class FoldModel:
    """`trees` is the library's own model once this is `trimmed`, and a stage's maker of it before.

    Only a few are ever trimmed, which takes a copy.
    """

    adapter: Adapter
    trees: Any
    encoding: Encoding
    unit: float

    def trimmed(self) -> Self:
        return replace(self, trees=self.trees())

    def outputs(self, matrix: Any) -> np.ndarray:
        """For the `matrix` of any encoding that was learnt on the same rows."""
        return outputs(self.adapter, self.trees, self.encoding.view, matrix, self.unit)
