"""Tune any scikit-learn estimator."""

import time
from collections.abc import Callable, Collection, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from hpo.estimators.delegation import Delegating
from hpo.estimators.results import cv_results, metric_names, warn_of_failures
from hpo.estimators.session import Options, router_for
from hpo.estimators.tuning import Tuning
from hpo.evaluation.predict_time import PredictTime, fastest_near_best, front_frame
from hpo.evaluation.problem import Problem
from hpo.evaluation.scoring import SINGLE, Scoring
from hpo.models.checks import check_options
from hpo.store.log import Location
from hpo.store.passwords import HoldsHandles
from hpo.study.budget import Budget
from hpo.study.errors import attach
from hpo.study.front import Front
from hpo.study.study import Callback, Study
from hpo.workers import interrupt_insists
from hpo_strategies import Strategy, Trial


class SearchCV(HoldsHandles, Delegating):
    """Search an estimator's hyperparameters under cross-validation, then refit the best.

    `scoring`, `cv`, `refit`, `error_score` and `return_train_score` are as in GridSearchCV, and so
    are the fitted attributes. `study_` adds the trials, and `splits_` the folds that all shared.
    The limits, `executor`, `callbacks` and `verbose` are as in `Study.optimize`; `store`, `name`,
    `warm_start`, `noisy` and `allow_changes` as in `Study`.

    Args:
        estimator: Any estimator or Pipeline.
        space: What to search. None takes the estimator's built-in space.
        strategy: "surrogate", "greedy", "tpe", "random", "grid" or an object with `propose`.
        time_budget: Seconds for the whole of `fit`, the refit included.
        racing: Stop trials that are clearly behind. By default all but "grid" and "random" do.
        minimize_predict_time: Search for the front of score and seconds a predicted row, which
            `pareto_front_` then holds. The fastest within a standard error of the best is refitted.
        max_predict_time: Seconds a predicted row. A slower trial cannot win.
        early_stopping_rounds: With your own space, choose a booster's rounds inside
            cross-validation, with this patience and `n_estimators` as the cap.
        fixed: Names that the built-in space must leave alone, or a dict that also sets them.
        n_jobs: Workers. By default, every core.
    """

    def __init__(
        self,
        estimator: Any,
        space: Any = None,
        *,
        strategy: str | Strategy = "surrogate",
        n_trials: int | None = None,
        time_budget: float | None = None,
        trial_timeout: float | None = None,
        patience: int | None = None,
        target: float | Sequence[float] | None = None,
        scoring: Any = None,
        cv: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        racing: bool | None = None,
        minimize_predict_time: bool = False,
        max_predict_time: float | None = None,
        early_stopping_rounds: int | None = None,
        fixed: Collection[str] | None = None,
        n_jobs: int | None = -1,
        executor: Any = None,
        isolate: bool = False,
        random_state: Any = None,
        store: Location = None,
        name: str | None = None,
        warm_start: Study | None = None,
        noisy: bool = False,
        allow_changes: bool = False,
        callbacks: Sequence[Callback] | None = None,
        verbose: int = 1,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.strategy = strategy
        self.n_trials = n_trials
        self.time_budget = time_budget
        self.trial_timeout = trial_timeout
        self.patience = patience
        self.target = target
        self.scoring = scoring
        self.cv = cv
        self.refit = refit
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.racing = racing
        self.minimize_predict_time = minimize_predict_time
        self.max_predict_time = max_predict_time
        self.early_stopping_rounds = early_stopping_rounds
        self.fixed = fixed
        self.n_jobs = n_jobs
        self.executor = executor
        self.isolate = isolate
        self.random_state = random_state
        self.store = store
        self.name = name
        self.warm_start = warm_start
        self.noisy = noisy
        self.allow_changes = allow_changes
        self.callbacks = callbacks
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """`params` are routed as GridSearchCV routes them: groups, sample_weight and the rest."""
        limits = (self.n_trials, self.time_budget, self.trial_timeout, self.patience, self.target)
        budget, tuning = Budget(*limits), self._tuning()
        session, evaluator = tuning.open(X, y, params, Options.of(self), budget)
        problem, evaluator.raises = evaluator.problem, self.error_score == "raise"
        self._begin(session)
        self.n_splits_ = len(self.splits_)
        try:
            session.run(evaluator)
        except KeyboardInterrupt:
            # The best so far stays within reach, though without a refit.
            if any(trial.can_win for trial in self.study_.trials_in_space):
                self._summarise(problem.scoring, tuning.predict_time)
            raise
        self._summarise(problem.scoring, tuning.predict_time)
        try:
            if self.refit:
                with interrupt_insists():
                    self._refit(problem)
        except KeyboardInterrupt as interrupt:
            # A fit that swallowed Ctrl-C has left a model that is only partly trained.
            if hasattr(self, "best_estimator_"):
                del self.best_estimator_
            attach(self.study_, interrupt)
            raise
        budget.warn_of_overrun()
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score, by the metric of the search."""
        best = self._best()
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer["score"]
        scoring = Scoring(self.estimator, self.scoring, self.refit)
        scorer = scoring.scorers[scoring.followed(scoring.scorers)]
        X = self._aligned(X)
        score = scorer(scoring.subject(best, X), X, y, **params)
        return score[scoring.followed(score)] if isinstance(score, dict) else score

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` and `score` send their parameters when metadata routing is on."""
        scoring = Scoring(self.estimator, self.scoring, self.refit)
        return router_for(self.estimator, scoring, self.cv)

    def _tuning(self) -> Tuning:
        check_options(self.estimator, self.error_score, self.refit, self.early_stopping_rounds)
        return Tuning(
            self.estimator,
            self.space,
            self.scoring,
            self.cv,
            self.refit,
            self.racing,
            self.fixed or (),
            self.early_stopping_rounds,
            PredictTime(self.minimize_predict_time, self.max_predict_time),
            self.return_train_score,
        )

    def _summarise(self, scoring: Scoring, predict_time: PredictTime) -> None:
        trials = [trial for trial in self.study_.trials_in_space if trial.state.finished]
        predict_time.check_some_are_quick(trials)
        front = Front(self.study_.directions, trials).trials
        best = front[0] if front else self.study_.best
        error_score = np.nan if isinstance(self.error_score, str) else self.error_score
        sides = ["test", "train"] if self.return_train_score else ["test"]
        self.cv_results_ = cv_results(trials, self.n_splits_, error_score, sides)
        metrics = dict.fromkeys(metric_names(trials))
        self.multimetric_ = scoring.several or list(metrics) != [SINGLE]
        self.scorer_ = scoring.scorers if scoring.several else scoring.scorer
        warn_of_failures(trials)
        if self.multimetric_:
            scoring.check_refit(metrics)
        if self.minimize_predict_time:
            self.pareto_front_ = front_frame(front, trials)
            best = fastest_near_best(front, scoring.followed(metrics))
        if callable(self.refit):
            self.best_index_ = _checked_choice(self.refit(self.cv_results_), trials)
        elif self.refit or not self.multimetric_:
            self.best_index_ = trials.index(best)
            self.best_score_ = self.cv_results_[f"mean_test_{scoring.followed(metrics)}"][
                self.best_index_
            ]
        else:
            return
        self.best_params_ = trials[self.best_index_].params

    def _refit(self, problem: Problem) -> None:
        rows, start = problem.data.rows, time.perf_counter()
        self.best_estimator_ = problem.fit(self.best_params_, rows)
        self.refit_time_ = time.perf_counter() - start
        self._note_input(problem)


def _checked_choice(index: Any, trials: list[Trial]) -> int:
    if not isinstance(index, Integral):
        raise TypeError(f"best_index_ returned is not an integer: refit gave {index!r}.")
    if not 0 <= int(index) < len(trials):
        raise IndexError(f"best_index_ index out of range: refit gave {index}.")
    if not trials[index].feasible:
        raise ValueError(
            f"refit chose row {index} of cv_results_, which is slower than max_predict_time. "
            "Choose among rows whose predict_time is within it."
        )
    if not trials[index].can_win:
        raise ValueError(
            f"refit chose row {index} of cv_results_, which has no full score. Choose among rows "
            "whose mean is not NaN (np.nanargmax, not np.argmax), or pass racing=False."
        )
    return int(index)
