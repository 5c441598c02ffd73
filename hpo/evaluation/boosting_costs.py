"""What a finished boosting trial says about the cost of others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hpo.data.dataset import Dataset
from hpo.evaluation.outcome import fold_seconds
from hpo_strategies import Trial

# A fit runs this far past its best round.
OVERSHOOT = 1.3
# More rows cost more in each round, and also support more rounds.
ROWS_EXPONENT = 1.2
# At the pilot's rate, most of the gain has come by this round.
ENOUGH_ROUNDS = 120
# Past this many rows, the gain goes on for longer, by this power of their number.
USUAL_ROWS, ROUNDS_EXPONENT = 50_000, 0.4
# Untuned XGBoost takes about so long for a cell on one core. Its nodes cost as much as more rows.
CELL_SECONDS, NODE_ROWS = 5e-7, 5000


def usual_fit_seconds(data: Dataset) -> float:
    """A guess from the table's shape, for what must be settled before anything has been timed."""
    trees = len(data.classes) if data.classifies and len(data.classes) > 2 else 1
    nodes = NODE_ROWS * _share_of_bins(data.rows.X) / max(data.row_count, 1)
    return CELL_SECONDS * trees * max(data.cells, 1) * (1 + nodes)


def _share_of_bins(X: Any) -> float:
    """How many of a column's 256 bins are in use, on average."""
    if not isinstance(X, pd.DataFrame | np.ndarray) or X.ndim != 2 or not X.size:
        return 1.0
    steps = np.s_[:: max(len(X) // 256, 1), :: X.shape[1] // 32 + 1]
    sample = X.iloc[steps] if isinstance(X, pd.DataFrame) else X[steps]
    # As text, since cells may hold what cannot be hashed.
    return float(np.mean([len(set(map(str, c))) for c in np.asarray(sample)[:256].T])) / 256


def proposed(trial: Trial) -> dict[str, Any]:
    """The part of its params that lies in the space. Empty for the estimator as given."""
    return {name: value for name, value in trial.params.items() if name not in trial.settings}


def preparing_seconds(trial: Trial) -> float:
    return float(np.mean([fold["prepare_time"] for fold in trial.details["folds"]]))


def boosting_seconds(trial: Trial) -> float:
    """The rest of a fold's fit, and all that it takes where the fold is found prepared."""
    return max(fold_seconds(trial) - preparing_seconds(trial), 1e-6)


@dataclass(frozen=True)
class Cost:
    """One fold of a configuration: seconds to prepare the rows, and to boost to its best round.

    If the trial ended while its score was still rising, that round is an extrapolation.
    """

    preparing: float
    boosting: float
    rounds: int
    fidelity: float
    was_cut: bool

    @classmethod
    def of(cls, trial: Trial, rows: int = USUAL_ROWS) -> "Cost":
        """`rows` are those of a whole training fold."""
        preparing, boosting = preparing_seconds(trial), boosting_seconds(trial)
        rounds, scores = np.transpose(trial.steps or [(ENOUGH_ROUNDS, 0.0)])
        best = int(np.argmax(scores))
        stretch = max(rows * trial.fidelity / USUAL_ROWS, 1) ** ROUNDS_EXPONENT
        further = 1 + stretch * (_further(rounds, scores) - 1) if best == len(scores) - 1 else 1.0
        needed = int(rounds[best] * further)
        return cls(preparing, boosting * further, needed, trial.fidelity, further > 1.3)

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


def _further(rounds: np.ndarray, scores: np.ndarray) -> float:
    """How many times longer a curve needs, judged by the share of its rise in its second half."""
    most = max(ENOUGH_ROUNDS / rounds[-1], 2)
    if len(scores) < 3 or not scores[-1] > scores[0]:
        return float(most)
    late = (scores[-1] - np.interp(rounds[-1] / 2, rounds, scores)) / (scores[-1] - scores[0])
    return float(np.clip(1 + 25 * late, 1, most))
