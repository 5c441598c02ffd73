"""Cross-validation as the search loop sees it."""

from collections import deque
from collections.abc import Hashable
from typing import Any

import numpy as np

from hpo.boosting.libraries import adapter_for, final_step
from hpo.evaluation.fast_path import Recipe, params_key, recipe_for
from hpo.evaluation.outcome import fold_seconds, with_settings
from hpo.evaluation.plan import Plan
from hpo.evaluation.procedures import chosen_rounds, limited_fits, plain_fits, shared_fits
from hpo.study.evaluator import Evaluation, Evaluator, Request
from hpo_strategies import History, Trial


class CrossValidation(Evaluator):
    """Picks the procedure for each trial. The plan decides what to try and how hard."""

    def __init__(self, plan: Plan, names: tuple[str, ...], raises: bool) -> None:
        self._plan, self._problem = plan, plan.problem
        self.raises = raises
        self._recent_fits: deque[float] = deque(maxlen=9)
        self.context = plan.problem
        self.adaptive = plan.adaptive
        prefix, booster = final_step(plan.problem.estimator)
        adapter = adapter_for(booster)
        # The space may put a booster in place of a step.
        self._may_boost = adapter is not None or prefix.removesuffix("__") in names
        own_names = [name.removeprefix(prefix) for name in names]
        self._rounds_name = prefix + adapter.rounds_name_in(own_names) if adapter else None
        self.shares_work = self._rounds_name in names and not plan.adaptive

    def plan(self, history: History) -> Request | None:
        return self._plan.next_request(history)

    def observe(self, trial: Trial) -> None:
        self._plan.observe(trial)
        if "folds" in trial.details and not trial.steps:
            self._recent_fits.append(fold_seconds(trial))

    def reserve(self) -> float:
        # A plain fit in this process cannot be cut short, so one must not start too late.
        blocks = self._recent_fits and not self._may_boost and self._plan.pace.runs_inline
        return self._plan.refit_seconds() + (float(np.median(self._recent_fits)) if blocks else 0)

    def group(self, trial: Trial) -> Hashable:
        recipe = self._recipe(trial.params)
        exact = recipe is not None and self._problem.scoring.uses_only_predictions
        if recipe is None or not exact or not recipe.adapter.shares_prefixes():
            return trial.number
        count = trial.params.get(self._rounds_name or "")
        if self._plan.round_search(trial, recipe) or not _is_count(count):
            return trial.number
        others = {name: value for name, value in trial.params.items() if name != self._rounds_name}
        return params_key(others)

    def evaluate(self, trials: list[Trial]) -> Evaluation:
        problem, race = self._problem, self._plan.race_for(trials[0])
        if len(trials) > 1:
            counts = [int(trial.params[self._rounds_name or ""]) for trial in trials]
            longest = self._recipe(trials[int(np.argmax(counts))].params)
            assert longest is not None, "only trials on the fast path are grouped"
            return shared_fits(problem, trials, counts, longest, race)
        [trial] = trials
        recipe = self._recipe(trial.params)
        if recipe is not None and (search := self._plan.round_search(trial, recipe)):
            settings = recipe.adapter.settings_for_chosen_rounds()
            if settings:
                trial = with_settings(trial, {recipe.prefix + k: v for k, v in settings.items()})
                recipe = self._recipe(trial.params) or recipe
            return chosen_rounds(problem, trial, recipe, search, race)
        if recipe is not None and (seconds := self._plan.time_limit(trial)) is not None:
            return limited_fits(problem, trial, recipe, race, seconds)
        if recipe is not None and problem.scoring.uses_only_predictions:
            return shared_fits(problem, trials, [recipe.adapter.rounds], recipe, race)
        return plain_fits(problem, trial, race)

    def _recipe(self, params: dict[str, Any]) -> Recipe | None:
        if not self._may_boost:
            return None
        try:
            recipe = recipe_for(self._problem, params)
            return (
                recipe if recipe and recipe.adapter.rounds > 0 and recipe.adapter.rate > 0 else None
            )
        except Exception:
            # Bad values fail their own trial, on the general path, with the library's own error.
            return None


def _is_count(value: Any) -> bool:
    return isinstance(value, int | np.integer) and bool(value > 0)
