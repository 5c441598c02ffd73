"""Prediction time as a second objective, or as a limit, of a cross-validated search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from hpo.evaluation.problem import fit_fold
from hpo.study.evaluator import Evaluation
from hpo.workers import Task
from hpo_strategies import State, Trial


@dataclass(frozen=True)
class PredictTime:
    """`limit` is in seconds a row."""

    minimize: bool = False
    limit: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.minimize, bool | np.bool_):
            raise ValueError(
                f"minimize_predict_time must be True or False; got {self.minimize!r}. For a limit "
                "in seconds a row, use max_predict_time."
            )
        is_number = isinstance(self.limit, Real) and not isinstance(self.limit, bool)
        if self.limit is not None and not (is_number and 0 < self.limit < math.inf):
            raise ValueError(
                f"max_predict_time must be seconds a row, above zero, or None; got {self.limit!r}."
            )

    @property
    def counts(self) -> bool:
        return bool(self.minimize or self.limit)

    @property
    def directions(self) -> tuple[str, ...]:
        return ("maximize", "minimize") if self.minimize else ("maximize",)

    def describe(self) -> str:
        """To follow the metric, since the limit decides which trials can win."""
        return f", within {float(self.limit)!r} s a row" if self.limit else ""

    def measure(self, evaluation: Evaluation) -> Evaluation:
        """Add `predict_time` to the details of each trial that completes.

        It is the median over the folds of the time to predict their rows in one call, per row.
        """
        ended = yield from evaluation
        complete = [trial for trial in ended if trial.state == State.COMPLETE]
        times = {t: [fold.get("predict_time") for fold in t.details["folds"]] for t in complete}
        # The fast path scores a booster without ever holding the model that a user would call.
        if untimed := [trial for trial in complete if None in times[trial]]:
            results = yield [Task(fit_fold, (t.params, 0, t.fidelity)) for t in untimed]
            for trial, result in zip(untimed, results, strict=True):
                if result.error:
                    failed = replace(trial, state=State.FAILED, values=(), error=result.error)
                    ended[ended.index(trial)] = failed
                else:
                    times[trial] = [result.value.predict_time]
        return [self._timed(t, float(np.median(times[t]))) if t in times else t for t in ended]

    def _timed(self, trial: Trial, seconds: float) -> Trial:
        return replace(
            trial,
            values=(*trial.values, seconds) if self.minimize else trial.values,
            constraints=() if self.limit is None else (seconds - self.limit,),
            details=trial.details | {"predict_time": seconds},
        )

    def check_some_are_quick(self, trials: Sequence[Trial]) -> None:
        if self.limit is not None and not any(trial.can_win for trial in trials):
            fastest = min(trial.details.get("predict_time", math.inf) for trial in trials)
            raise ValueError(
                f"No trial predicts within max_predict_time={self.limit:g} seconds a row; the "
                f"fastest took {fastest:.3g}. Raise the limit, run more trials, or allow smaller "
                "models. The trials are in study_."
            )


def fastest_near_best(front: Sequence[Trial], metric: str) -> Trial:
    """The last of the front whose score is within a standard error of the best one's folds."""
    scores = [fold["test"][metric] for fold in front[0].details["folds"]]
    error = np.std(scores, ddof=1) / math.sqrt(len(scores)) if len(scores) > 1 else 0.0
    return [trial for trial in front if trial.values[0] >= front[0].values[0] - error][-1]


def front_frame(front: Sequence[Trial], trials: list[Trial]) -> pd.DataFrame:
    """Indexed by row of `cv_results_`."""
    rows = [(*trial.values, trial.params) for trial in front]
    index = [trials.index(trial) for trial in front]
    return pd.DataFrame(rows, index, ["score", "predict_time", "params"])
