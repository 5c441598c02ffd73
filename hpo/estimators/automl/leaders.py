"""The leading trials of each family, their out-of-fold predictions, and their best mixture."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hpo.boosting.fold_model import FoldModel, Trained
from hpo.boosting.inputs import Encoding
from hpo.estimators.automl.judging import Fold, Predictions, mean_score
from hpo.models.naming import FAMILY
from hpo.study.study import Study
from hpo_strategies import Role, Trial

KEPT_A_FAMILY = 4
# More would hardly change the weights.
SELECTION_ROWS, ROUNDS = 30_000, 25
# Of the truth and the outcomes, for each row.
Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Mixture:
    weights: dict[Trial, float]
    score: float


class Leaders:
    """Holds predictions and fold models only for the leaders, so memory does not grow with trials.

    A family's leaders are its best trials, and its starts, which are there for being different.
    Unless it `mixes`, the best model stands alone. With a `study`, predictions are also kept in its
    store, and read from there after a restart. `limit` is on the seconds to predict a row.
    """

    def __init__(
        self,
        folds: Sequence[Fold],
        loss: Loss,
        study: Study | None,
        mixes: bool,
        limit: float | None,
    ) -> None:
        self._mixes, self._limit = mixes, limit or math.inf
        #: By the trial's number, where they were kept.
        self.models: dict[int, list[FoldModel]] = {}
        self._readers: list[Encoding] = []
        self._folds, self._study = folds, study
        self._leaders: dict[str, list[Trial]] = defaultdict(list)
        self._predictions: dict[int, Predictions | None] = {}
        weights = np.concatenate([fold.weights for fold in folds])
        self._rows = slice(None, None, len(weights) // SELECTION_ROWS + 1)
        self._row_weights = weights[self._rows]
        self._loss = partial(loss, np.concatenate([fold.truth for fold in folds])[self._rows])

    def offer(self, trial: Trial, predictions: Predictions, models: Sequence[Trained]) -> None:
        """Before the trial is committed, so that no stored leader lacks its predictions."""
        if trial.can_win and trial in self._with(trial):
            self._predictions[trial.number] = predictions
            if models:
                self._readers = self._readers or [model.encoding for model in models]
                self.models[trial.number] = list(map(FoldModel, models, self._readers))
            if self._study is not None:
                buffer = io.BytesIO()
                np.savez(buffer, *predictions)
                self._study.keep(_key(trial), buffer.getvalue())

    def observe(self, trial: Trial) -> bool:
        """Whether the trial has joined the leaders."""
        family = trial.params[FAMILY]
        if not trial.can_win or any(t.number == trial.number for t in self._leaders[family]):
            return False
        before, self._leaders[family] = self._leaders[family], self._with(trial)
        for dropped in {trial, *before} - set(self._leaders[family]):
            self._predictions.pop(dropped.number, None)
            self.models.pop(dropped.number, None)
        return trial in self._leaders[family]

    def ranked(self) -> list[Trial]:
        return sorted((t for leaders in self._leaders.values() for t in leaders), key=_order)

    def mixture(self, cost: Callable[[Trial], float], allowance: float) -> Mixture:
        """The best whose members' costs fit in the allowance; else the best model alone.

        Members are weighed by a smooth loss, and must then beat that model on the real metric.
        """
        ranked = self.ranked()
        alone = Mixture({ranked[0]: 1.0}, ranked[0].values[0])
        ranked = (
            [t for t in ranked if t is ranked[0] or cost(t) <= allowance] if self._mixes else []
        )
        known = {t: found for t in ranked if (found := self.predictions_of(t)) is not None}
        if len(known) < 2:
            return alone
        outcomes = np.array([self._outcomes(predictions) for predictions in known.values()])
        costs = np.array([(cost(t), t.details.get("predict_time", 0)) for t in known])
        limits = np.array([allowance, self._limit])
        shares = greedy_weights(outcomes, self._row_weights, self._loss, costs, limits)
        weights = {trial: float(w) for trial, w in zip(known, shares, strict=True) if w > 0}
        if len(weights) < 2:
            return alone
        score = mean_score(self._folds, mix([known[t] for t in weights], list(weights.values())))
        return Mixture(weights, score) if score > alone.score else alone

    def paired_scores(self, trial: Trial) -> list[float]:
        """A leader's scores on rows that all trials share: each fold's, or parts of a lone one."""
        if len(self._folds) == 1 and (predictions := self.predictions_of(trial)) is not None:
            return self._folds[0].part_scores(predictions[0])
        return [next(iter(fold["test"].values())) for fold in trial.details["folds"]]

    def _with(self, trial: Trial) -> list[Trial]:
        ranked = enumerate(sorted([*self._leaders[trial.params[FAMILY]], trial], key=_order))
        return [each for rank, each in ranked if rank < KEPT_A_FAMILY or each.role == Role.START]

    def _outcomes(self, predictions: Predictions) -> np.ndarray:
        pairs = zip(self._folds, predictions, strict=True)
        return np.concatenate([fold.outcomes(found) for fold, found in pairs])[self._rows]

    def predictions_of(self, trial: Trial) -> Predictions | None:
        if trial.number not in self._predictions:
            content = None if self._study is None else self._study.fetch(_key(trial))
            self._predictions[trial.number] = self._read(content) if content else None
        return self._predictions[trial.number]

    def _read(self, content: bytes) -> Predictions | None:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            predictions = [arrays[f"arr_{index}"] for index in range(len(arrays))]
        # With allow_changes, they may be for other rows.
        fits = [len(found) for found in predictions] == [len(fold.truth) for fold in self._folds]
        return predictions if fits else None


def _order(trial: Trial) -> tuple[float, int]:
    return -trial.values[0], trial.number


def _key(trial: Trial) -> str:
    # A trial that was cut off before its commit runs again, perhaps to another result.
    return f"predictions {trial.number} {trial.values[0]!r}"


def mix(members: Sequence[Predictions], weights: Sequence[float]) -> Predictions:
    means = [np.average(fold, axis=0, weights=weights) for fold in zip(*members, strict=True)]
    return [mean if mean.ndim == 1 else mean / mean.sum(axis=1, keepdims=True) for mean in means]


def log_loss(_: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return -np.log(probabilities + 1e-15)


def greedy_weights(
    outcomes: np.ndarray,
    row_weights: np.ndarray,
    loss: Callable[[np.ndarray], np.ndarray],
    costs: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    """Add the model that lowers the loss most, again and again, and return the best mixture.

    This is the selection of Caruana, Niculescu-Mizil, Crew and Ksikes (2004).
    `outcomes` and `costs` have a row for each model. The first model's costs are not limited, but
    with it the members' stay within the `limits`.
    """
    counts, total = np.zeros(len(outcomes)), np.zeros_like(outcomes[0])
    least, best = np.inf, counts
    for size in range(1, ROUNDS + 1):
        losses = loss((total + outcomes) / size) @ row_weights
        if size > 1:
            is_too_dear = (costs > limits - costs[counts > 0].sum(axis=0)).any(axis=1)
            losses[(counts == 0) & is_too_dear] = np.inf
        pick = int(losses.argmin())
        counts[pick] += 1
        total += outcomes[pick]
        # Rounding alone must not add a member.
        if size == 1 or losses[pick] < least * (1 - 1e-5):
            least, best = losses[pick], counts / size
    return best
