"""What every method is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ConfigSpace import ConfigurationSpace


@dataclass(frozen=True)
class Problem:
    """A deterministic loss to minimise."""

    space: ConfigurationSpace
    objective: Callable[[dict[str, Any]], float]

    def loss(self, params: dict[str, Any]) -> float:
        """NaN if the trial fails."""
        try:
            loss = float(self.objective(params))
        except (ValueError, ArithmeticError):
            return math.nan
        return loss if math.isfinite(loss) else math.nan
