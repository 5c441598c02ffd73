"""Prediction time as a second objective, or as a limit, of a cross-validated search."""

from dataclasses import replace

import numpy as np

from hpo.evaluation.cross_validation import CrossValidation
from hpo.evaluation.plan import Plan
from hpo.evaluation.problem import fit_fold
from hpo.study.evaluator import Evaluation
from hpo.study.values import Measurement, conclude
from hpo.workers import Task
from hpo_strategies import State, Trial


class TimedCrossValidation(CrossValidation):
    """Adds `predict_time`, in seconds a row, to the details of each complete trial."""

    def __init__(
        self, plan: Plan, names: tuple[str, ...], raises: bool, minimize: bool, limit: float | None
    ) -> None:
        super().__init__(plan, names, raises)
        self._minimize, self._limit = minimize, limit

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        ended = yield from super().evaluate(trials)
        complete = [trial for trial in ended if trial.state == State.COMPLETE]
        times = {t: [fold.get("predict_time") for fold in t.details["folds"]] for t in complete}
        # The fast path scores a booster without ever holding the model that a user would call.
        if untimed := [trial for trial in complete if None in times[trial]]:
            results = yield [Task(fit_fold, (t.params, 0, t.fidelity)) for t in untimed]
            for trial, result in zip(untimed, results, strict=True):
                if result.error:
                    ended[ended.index(trial)] = conclude(
                        replace(trial, values=()), None, result.error
                    )
                else:
                    times[trial] = [result.value.predict_time]
        return [self._timed(t, float(np.median(times[t]))) if t in times else t for t in ended]

    def _timed(self, trial: Trial, seconds: float) -> Trial:
        values = (*trial.values, seconds) if self._minimize else trial.values
        constraints = () if self._limit is None else (seconds - self._limit,)
        trial = replace(trial, details=trial.details | {"predict_time": seconds})
        return conclude(trial, Measurement(values, constraints))
