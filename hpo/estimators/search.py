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
from hpo.study.study import Callback
from hpo.study.warm_start import WarmStart
from hpo.workers import interrupt_insists
from hpo_strategies import Strategy, Trial


class SearchCV(HoldsHandles, Delegating):
    """Search an estimator's hyperparameters under cross-validation, then refit the best.

    It takes the place of GridSearchCV and RandomizedSearchCV, and has their methods: `predict`,
    `predict_proba`, `score` and so on are those of the best estimator.

    Args:
        estimator: Any scikit-learn estimator or Pipeline. It is left unfitted.
        space: What to search: a dict or a list of dicts, a ConfigurationSpace or its file. None
            takes the built-in space of a booster or of a common scikit-learn estimator, and
            `hpo.BuiltIn({...})` changes some of its entries. The estimator as given is then
            scored too, and may win.
        strategy: "surrogate", "greedy", "tpe", "random", "grid" or an object with `propose`.
        n_trials: The study's total, earlier runs included. With no other limit it is 50, and a
            grid runs whole.
        time_budget: Seconds for the whole of `fit`, the refit included. A budget that is too
            small for one trial, or to match the estimator as given, is overrun with a warning.
        trial_timeout: Seconds after which a trial is killed and counts as failed.
        patience: Stop after this many trials without a new best.
        target: Stop once a trial scores at least this.
        scoring: A scorer's name, a callable, or a list or dict of them. None uses the estimator's
            `score` method, but NDCG for a ranker and, with a built-in space, a booster's own
            quantile, absolute, Poisson, Tweedie or gamma loss.
        cv: A number of folds, a splitter or index pairs, as in GridSearchCV, except that a number
            keeps `groups` whole. None means five folds, but a built-in space or a time budget
            gets fewer on a large table, and a built-in space also when time is short.
        refit: Whether to fit the best configuration on all rows. With several metrics, the name
            of the one to follow. A callable picks the row of `cv_results_` to refit.
        error_score: The score of a fit that fails, or "raise" to end the search with its error.
        return_train_score: Whether `cv_results_` also has scores on the training rows.
        racing: Stop trials that are clearly behind after some of their folds. By default all
            strategies but "grid" and "random" do.
        minimize_predict_time: Search for the front of score and seconds a predicted row. The
            fastest trial within a standard error of the best score is refitted.
        max_predict_time: Seconds a predicted row. A slower trial cannot win.
        early_stopping_rounds: With your own space, choose a booster's rounds inside
            cross-validation, with this patience and `n_estimators` as the cap.
        fixed: Names that the built-in space must leave alone, or a dict that also sets them.
        n_jobs: Workers. The default, -1, uses every core, and runs anything but a booster in
            worker processes, where a crash costs one trial. 1 runs trials in this process. A
            booster uses no more cores than this in all, unless it has its own `n_jobs`.
        executor: A Dask client or a scheduler's address, in place of `n_jobs`.
        isolate: Use worker processes even for a booster, or with n_jobs=1.
        random_state: With the worker count, it fixes the trials, unless there is a time budget.
        store: A SQLite path or a database URL. Each trial is committed as it ends, and the same
            call resumes the study.
        name: Of the study in the store. By default it follows the estimator and the data.
        warm_start: Earlier studies: another search's `study_`, an Optuna study, a store, or a list
            of those. Up to five of their best configurations come first, and the surrogate learns
            from all of their trials.
        noisy: Let the strategy try a configuration again.
        allow_changes: If the stored study had other data, folds, estimator or metric, keep its
            trials aside and start afresh from its leaders, in place of an error.
        callbacks: Each is called with the study and each ended trial. True stops the search.
        verbose: 0 is silent, 1 draws a bar if someone is watching, 2 prints every trial.

    Attributes:
        best_estimator_: The estimator with `best_params_`, fitted on all rows. A booster that
            cannot take the data as it is comes in an `EncodedBooster`.
        best_params_: Every setting that the search changed, seeds and round counts included.
        best_score_: The mean score of a clone of `best_estimator_` on `splits_`.
        best_index_: The best trial's row in `cv_results_`.
        cv_results_: As in GridSearchCV, with `state` and `fidelity` added. A trial that was
            stopped has the scores of the folds that it ran, no mean and the last rank.
        study_: The `Study`, with every trial.
        splits_: The (training, validation) row positions that all trials shared.
        n_splits_: Their number.
        validation_: A sentence that says how they were chosen.
        schema_: How an `EncodedBooster` reads each column, to print. None if the estimator takes
            the table as it is.
        notes_: A line for each column that it leaves out, or that had unreadable cells.
        pareto_front_: With `minimize_predict_time`, a frame of the trials that no other beats.
        scorer_: The scorer, or a dict of them.
        multimetric_: Whether there are several metrics.
        refit_time_: The seconds that the refit took.
        classes_, n_features_in_, feature_names_in_: Those of `best_estimator_`.
        feature_importances_: Those of `best_estimator_`, as a Series by column name.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> X, y = load_iris(return_X_y=True)
        >>> space = {"C": hpo.Float(0.1, 100, log=True)}
        >>> search = hpo.SearchCV(SVC(), space, n_trials=5, n_jobs=1, random_state=0).fit(X, y)
        >>> search.predict(X[:2]).tolist(), bool(search.best_score_ > 0.95)
        ([0, 0], True)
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
        warm_start: WarmStart = None,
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
        """Run the search, then refit the best configuration.

        Args:
            X: The rows, in any form that the estimator takes. A booster also takes text columns,
                missing values and polars frames.
            y: The target, if the estimator needs one.
            **params: `groups`, `sample_weight` and other fit parameters, routed as GridSearchCV
                routes them. For XGBRanker and LGBMRanker, `groups` names each row's query.
        """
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
                self.study_.note_writes()
        except KeyboardInterrupt as interrupt:
            # A fit that swallowed Ctrl-C has left a model that is only partly trained.
            if hasattr(self, "best_estimator_"):
                del self.best_estimator_
            attach(self.study_, interrupt)
            raise
        budget.warn_of_overrun()
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score, by the metric of the search. A ranker's needs `groups`."""
        best = self._best()
        scoring = self._scoring()
        if get_config()["enable_metadata_routing"] and not scoring.ranks:
            params = process_routing(self, "score", **params).scorer["score"]
        scorer = scoring.scorers[scoring.followed(scoring.scorers)]
        X = self._aligned(X)
        score = scorer(scoring.subject(best, X), X, y, **params)
        return score[scoring.followed(score)] if isinstance(score, dict) else score

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` and `score` send their parameters when metadata routing is on."""
        return router_for(self.estimator, self._scoring(), self.cv)

    def _scoring(self) -> Scoring:
        return Scoring(self.estimator, self._tuning().metric, self.refit)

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
