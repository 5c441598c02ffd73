"""Several families' searches as one evaluator, for the one loop."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpo.estimators.automl.joint_space import JointSpace
from hpo.estimators.automl.leaders import Leaders, Mixture
from hpo.estimators.session import Session
from hpo.evaluation.cross_validation import CrossValidation
from hpo.evaluation.problem import Problem
from hpo.models.families import Family
from hpo.models.naming import FAMILY, qualified
from hpo.planning import schedule
from hpo.planning.costs import Allowance
from hpo.planning.planner import Planner
from hpo.study.evaluator import Evaluation, Evaluator, Request
from hpo.workers import Task, uninterrupted
from hpo_strategies import History, Trial


@dataclass
class FamilySearch:
    """Its `history` holds the trials as a search of this family alone would.

    `refitting` knows what a refit costs, also where the validation's planner counts on none.
    """

    family: Family
    validation: CrossValidation
    history: History
    refitting: Planner
    proposing_seconds: float = 0.0
    is_exhausted: bool = False


class FamiliesEvaluator(Evaluator):
    """The schedule picks a family, and the strategy proposes within it, from that family's trials.

    One model over all families would spend its power on telling them apart.
    """

    adaptive = True

    def __init__(
        self,
        searches: Mapping[str, FamilySearch],
        space: JointSpace,
        leaders: Leaders,
        session: Session,
        opening: Sequence[str],
    ) -> None:
        self.searches, self.leaders, self._opening = searches, leaders, opening
        self.context = {name: search.validation.problem for name, search in searches.items()}
        self._space, self._session = space, session
        self._observed: set[int] = set()
        self._mixture: Mixture | None = None

    def plan(self, history: History) -> Request | None:
        for trial in history.trials:
            if not trial.state.finished and (search := self._search_of(trial)):
                search.history.record(self._space.within_family(trial))
        rng, now = np.random.default_rng([history.seed, len(history)]), self._session.allowance()
        now = replace(now, left=now.left - self._refit_seconds(), needs_result=False)
        for name, allowance in schedule.turns(self._candidates(), now, self._opening):
            self.searches[name].history.spent = history.spent
            if request := self._request(self.searches[name], allowance, rng):
                return _in_joint_space(name, request)
        # The loop then learns from the strategy that the whole space is used up.
        return Request() if all(each.is_exhausted for each in self.searches.values()) else None

    def stop_reason(self) -> str | None:
        if not all(candidate.is_failing for candidate in self._candidates()):
            return None
        return "exhausted" if self.leaders.ranked() else "failures"

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        [trial] = trials
        name = trial.params[FAMILY]
        evaluation = self.searches[name].validation.evaluate([self._space.within_family(trial)])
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
        models = ended.details.pop("models", ())
        if (predictions := ended.details.pop("predicted", None)) is not None:
            self.leaders.offer(ended, predictions, models)
        return [ended]

    def observe(self, trial: Trial) -> None:
        search = self._search_of(trial)
        if search is None or trial.number in self._observed:
            return
        # The standings are read after Ctrl-C, so a trial is either in all of them or in none.
        with uninterrupted():
            self._observed.add(trial.number)
            search.history.record(own := self._space.within_family(trial))
            search.validation.observe(own)
            if self.leaders.observe(trial):
                self._mixture = None

    def is_settled(self) -> bool:
        """Only the first family gets time past the budget, so no other is waited for."""
        first = next(iter(self.searches.values()))
        return first.is_exhausted or first.validation.is_settled()

    def reserve(self) -> float:
        return self._refit_seconds() + self._session.reserve.seconds

    def refit_seconds(self, trial: Trial) -> float:
        if trial.number in self.leaders.models:
            return schedule.MEMBER_SECONDS
        search = self.searches[trial.params[FAMILY]]
        seconds = search.refitting.refit_seconds(trial, search.validation.ended)
        return seconds + schedule.MEMBER_SECONDS

    def _request(
        self, search: FamilySearch, allowance: Allowance, rng: np.random.Generator
    ) -> Request | None:
        """What its planner wants next, with the strategy's proposal filled in."""
        search.validation.allowance = lambda: allowance
        request = search.validation.plan(search.history)
        if request.params is not None:
            return request
        start, space = time.perf_counter(), search.history.space
        vector = self._session.options.strategy.propose(space, search.history, rng)
        search.proposing_seconds += time.perf_counter() - start
        search.is_exhausted = vector is None
        return None if vector is None else replace(request, params=space.decode(vector))

    def _candidates(self) -> list[schedule.Candidate]:
        members: dict[str, dict[Trial, float]] = defaultdict(dict)
        for trial, weight in self._members().items():
            members[trial.params[FAMILY]][trial] = weight
        return [
            schedule.Candidate(
                name,
                search.validation.planner,
                search.validation.trials_in(search.history),
                search.family.gain,
                search.family.cost,
                search.history.space.width,
                weight=sum(members[name].values()),
                refit_seconds=sum(map(self.refit_seconds, members[name])),
                proposing_seconds=search.proposing_seconds,
            )
            for name, search in self.searches.items()
            if not search.is_exhausted
        ]

    def _search_of(self, trial: Trial) -> FamilySearch | None:
        return self.searches.get(trial.params.get(FAMILY, ""))

    def _refit_seconds(self) -> float:
        return sum(map(self.refit_seconds, self._members()))

    def _members(self) -> dict[Trial, float]:
        """Of the ensemble, were the search to end now."""
        if self._mixture is None and self.leaders.ranked():
            seconds = schedule.REFIT_SHARE * self._session.allowance().total
            self._mixture = self.leaders.mixture(self.refit_seconds, seconds)
        return {} if self._mixture is None else self._mixture.weights


def _in_joint_space(family: str, request: Request) -> Request:
    params, settings = qualified(family, request.params or {}), qualified(family, request.settings)
    # A trial with no place in the space, such as the estimator as given, has only settings.
    (params if params or request.role.is_comparable else settings)[FAMILY] = family
    return replace(request, params=params, settings=settings, pinned={FAMILY: family})


def _in_family(
    problems: Mapping[str, Problem], family: str, function: Callable[..., Any], args: tuple[Any]
) -> Any:
    return function(problems[family], *args)
