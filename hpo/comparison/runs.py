"""Many searches over one problem, as a single study of the configurations that they ask for."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from hpo.study.errors import SpaceExhausted
from hpo.study.evaluator import Evaluation, Evaluator, Request
from hpo.study.study import Study
from hpo_strategies import History, Trial


@dataclass(eq=False)
class Run:
    """One strategy with one seed. It has one trial open at a time, whatever the worker count."""

    strategy: str
    repeat: int
    study: Study
    n_trials: int
    #: For each trial: its value, and the seconds spent proposing and evaluating it.
    records: list[tuple[float | None, float, float]] = field(default_factory=list)
    open: Trial | None = None
    _proposing: float = 0.0

    @property
    def is_done(self) -> bool:
        return len(self.records) == self.n_trials

    def ask(self) -> Trial | None:
        start = time.perf_counter()
        try:
            self.open = self.study.ask()
        except SpaceExhausted:
            self.n_trials = len(self.records)
        self._proposing = time.perf_counter() - start
        return self.open

    def tell(self, evaluated: Trial) -> None:
        assert self.open is not None
        result = {"value": evaluated.value, "constraints": evaluated.constraints}
        # A pruned trial has at most an estimate, which must not count as a run's best.
        error = "The objective pruned it." if "pruned" in evaluated.details else evaluated.error
        self.study.tell(self.open, None if error else result, error=error)
        value = evaluated.value if evaluated.feasible and not error else None
        self.records.append((value, self._proposing, evaluated.cost))
        self.open = None


class SharedEvaluations(Evaluator):
    """Evaluates what the runs ask for, once, and hands the result to each that asks.

    Workers are kept busy by different runs, so no strategy has to propose with trials pending.
    """

    def __init__(self, inner: Evaluator, runs: list[Run], settings: dict[str, Any]) -> None:
        space = runs[0].study.space
        self.context = inner.context
        self._inner, self._runs, self._space = inner, runs, space
        self._settings = settings
        self._known: dict[bytes, Trial] = {}
        self._waiting: dict[bytes, list[Run]] = defaultdict(list)

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        return self._inner.evaluate(trials)

    def plan(self, history: History) -> Request | None:
        # Earlier repeats go first, so that a comparison that is cut short has whole ones.
        for run in self._runs:
            while run.open is None and not run.is_done and (trial := run.ask()):
                # The way to params and back may round, and the shared study takes that way.
                vector = self._space.encode(trial.params)
                key = self._space.key(vector)
                if key in self._known:
                    run.tell(self._known[key])
                    continue
                self._waiting[key].append(run)
                if vector not in history:
                    return Request(trial.params, self._settings)
        return None

    def stop_reason(self) -> str:
        return "n_trials"

    def observe(self, trial: Trial) -> None:
        if trial.vector is not None:
            key = self._space.key(trial.vector)
            self._known[key] = trial
            for run in self._waiting.pop(key, ()):
                run.tell(trial)
