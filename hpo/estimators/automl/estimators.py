"""The estimators."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRequest

from hpo.boosting.encoding import EncodedBooster
from hpo.boosting.libraries import adapter_for, copy_model
from hpo.data.columns import Column
from hpo.data.dataset import Rows
from hpo.data.frame_reading import read_frame
from hpo.data.frames import as_pandas
from hpo.estimators.automl.ensemble import Ensemble
from hpo.estimators.automl.fold_mean import FoldMean
from hpo.estimators.automl.inputs import checked_weights
from hpo.estimators.automl.judging import AutoScoring
from hpo.estimators.automl.leaderboard import ScoreOf, derived_columns, leaderboard, members_table
from hpo.estimators.automl.leaders import Mixture
from hpo.estimators.automl.session import AutoSearch, Lineup
from hpo.estimators.delegation import HoldsBest
from hpo.estimators.results import warn_of_failures
from hpo.estimators.session import Options
from hpo.evaluation.predict_time import PredictTime
from hpo.evaluation.scorers import Inside
from hpo.evaluation.scoring import SINGLE
from hpo.models.families import Family, Unsuited, read_families
from hpo.models.objectives import Objective, objective_for
from hpo.models.target import TargetScale
from hpo.planning.costs import Reserve
from hpo.store.log import Location
from hpo.store.passwords import HoldsHandles
from hpo.study.budget import Budget
from hpo.study.errors import attach
from hpo.study.study import Callback
from hpo.study.warm_start import WarmStart
from hpo_strategies import Strategy, Trial


class _AutoML(HoldsHandles, HoldsBest):
    """Search several model families on shared folds, and refit an ensemble of the best trials.

    The table may hold text, categories, dates and missing values, or be a sparse matrix.

    Args:
        families: Names and (estimator, space) pairs. By default "xgboost", "linear", "catboost",
            "lightgbm", "svm" and "extra_trees", as far as they are installed and suit the table.
            There are also "knn", "random_forest", "tree" and "hist_gradient_boosting".
        space: Replaces the built-in space, where `families` names just one.
        strategy: What proposes within a family: "surrogate", "greedy", "tpe", "random", "grid"
            or an object with `propose`.
        n_trials: The study's total over all families. With no time budget it is 50.
        time_budget: Seconds for the whole of `fit`: imports, search, ensembling and refits. A
            budget too small to match the first family's defaults is overrun with a warning.
        trial_timeout: Seconds after which a trial is killed and counts as failed.
        scoring: One scikit-learn scorer. By default, log loss or RMSE. The models are trained for
            it: a quantile, absolute, deviance or logarithmic metric sets their objective, and one
            of hard labels, such as F1 or a cost, sets `threshold_`.
        cv: A splitter, index pairs or a number of folds. By default five, and fewer for a large
            table or a short time, or where rows, groups or a second class are scarce. Folds that
            are not given keep copies and groups together, and run forwards where time matters.
        types: Kinds by column name, where the inferred ones are wrong: "number", "category",
            "text", "date", "identifier" or "ignored".
        time_column: The column that orders the rows in time, or several. `[]` disregards time.
        group_column: Rows that share its value stay on one side of every split.
        ensemble: False gives the best single model. If `families` names just one booster, that
            also sees only the plain table, so that `export_booster` takes it.
        max_predict_time: Seconds a predicted row, for the whole ensemble. No slower trial wins.
        n_jobs: Workers. By default, every core.
        executor: A Dask client or a scheduler's address, in place of `n_jobs`.
        isolate: Run trials in worker processes, where a crash costs one trial.
        random_state: With the worker count, it fixes the result, unless there is a time budget.
        store: A SQLite path or a database URL, from which the same call resumes.
        name: Of the study in the store. By default it follows the data.
        warm_start: Earlier studies, as in `SearchCV`. Each family learns from its own part.
        allow_changes: If the stored study had other data, folds or metric, keep its trials aside
            and start afresh from its leaders, in place of an error.
        callbacks: Each is called with the study and each ended trial. True stops the search.
        verbose: 0 is silent, 1 draws a bar if someone is watching, 2 prints every trial.

    Attributes:
        best_estimator_: The ensemble or the single model. Under a time budget, a booster in the
            ensemble may be the mean of its fold models. Others are fitted on all rows, as all
            those of a clone are.
        best_score_: Its cross-validated score. It was chosen on those folds, so this is optimistic.
        best_params_, best_single_score_: Of the best single trial.
        threshold_, pos_label_: Of two classes, `predict` gives `pos_label_` from this probability
            on. Both are None for more classes, and a regressor has neither.
        ensemble_: A row for each member of `best_estimator_`, with its weight.
        derived_columns_: Those that its boosters add, such as "debt / income", the commonest first.
        leaderboard_: A row for each family, with its best score or the reason that it has none.
        study_: The `Study`, with every trial.
        splits_: The (training, validation) row positions that all trials shared.
        validation_: A sentence that says how they were chosen.
        schema_: The kind and use of each column, to print. None for a matrix of numbers.
        notes_: A line for each column that was left out or had unreadable cells.
        refit_time_: The seconds that the refits took.
        classes_, n_features_in_, feature_names_in_: Those of `best_estimator_`.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True, as_frame=True)
        >>> automl = hpo.AutoMLClassifier(["linear", "tree"], n_trials=4, random_state=0).fit(X, y)
        >>> automl.leaderboard_["family"].tolist()
        ['linear', 'tree']
    """

    _columns: Sequence[Column] | None = None
    _objective: Objective | None = None
    _scale: TargetScale | None = None
    _positive: Any = None
    #: What the study's values are, if they are not of the user's metric.
    _guide: str | None = None

    def __init__(
        self,
        families: Sequence[str | tuple[Any, Any]] | None = None,
        *,
        space: Any = None,
        strategy: str | Strategy = "surrogate",
        n_trials: int | None = None,
        time_budget: float | None = None,
        trial_timeout: float | None = None,
        scoring: Any = None,
        cv: Any = None,
        types: Mapping[str, str] | None = None,
        time_column: str | Sequence[str] | None = None,
        group_column: str | None = None,
        ensemble: bool = True,
        max_predict_time: float | None = None,
        n_jobs: int | None = -1,
        executor: Any = None,
        isolate: bool = False,
        random_state: Any = None,
        store: Location = None,
        name: str | None = None,
        warm_start: WarmStart = None,
        allow_changes: bool = False,
        callbacks: Sequence[Callback] | None = None,
        verbose: int = 1,
    ) -> None:
        self.families = families
        self.space = space
        self.strategy = strategy
        self.n_trials = n_trials
        self.time_budget = time_budget
        self.trial_timeout = trial_timeout
        self.scoring = scoring
        self.cv = cv
        self.types = types
        self.time_column = time_column
        self.group_column = group_column
        self.ensemble = ensemble
        self.max_predict_time = max_predict_time
        self.n_jobs = n_jobs
        self.executor = executor
        self.isolate = isolate
        self.random_state = random_state
        self.store = store
        self.name = name
        self.warm_start = warm_start
        self.allow_changes = allow_changes
        self.callbacks = callbacks
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **metadata: Any
    ) -> Self:
        """Search, then refit the ensemble on all rows.

        Args:
            X: A frame of pandas or polars, an array or a sparse matrix.
            y: The labels or the numbers to predict.
            sample_weight: Used both to fit and to score.
            groups: Rows that share a value stay on one side of each fold.
            **metadata: For the metric alone, such as an `amount` for each row of a cost.
        """
        budget = Budget(self.n_trials, self.time_budget, self.trial_timeout)
        params = {} if sample_weight is None else {"sample_weight": checked_weights(sample_weight)}
        params |= {} if groups is None else {"groups": np.asarray(groups)}
        fit_within(self, (X, y, params | metadata), budget, Reserve(), self.cv is None)
        budget.warn_of_overrun()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The labels or numbers that the best estimator predicts."""
        return self._best().predict(as_pandas(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, **metadata: Any) -> float:
        """By the metric of the search, so that higher is better. `metadata` is as in `fit`."""
        scoring = AutoScoring(self._best(), self.scoring, is_classifier(self))
        if is_classifier(self):
            scoring.detect(self._positive)
        X, y = as_pandas(X), as_pandas(y)
        params = {} if sample_weight is None else {"sample_weight": sample_weight}
        params |= scoring.own_params(metadata, len(y))
        return scoring.score(self._best(), Rows(X, y, score_params=params))[SINGLE]

    def untuned(self, family: str) -> Any:
        """An unfitted model of the family with its library's defaults, which takes raw tables.

        It has the metric's objective, and after `fit` also the target's scale and the threshold.
        """
        columns, classifies, objective = self._columns, is_classifier(self), self._objective
        if objective is None:
            metric = AutoScoring(self, self.scoring, classifies).inside
            objective = Objective() if classifies else objective_for(metric)
        try:
            model = replace(self._family(family), objective=objective).model(classifies, columns)
        except Unsuited as reason:
            raise ValueError(f"{family} does not suit the metric. {reason}") from None
        model = EncodedBooster(model, columns=columns) if adapter_for(model) else model
        best = getattr(self, "best_estimator_", None)
        if best is None or not (self._scale or self._guide):
            return model
        return copy_model(best).set_params(estimators=[model], weights=[1.0])

    def search_for(self, family: str, X: Any, y: Any) -> tuple[Any, Any]:
        """A built-in family's estimator and space on this table, for `SearchCV` or `compare`."""
        families = read_families([family], None, is_classifier(self))
        with config_context(enable_metadata_routing=False):
            lineup = self._lineup(families, (X, y, {}), None, may_drop=True)
        spec = lineup.specs[family]
        # SearchCV has the boosters' spaces built in, and knows the others' names in full.
        space = None if spec.adapter else spec.problem.in_full(spec.ranges or {})
        return spec.problem.estimator, space

    def get_metadata_routing(self) -> MetadataRequest:
        """What the scorer has asked for reaches it through `fit` and `score`."""
        request = super().get_metadata_routing()
        for name in Inside(self.scoring).requests().keys() - {"sample_weight"}:
            request.fit.add_request(param=name, alias=True)
            request.score.add_request(param=name, alias=True)
        return request

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags

    def _lineup(
        self, families: Sequence[Family], arguments: tuple[Any, Any, Any], cv: Any, may_drop: bool
    ) -> Lineup:
        names = ("types", "time_column", "group_column")
        read = partial(read_frame, **{name: getattr(self, name) for name in names})
        classifies, options = is_classifier(self), Options.of(self)
        if len(families) == 1 and not self.ensemble:
            families = [replace(families[0], has_views=False)]
        rest = cv, options, may_drop, read, PredictTime(limit=self.max_predict_time)
        return Lineup(families, classifies, self.scoring, arguments, *rest)

    def _family(self, name: str) -> Family:
        own = read_families(self.families, None, is_classifier(self))
        found = (family for family in own if family.name == name)
        return next(found, None) or read_families([name], None, is_classifier(self))[0]

    def _refit(self, search: AutoSearch) -> None:
        start = time.perf_counter()
        mixture, members = search.refit()
        self.refit_time_ = time.perf_counter() - start
        decision, self.best_score_, score_of = search.decide(mixture)
        best = members[0]
        if len(members) > 1 or decision or self._scale or isinstance(best, FoldMean):
            unfitted = list(map(search.unfitted, mixture.weights, members))
            best = Ensemble(unfitted, list(mixture.weights.values()), self._scale, **decision)
            best.adopt(members, search.session.data.rows.X)
        self.best_estimator_, self.ensemble_ = best, members_table(mixture.weights, score_of)
        self.derived_columns_ = derived_columns(members)
        self._summarise(search, mixture.weights, score_of)
        warn_of_failures(search.trials())

    def _summarise(
        self, search: AutoSearch, weights: dict[Trial, float], score_of: ScoreOf
    ) -> None:
        leaders, lineup = search.evaluator.leaders, search.lineup
        trials, names, best = search.trials(), list(lineup.families), leaders.ranked()[0]
        self.best_params_, self.best_single_score_ = dict(best.params), score_of(best)
        self.leaderboard_: pd.DataFrame = leaderboard(
            names, trials, weights, lineup.unsuited, self.splits_, leaders.paired_scores, score_of
        )


def fit_within(
    automl: _AutoML,
    arguments: tuple[Any, Any, dict[str, Any]],
    budget: Budget,
    reserve: Reserve,
    may_drop_folds: bool,
) -> None:
    """Fit on X, y and their fit parameters, as one part of the work that a budget covers."""
    if not isinstance(automl.ensemble, bool | np.bool_):
        raise ValueError(f"ensemble must be True or False; got {automl.ensemble!r}.")
    classifies, options = is_classifier(automl), Options.of(automl)
    families = read_families(automl.families, automl.space, classifies)
    # We know where each fit parameter goes, so no family has to request it.
    with config_context(enable_metadata_routing=False):
        lineup = automl._lineup(families, arguments, automl.cv, may_drop_folds)
        search = AutoSearch(
            lineup, type(automl).__name__, automl.ensemble, options, budget, reserve
        )
        automl._begin(search.session)
        aim = lineup.aim
        automl._columns, automl._positive = lineup.columns, aim.metric.positive
        automl._objective, automl._scale = aim.objective, aim.scale
        automl._guide = aim.scoring.spec if aim.decider else None
        try:
            search.run()
            automl._refit(search)
            automl.study_.note_writes()
        except KeyboardInterrupt as interrupt:
            if not hasattr(interrupt, "study"):
                attach(automl.study_, interrupt)
            # The standings so far stay within reach, though without a model.
            if any(trial.can_win for trial in search.trials()):
                best = search.evaluator.leaders.ranked()[0]
                automl._summarise(
                    search, {}, search.decide(Mixture({best: 1.0}, best.values[0]))[2]
                )
            raise


class AutoMLClassifier(ClassifierMixin, _AutoML):
    __doc__ = _AutoML.__doc__
    score = _AutoML.score

    @property
    def pos_label_(self) -> Any:
        self._best()
        return self._positive

    @property
    def threshold_(self) -> float | None:
        best = self._best()
        threshold = best.threshold if isinstance(best, Ensemble) else None
        return 0.5 if threshold is None and len(self.classes_) == 2 else threshold

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        return self._best().predict_proba(as_pandas(X))


class AutoMLRegressor(RegressorMixin, _AutoML):
    __doc__ = _AutoML.__doc__
    score = _AutoML.score
