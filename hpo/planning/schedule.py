"""Share AutoML's time among its families, each of which has a planner of its own.

The steps of the opening come first, as far as they can be afforded. Then a family's share follows
what it adds to the ensemble and what tuning can gain it, and fades while it makes no progress.
Without a time budget a trial counts as its family's usual cost, so that timings play no part.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hpo.planning.costs import Allowance, converged_seconds
from hpo.planning.planner import CONFIRMING_SHARE, TRIAL_SHARE, Planner
from hpo_strategies import State, Trial

# Of the time left, the most for a step of the opening.
STEP_SHARE = 1 / 3
# The most of the time that is kept back to refit the ensemble.
REFIT_SHARE = 0.25
# The refits may run this far past the time, as a share of it, before members are dropped.
GRACE = 0.03
# To build a member and check its input takes so long on any table.
MEMBER_SECONDS = 0.02
# What the leading family is worth without any weight in the ensemble. The k-th has a k-th of it.
LEADER_WORTH = 0.3
# A gain below this share of the score is no progress.
LEAST_GAIN = 3e-4
MOST_FAILURES = 3


@dataclass(frozen=True, eq=False)
class Candidate:
    """A family as the schedule sees it.

    Attributes:
        gain, cost: What tuning usually gains it, and a trial's usual time, with XGBoost's as 1.
        width: The number of parameters in its space.
        weight, refit_seconds: Of its members in the ensemble, were the search to end now.
    """

    name: str
    planner: Planner
    trials: Sequence[Trial]
    gain: float = 1.0
    cost: float = 1.0
    width: int = 1
    weight: float = 0.0
    refit_seconds: float = 0.0
    proposing_seconds: float = 0.0

    @cached_property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state.finished]

    @cached_property
    def complete(self) -> list[Trial]:
        return [trial for trial in self.ended if trial.state == State.COMPLETE]

    @property
    def is_running(self) -> bool:
        return len(self.ended) < len(self.trials)

    @cached_property
    def steps_taken(self) -> int:
        """Zero until a trial has a result, or may yet have."""
        begun = sum(trial.role.is_comparable for trial in self.trials)
        return begun if self.complete or self.is_running else 0

    @property
    def is_failing(self) -> bool:
        return not self.complete and sum(bool(t.error) for t in self.ended) >= MOST_FAILURES

    @cached_property
    def seconds(self) -> float:
        return self.proposing_seconds + sum(trial.cost for trial in self.ended)

    @property
    def staleness(self) -> float:
        """Trials since the last progress, over as many as a space of its width needs."""
        record, last = -math.inf, -1
        for position, trial in enumerate(self.ended):
            if trial.can_win and trial.values[0] - LEAST_GAIN * abs(trial.values[0]) > record:
                record, last = trial.values[0], position
        return (len(self.ended) - 1 - last) / (4 * self.width + 2)


Turn = tuple[str, Allowance]


def turns(
    candidates: Sequence[Candidate], time: Allowance, opening: Sequence[str] = ()
) -> Iterator[Turn]:
    """The families that may start a trial, in order of preference, and the time that each has.

    `time.left` is what the search has, with the refit of the ensemble set aside. `opening` names
    the family of each step. A family that it lacks gets one step at the end.
    """
    able = [candidate for candidate in candidates if not candidate.is_failing]
    if not time.is_timed:
        yield from ((candidate.name, time) for candidate in _due(able, opening))
        # A first result stays hidden until later trials have begun.
        begun = [candidate for candidate in able if candidate.complete or candidate.is_running]
        yield from ((candidate.name, time) for candidate in _by_debt(_shares(begun), time))
        return
    if not any(candidate.complete or candidate.is_running for candidate in candidates):
        # Whatever it costs, there must be a result. The first family is the one to trust for it.
        for candidate in able:
            seconds = _step_seconds(candidate, candidates, time.total)
            yield candidate.name, replace(time, trial=seconds, needs_result=True)
    if able:
        yield from _timed_turns(able, time, opening)


def _due(able: list[Candidate], opening: Sequence[str]) -> Iterator[Candidate]:
    """Those with a step still to take, by the first such step."""
    waiting, steps = {candidate.name: candidate for candidate in able}, Counter[str]()
    for name in [*opening, *(name for name in waiting if name not in opening)]:
        steps[name] += 1
        if name in waiting and waiting[name].steps_taken < steps[name]:
            yield waiting.pop(name)


def _timed_turns(able: list[Candidate], time: Allowance, opening: Sequence[str]) -> Iterator[Turn]:
    first = able[0]
    alone = first.name, replace(time, left=time.left + first.refit_seconds)
    if first.ended and not first.is_running and not first.planner.is_settled(first.ended):
        yield alone
    # Several boosters that are cut short are worse than one that runs its course.
    is_short = first.planner.is_short_of_time(first.trials) and first is max(able, key=_score)
    spare = time.left - is_short * CONFIRMING_SHARE * time.total
    for new in _due(able, opening):
        seconds = min(_step_seconds(new, able, spare), spare / 2)
        if seconds > _least_seconds(new, first, time.workers):
            # With all of its time still before it, no planner turns to confirming.
            yield new.name, replace(time, total=time.left, trial=seconds)
    if is_short:
        yield alone
    shares = _shares([candidate for candidate in able if candidate.complete])
    for candidate in _by_debt(shares, time):
        yield candidate.name, _allowance(candidate, shares, time)


def _step_seconds(new: Candidate, candidates: Sequence[Candidate], left: float) -> float:
    """A fit that runs whole or not at all may take more where there are few other families."""
    share = 0 if new.planner.can_cut else new.gain / sum(each.gain for each in candidates)
    return max(share, STEP_SHARE) * left


def _least_seconds(new: Candidate, first: Candidate, workers: int) -> float:
    """For a step: what a probe has shown, or half a booster's fit, judged by the first."""
    fit = max((trial.details.get("expected_seconds", 0.0) for trial in new.ended), default=0.0)
    pilot = next((trial for trial in first.complete if trial.role.is_comparable), None)
    if pilot and new.planner.can_cut and first.planner.can_cut:
        fit = converged_seconds(pilot) * new.cost / first.cost / 2
    return fit / new.planner.costs.longest_fit(1, workers)


