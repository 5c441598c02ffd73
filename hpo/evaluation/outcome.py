"""From the results of a trial's folds to the ended trial."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpo.evaluation.problem import FoldScore
from hpo.evaluation.scoring import Scoring
from hpo.workers import Result
from hpo_strategies import State, Trial


def followed_scores(folds: Sequence[FoldScore], scoring: Scoring) -> list[float]:
    return [fold.test[scoring.followed(fold.test)] for fold in folds]


def conclude(
    trial: Trial, results: Sequence[Result], scoring: Scoring, estimate: float | None = None
) -> Trial:
    """`results` hold FoldScores, in fold order. With an `estimate`, the trial was stopped."""
    details: dict[str, Any] = {"folds": [None if r.error else _plain(r.value) for r in results]}
    trial = replace(trial, details=details)
    if error := next((result.error for result in results if result.error), None):
        return replace(trial, state=State.FAILED, error=error)
    scores = followed_scores([result.value for result in results], scoring)
    if not all(map(math.isfinite, scores)):
        error = f"ValueError: The fold scores {scores} are not all finite."
        return replace(trial, state=State.FAILED, error=error)
    if estimate is not None:
        return replace(trial, state=State.STOPPED, values=(estimate,))
    running = np.cumsum(scores) / np.arange(1, len(scores) + 1)
    details["running"] = running.tolist()
    if results[0].value.predicted is not None:
        # Whoever asked for predictions takes them out again, before the trial is stored.
        details["predicted"] = [result.value.predicted for result in results]
    if results[0].value.model is not None:
        details["models"] = [result.value.model for result in results]
    return replace(trial, state=State.COMPLETE, values=(float(np.mean(scores)),))


def _plain(fold: FoldScore) -> dict[str, Any]:
    left_out = ["predicted", "model", *["predict_time"] * (fold.predict_time is None)]
    return {name: value for name, value in vars(fold).items() if name not in left_out}


def with_settings(trial: Trial, settings: dict[str, Any]) -> Trial:
    return replace(trial, params=trial.params | settings, settings=trial.settings | settings)
