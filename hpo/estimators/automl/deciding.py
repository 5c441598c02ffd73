"""Choose how probabilities become labels, for a metric of hard labels."""

import math
import timeit
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from hpo.boosting.stages import Prediction
from hpo.data.dataset import Dataset, Rows
from hpo.estimators.automl.ensemble import choices
from hpo.estimators.automl.judging import AutoScoring, Predictions
from hpo.evaluation.scorers import Inside
from hpo.evaluation.scoring import SINGLE, stand_in

# Those of an `Ensemble`'s parameters that decide.
Decision = dict[str, Any]
CUTS, STEPS, MOST_LOGIT, MOST_WEIGHED_CLASSES = 41, 13, 12.0, 10
# As for any kernel, the width shrinks with this power of the rows: those of the rarest class.
WIDTH_POWER = -0.2
# The scores of each family and member, on each fold, come on top of the search for a decision.
OTHER_CALLS = 60
# The likeliest class is best for these.
_ACCURACIES = ("accuracy_score", "zero_one_loss", "hamming_loss")
# Flagging all rows, or just one, is best for these.
_ONE_SIDED = ("precision_score", "positive_likelihood_ratio", "negative_likelihood_ratio")


def needs_decision(metric: Inside) -> bool:
    is_recall = metric.name == "recall_score" and metric.arguments["average"] != "macro"
    return metric.reads_predict and not (is_recall or metric.name in _ACCURACIES + _ONE_SIDED)


def reads_only_labels(metric: Inside, rows: Rows) -> bool:
    """Whether it is a plain function of the model, whose score follows from `predict` alone."""
    if metric.function is not None:
        return False
    classes, truth = np.unique(rows.y, return_inverse=True)
    half_wrong = truth - np.arange(len(truth)) % 2
    guesses = classes[truth], classes[half_wrong], classes[half_wrong]
    right, wrong, again = (metric.try_out(rows, guess, classes) for guess in guesses)
    # One that times the predictions would not repeat its score.
    return right > wrong == again


class Decider:
    """Scores decisions on out-of-fold probabilities. `rows` hold what the metric is given.

    Attributes:
        seconds: About what the choice and the final scores will take.
    """

    def __init__(self, metric: AutoScoring, rows: Rows) -> None:
        self._metric, self._rows = metric, rows
        self._classes, self._truth = np.unique(rows.y, return_inverse=True)
        score, guess = self._scorer(np.arange(len(self._truth))), np.roll(self._truth, 1)
        try:
            seconds = min(timeit.repeat(lambda: score(guess), number=1, repeat=2))
        except ValueError as error:
            raise ValueError(
                f"scoring={metric.spec!r} cannot score these classes. Choose a metric that suits "
                f"them, or set its options with make_scorer. It said: {error}"
            ) from error
        count = len(self._classes)
        # scikit-learn's metrics treat all classes alike. A cost may not.
        self._weighs_each = not metric.inside.name and count <= MOST_WEIGHED_CLASSES
        calls = CUTS if count == 2 else STEPS * (1 + count * self._weighs_each)
        self.seconds = (calls + OTHER_CALLS) * seconds

    def choose(self, data: Dataset, predictions: Predictions) -> Decision:
        rows = np.concatenate([test for _, test in data.splits])
        chances = np.vstack(self._widened(data, predictions))
        scorer, sizes = self._scorer(rows), np.bincount(self._truth)

        def score(decision: Decision) -> float:
            return scorer(choices(chances, self._classes, **decision))

        if len(self._classes) > 2:
            return _class_weights(score, self._classes.tolist(), sizes, self._weighs_each)
        positive = self._metric.positive
        column = self._classes.tolist().index(positive)
        return _threshold(score, chances[:, column], positive, sizes.min())

    def score(self, data: Dataset, predictions: Predictions, decision: Decision) -> float:
        """As cross-validation gives it: the mean over the folds."""
        folds = zip(data.splits, self._widened(data, predictions), strict=True)
        scores = [
            self._scorer(test)(choices(chances, self._classes, **decision))
            for (_, test), chances in folds
        ]
        return float(np.mean(scores))

    def _widened(self, data: Dataset, predictions: Predictions) -> list[np.ndarray]:
        """With zeros for the classes that a fold's training rows lack."""
        widened = []
        for known, chances in zip(data.training_classes, predictions, strict=True):
            widened.append(np.zeros((len(chances), len(self._classes))))
            widened[-1][:, pd.Index(self._classes).get_indexer(known)] = chances
        return widened

    def _scorer(self, positions: np.ndarray) -> Callable[[np.ndarray], float]:
        """Of the classes chosen for those rows, by position."""
        classes, truth, taken = self._classes, self._truth[positions], self._rows.take(positions)
        inside = self._metric.inside
        is_by_cell = inside.name and "sample_weight" in inside.arguments

        def score(chosen: np.ndarray) -> float:
            rows = taken
            if is_by_cell and taken.score_params.keys() <= {"sample_weight"}:
                # scikit-learn's metrics are slow on many rows, and need only the confusion matrix.
                weights = taken.score_params.get("sample_weight")
                cells, of_row = np.unique(truth * len(classes) + chosen, return_inverse=True)
                true, chosen = np.divmod(cells, len(classes))
                rows = Rows(
                    None, classes[true], {}, {"sample_weight": np.bincount(of_row, weights)}
                )
            model = stand_in(Prediction(np.empty(0), chosen=chosen), classes)
            try:
                with warnings.catch_warnings(action="ignore"):
                    return self._metric.score(model, rows)[SINGLE]
            except ZeroDivisionError:
                # As a ratio to the flagged rows is, when there are none.
                return math.nan

        return score


