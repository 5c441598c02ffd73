"""One model's cross-validation, as the search loop sees it."""

import math
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from hpo.boosting.rounds import default_patience, most_rounds
from hpo.evaluation.fast_path import Recipe, params_key, recipe_for
from hpo.evaluation.outcome import with_settings
from hpo.evaluation.predict_time import PredictTime
from hpo.evaluation.probe import Fit, expected_seconds
from hpo.evaluation.problem import Problem
from hpo.evaluation.procedures import RoundSearch, chosen_rounds, plain_fits, shared_fits
from hpo.evaluation.racing import Race
from hpo.planning.costs import Allowance
from hpo.planning.planner import Limits, Planner
from hpo.study.evaluator import Evaluation, Evaluator, Request
from hpo.study.front import Front
from hpo.workers import Task
from hpo_strategies import History, Role, State, Trial


class CrossValidation(Evaluator):
    """Asks the planner what to try and within what limits, and picks each trial's procedure.

    Attributes:
        allowance: Tells the time that this model has now.
        blocks: Whether a fit runs in the caller's thread, where the deadline cannot end it.
    """

    def __init__(
        self,
        problem: Problem,
        names: Collection[str],
        planner: Planner,
        racing: bool,
        allowance: Callable[[], Allowance],
        blocks: bool = False,
    ) -> None:
        self.problem = self.context = problem
        self.planner, self.allowance, self.blocks = planner, allowance, blocks
        self.predict_time = PredictTime()
        #: How a probe fits a share of a fold, if not as any estimator is fitted.
        self.fit_sample: Fit | None = None
        #: Whether a start that falls behind is stopped, like a proposal.
        self.races_starts = True
        self.adaptive = racing or planner.is_adaptive
        self.ended: list[Trial] = []
        self._racing, self._front = racing, Front(["maximize"])
        self._begun: set[int] = set()
        self._is_settled = False
        self._races: dict[float, Race] = {}
        prefix, adapter = problem.core.prefix, problem.core.adapter
        # The space may put a booster in place of a step.
        self._may_boost = adapter is not None or problem.core.is_replaced_by(names)
        own_names = [name.removeprefix(prefix) for name in names]
        self._rounds_name = prefix + adapter.rounds_name_in(own_names) if adapter else ""
        self.shares_work = self._rounds_name in names and not self.adaptive

    def plan(self, history: History) -> Request:
        trials = self.trials_in(history) if self.planner.reads_trials else []
        return self.planner.next_request(trials, history, self.allowance())

    def trials_in(self, history: History) -> list[Trial]:
        """An unfinished trial that this call has not begun counts as stopped.

        It has been set aside, lies outside the space or is another process's: no use to wait for.
        """
        trials = [
            t if t.state.finished or t.number in self._begun else replace(t, state=State.STOPPED)
            for t in history.trials
        ]
        self._is_settled = self.planner.is_settled([t for t in trials if t.state.finished])
        return trials

    def observe(self, trial: Trial) -> None:
        self.ended.append(trial)
        if trial.can_win and len(trial.details.get("running", ())) == self.planner.costs.folds:
            self._front.add(replace(trial, values=trial.values[:1]))
            if trial.role.is_comparable or not self.planner.effort:
                self._races[self._effort(trial)] = self._rivals(trial).joined_by(trial)

    def is_settled(self) -> bool:
        return self._is_settled or self.planner.is_settled(self.ended)

    def reserve(self) -> float:
        best, planner = self._front.best, self.planner
        refit = 0.0 if best is None else planner.refit_seconds(best, self.ended)
        return refit + (planner.blocking_seconds(self.ended) if self.blocks else 0)

    def group(self, trial: Trial) -> Hashable:
        recipe = self._recipe(trial.params)
        exact = recipe is not None and self.problem.scoring.uses_only_predictions
        if recipe is None or not exact or not recipe.adapter.shares_prefixes():
            return trial.number
        if self._patience(recipe) or not _is_count(trial.params.get(self._rounds_name)):
            return trial.number
        return params_key({k: v for k, v in trial.params.items() if k != self._rounds_name})

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        self._begun.update(trial.number for trial in trials)
        if len(trials) > 1:
            counts = [int(trial.params[self._rounds_name]) for trial in trials]
            longest = self._recipe(trials[int(np.argmax(counts))].params)
            assert longest is not None, "only trials on the fast path are grouped"
            evaluation = shared_fits(self.problem, trials, counts, longest, Race())
        else:
            limits = self.planner.limits(trials[0], self.ended, self.allowance())
            evaluation = self._evaluate(trials[0], limits, self._race(trials[0]))
        return self.predict_time.measure(evaluation) if self.predict_time.counts else evaluation

    def plain_fits(self, trial: Trial, race: Race) -> Evaluation:
        return plain_fits(self.problem, trial, race)

    def _evaluate(self, trial: Trial, limits: Limits, race: Race) -> Evaluation:
        problem, recipe, is_slow = self.problem, self._recipe(trial.params), False
        if limits.probe < math.inf:
            arguments = (trial.params, limits.probe, self.planner.costs.growth, self.fit_sample)
            [probe] = yield [Task(expected_seconds, arguments)]
            if probe.error:
                return [replace(trial, state=State.FAILED, error=probe.error)]
            is_slow = probe.value > limits.probe
            if is_slow and trial.role != Role.GIVEN:
                details = {"expected_seconds": probe.value}
                return [replace(trial, state=State.STOPPED, role=Role.PROBE, details=details)]
        if trial.role == Role.GIVEN and not is_slow:
            # It is the yardstick that users will look for.
            race = Race()
        if recipe is not None and (search := self._round_search(trial, recipe, limits, is_slow)):
            settings = recipe.adapter.settings_for_chosen_rounds()
            trial = with_settings(trial, {recipe.prefix + k: v for k, v in settings.items()})
            recipe = (settings and self._recipe(trial.params)) or recipe
            return (yield from chosen_rounds(problem, trial, recipe, search, race))
        if recipe is not None and problem.scoring.uses_only_predictions:
            return (yield from shared_fits(problem, [trial], [recipe.adapter.rounds], recipe, race))
        return (yield from self.plain_fits(trial, race))

    def _round_search(
        self, trial: Trial, recipe: Recipe, limits: Limits, is_slow: bool
    ) -> RoundSearch | None:
        """None if the trial's round count is as its params say."""
        adapter, patience = recipe.adapter, self._patience(recipe)
        if self.planner.effort and trial.role != Role.GIVEN:
            cap, patience = most_rounds(adapter.rate), patience or default_patience(adapter.rate)
            return RoundSearch(cap, patience, seconds=limits.cut, thorough=False)
        if patience:
            return RoundSearch(adapter.rounds, patience, seconds=limits.cut)
        if is_slow and self.planner.effort and not adapter.settings_for_chosen_rounds():
            # Rounds past its best would only make the estimator as given worse.
            return RoundSearch(adapter.rounds, default_patience(adapter.rate), thorough=False)
        return None

    def _patience(self, recipe: Recipe) -> int | None:
        return self.problem.early_stopping_rounds or recipe.adapter.patience

    def _race(self, trial: Trial) -> Race:
        if self._racing and trial.role == Role.GIVEN and self._front.best:
            return Race([self._front.best], margin=0)
        is_raced = trial.role == Role.EXPLORE or (trial.role == Role.START and self.races_starts)
        return self._rivals(trial) if self._racing and is_raced else Race()

    def _rivals(self, trial: Trial) -> Race:
        return self._races.get(self._effort(trial), Race())

    def _effort(self, trial: Trial) -> float:
        """Trials race only against their like."""
        return self.planner.effort.of(trial) if self.planner.effort else 1.0

    def _recipe(self, params: dict[str, Any]) -> Recipe | None:
        if not self._may_boost:
            return None
        try:
            recipe = recipe_for(self.problem, params)
            is_valid = recipe and recipe.adapter.rounds > 0 and recipe.adapter.rate > 0
        except Exception:
            # Bad values fail their own trial, on the general path, with the library's own error.
            return None
        return recipe if is_valid else None


def _is_count(value: Any) -> bool:
    return isinstance(value, int | np.integer) and bool(value > 0)
