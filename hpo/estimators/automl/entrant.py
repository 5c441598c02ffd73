"""One family's part of the search: its own space, history, plan and costs."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hpo.estimators.automl.families import Family
from hpo.evaluation.cross_validation import CrossValidation
from hpo.evaluation.plan import Plan
from hpo.evaluation.problem import fit_fold
from hpo.study.budget import Budget
from hpo.study.evaluator import Evaluation, Request
from hpo.workers import Task
from hpo_spaces import Space
from hpo_strategies import History, State, Strategy, Trial

# A fit that cannot be cut short is first timed on a quarter of the rows, or on a quarter of
# that, and so on down to about this many rows, or fewer if the table is very wide.
PROBE_STEP, PROBE_ROWS, LEAST_PROBE_ROWS, PROBE_CELLS = 4, 200, 40, 40_000
# To encode a column takes a fixed time besides, about that of this many rows.
OVERHEAD_ROWS = 1500
TIMES = ("fit_time", "prepare_time", "score_time")
MOST_FAILURES = 3
# A gain below this share of the score is no reason to go on.
LEAST_GAIN = 3e-4


class Entrant:
    """Its trials are as a search of this family alone would hold them.

    `procedure` takes the place of the usual cross-validation, and `probe` of its `fit_fold`.
    """

    def __init__(
        self,
        family: Family,
        space: Space,
        plan: Plan,
        interruptible: bool,
        procedure: Callable[..., Evaluation] | None = None,
        probe: Callable[..., object] = fit_fold,
    ) -> None:
        self.family, self.plan, self.interruptible = family, plan, interruptible
        self.history = History(space, ("maximize",))
        self.history.seed = plan.problem.seed
        self._validation = CrossValidation(plan, space.names, raises=False)
        self._procedure, self._probe, self._pace = procedure, probe, plan.pace
        self.ended: list[Trial] = []
        self._probes: list[Trial] = []
        #: A booster's fit on a small sample, to be compared with those of the others.
        self.audition: Trial | None = None
        self.running: dict[int, Trial] = {}
        self.exhausted = False
        self.since_best = 0
        #: Trials without progress after which its share of the time is halved.
        self.patience = 4 * space.width + 2
        self._records: dict[float, float] = {}
        self.seconds = 0.0

    def record(self, trial: Trial) -> None:
        if not trial.state.finished:
            self.running[trial.number] = trial
        else:
            self.running.pop(trial.number, None)
            self.seconds += trial.cost
        if not self._is_probe(trial):
            self.history.record(trial)
        if not trial.state.finished:
            return
        if self._is_probe(trial) and self.interruptible:
            self.audition = trial
            return
        if self._is_probe(trial) and trial.state != State.FAILED:
            self._probes.append(trial)
            return
        self.ended.append(trial)
        self._validation.observe(trial)
        self.since_best += 1
        if trial.state == State.COMPLETE:
            score, before = trial.values[0], self._records.get(trial.fidelity)
            if before is None or score - before > LEAST_GAIN * abs(before):
                self._records[trial.fidelity], self.since_best = score, 0

    @property
    def is_hopeless(self) -> bool:
        return len(self.ended) >= MOST_FAILURES and not self._costs()

    @property
    def has_run(self) -> bool:
        return bool(self._costs())

    def trial_seconds(self) -> float | None:
        """The work of a trial that runs all of its folds, or None if nothing is known yet."""
        if costs := self._costs():
            return float(np.median(costs[-9:]))
        if not self._probes:
            return None
        return self._pace.folds * self._fit_seconds(self._probes[-1], 1.0)

    def _costs(self) -> list[float]:
        scored = [trial for trial in self.ended if trial.state != State.FAILED]
        whole = [trial for trial in scored if trial.fidelity == 1] or scored
        # The others are reruns with more trees, sized to the time that was left.
        usual = whole[:1] + [trial for trial in whole[1:] if trial.vector is not None]
        return [t.cost * self._pace.folds / len(t.details.get("folds") or [0]) for t in usual]

    def _fit_seconds(self, probe: Trial, fidelity: float) -> float:
        [fold], ratio = probe.details["folds"], fidelity / probe.fidelity
        learning = fold["fit_time"] - fold["prepare_time"] + fold["score_time"]
        rows = len(self.plan.problem.data.splits[0][0])
        longer = (fidelity * rows + OVERHEAD_ROWS) / (probe.fidelity * rows + OVERHEAD_ROWS)
        return learning * ratio**self.family.growth + fold["prepare_time"] * longer

    def next_probe(self, seconds: float) -> float | None:
        """The share of the rows to time next, if that may show that a trial fits in `seconds`."""
        if not self._probes:
            train, table = self.plan.problem.data.splits[0][0], self.plan.problem.data.rows.X
            least = np.clip(PROBE_CELLS / table.shape[1], LEAST_PROBE_ROWS, PROBE_ROWS)
            steps = math.floor(math.log(len(train) / least, PROBE_STEP))
            return float(PROBE_STEP**-steps) if steps > 0 else None
        last = self._probes[-1]
        fidelity = last.fidelity * PROBE_STEP
        # Small fits are mostly overhead, which makes a poor guide to a fit 100 times their size.
        is_doubtful = (self.trial_seconds() or 0) > seconds or fidelity < 0.1
        is_cheap = self._fit_seconds(last, fidelity) < seconds / self._pace.folds
        return fidelity if fidelity < 1 and is_doubtful and is_cheap else None

    def allot(self, seconds: float, workers: int) -> None:
        """Let the plan see a budget of its own, of which `seconds` are left."""
        spent = self.seconds / workers
        budget = Budget(self._pace.budget.n_trials, spent + max(seconds, 1e-3))
        budget.patience = self.patience
        budget.started = time.monotonic() - spent
        self.plan.pace = replace(self.plan.pace, budget=budget, workers=workers)

    def request(self, strategy: Strategy, rng: np.random.Generator) -> Request | None:
        """What its plan wants next, with the strategy's proposal filled in."""
        request = self.plan.next_request(self.history)
        if request is None or request.params is not None:
            return request
        start, space = time.perf_counter(), self.history.space
        vector = strategy.propose(space, self.history, rng)
        self.seconds += time.perf_counter() - start
        self.exhausted = vector is None
        return None if vector is None else replace(request, params=space.decode(vector))

    def evaluate(self, trial: Trial) -> Evaluation:
        if self._is_probe(trial) and not self.interruptible:
            return self._time_one_fold(trial)
        if self._procedure is None:
            return self._validation.evaluate([trial])
        return self._procedure(self.plan.problem, trial, self.plan.race_for(trial))

    def _is_probe(self, trial: Trial) -> bool:
        return trial.fidelity < 1 and trial.vector is None

    def _time_one_fold(self, trial: Trial) -> Evaluation:
        [result] = yield [Task(self._probe, (trial.params, 0, trial.fidelity))]
        if result.error:
            return [replace(trial, state=State.FAILED, error=result.error)]
        # It is there to be timed, and has no score that could be compared with another.
        times = {name: getattr(result.value, name) for name in TIMES}
        details: dict[str, Any] = {"folds": [times | {"test": {}, "train": None}]}
        return [replace(trial, state=State.STOPPED, details=details)]
