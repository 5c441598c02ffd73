"""Trials in the form of GridSearchCV's `cv_results_`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from hpo_strategies import State, Trial


def metric_names(trials: Sequence[Trial]) -> list[str]:
    folds = (fold for trial in trials for fold in trial.details.get("folds", ()) if fold)
    return list(next(folds)["test"])


def cv_results(
    trials: Sequence[Trial], folds: int, error_score: float, sides: Sequence[str]
) -> dict[str, Any]:
    """A trial that was stopped or ran on fewer rows has fold scores, no mean and last rank."""
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = [[fold[name] for fold in t.details.get("folds", ()) if fold] or [0] for t in trials]
        results[f"mean_{name}"] = np.array([np.mean(seconds) for seconds in times])
        results[f"std_{name}"] = np.array([np.std(seconds) for seconds in times])
    results |= _parameter_columns(trials)
    results["params"] = [trial.params for trial in trials]
    can_win = np.array([trial.can_win for trial in trials])
    too_slow = np.array([not trial.feasible for trial in trials])
    has_mean = can_win | too_slow | [trial.state == State.FAILED for trial in trials]
    for metric in metric_names(trials):
        for side in sides:
            key = f"{side}_{metric}"
            scores = np.array([_scores(t, side, metric, folds, error_score) for t in trials])
            results |= {f"split{index}_{key}": scores[:, index] for index in range(folds)}
            results[f"mean_{key}"] = np.where(has_mean, scores.mean(axis=1), np.nan)
            results[f"std_{key}"] = np.where(has_mean, scores.std(axis=1), np.nan)
            if side == "test":
                results[f"rank_{key}"] = _ranks(results[f"mean_{key}"], can_win, too_slow)
    if any("predict_time" in trial.details for trial in trials):
        results["predict_time"] = np.array([t.details.get("predict_time", np.nan) for t in trials])
    results["state"] = [trial.state.value for trial in trials]
    results["fidelity"] = np.array([trial.fidelity for trial in trials])
    return results


def _scores(trial: Trial, side: str, metric: str, folds: int, error_score: float) -> list[float]:
    ran = trial.details.get("folds", [])
    scores = [(fold[side] or {}).get(metric, np.nan) if fold else error_score for fold in ran]
    absent = error_score if trial.state == State.FAILED else np.nan
    return [*scores, *[absent] * folds][:folds]


def _ranks(means: np.ndarray, can_win: np.ndarray, too_slow: np.ndarray) -> np.ndarray:
    means = np.where(np.isnan(means) | too_slow, -np.inf, means)
    # A generous error_score must not put a failure first.
    means[~can_win & (means >= means[can_win].max())] = -np.inf
    return rankdata(-means, method="min").astype(np.int32)


def _parameter_columns(trials: Sequence[Trial]) -> dict[str, np.ma.MaskedArray]:
    columns = {}
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        present = {row: t.params[name] for row, t in enumerate(trials) if name in t.params}
        numeric = all(isinstance(value, int | float | np.number) for value in present.values())
        dtype = np.array(list(present.values())).dtype if numeric else np.dtype(object)
        column = np.ma.masked_all(len(trials), dtype=dtype)
        for row, value in present.items():
            column[row] = value
        columns[f"param_{name}"] = column
    return columns


def warn_of_failures(trials: list[Trial]) -> None:
    if failed := [trial for trial in trials if trial.state == State.FAILED]:
        warnings.warn(
            f"{len(failed)} of {len(trials)} trials failed. The first, with {failed[0].params}, "
            f"gave {failed[0].error}",
            FitFailedWarning,
            stacklevel=4,
        )
