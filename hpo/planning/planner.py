"""What one model's search runs next, and within what limits.

The estimator as given is the yardstick, and no search ends before it has been scored or beaten.
The built-in starts and then the strategy explore at a low effort, where trials are cheap. The
leaders are confirmed in the last part of the time, as new trials with all the effort that fits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hpo.planning.costs import (
    Allowance,
    CostModel,
    converged_seconds,
    learning_seconds,
    mean_seconds,
    recent_fit_seconds,
    was_cut,
)
from hpo.planning.effort import Effort
from hpo.planning.shortcut import Shortcut
from hpo.study.evaluator import Request
from hpo_strategies import History, Role, State, Trial

# Shares of the time: the most for an exploring trial, and for confirming.
TRIAL_SHARE, CONFIRMING_SHARE = 0.2, 0.5
# A booster as given that would take more than this share may end at its best round.
GIVEN_SHARE = 0.05
# Once more exploring trials than this would fit, each gets more effort instead.
EXPLORING_TRIALS = 25
# With time to spare, so many leaders are confirmed at the most effort.
CONFIRMATIONS = 3
# A trial is worth running again only with this many times its effort or its time.
CLEARLY_MORE = 1.5
# A fit that may take this many times the slowest so far needs no probe.
COST_SPREAD = 4
# A fit may take this many times what its samples suggest.
PROBE_ERROR = 1.25


@dataclass(frozen=True)
class Limits:
    """On one fold's fit.

    Attributes:
        cut: After these seconds, a booster makes do with the rounds that it has.
        probe: The fit is timed on a part first, and is not run whole if it would take longer.
    """

    cut: float = math.inf
    probe: float = math.inf


@dataclass(frozen=True)
class Planner:
    """With only its `costs`, it leaves every choice to the strategy.

    Attributes:
        settings: They go into every trial but the estimator as given.
        given: The settings of the estimator as given, or None if that is not scored.
        can_cut: Whether a fit can end at any round. Any other fit runs whole or not at all.
        may_skip: Whether a trial may be passed over as too slow.
        is_counted: Whether a number of trials may end the search before its time is up.
        shortcut: If time is too short to explore, the trial that comes first and may take it all.
    """

    costs: CostModel
    starts: Sequence[dict[str, Any]] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Any] | None = None
    effort: Effort | None = None
    can_cut: bool = False
    may_skip: bool = False
    is_counted: bool = False
    shortcut: Shortcut | None = None

    @property
    def is_adaptive(self) -> bool:
        return self.effort is not None

    @property
    def reads_trials(self) -> bool:
        return self.effort is not None or self.given is not None

    def next_request(self, trials: Sequence[Trial], history: History, time: Allowance) -> Request:
        """`trials` are those that have ended or are running. `history` knows what was tried."""
        if self.effort and self.shortcut and not trials:
            settings = self.settings | self.effort.setting(self.shortcut.effort)
            return Request(self.shortcut.params, settings, Role.CONFIRM)
        if self._is_given_due(trials, time):
            return Request({}, self.given or {}, Role.GIVEN)
        if self.effort and (confirmation := self._confirmation(self.effort, trials, time)):
            return confirmation
        fresh = (start for start in self.starts if history.space.encode(start) not in history)
        start = next(fresh, None)
        role = Role.EXPLORE if start is None else Role.START
        return Request(start, self.exploring_settings(trials, time), role)

    def exploring_settings(self, trials: Sequence[Trial], time: Allowance) -> dict[str, Any]:
        if self.effort is None:
            return self.settings
        return self.settings | self.effort.setting(self._exploring(self.effort, trials, time))

    def limits(self, trial: Trial, ended: Sequence[Trial], time: Allowance) -> Limits:
        if not time.is_timed:
            return Limits()
        if trial.role == Role.GIVEN:
            cheap = self.costs.longest_fit(GIVEN_SHARE * time.total, time.workers)
            return Limits(probe=cheap if self.can_cut else math.inf)
        if self.shortcut and not self.is_settled(ended):
            time = replace(time, left=time.left - self.shortcut.spare)
        longest = self._longest_fit(ended, time)
        if trial.role == Role.CONFIRM:
            return Limits(cut=longest)
        if self.can_cut:
            return Limits(cut=self._exploring_fit(time) if self.effort else longest)
        return Limits(cut=longest, probe=self._probe_limit(ended, time))

    def is_settled(self, ended: Sequence[Trial]) -> bool:
        """Whether the best trial so far is known to be no worse than the estimator as given."""
        return self.given is None or any(trial.role == Role.GIVEN for trial in ended)

    def refit_seconds(self, trial: Trial, ended: Sequence[Trial]) -> float:
        return self.costs.refit_seconds(learning_seconds(trial) + _preparing_seconds(trial, ended))

    def blocking_seconds(self, ended: Sequence[Trial]) -> float:
        """For a usual fit, if nothing would keep it from starting too late to end in time."""
        return (
            0.0
            if self.can_cut or self.may_skip
            else float(np.median(recent_fit_seconds(ended) or [0]))
        )

    def is_short_of_time(self, trials: Sequence[Trial]) -> bool:
        """Whether the clock cut its leader short, and that has yet to be run in full."""
        is_confirmed = any(trial.role == Role.CONFIRM for trial in trials)
        return not is_confirmed and any(map(was_cut, _leaders(trials)[:1]))

    def _is_given_due(self, trials: Sequence[Trial], time: Allowance) -> bool:
        if self.given is None or any(trial.role == Role.GIVEN for trial in trials):
            return False
        if not (self.can_cut and self.effort):
            return True
        if time.is_timed and self.costs.folds == 1:
            return True
        # After a start it can be raced, which saves all its folds but one. But by the time that
        # the start ends, other workers may have used up a count of trials.
        may_wait = time.is_timed and not self.is_counted
        return any(trial.state.finished or not may_wait for trial in trials)

    def _exploring(self, effort: Effort, trials: Sequence[Trial], time: Allowance) -> float:
        """It only ever doubles, since the strategy compares the scores of all efforts."""
        if not time.is_timed:
            return effort.counted[0]
        explored = [trial for trial in trials if trial.role.is_comparable]
        pilot = next((trial for trial in explored if trial.state == State.COMPLETE), None)
        if pilot is None:
            return effort.first
        work = self.costs.folds * converged_seconds(pilot) * effort.first / effort.of(pilot)
        affordable = (1 - CONFIRMING_SHARE) * time.total * time.workers / work
        doublings = round(math.log2(max(affordable / EXPLORING_TRIALS, 1)))
        chosen = min(effort.first * 2**doublings, effort.most_exploring)
        return float(max(chosen, effort.of(explored[-1])))

    def _exploring_fit(self, time: Allowance) -> float:
        return self.costs.longest_fit(time.trial or TRIAL_SHARE * time.total, time.workers)

    def _longest_fit(self, ended: Sequence[Trial], time: Allowance) -> float:
        """For a new trial, whether it or the best so far is then refitted."""
        best = max((t for t in ended if t.can_win), key=lambda t: t.values[0], default=None)
        if best is None:
            return self.costs.longest_fit(time.left, time.workers)
        preparing = self.costs.refit_seconds(_preparing_seconds(best, ended))
        if_it_wins = self.costs.longest_fit(time.left - preparing, time.workers)
        spare = time.left - self.refit_seconds(best, ended)
        return min(if_it_wins, spare / self.costs.trial_seconds(1, time.workers))

    def _probe_limit(self, ended: Sequence[Trial], time: Allowance) -> float:
        has_result = any(trial.state == State.COMPLETE for trial in ended)
        if not self.may_skip or (time.needs_result and not has_result):
            return math.inf
        fits = recent_fit_seconds(ended)
        # One slow corner of the space must not take the time of all other trials.
        limit = max(self._exploring_fit(time), 2 * float(np.median(fits or [0])))
        limit = min(limit, self._longest_fit(ended, time) / PROBE_ERROR)
        return math.inf if fits and limit > COST_SPREAD * max(fits) else limit

    def _confirmation(
        self, effort: Effort, trials: Sequence[Trial], time: Allowance
    ) -> Request | None:
        leaders = _leaders(trials)
        is_counted = self.is_counted or not time.is_timed
        is_interim = is_counted and len(trials) % effort.period == effort.period - 1
        if not leaders or not (is_interim or self._is_time_to_confirm(effort, leaders[0], time)):
            return None
        earlier = [trial for trial in trials if trial.role == Role.CONFIRM]
        if sum(not trial.state.finished for trial in earlier) > time.workers // self.costs.folds:
            return None
        longest, most = self._longest_fit(trials, time), effort.most
        if is_interim:
            longest, most = min(longest, self._exploring_fit(time)), effort.counted[1]
        for leader in leaders[: 1 if is_interim else None]:
            alike = [trial for trial in earlier if trial.configuration == leader.configuration]
            known = next((trial for trial in reversed(alike) if trial.can_win), leader)
            affordable = effort.of(known) * longest / converged_seconds(known)
            chosen = min(max(affordable, effort.least), most)
            if alike or not was_cut(leader):
                gain = chosen / max(map(effort.of, [leader, *alike]))
            else:
                gain = longest / learning_seconds(leader)
            if gain >= CLEARLY_MORE:
                settings = self.settings | effort.setting(chosen)
                return Request(leader.configuration, settings, Role.CONFIRM)
        return None

    def _is_time_to_confirm(self, effort: Effort, leader: Trial, time: Allowance) -> bool:
        fit = converged_seconds(leader) * effort.most / effort.of(leader)
        wanted = CONFIRMATIONS * self.costs.trial_seconds(fit, time.workers)
        wanted += self.costs.refit_seconds(fit)
        return time.is_timed and time.left <= min(wanted, CONFIRMING_SHARE * time.total)


def _leaders(trials: Sequence[Trial], count: int = 10) -> list[Trial]:
    """Equal scores come from configurations that differ only in what has no effect."""
    able = [t for t in trials if t.role.is_comparable and t.state == State.COMPLETE and t.feasible]
    distinct = {trial.values[0]: trial for trial in reversed(able)}
    return [distinct[score] for score in sorted(distinct, reverse=True)[:count]]


def _preparing_seconds(trial: Trial, ended: Sequence[Trial]) -> float:
    """Later trials find their folds prepared, which a refit never does."""
    return max(mean_seconds(each, "prepare_time") for each in [trial, *ended[:2]])
