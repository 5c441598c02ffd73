"""Cross-validate a `Prepared` model on matrices that all trials and families share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

from hpo.boosting.sklearn_adapters import limit_threads
from hpo.data.cache import sharing
from hpo.data.dataset import Rows
from hpo.estimators.automl.judging import Fold
from hpo.evaluation.cross_validation import CrossValidation
from hpo.evaluation.outcome import conclude, with_settings
from hpo.evaluation.problem import FoldScore, Problem
from hpo.evaluation.procedures import race_folds
from hpo.evaluation.racing import Race
from hpo.evaluation.scoring import SINGLE
from hpo.models.calibration import Calibration, calibrate, choose_calibration
from hpo.study.evaluator import Evaluation
from hpo.workers import Result, Task
from hpo_strategies import Trial


@dataclass(frozen=True)
class RawFold:
    output: np.ndarray
    #: The classes' shares of the training rows.
    shares: np.ndarray | None
    fit_time: float
    score_time: float
    prepare_time: float


def fit_matrix(problem: Problem, params: dict[str, Any], fold: int, share: float = 1) -> RawFold:
    """The times include the encoding even where it was reused, since a refit must do it again.

    A `share` of the rows is for a probe, which times only what every trial would do again.
    """
    model = problem.build(params)

    @sharing(problem.data.shared)
    def encode() -> tuple[Rows, np.ndarray, float]:
        start = time.perf_counter()
        train, test = problem.data.fold(fold)
        encoder, matrix = model.encode(train.X, train.y, **train.fit_params)
        seconds = time.perf_counter() - start
        return Rows(matrix, train.y, train.fit_params), encoder.transform(test.X), seconds

    # A percentage error gives weights only to the families that take them.
    key = fold, model.scaling, *problem.data.rows.fit_params
    cached = problem.transformed.borrow(key, encode)
    threads = limit_threads(problem.threads)
    with threads, config_context(**problem.config), cached as (train, test, encoding):
        if share < 1:
            sides = problem.data.splits[fold]
            fit, check = (np.flatnonzero(np.isin(s, problem.data.share(s, share))) for s in sides)
            train, test, encoding = train.take(fit), test[check], 0
        start = time.perf_counter()
        model.fit_matrix(train.X, train.y, **train.fit_params)
        fitted = time.perf_counter()
        output = model.raw_output(test)
    shares = getattr(model, "shares_", None)
    return RawFold(
        output, shares, encoding + fitted - start, time.perf_counter() - fitted, encoding
    )


class MatrixValidation(CrossValidation):
    """Like a booster's round count, the calibration is one for all folds, chosen on them."""

    def __init__(self, *basics: Any, folds: Sequence[Fold], calibrates: bool) -> None:
        super().__init__(*basics)
        self._folds, self._calibrates = folds, calibrates
        # To encode the whole of a large fold would itself be too slow for a probe.
        self.fit_sample = None if self.problem.data.is_large else fit_matrix

    def plain_fits(self, trial: Trial, race: Race) -> Evaluation:
        problem, folds = self.problem, self._folds

        def task(fold: int, _: list[Result]) -> Task:
            return Task(fit_matrix, (trial.params, fold))

        def scored(results: list[Result]) -> tuple[Calibration | None, list[FoldScore]]:
            raw: list[RawFold] = [result.value for result in results]
            how = _calibration(raw, folds) if self._calibrates else None
            return how, [_score(each, fold, how) for each, fold in zip(raw, folds, strict=False)]

        def running(results: list[Result]) -> float:
            return float(np.mean([fold.test[SINGLE] for fold in scored(results)[1]]))

        try:
            results, estimate = yield from race_folds(race, len(folds), task, running)
            if failed := [result for result in results if result.error]:
                return [conclude(trial, failed, problem.scoring)]
            how, scores = scored(results)
        except ValueError as error:
            # A metric that refuses these predictions fails the trial, as it would in a worker.
            return [conclude(trial, [Result.of_error(error)], problem.scoring)]
        trial = trial if how is None else with_settings(trial, {"calibration": how})
        return [conclude(trial, [Result(fold) for fold in scores], problem.scoring, estimate)]


def _score(raw: RawFold, fold: Fold, how: Calibration | None) -> FoldScore:
    predicted = raw.output if raw.shares is None else calibrate(raw.output, raw.shares, how)
    scores = {SINGLE: fold.score(predicted)}
    return FoldScore(scores, None, raw.fit_time, raw.score_time, predicted, raw.prepare_time)


def _calibration(raw: Sequence[RawFold], folds: Sequence[Fold]) -> Calibration:
    width = max(each.output.shape[1] for each in raw)
    padded = []
    for each in raw:
        assert each.shares is not None, "only classifiers are calibrated"
        absent = (0, width - len(each.shares))
        shares = np.pad(each.shares, absent, constant_values=1e-9)
        padded.append((np.pad(each.output, [(0, 0), absent]), shares))
    done = folds[: len(raw)]
    truth = np.concatenate([fold.truth for fold in done])
    return choose_calibration(padded, truth, np.concatenate([fold.weights for fold in done]))
