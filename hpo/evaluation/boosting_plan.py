"""Spend a boosting search's time well: explore where trials are cheap, confirm where they are good.

A trial's cost is about inversely proportional to its learning rate, while the order of
configurations changes little with the rate or the row count. So the strategy explores at a high
rate, on a share of the rows if the table is large. Its leaders are then run again, as new
trials, on all rows and at the lowest rate that the remaining time allows. The first trial, the
pilot, gives a usable model at once and shows what trials cost. Where they cost too much to
explore at all, nearly all of the time goes to one large fit.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from hpo.boosting.rounds import default_patience
from hpo.evaluation.boosting_costs import (
    OVERSHOOT,
    Cost,
    boosting_seconds,
    preparing_seconds,
    proposed,
    usual_fit_seconds,
)
from hpo.evaluation.boosting_level import (
    AUDITION_SHARE,
    CLEARLY_LOWER,
    HIGHEST_RATE,
    LARGE_TABLE,
    PILOT_RATE,
    Level,
    choose_level,
)
from hpo.evaluation.fast_path import Recipe
from hpo.evaluation.plan import SAFETY, Pace, Plan
from hpo.evaluation.problem import Problem
from hpo.evaluation.procedures import RoundSearch
from hpo.evaluation.racing import Race
from hpo.study.evaluator import Request
from hpo_strategies import History, State, Trial, predict_losses

LOWEST_RATE = 0.01
# With no time budget, trials explore at the first rate, and every tenth confirms at the second.
COUNTED_RATE, INTERIM_RATE, CONFIRM_EVERY = 0.12, 0.03, 10
# The most of the time budget for an exploring trial and for the estimator as given, with a refit.
TRIAL_SHARE, GIVEN_SHARE = 0.2, 0.5
EXPLORING_SHARE = 0.45
# A pilot that is bound to be cut short teaches no more for running longer.
BRIEF_PILOT_SHARE = 0.08
# (how many, at what rate, within what share of the budget). Nearly all that a lower rate gains
# comes on the way down to the first, so that is worth more of the time than the rest.
CONFIRMATIONS = [(1, 0.04, 0.65), (3, LOWEST_RATE, 0.45)]
LEADERS = 10
# With the rounds set, the time follows the rows.
GROWTH = 1.05
INTERIM_CONFIRMATIONS = (40, 160, 640, 2560)


@dataclass(frozen=True)
class Opening:
    """What a built-in space brings along.

    `settings` go into every trial but `given`, the estimator as given, which has `given_rounds`.
    `rate_name` is None if the user fixed the learning rate.
    """

    portfolio: Sequence[dict[str, Any]]
    settings: dict[str, Any]
    given: Request | None
    given_rounds: int
    rate_name: str | None


class BoostingPlan(Plan):
    def __init__(
        self, problem: Problem, pace: Pace, racing: bool, patience: int | None, opening: Opening
    ) -> None:
        super().__init__(problem, replace(pace, growth=GROWTH), racing, patience)
        self.adaptive = True
        self._opening = opening
        self._rows = len(problem.data.splits[0][0])
        self._may_sample = pace.timed and self._rows >= LARGE_TABLE
        self._pilot: Trial | None = None
        self._preparing = 0.0
        self._explored: list[Trial] = []
        self._level = Level(PILOT_RATE if pace.timed else COUNTED_RATE)
        self._is_level_set = not pace.timed

    def observe(self, trial: Trial) -> None:
        super().observe(trial)
        if trial.state != State.COMPLETE or not proposed(trial) or "folds" not in trial.details:
            return
        if self._pilot is None:
            self._pilot, self._preparing = trial, self._cost(trial).preparing
        if trial.vector is not None:
            self._explored.append(trial)

    def next_request(self, history: History) -> Request | None:
        trials, starts = history.trials, self._opening.portfolio
        if not trials:
            # A score on all rows would mislead a strategy whose other scores are on a sample.
            return replace(self._exploring(), params=starts[0], comparable=not self._may_sample)
        if self._is_due_as_given(trials):
            return self._opening.given
        if not self._is_level_set and self._pilot is not None:
            self._level, self._is_level_set = self._choose_level(trials), True
        if self._may_sample and not self._is_level_set and not trials[0].state.finished:
            return None
        if self._pilot is not None and self._is_on_level(self._pilot):
            starts = [start for start in starts if start != proposed(self._pilot)]
        fresh = (s for s in starts[: self._level.starts] if history.space.encode(s) not in history)
        start = next(fresh, None)
        # No other trials gain as much for their time as the portfolio's.
        is_opening = start is not None and self.pace.budget.seconds_left() >= self._share(0.5)
        is_late = self._is_late()
        if self._level.starts and is_opening:
            return replace(self._exploring(), params=start)
        if self._level.starts and not all(trial.state.finished for trial in trials):
            return None
        if (is_late or not is_opening) and (confirmation := self._confirmation(history, trials)):
            return confirmation
        return None if self._is_short() else replace(self._exploring(), params=start)

    def tier(self, trial: Trial) -> Hashable:
        return trial.fidelity, self._rate(trial.settings), bool(proposed(trial))

    def race_for(self, trial: Trial) -> Race:
        if proposed(trial) or not (self.racing and self.best and self._pilot):
            return super().race_for(trial)
        # The estimator as given is scored in full, unless that takes a real part of the time.
        is_cheap = self._given_seconds(self._pilot) * self.pace.fits_in_a_row < self._share(0.05)
        return Race() if is_cheap else Race([self.best])

    def round_search(self, trial: Trial, recipe: Recipe) -> RoundSearch | None:
        if not proposed(trial):
            return super().round_search(trial, recipe)
        rate = recipe.adapter.rate
        patience = self._patience or recipe.adapter.patience or default_patience(rate)
        search = RoundSearch(int(np.clip(300 / rate, 1500, 20_000)), patience, thorough=False)
        known = filter(None, [*self._leaders(), self._pilot])
        parent = next((p for p in known if proposed(p) == proposed(trial)), None)
        if trial.vector is not None or parent is None:
            return replace(search, seconds=self._exploring_seconds(trial))
        # One fold alone often stops too early, and the parent has seen them all.
        slowdown = self._rate(parent.settings) / self._rate(trial.settings)
        cost = self._cost(parent)
        at_least = 0 if cost.was_cut else int(cost.rounds * slowdown)
        return replace(search, at_least=at_least, seconds=self.fold_allowance())

    def time_limit(self, trial: Trial) -> float | None:
        return self._given_limit() if self.pace.timed else None

    def seconds_to_refit(self, trial: Trial) -> float:
        # A trial may have found its folds prepared, but the refit never does.
        skipped = max(self._preparing - preparing_seconds(trial), 0)
        return super().seconds_to_refit(trial) + SAFETY * self.pace.refit * skipped

    def fold_allowance(self) -> float:
        preparing_refit = self.pace.refit * self._preparing
        return super().fold_allowance() - self.pace.seconds_a_fold(preparing_refit)

    def pilot_seconds(self) -> float:
        """What one of its fits would take if nothing cut it short. 0 until there is a pilot."""
        return 0.0 if self._pilot is None else self._cost(self._pilot).on_all_rows(1)

    def _cost(self, trial: Trial) -> Cost:
        return Cost.of(trial, self._rows)

    def _exploring(self) -> Request:
        return self._at(self._level.rate, self._level.fidelity)

    def _exploring_seconds(self, trial: Trial) -> float:
        if trial.fidelity < 1 and (self._level.starts or trial.vector is None):
            return self._share(AUDITION_SHARE) / self.pace.fits_in_a_row
        usual = self._seconds_a_fit(self._share(TRIAL_SHARE))
        if self._pilot is not None:
            return min(usual, self.fold_allowance())
        is_tight = usual_fit_seconds(self.problem.data) > 3 * usual * self.problem.threads
        return self._seconds_a_fit(self._share(BRIEF_PILOT_SHARE)) if is_tight else usual

    def _at(self, rate: float, fidelity: float = 1.0) -> Request:
        name = self._opening.rate_name
        chosen = {} if name is None else {name: float(f"{rate:.3g}")}
        return Request(settings=self._opening.settings | chosen, fidelity=fidelity)

    def _rate(self, settings: dict[str, Any]) -> float:
        """Only ratios matter where the user fixed the rate."""
        return settings.get(self._opening.rate_name or "", PILOT_RATE)

    def _share(self, share: float) -> float:
        return share * (self.pace.budget.time_budget or math.inf)

    def _is_on_level(self, trial: Trial) -> bool:
        level = self._exploring()
        return self.tier(trial) == (level.fidelity, self._rate(level.settings), True)

    def _given_seconds(self, pilot: Trial) -> float:
        """For one fit. Default settings can cost far more than this, hence the time limit."""
        return self._cost(pilot).with_default_trees(self._opening.given_rounds)

    def _given_limit(self) -> float:
        return min(self._seconds_a_fit(self._share(GIVEN_SHARE)), self.fold_allowance())

    def _is_due_as_given(self, trials: list[Trial]) -> bool:
        if self._opening.given is None or not all(map(proposed, trials)):
            return False
        if self._pilot is None or not self.pace.timed:
            return not self.pace.timed
        return self._given_seconds(self._pilot) < self._given_limit()

    def _choose_level(self, trials: list[Trial]) -> Level:
        earlier = [trial for trial in trials if trial.vector is not None and trial.state.finished]
        if len(earlier) > CONFIRM_EVERY:
            # A resumed study goes on as it was, so that its trials still compare.
            return Level(self._rate(earlier[-1].settings), earlier[-1].fidelity)
        seconds, budget = self.pilot_seconds(), self.pace.budget
        affordable = self._share(EXPLORING_SHARE) * self.pace.workers / self.pace.folds / seconds
        may_end_early = (budget.n_trials, budget.patience, budget.target) != (None, None, None)
        may_scout = not may_end_early and self._opening.rate_name is not None
        return choose_level(affordable, self._rows, may_scout)

    def _leaders(self) -> list[Trial]:
        known = dict.fromkeys([*self._explored, *filter(None, [self._pilot])])
        alike = [trial for trial in known if self._is_on_level(trial)] or list(known)
        # Equal scores come from configurations that differ only in what has no effect.
        distinct = {trial.values[0]: trial for trial in reversed(alike)}
        return [distinct[score] for score in sorted(distinct, reverse=True)[:LEADERS]]

    def _denoised(self, leaders: list[Trial], history: History) -> list[Trial]:
        """The best observed score is partly luck, so the surrogate's smoother view counts too."""
        if history.scored.sum() < 20 or len(leaders) < 3:
            return leaders
        vectors = np.array([history.space.encode(proposed(trial)) for trial in leaders])
        ranks = rankdata(predict_losses(history.space, history, vectors)) + np.arange(len(leaders))
        return [leaders[index] for index in np.argsort(ranks, kind="stable")]

    def _is_short(self) -> bool:
        """Whether exploring would take time that one good trial on all rows needs."""
        leaders = self._leaders() if self.pace.timed else []
        return bool(leaders) and self._cost(leaders[0]).on_all_rows(0.5) > self.fold_allowance()

    def _is_late(self) -> bool:
        return self._is_short() or self._level.starts is not None

    def _confirmation(self, history: History, trials: list[Trial]) -> Request | None:
        leaders = self._leaders()
        is_counted = not self.pace.timed or self.pace.budget.n_trials is not None
        is_interim = is_counted and len(trials) % CONFIRM_EVERY == CONFIRM_EVERY - 1
        # Scouts cannot win, so a long search that is interrupted must have confirmed some.
        is_interim |= self._level.fidelity < 1 and len(trials) in INTERIM_CONFIRMATIONS
        if not leaders or not (is_interim or self._is_time_to_confirm(leaders[0])):
            return None
        earlier = [trial for trial in trials if trial.vector is None and proposed(trial)]
        running = sum(not trial.state.finished for trial in earlier)
        if running > self.pace.workers // self.pace.folds:
            return None
        leaders = self._denoised(leaders, history)
        if self._level.fidelity < 1 and len(earlier) > 1 and self.best and self.best is self._pilot:
            # The sample's favourite lost to the pilot on all rows, so the sample misleads.
            leaders = [self.best, *leaders]
        for leader in leaders[: 1 if is_interim else None]:
            alike = [trial for trial in earlier if proposed(trial) == proposed(leader)]
            # A run of the same configuration on all rows tells its cost best.
            known = next((trial for trial in reversed(alike) if trial.can_win), leader)
            rate = self._affordable_rate(known, is_interim)
            if rate == HIGHEST_RATE and self._is_outlasted():
                continue
            request = self._at(rate)
            if not any(self._covers(trial, request) for trial in [leader, *alike]):
                return replace(request, params=proposed(leader), comparable=False)
        return None

    def _is_outlasted(self) -> bool:
        """Whether a new trial would be cut short sooner than the best so far ended."""
        return self.best is not None and boosting_seconds(self.best) > self.fold_allowance()

    def _affordable_rate(self, known: Trial, is_interim: bool) -> float:
        seconds, lowest = self.fold_allowance(), LOWEST_RATE
        if is_interim:
            seconds = min(seconds, self.pace.seconds_a_fold(self._share(TRIAL_SHARE)))
            lowest = INTERIM_RATE
        # With one fold, the clock may as well end the fit: there is no peak to see beyond.
        seconds *= OVERSHOOT if self.pace.folds == 1 else 1
        rate = self._rate(known.settings) / self._cost(known).slowdown_within(seconds)
        return min(max(rate, lowest), HIGHEST_RATE)

    def _is_time_to_confirm(self, leader: Trial) -> bool:
        def reserved(count: int, rate: float, share: float) -> float:
            slowdown = self._rate(leader.settings) / self._rate(self._at(rate).settings)
            each = self._cost(leader).on_all_rows(slowdown) / self.pace.seconds_a_fold(1)
            return min(count * each, self._share(share))

        left = self.pace.budget.seconds_left()
        return self._is_late() or left <= max(reserved(*wish) for wish in CONFIRMATIONS)

    def _covers(self, trial: Trial, request: Request) -> bool:
        """Whether the request would add nothing to this trial of the same configuration."""
        if trial.fidelity < 1:
            return False
        # The history holds copies, so the pilot is known by its number.
        is_pilot = self._pilot is not None and trial.number == self._pilot.number
        is_first_try = is_pilot or trial.vector is not None
        if is_first_try and self._cost(trial).was_cut:
            return self.fold_allowance() < 1.5 * boosting_seconds(trial)
        return self._rate(request.settings) >= CLEARLY_LOWER * self._rate(trial.settings)
