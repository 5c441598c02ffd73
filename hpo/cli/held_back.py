"""Scores on the rows that the search never saw, and how sure they are."""

import math
import time
import warnings
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

from hpo.boosting.stages import Prediction
from hpo.data.dataset import Rows
from hpo.estimators.saved import all_probabilities
from hpo.evaluation.scoring import OF_PROBABILITIES, score_probabilities, stand_in
from hpo.reporting.influence import shuffled_scores
from hpo.reporting.metric import Metric
from hpo.tables import Table
from hpo.tables.validation import splitter_for

# Errors that are close in time are alike, so time gets fewer and longer blocks.
BLOCKS, BLOCKS_IN_TIME = 30, 10
FEWEST_SHUFFLED_ROWS, MOST_SHUFFLED_ROWS = 100, 2000
_SHARES = ("accuracy", "average", "balanced", "f1", "jaccard", "precision", "recall", "roc")

Estimate = dict[str, float | None]


def predictions_of(model: Any, X: pd.DataFrame, n_classes: int) -> Prediction:
    """A classifier's classes are the numbers from 0."""
    values = np.ravel(model.predict(X))
    if not n_classes:
        return Prediction(values)
    return Prediction(all_probabilities(model, X, n_classes), chosen=values)


@cache
def _scorer(metric: Metric) -> Any:
    if metric.scorer in OF_PROBABILITIES:
        return partial(score_probabilities, metric.scorer)
    return metrics.get_scorer(metric.scoring)


def _score(metric: Metric, made: Prediction, rows: Rows, own: np.ndarray, offset: int = 0) -> float:
    """NaN where the metric is undefined, as AUC is on one class."""
    params = {name: values[own] for name, values in rows.score_params.items()}
    classes = None if made.chosen is None else np.arange(made.values.shape[1])
    model = stand_in(made.take(own + offset), classes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return float(_scorer(metric)(model, None, rows.y[own], **params))
        except (ValueError, ZeroDivisionError):
            return math.nan


def blocks_of(table: Table, test: np.ndarray) -> np.ndarray:
    """Number the held-back rows by block, so that rows which may be alike share one."""
    tied = splitter_for(table, seed=0).units
    ties = table.times if tied is None else tied
    order = np.random.default_rng(0).permutation(len(test))
    if table.times is not None:
        order = np.argsort(table.times[test], kind="stable")
    units = np.empty(len(test), dtype=int)
    units[order] = pd.factorize(order if ties is None else ties[test][order])[0]
    sizes = np.bincount(units)
    count = BLOCKS if table.times is None else BLOCKS_IN_TIME
    return ((np.cumsum(sizes) - sizes) * count // len(test))[units]


class Jackknife:
    """95% intervals, from how a score moves as each block of rows is left out in turn."""

    def __init__(self, rows: Rows, blocks: np.ndarray) -> None:
        self._rows = rows
        self._parts = [np.flatnonzero(blocks != block) for block in (-1, *np.unique(blocks))]

    def scores(self, metric: Metric, made: Prediction) -> np.ndarray:
        """On all rows, then without each block."""
        return np.array([_score(metric, made, self._rows, part) for part in self._parts])

    def gain(self, metric: Metric, ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
        """Above zero if ours is better: for a loss the share saved, else the difference."""
        # Several times worse is no share that anyone can read.
        is_share = _are_losses(metric, np.append(ours, theirs)) and ours[0] / theirs[0] < 3
        gains = -np.log(ours / theirs) if is_share else ours - theirs
        bounds = _with_interval(gains)
        # A perfect AUC has no interval, but is as far ahead without any one of many blocks.
        is_steady = np.isnan(bounds[1]) and len(gains) > BLOCKS_IN_TIME and gains.min() > 0
        facts = {"is_share": bool(is_share), "is_clear": bool(bounds[1] > 0 or is_steady)}
        return _estimate(*(1 - np.exp(-bounds) if is_share else bounds)) | facts

    def shown(self, metric: Metric, scores: np.ndarray) -> Estimate:
        """As readers expect the metric: losses positive, and within its bounds."""
        value, low, high = _with_interval(metric.shown(scores))
        if _are_losses(metric, scores):
            low, high = np.exp(_with_interval(np.log(-scores))[1:])
        if metric.scorer == "accuracy" and np.isfinite(value):
            # With few errors, their spread says too little.
            size = len(self._rows.y)
            wilson = stats.binomtest(round(value * size), size).proportion_ci(method="wilson")
            low, high = np.fmin(low, wilson.low), np.fmax(high, wilson.high)
        floor = 0 if metric.is_loss or metric.scorer.startswith(_SHARES) else -math.inf
        ceiling = math.inf if metric.is_loss or value > 1 else 1
        return _estimate(value, *np.clip([low, high], floor, ceiling))


def _are_losses(metric: Metric, scores: np.ndarray) -> bool:
    """A few large errors make a loss lopsided. Its logarithm is nearer to normal."""
    return metric.is_loss and bool((scores < 0).all())


def _with_interval(scores: np.ndarray) -> np.ndarray:
    freedom = len(scores) - 2
    margin = stats.t.ppf(0.975, freedom) * math.sqrt(freedom * scores[1:].var())
    # No spread, as when no row is wrong, shows a lack of evidence and not certainty.
    margin = margin if margin > 1e-12 * abs(scores[0]) else math.nan
    return scores[0] + np.array([0, -margin, margin])


def _estimate(*numbers: float) -> Estimate:
    plain = [float(number) if math.isfinite(number) else None for number in numbers]
    return dict(zip(("value", "low", "high"), plain, strict=True))


def influence(
    model: Any, rows: Rows, metric: Metric, n_classes: int, seconds: float
) -> dict[str, float]:
    """How much worse the score gets as each column is shuffled. Empty if `seconds` are too few."""
    rng, names = np.random.default_rng(0), list(rows.X)
    rows = rows.take(rng.permutation(len(rows.y))[:MOST_SHUFFLED_ROWS])
    start = time.perf_counter()
    made = predictions_of(model, rows.X, n_classes)
    affordable = len(rows.y) * seconds / (time.perf_counter() - start) / len(names)
    own = np.arange(int(min(max(affordable, FEWEST_SHUFFLED_ROWS), len(rows.y))))
    intact = _score(metric, made, rows, own)

    def score_each(copies: list[pd.DataFrame]) -> list[float]:
        made = predictions_of(model, pd.concat(copies, ignore_index=True), n_classes)
        return [_score(metric, made, rows, own, index * len(own)) for index in range(len(copies))]

    left = 2 * seconds - (time.perf_counter() - start)
    scores = zip(names, shuffled_scores(rows.X.iloc[own], score_each, rng, left), strict=False)
    return {str(name): intact - score for name, score in scores if math.isfinite(intact - score)}