def _threshold(
    score: Callable[[Decision], float], chances: np.ndarray, positive: Any, rarest: int
) -> Decision:
    def decision(cut: float) -> Decision:
        # The rarer side keeps three digits.
        digits = 2 - math.floor(math.log10(expit(-abs(cut))))
        return {"threshold": round(float(expit(cut)), digits), "pos_label": positive}

    logits = logit(chances).clip(-MOST_LOGIT, MOST_LOGIT)
    # The ends lie beyond all rows, so that it can flag all or none.
    margin = 0.05 * np.ptp(logits) + 0.05
    cuts = np.linspace(logits.min() - margin, logits.max() + margin, CUTS)
    width = min(logits.std(), 1) * rarest**WIDTH_POWER
    return decision(_peak(cuts, [score(decision(cut)) for cut in cuts], width))


def _class_weights(
    score: Callable[[Decision], float], labels: list[Any], sizes: np.ndarray, weighs_each: bool
) -> Decision:
    """First some way towards classes of equal size, and then perhaps class by class."""

    def decision(logs: np.ndarray) -> Decision:
        weights = np.exp(logs - logs.min()).round(3).tolist()
        return {"class_weights": dict(zip(labels, weights, strict=True))}

    moves = [(-np.log(sizes), np.linspace(-0.25, 1.25, STEPS), sizes.min())]
    if weighs_each:
        steps = np.linspace(-3, 3, STEPS)
        moves += [(own, steps, size) for own, size in zip(np.eye(len(labels)), sizes, strict=True)]
    logs = np.zeros(len(labels))
    for direction, steps, size in moves:
        scores = [score(decision(logs + step * direction)) for step in steps]
        width = size**WIDTH_POWER / max(np.ptp(direction), 1)
        logs = logs + direction * _peak(steps, scores, width)
    return decision(logs)


def _peak(places: np.ndarray, scores: Sequence[float], width: float) -> float:
    """The best place once each score is averaged with its neighbours, which a lucky spike is not.

    Of places that are as good, the nearest to 0, which is the plain decision.
    """
    is_known = np.isfinite(scores)
    if not is_known.any():
        return 0.0
    known = np.where(is_known, scores, np.min(scores, where=is_known, initial=np.inf))
    fine, width = np.linspace(places[0], places[-1], 601), max(width, (places[1] - places[0]) / 2)
    kernel = np.exp(-0.5 * ((fine[:, None] - places) / width) ** 2)
    smooth = kernel @ known / kernel.sum(axis=1)
    return float(min(fine[smooth >= smooth.max() - 1e-4 * np.ptp(smooth)], key=abs))
