"""Several families' searches as one evaluator, for the one loop."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hpo.estimators.automl.candidates import Candidates, Mixture
from hpo.estimators.automl.entrant import Entrant
from hpo.estimators.automl.joint_space import FAMILY, JointSpace, qualified
from hpo.estimators.automl.schedule import Schedule
from hpo.evaluation.plan import Pace
from hpo.evaluation.problem import Problem
from hpo.study.evaluator import Evaluation, Evaluator, Request
from hpo.workers import Task, uninterrupted
from hpo_strategies import History, Strategy, Trial

# Of the time budget, the most that is kept back to refit the ensemble.
REFIT_SHARE = 0.25
# A refit must also encode the table, which the trials had done for them.
REFIT_OVERHEAD = 0.02


class Contest(Evaluator):
    """The schedule picks a family, and the strategy proposes within it, from that family's trials.

    One model over all families would spend its power on telling them apart.
    """

    adaptive = True

    def __init__(
        self,
        entrants: Mapping[str, Entrant],
        space: JointSpace,
        strategy: Strategy,
        pace: Pace,
        candidates: Candidates,
        most_members: float,
    ) -> None:
        self.entrants, self.candidates = entrants, candidates
        self.schedule = Schedule(list(entrants.values()), pace)
        self.context = {name: entrant.plan.problem for name, entrant in entrants.items()}
        self._space, self._strategy, self._pace = space, strategy, pace
        self._most_members = most_members
        self._observed: set[int] = set()
        self._mixture: Mixture | None = None

    def plan(self, history: History) -> Request | None:
        for trial in history.trials:
            if not trial.state.finished and (entrant := self._entrant_of(trial)):
                entrant.record(self._space.within_family(trial))
        rng = np.random.default_rng([history.seed, len(history)])
        left = self._pace.budget.seconds_left() - self.reserve()
        for turn in self.schedule.turns(self._family_weights(), left):
            turn.entrant.history.spent = history.spent
            if request := turn.entrant.request(self._strategy, rng):
                if turn.fidelity < 1:
                    request = replace(request, fidelity=turn.fidelity, comparable=False)
                return _in_joint_space(turn.entrant.family.name, request)
        # The loop then learns from the strategy that the whole space is used up.
        return Request() if all(e.exhausted for e in self.entrants.values()) else None

    def stop_reason(self) -> str | None:
        if any(not (e.exhausted or e.is_hopeless) for e in self.entrants.values()):
            return None
        return "exhausted" if self.candidates.ranked() else "failures"

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        [trial] = trials
        name = trial.params[FAMILY]
        evaluation = self.entrants[name].evaluate(self._space.within_family(trial))
        try:
            tasks = next(evaluation)
            while True:
                results = yield [Task(_in_family, (name, t.function, t.args)) for t in tasks]
                tasks = evaluation.send(results)
        except StopIteration as end:
            [ended] = end.value
        settings = trial.settings | qualified(name, ended.settings)
        ended = replace(ended, params=trial.params | settings, settings=settings)
        ended.vector = trial.vector
        if (predictions := ended.details.pop("predicted", None)) is not None:
            self.candidates.offer(ended, predictions)
        return [ended]

    def observe(self, trial: Trial) -> None:
        entrant = self._entrant_of(trial)
        if entrant is None or trial.number in self._observed:
            return
        # The standings are read after Ctrl-C, so a trial is either in all of them or in none.
        with uninterrupted():
            self._observed.add(trial.number)
            entrant.record(self._space.within_family(trial))
            if self.candidates.observe(trial):
                self._mixture = None

    def reserve(self) -> float:
        return sum(map(self.refit_seconds, self._members()))

    def refit_seconds(self, trial: Trial) -> float:
        return self.entrants[trial.params[FAMILY]].plan.seconds_to_refit(trial) + REFIT_OVERHEAD

    def _entrant_of(self, trial: Trial) -> Entrant | None:
        return self.entrants.get(trial.params.get(FAMILY, ""))

    def _members(self) -> dict[Trial, float]:
        """Of the ensemble, were the search to end now."""
        if self._mixture is None and self.candidates.ranked():
            allowance = REFIT_SHARE * (self._pace.budget.time_budget or math.inf)
            self._mixture = self.candidates.mixture(
                self._most_members, self.refit_seconds, allowance
            )
        return {} if self._mixture is None else self._mixture.weights

    def _family_weights(self) -> dict[str, float]:
        weights: dict[str, float] = defaultdict(float)
        for trial, weight in self._members().items():
            weights[trial.params[FAMILY]] += weight
        return weights


def _in_joint_space(family: str, request: Request) -> Request:
    params, settings = qualified(family, request.params or {}), qualified(family, request.settings)
    # A trial with no place in the space, such as the estimator as given, has only settings.
    (params if params or request.comparable else settings)[FAMILY] = family
    return replace(request, params=params, settings=settings)


def _in_family(
    problems: Mapping[str, Problem], family: str, function: Callable[..., Any], args: tuple[Any]
) -> Any:
    return function(problems[family], *args)
