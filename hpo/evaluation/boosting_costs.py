"""What a finished boosting trial says about the cost of others."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo_strategies import Trial

# A fit runs this far past its best round.
OVERSHOOT = 1.3
# More rows cost more in each round, and also support more rounds.
ROWS_EXPONENT = 1.2


def proposed(trial: Trial) -> dict[str, Any]:
    """The part of its params that lies in the space. Empty for the estimator as given."""
    return {name: value for name, value in trial.params.items() if name not in trial.settings}


@dataclass(frozen=True)
class Cost:
    """One fold of a trial: seconds to prepare the rows, and to boost up to the chosen round."""

    preparing: float
    boosting: float
    rounds: int
    fidelity: float
    #: Whether the score was still rising at the last round.
    was_cut: bool

    @classmethod
    def of(cls, trial: Trial) -> "Cost":
        folds = trial.details["folds"]
        preparing = float(np.mean([fold.get("prepare_time", 0.0) for fold in folds]))
        boosting = float(np.mean([fold["fit_time"] for fold in folds])) - preparing
        steps = trial.steps or [(1, 0.0)]
        rounds = int(max(steps, key=lambda step: step[1])[0])
        return cls(preparing, max(boosting, 1e-6), rounds, trial.fidelity, rounds == steps[-1][0])

    def on_all_rows(self, slowdown: float) -> float:
        """Seconds for a fold at a learning rate that is `slowdown` times lower."""
        boosting = OVERSHOOT * self.boosting * slowdown / self.fidelity**ROWS_EXPONENT
        return self.preparing / self.fidelity + boosting

    def slowdown_within(self, seconds: float) -> float:
        fixed = self.on_all_rows(0)
        return max(seconds - fixed, 1e-9) / (self.on_all_rows(1) - fixed)

    def with_default_trees(self, rounds: int) -> float:
        """Those are deep and see every column, so a round takes about twice as long."""
        return self.preparing + 2 * self.boosting * rounds / self.rounds
