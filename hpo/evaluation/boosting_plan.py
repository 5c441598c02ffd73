"""Spend a boosting search's time well: explore where trials are cheap, confirm where they are good.

A trial's cost is about inversely proportional to its learning rate, while the order of
configurations changes little with the rate or the row count. So the strategy explores at a high
rate, on a share of the rows if the table is large. Its leaders are then run again, as new
trials, on all rows and at the lowest rate that the remaining time allows.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from hpo.boosting.rounds import default_patience
from hpo.evaluation.fast_path import Recipe
from hpo.evaluation.outcome import fold_seconds
from hpo.evaluation.plan import SAFETY, Pace, Plan
from hpo.evaluation.problem import Problem
from hpo.evaluation.procedures import RoundSearch
from hpo.evaluation.racing import Race
from hpo.study.evaluator import Request
from hpo_strategies import History, State, Trial, predict_losses

PILOT_RATE = 0.15
LOWEST_EXPLORING_RATE = 0.05
LOWEST_RATE = 0.01
# With no time budget, every tenth trial confirms the leader at this rate.
CONFIRM_EVERY, COUNTED_RATE = 10, 0.03
# Shares of the time budget.
PILOT_SHARE, GIVEN_SHARE, CONFIRM_SHARE = 0.25, 0.1, 0.55
# Exploring gets fewer rows if fewer unraced trials than the first number would fit, and a lower
# rate if more than the second would.
FEW_TRIALS, MANY_TRIALS = 10, 100
LARGE_TABLE, LEAST_ROWS = 10_000, 4_000
CONFIRMATIONS = 3
# A fit runs this much past its best round, and rounds grow a little faster than the rate falls.
OVERSHOOT = 1.4


@dataclass(frozen=True)
class Opening:
    """What a built-in space brings along.

    `settings` go into every trial but the estimator as given. `rate_name` is None if the user
    fixed the learning rate.
    """

    portfolio: Sequence[dict[str, Any]]
    settings: dict[str, Any]
    given: Request
    given_rounds: int
    rate_name: str | None


class BoostingPlan(Plan):
    def __init__(
        self, problem: Problem, pace: Pace, racing: bool, patience: int | None, opening: Opening
    ) -> None:
        super().__init__(problem, pace, racing, patience)
        self.adaptive = True
        self._opening = opening
        self._rows = len(problem.data.splits[0][0])
        self._pilot: Trial | None = None
        self._explored: list[Trial] = []
        self._level: Request | None = None
        self._leaders: list[Trial] | None = None

    def observe(self, trial: Trial) -> None:
        super().observe(trial)
        if trial.state != State.COMPLETE or not self._is_ours(trial):
            return
        self._pilot = self._pilot or trial
        if trial.vector is not None:
            self._explored.append(trial)
            self._leaders = None

    def next_request(self, history: History) -> Request | None:
        trials = history.trials
        pending = [trial for trial in trials if not trial.state.finished]
        if not trials:
            is_comparable = not (self.pace.timed and self._rows >= LARGE_TABLE)
            first = self._opening.portfolio[0]
            return replace(self._at(PILOT_RATE), params=first, comparable=is_comparable)
        if self._is_due_as_given(trials):
            return self._opening.given
        if self._level is None and self._pilot is not None:
            self._level = self._choose_level(self._pilot, trials)
        # On a large table, nothing is worth starting before the pilot's cost is known.
        if self._level is None and self.pace.timed and pending and self._rows >= LARGE_TABLE:
            return None
        level = self._level or self._at(PILOT_RATE)
        if confirmation := self._confirmation(history, trials, pending):
            return confirmation
        if level.fidelity < 1 and self._explored and not self._can_confirm():
            return None
        fresh = (p for p in self._opening.portfolio if history.space.encode(p) not in history)
        return replace(level, params=next(fresh, None))

    def tier(self, trial: Trial) -> Hashable:
        return trial.fidelity, self._rate(trial.settings), trial.vector is None

    def race_for(self, trial: Trial) -> Race:
        if self._is_ours(trial) or not (self.racing and self.best and self._pilot):
            return super().race_for(trial)
        # The estimator as given is scored in full, unless that takes a real part of the time.
        is_cheap = self.pace.folds * self._given_seconds(self._pilot) < self._share(GIVEN_SHARE / 3)
        return Race() if is_cheap else Race([self.best])

    def round_search(self, trial: Trial, recipe: Recipe) -> RoundSearch | None:
        if not self._is_ours(trial):
            return super().round_search(trial, recipe)
        rate, seconds = recipe.adapter.rate, self.fold_allowance()
        patience = self._patience or recipe.adapter.patience or default_patience(rate)
        search = RoundSearch(int(np.clip(150 / rate, 1000, 20_000)), patience, thorough=False)
        if self._pilot is None:
            share = max(self._share(PILOT_SHARE), 0.5 * self.pace.budget.elapsed())
            return replace(search, seconds=self.pace.seconds_a_fold(share))
        if trial.vector is None and (parent := self._parent(trial)):
            # One fold alone often stops too early, and the parent has seen them all.
            expected = (
                self._rounds(parent) * self._rate(parent.settings) / self._rate(trial.settings)
            )
            return replace(search, at_least=int(1.2 * expected), seconds=seconds)
        if self._explored and self.pace.timed:
            seconds = min(seconds, self.pace.seconds_a_fold(self._share(PILOT_SHARE)))
        return replace(search, seconds=seconds)

    def _at(self, rate: float, fidelity: float = 1.0) -> Request:
        name = self._opening.rate_name
        chosen = {} if name is None else {name: float(f"{rate:.3g}")}
        return Request(settings=self._opening.settings | chosen, fidelity=fidelity)

    def _rate(self, settings: dict[str, Any]) -> float:
        """Only ratios matter where the user fixed the rate."""
        return settings.get(self._opening.rate_name or "", PILOT_RATE)

    def _share(self, share: float) -> float:
        return share * (self.pace.budget.time_budget or math.inf)

    def _is_ours(self, trial: Trial) -> bool:
        """False for the estimator as given."""
        return bool(_proposed(trial))

    def _rounds(self, trial: Trial) -> int:
        return int(max(trial.steps, key=lambda step: step[1], default=(1, 0))[0])

    def _given_seconds(self, pilot: Trial) -> float:
        # Default trees are deep and see every column.
        return 2 * fold_seconds(pilot) / self._rounds(pilot) * self._opening.given_rounds

    def _is_due_as_given(self, trials: list[Trial]) -> bool:
        if not all(map(self._is_ours, trials)):
            return False
        if not self.pace.timed:
            return True
        return self._pilot is not None and self._given_seconds(self._pilot) < self._share(
            GIVEN_SHARE * 2
        )

    def _choose_level(self, pilot: Trial, trials: list[Trial]) -> Request:
        earlier = [trial for trial in trials if trial.vector is not None and trial.state.finished]
        if len(earlier) > CONFIRM_EVERY:
            # A resumed study goes on as it was, so that its trials still compare.
            return self._at(self._rate(earlier[-1].settings), earlier[-1].fidelity)
        if not self.pace.timed:
            return self._at(PILOT_RATE)
        # A pilot that was still improving at its end says only that trials cost more.
        was_cut = bool(pilot.steps) and self._rounds(pilot) == pilot.steps[-1][0]
        cost = pilot.cost * (max(150 / self._rounds(pilot), 1.5) if was_cut else 1)
        affordable = self._share(1 - CONFIRM_SHARE) * self.pace.workers / cost
        if affordable < FEW_TRIALS and self._rows >= LARGE_TABLE:
            return self._at(
                PILOT_RATE, round(max(affordable / FEW_TRIALS, LEAST_ROWS / self._rows), 4)
            )
        rate = max(PILOT_RATE * MANY_TRIALS / affordable, LOWEST_EXPLORING_RATE)
        return self._at(rate if rate < 0.7 * PILOT_RATE else PILOT_RATE)

    def _ranked(self, history: History) -> list[Trial]:
        """The best observed score is partly luck, so the surrogate's smoother view counts too."""
        if self._leaders is None:
            level = self._level or self._at(PILOT_RATE)
            tier = (level.fidelity, self._rate(level.settings), False)
            like = [trial for trial in self._explored if self.tier(trial) == tier] or self._explored
            self._leaders = sorted(like, key=lambda trial: -trial.values[0])[:10]
        leaders = self._leaders
        if history.scored.sum() < 20 or len(leaders) < 3:
            return leaders
        vectors = np.array([trial.vector for trial in leaders])
        ranks = rankdata(predict_losses(history.space, history, vectors)) + np.arange(len(leaders))
        return [leaders[index] for index in np.argsort(ranks, kind="stable")]

    def _parent(self, trial: Trial) -> Trial | None:
        return next((p for p in self._explored if _proposed(p) == _proposed(trial)), None)

    def _confirm_seconds(self, leader: Trial, rate: float) -> float:
        """One fold of the leader on all rows. More rows also take more rounds."""
        slower = self._rate(leader.settings) / rate if self._opening.rate_name else 1
        return OVERSHOOT * fold_seconds(leader) * slower / leader.fidelity**1.2

    def _can_confirm(self) -> bool:
        return self._confirm_seconds(self._explored[-1], 3 * PILOT_RATE) < 2 * self.fold_allowance()

    def _confirmation(
        self, history: History, trials: list[Trial], pending: list[Trial]
    ) -> Request | None:
        if not self._explored:
            return None
        is_counted = not self.pace.timed or self.pace.budget.n_trials is not None
        is_tenth = is_counted and len(trials) % CONFIRM_EVERY == CONFIRM_EVERY - 1
        best = max(self._explored, key=lambda trial: (-trial.fidelity, trial.values[0]))
        whole = SAFETY * (self.pace.fits_in_a_row + self.pace.refit)
        each = whole * self._confirm_seconds(best, LOWEST_RATE)
        left = self.pace.budget.seconds_left()
        if not is_tenth and left > min(CONFIRMATIONS * each, self._share(CONFIRM_SHARE)):
            return None
        running = sum(trial.vector is None and self._is_ours(trial) for trial in pending)
        if running > self.pace.workers // self.pace.folds:
            return None
        done = [(_proposed(t), self._rate(t.settings)) for t in trials if t.vector is None]
        for leader in self._ranked(history)[: 1 if is_tenth else 2 * CONFIRMATIONS]:
            rate = self._confirm_seconds(leader, 1) / max(self.fold_allowance(), 1e-9)
            rate = min(max(rate, COUNTED_RATE if is_tenth else LOWEST_RATE), 3 * PILOT_RATE)
            request = replace(self._at(rate), params=_proposed(leader), comparable=False)
            rate = self._rate(request.settings)
            tried = [its_rate for params, its_rate in done if params == request.params]
            tried += [self._rate(leader.settings)] * (leader.fidelity == 1)
            # A truncated pilot is no confirmation, whatever its rate.
            if all(rate < 0.7 * earlier for earlier in tried) or self._improves_pilot(
                leader, tried
            ):
                return request
        return None

    def _improves_pilot(self, leader: Trial, tried: list[float]) -> bool:
        pilot = self._pilot
        if pilot is None or leader.fidelity == 1 or len(tried) > 1:
            return False
        return _proposed(pilot) == _proposed(leader) and self.fold_allowance() > 2 * fold_seconds(
            pilot
        )


def _proposed(trial: Trial) -> dict[str, Any]:
    return {name: value for name, value in trial.params.items() if name not in trial.settings}