def _score(candidate: Candidate) -> float:
    return max((trial.values[0] for trial in candidate.complete), default=-math.inf)


def _shares(candidates: list[Candidate]) -> dict[Candidate, float]:
    worth = {}
    for rank, each in enumerate(sorted(candidates, key=_score, reverse=True), 1):
        worth[each] = each.gain * (each.weight + LEADER_WORTH / rank) / (1 + each.staleness**2)
    return {candidate: value / sum(worth.values()) for candidate, value in worth.items()}


def _by_debt(shares: dict[Candidate, float], time: Allowance) -> list[Candidate]:
    """First the one that is furthest below its share, counting the trial that it would start."""

    def load(candidate: Candidate) -> float:
        usual = candidate.seconds / len(candidate.ended) if time.is_timed else candidate.cost
        return usual * (len(candidate.trials) + 1) / shares[candidate]

    return sorted(shares, key=load)


def _allowance(candidate: Candidate, shares: dict[Candidate, float], time: Allowance) -> Allowance:
    """Its part of the time left, which is enough for two usual trials where that can be."""
    work = time.left * time.workers + sum(each.seconds for each in shares)
    owed = {each: max(share * work - each.seconds, 0) for each, share in shares.items()}
    part = time.workers * owed[candidate] / (sum(owed.values()) or 1)
    # With more than one worker's worth, it has some of them for all of the time.
    workers = max(round(part), 1)
    first = candidate.complete[0].cost / workers
    left = min(max(time.left * part, 2 * first), time.left) + candidate.refit_seconds
    total = candidate.seconds / workers + left
    return Allowance(total, left, workers, max(TRIAL_SHARE * total, 2 * first))
