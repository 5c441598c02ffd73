"""What a search makes of its trials when prediction time counts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hpo_strategies import State, Trial


def check_time_options(minimize: Any, limit: Any) -> None:
    if not isinstance(minimize, bool | np.bool_):
        raise ValueError(
            f"minimize_predict_time must be True or False; got {minimize!r}. For a limit in "
            "seconds a row, use max_predict_time."
        )
    is_number = isinstance(limit, Real) and not isinstance(limit, bool)
    if limit is not None and not (is_number and 0 < limit < math.inf):
        raise ValueError(
            f"max_predict_time must be seconds a row, above zero, or None; got {limit!r}."
        )


def held_to(limit: float | None, trials: Sequence[Trial]) -> list[Trial]:
    """Judged by this limit, since a study that was resumed with changes has had others."""
    if limit is None:
        return [replace(trial, constraints=()) if trial.constraints else trial for trial in trials]
    times = [trial.details.get("predict_time", math.inf) for trial in trials]
    judged = [
        replace(trial, constraints=(seconds - limit,)) if trial.state == State.COMPLETE else trial
        for trial, seconds in zip(trials, times, strict=True)
    ]
    if not any(trial.can_win for trial in judged):
        raise ValueError(
            f"No trial predicts within max_predict_time={limit:g} seconds a row; the fastest took "
            f"{min(times):.3g}. Raise the limit, run more trials, or allow smaller models. The "
            "trials are in study_."
        )
    return judged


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
