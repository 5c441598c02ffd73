"""One call of an AutoML estimator's `fit`: the search, then the choice and refit of its result."""

import math
import time
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from hpo.estimators.automl import selection
from hpo.estimators.automl.candidates import Candidates, Mixture
from hpo.estimators.automl.contest import Contest
from hpo.estimators.automl.entries import Entry, Unsuited
from hpo.estimators.automl.families import BY_NAME, Family, read_families
from hpo.estimators.automl.inputs import checked_table, checked_target, folds_for
from hpo.estimators.automl.joint_space import FAMILY, JointSpace, unqualified
from hpo.estimators.automl.judging import AutoScoring, Fold
from hpo.estimators.base_session import BaseSession
from hpo.study.budget import Budget
from hpo.study.identity import Code, describe_estimator, describe_metric
from hpo.workers import interrupt_insists
from hpo_strategies import Grid, Trial

# The refits may run this far past the time budget, as a share of it, before members are dropped.
GRACE = 0.03


class AutoSession(BaseSession):
    def __init__(self, search: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        super().__init__(search, Budget(search.n_trials, search.time_budget, search.trial_timeout))
        classifies = is_classifier(search)
        if not isinstance(search.ensemble, bool | np.bool_):
            raise ValueError(f"ensemble must be True or False; got {search.ensemble!r}.")
        self.families = read_families(search.families, search.space, classifies)
        stand_in = BY_NAME["linear"].model(classifies)
        self.scoring = AutoScoring(stand_in, search.scoring, classifies)
        X, y = checked_table(X), checked_target(y, classifies)
        cv = folds_for(search.cv, y, classifies, params.get("groups"))
        self.problem = self._pose(stand_in, self.scoring, cv, X, y, params)

        #: Why a family has no entry.
        self.unsuited: dict[str, str] = {}
        self.entries = self._enter(self.families)
        self._space = JointSpace({entry.family.name: entry.space for entry in self.entries})
        # The built-in families do their work outside the GIL. The user's own may not.
        is_native = all(family.estimator is None for family in self.families)
        self.resources = self._resources_for(is_native and self.scoring.uses_only_predictions)
        self.study = self._open_study(self._space, type(search).__name__, self._describe)
        self._most_members = math.inf if search.ensemble else 1
        self.contest = self._contest()

    def evaluator(self) -> Contest:
        return self.contest

    def run(self) -> None:
        # Threads share the warning filters and the BLAS pool, so a task cannot restore them.
        with warnings.catch_warnings(), threadpool_limits(self.resources.threads, "blas"):
            warnings.simplefilter("ignore", ConvergenceWarning)
            super().run()

    def trials(self) -> list[Trial]:
        """Those that have ended, of the families in this call."""
        ended = [trial for trial in self.study.trials_in_space if trial.state.finished]
        ours = [trial for trial in ended if trial.params.get(FAMILY) in self.contest.entrants]
        for trial in ours:
            self.contest.observe(trial)
        return ours

    def refit(self, later_refits: float) -> tuple[Mixture, list[Any]]:
        """The mixture and its fitted members. It is chosen anew if the refits run late."""
        if not any(trial.can_win for trial in self.trials()):
            raise ValueError("No trial of these families has completed. Raise n_trials.")
        fitted: dict[Trial, Any] = {}
        slowness, contest = 1.0, self.contest

        def cost(trial: Trial) -> float:
            share = later_refits + (trial not in fitted)
            return slowness * contest.refit_seconds(trial) * share / (1 + later_refits)

        def allowance() -> float:
            return self.budget.seconds_left() + GRACE * (self.budget.time_budget or 0)

        mixture = contest.candidates.mixture(self._most_members, cost, allowance())
        start, expected = time.monotonic(), 0.0
        while missing := [trial for trial in mixture.weights if trial not in fitted]:
            trial = max(missing, key=mixture.weights.__getitem__)
            fitted[trial] = self._fit(trial)
            expected += contest.refit_seconds(trial) / (1 + later_refits)
            slowness = max((time.monotonic() - start) / expected, 1)
            if len(missing) > 1 and sum(map(cost, mixture.weights)) > allowance():
                mixture = contest.candidates.mixture(self._most_members, cost, max(allowance(), 0))
        return mixture, [fitted[trial] for trial in mixture.weights]

    def _has_usual_cost(self, estimator: Any) -> bool:
        return any(family.scaling is None and family.space is None for family in self.families)

    def _fit(self, trial: Trial) -> Any:
        family = trial.params[FAMILY]
        problem = self.contest.context[family]
        with interrupt_insists():
            return problem.fit(unqualified(family, trial.params), problem.data.rows)

    def _enter(self, families: list[Family]) -> list[Entry]:
        entries = []
        measured: dict[str, Any] = {}
        for family in families:
            try:
                is_grid = isinstance(self._strategy, Grid)
                entries.append(Entry(family, self.problem, is_grid, measured))
            except Unsuited as reason:
                self.unsuited[family.name] = str(reason)
        if not entries:
            reasons = " ".join(f"{name}: {reason}" for name, reason in self.unsuited.items())
            raise ValueError(f"None of the families can be tried. {reasons}")
        return entries

    def _describe(self) -> dict[str, Any]:
        """A part for each family, so that one can be added or left out on resuming."""
        metric = describe_metric(self.scoring.spec, None)
        parts = {
            f"family {entry.family.name}": describe_estimator(entry.model) for entry in self.entries
        }
        code = {f"family {entry.family.name} code": Code(entry.model) for entry in self.entries}
        code["metric code"] = Code(self.scoring.spec)
        return {**parts, **code, "estimator": "AutoML", "metric": metric}

    def _contest(self) -> Contest:
        problem, pace = self.problem, self._pace(self._search._refits)
        folds = [Fold(problem.data, self.scoring, index) for index in range(pace.folds)]
        entrants = {
            entry.family.name: entry.entrant(problem, pace, self._adaptive, folds)
            for entry in self.entries
        }
        loss: selection.Loss = selection.log_loss
        if not problem.data.classifies:
            loss = np.abs if "absolute" in str(self.scoring.spec) else np.square
        candidates = Candidates(folds, loss, None if self._search.store is None else self.study)
        return Contest(entrants, self._space, self._strategy, pace, candidates, self._most_members)
