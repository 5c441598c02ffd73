"""What a cross-validated search does besides asking its strategy."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from hpo.evaluation.fast_path import Recipe
from hpo.evaluation.outcome import fold_seconds
from hpo.evaluation.problem import Problem
from hpo.evaluation.procedures import RoundSearch
from hpo.evaluation.racing import Race
from hpo.study.budget import Budget
from hpo.study.evaluator import Request
from hpo_strategies import History, State, Trial

# Timings vary, and ending a little early is better than ending late.
SAFETY = 1.1


@dataclass(frozen=True)
class Pace:
    """How fits turn into seconds on the clock."""

    budget: Budget
    workers: int
    folds: int
    #: How many fits on all rows follow the search, and how many times a fold's rows those are.
    refits: float
    more_rows: float
    runs_inline: bool = False
    #: Many learners take more than twice the time for twice the rows.
    growth: float = 1.5

    @property
    def refit(self) -> float:
        """The cost of the refits, in fits of one fold."""
        return self.refits * self.more_rows**self.growth

    @property
    def timed(self) -> bool:
        return self.budget.time_budget is not None

    @property
    def fits_in_a_row(self) -> int:
        """For a trial whose first fold runs before the rest."""
        return 1 + math.ceil((self.folds - 1) / self.workers)

    def seconds_a_fold(self, seconds: float) -> float:
        """The longest fit with which a trial and its refit still end within `seconds`."""
        return seconds / (SAFETY * (self.fits_in_a_row + self.refit))


class Plan:
    """Tries the `openings`, then whatever the strategy proposes, as `usual` describes it."""

    def __init__(
        self,
        problem: Problem,
        pace: Pace,
        racing: bool,
        patience: int | None = None,
        openings: Sequence[Request] = (),
        usual: Request | None = None,
    ) -> None:
        self.problem, self.pace, self.racing = problem, pace, racing
        self.adaptive = racing
        self.best: Trial | None = None
        self._patience = patience
        self._openings, self._usual = openings, usual or Request()
        self._races: dict[Hashable, Race] = {}

    def next_request(self, history: History) -> Request | None:
        return self._openings[len(history)] if len(history) < len(self._openings) else self._usual

    def observe(self, trial: Trial) -> None:
        if (
            trial.state != State.COMPLETE
            or not trial.feasible
            or len(trial.details.get("running", ())) != self.pace.folds
        ):
            return
        tier = self.tier(trial)
        self._races[tier] = self._races.get(tier, Race()).joined_by(trial)
        if trial.can_win and (self.best is None or trial.values > self.best.values):
            self.best = trial

    def tier(self, trial: Trial) -> Hashable:
        """Trials race only against their like."""
        return trial.fidelity

    def race_for(self, trial: Trial) -> Race:
        # The estimator as given has no vector, and is the yardstick that users will look for.
        races = self.racing and trial.vector is not None
        return self._races.get(self.tier(trial), Race()) if races else Race()

    def round_search(self, trial: Trial, recipe: Recipe) -> RoundSearch | None:
        """None if the trial's round count is as its params say."""
        patience = self._patience or recipe.adapter.patience
        if not patience:
            return None
        return RoundSearch(recipe.adapter.rounds, patience, seconds=self.fold_allowance())

    def time_limit(self, trial: Trial) -> float | None:
        """Seconds for one fit, if a booster's trial with set rounds is to be given up past them."""
        return None

    def fold_allowance(self) -> float:
        """The longest fit for a new trial, whether it or the best so far is then refitted."""
        left = self.pace.budget.seconds_left()
        if_beaten = (left - self.refit_seconds()) * (1 + self.pace.refit / self.pace.fits_in_a_row)
        return self._seconds_a_fit(min(left, if_beaten))

    def _seconds_a_fit(self, seconds: float) -> float:
        # A scorer that needs a real model has each fold fitted again at the chosen round.
        fits = 1 if self.problem.scoring.uses_only_predictions else 2
        return self.pace.seconds_a_fold(seconds) / fits

    def refit_seconds(self) -> float:
        return 0.0 if self.best is None else self.seconds_to_refit(self.best)

    def seconds_to_refit(self, trial: Trial) -> float:
        return SAFETY * self.pace.refit * fold_seconds(trial)
