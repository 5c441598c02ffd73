"""Plain gradient boosting that picks its own number of rounds by cross-validation."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_array, check_random_state, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from hpo.boosting.adapter import Adapter
from hpo.boosting.encoding import EncodedBooster
from hpo.boosting.inputs import units_for
from hpo.boosting.libraries import LIBRARIES, require_adapter
from hpo.boosting.rounds import best_checkpoint
from hpo.boosting.stages import probabilities
from hpo.boosting.threads import useful_threads
from hpo.boosting.translation import BoostingParams
from hpo.data.dataset import Dataset, Rows, Split
from hpo.data.encoder import most_categories
from hpo.data.folds import Folds
from hpo.data.frame_reading import Reading, read_frame
from hpo.data.frames import as_frame, as_pandas, has_text, in_column_order
from hpo.data.ties import Ties
from hpo.evaluation import metrics
from hpo.evaluation.problem import Problem
from hpo.evaluation.round_curve import loss_by_round
from hpo.evaluation.scoring import Scoring
from hpo.models import checks
from hpo.study.seeds import as_seed
from hpo.tables.schema import schema_and_notes
from hpo.workers import count_workers

METRICS = {
    "log_loss": metrics.neg_log_loss,
    "squared_error": metrics.neg_squared_error,
    "absolute_error": metrics.neg_absolute_error,
}
# CatBoost would like to compile an objective that NumPy already computes in one call.
COMPILER_WARNINGS = "Failed to import numba|Can't optimi?ze method|Failed to optimize method"


@dataclass(kw_only=True, eq=False, repr=False)
class _Boosting(BaseEstimator):
    _losses: ClassVar[tuple[str, ...]]

    loss: str
    learning_rate: float = 0.1
    n_estimators: int = 1000
    max_depth: int = 3
    subsample: float = 1.0
    l2_regularization: float = 0.0
    min_samples_leaf: int = 1
    min_split_gain: float = 0.0
    cv: Any = "auto"
    library: str = "xgboost"
    n_jobs: int | None = -1
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the number of rounds by cross-validation, then fit on all rows.

        Args:
            X: A pandas or polars frame, an array or a sparse matrix. It may hold text and
                missing values.
            y: The labels or numbers to predict.
            sample_weight: A weight for each row, which also weights `cv_curve_`.
            groups: Rows that share a value stay on one side of each fold.
        """
        self._check_params()
        self.__dict__.pop("estimator_", None)
        is_table = isinstance(X := as_pandas(X), pd.DataFrame) or has_text(X)
        X = self._features(X, reset=True)
        y, sample_weight, groups = map(as_pandas, (y, sample_weight, groups))
        checks.check_data(self, X, y, {"sample_weight": sample_weight, "groups": groups})
        y = self._target(column_or_1d(y, warn=True))
        weights = _check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True)
        reading = read_frame(X, y, is_classifier(self)) if is_table else None
        plain = self._describe(X, y, weights)
        translate, spread = LIBRARIES[self.library].translate, 1 if is_classifier(self) else y.std()
        units = units_for(translate(plain), float(spread) or 1, float(weights.mean()))
        adapter = translate(plain.in_units(*units))
        self._exponential = plain.exponential
        if self._exponential and adapter.has_exponential_loss:
            # The library's own loss brings its own start.
            self._exponential.offset = 0.0
        weighted = {} if sample_weight is None else {"sample_weight": weights}
        rows = Rows(X, y, weighted, weighted)
        folds, ties = self._split(rows, groups, reading, plain.seed)
        if reading is not None:
            reading.settle(folds, ties)
        self.schema_, self.notes_ = schema_and_notes(reading)
        problem = Problem(
            adapter.booster,
            Dataset(rows, folds, is_classifier(adapter.booster)),
            Scoring(adapter.booster, None),
            seed=0,
            units=units,
            columns=reading.instructions() if reading else (),
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", COMPILER_WARNINGS)
            self.cv_curve_: pd.Series | None = None
            self.best_iteration_ = self.n_estimators
            if folds:
                self._choose_rounds(adapter, problem)
            chosen = adapter.with_settings({adapter.rounds_name: self.best_iteration_})
            self._refit(chosen, problem)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self.library != "hist_gradient_boosting"
        return tags

    def _check_params(self) -> None:
        for name, allowed in (("loss", self._losses), ("library", tuple(LIBRARIES))):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}; got {getattr(self, name)!r}.")
        for name in ("n_estimators", "max_depth", "min_samples_leaf"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("l2_regularization", "min_split_gain"):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        for name in ("learning_rate", "subsample"):
            if not 0 < (share := check_scalar(getattr(self, name), name, Real)) <= 1:
                raise ValueError(f"{name} must be above 0 and at most 1; got {share}.")

    def _features(self, X: Any, reset: bool) -> Any:
        """A frame with the columns of `fit`, or a sparse matrix if `fit` had one."""
        X = as_pandas(X)
        if not reset:
            check_is_fitted(self)
            X = in_column_order(X, self._names)
        is_frame = isinstance(X, pd.DataFrame) and not X.empty
        checked = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_frame,
            accept_sparse="csr" if self.__sklearn_tags__().input_tags.sparse else False,
            dtype=object if has_text(X) else "numeric",
            ensure_all_finite=False,
        )
        if reset:
            self._was_sparse = sparse.issparse(checked)
            numbered = pd.Index([f"x{index}" for index in range(self.n_features_in_)])
            self._names: pd.Index = X.columns if is_frame else numbered
        # XGBoost reads a sparse matrix's zeros as missing, so the two forms must not be mixed.
        if self._was_sparse:
            return sparse.csr_matrix(checked, dtype=float)
        dense = checked.toarray() if sparse.issparse(checked) else checked
        return as_frame(dense).set_axis(self._names, axis=1)

    def _target(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y")

    def _shares(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        return None

    def _describe(self, X: Any, y: np.ndarray, weights: np.ndarray) -> BoostingParams:
        params, shares = self.get_params(deep=False), self._shares(y, weights)
        own = {f.name: params[f.name] for f in fields(BoostingParams) if f.name in params}
        # As in scikit-learn, None draws on NumPy's global generator, which a search seeds.
        seed = as_seed(check_random_state(None) if self.random_state is None else self.random_state)
        categories = most_categories(X)
        return BoostingParams(
            **own, seed=seed, weights=weights, shares=shares, categories=categories
        )

    def _split(
        self, rows: Rows, groups: Any, reading: Reading | None, seed: int
    ) -> tuple[list[Split], Ties | None]:
        if self.cv is None:
            self.splits_, self.validation_ = [], "No validation, since cv is None."
            return [], None
        data, cv = Dataset(rows, [], is_classifier(self)), self.cv
        if is_ours := isinstance(cv, str) and cv == "auto":
            # Without row sampling, an unseeded model is the same from fit to fit.
            cv, seed = None, 0 if self.random_state is None else seed
        chosen = Folds(data, cv, {"groups": groups}, seed, reading, is_ours, may_drop=is_ours)
        self.splits_ = folds = chosen.splits()
        self.validation_ = chosen.describe(folds)
        weights = rows.fit_params.get("sample_weight", np.ones(len(rows.y)))
        for train, test in folds:
            counted = train[weights[train] > 0]
            has_one_class = is_classifier(self) and len(np.unique(rows.y[counted])) < 2
            if has_one_class or not (len(counted) and weights[test].any()):
                raise ValueError(
                    "A fold trains on only one class, or has no weight on one side. Use fewer or "
                    "shuffled folds, or cv=None."
                )
        return folds, chosen.ties

    def _choose_rounds(self, adapter: Adapter, problem: Problem) -> None:
        metric = self._exponential.score if self._exponential else METRICS[self.loss]
        curve = loss_by_round(adapter, problem, metric, count_workers(self.n_jobs))
        self.cv_curve_ = curve.rename(self.loss)
        self.best_iteration_ = int(curve.index[best_checkpoint([-curve.to_numpy()])])

    def _refit(self, adapter: Adapter, problem: Problem) -> None:
        rows = problem.data.rows
        threads = useful_threads(rows.X.size, count_workers(self.n_jobs))
        with adapter.contained(threads):
            model = EncodedBooster(adapter.booster, *problem.units, problem.columns)
            self.estimator_ = model.fit(rows.X, rows.y, **rows.fit_params)
        gains = np.asarray(require_adapter(self.estimator_.estimator_).gains(), dtype=float)
        gains = self.estimator_.encoding_.by_column(gains)
        influence = pd.Series(100 * gains / (gains.sum() or 1), self._names, name="influence")
        self.relative_influence_ = influence.sort_values(ascending=False, kind="stable")

    def _margins(self, X: Any) -> np.ndarray:
        adapter, features = self._for_library(X)
        return self._rescaled(adapter.margins(features))

    def _staged_margins(self, X: Any) -> Iterator[np.ndarray]:
        adapter, features = self._for_library(X)
        return map(self._rescaled, adapter.staged_margins(features))

    def _for_library(self, X: Any) -> tuple[Adapter, Any]:
        X = self._features(X, reset=False)
        return require_adapter(self.estimator_.estimator_), self.estimator_.encoding_.features(X)

    def _rescaled(self, margins: np.ndarray) -> np.ndarray:
        """The exponential loss is least at half the log-odds."""
        margins = margins.astype(float) * self.estimator_.target_unit
        return 2 * (margins + self._exponential.offset) if self._exponential else margins


@dataclass(kw_only=True, eq=False, repr=False)
class BoostingClassifier(ClassifierMixin, _Boosting):
    """Gradient boosting for classes, with the number of rounds chosen by cross-validation.

    The libraries differ in what they can honour:

    - XGBoost and LightGBM count `min_samples_leaf` exactly only for unweighted squared error, and
      otherwise bound the leaf's Hessian. From ten classes they limit a leaf's step to 2. XGBoost
      reads a sparse matrix's zeros as missing.
    - CatBoost lacks `min_split_gain`, and `min_samples_leaf` only stops smaller nodes from being
      split. Its influence is its own `PredictionValuesChange`.
    - GradientBoosting lacks `l2_regularization`.
    - HistGradientBoosting lacks `subsample` and `min_split_gain`, and takes no sparse input.

    With the default library it passes scikit-learn's `check_estimator`, except the two checks that
    a weight equals repeating a row, since repeated rows fall into other folds.

    Args:
        loss: "log_loss" (LogitBoost) or, for two classes, "exponential" (AdaBoost).
        learning_rate: The shrinkage, above 0 and at most 1.
        n_estimators: The rounds to try. With `cv=None`, the rounds to use.
        max_depth: Of each tree. 1 gives stumps.
        subsample: The share of the rows that each tree sees.
        l2_regularization: The penalty on leaf values.
        min_samples_leaf: The fewest rows in a leaf. Only scikit-learn's boosters count them
            exactly under every loss.
        min_split_gain: The least that a split must gain.
        cv: "auto" keeps copies and groups together, runs forwards where time matters, and makes
            five folds, or fewer of a large table. Or a number of unshuffled folds, a splitter or
            index pairs. None turns it off.
        library: "xgboost", "lightgbm", "catboost", "gradient_boosting" or
            "hist_gradient_boosting". A setting that the library lacks is an error.
        n_jobs: Cores. By default, all of them.
        random_state: The seed for sampling rows and for the folds.

    Attributes:
        cv_curve_: A Series of the mean validation loss, named after the loss and indexed by the
            number of rounds, from 1 to `n_estimators`. None if `cv` is.
        best_iteration_: The number of rounds in the fitted model.
        splits_: The (training, validation) row positions of each fold.
        validation_: A sentence that says how they were chosen.
        relative_influence_: A Series of each column's per cent of the gain, largest first.
        schema_: The kind and use of each column, to print. None for a matrix of numbers.
        notes_: A line for each column that was left out or had unreadable cells.
        estimator_: The library's fitted model, in an `EncodedBooster`.
        n_features_in_: The number of columns in `fit`.
        feature_names_in_: Their names, if `X` was a frame whose names are all text.
        classes_: The sorted labels, one for each column of `predict_proba`.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = hpo.BoostingClassifier(n_estimators=20, random_state=0).fit(X, y)
        >>> model.predict(X[[0, -1]]).tolist(), len(model.cv_curve_)
        ([0, 2], 20)
    """

    _losses = ("log_loss", "exponential")

    loss: str = "log_loss"

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second class, under either loss, or a logit for each of several."""
        return self._margins(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self._margins(X))

    def predict(self, X: Any) -> np.ndarray:
        return self._labels(self._margins(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Like the other staged methods, it gives the answer after 1, 2, ... rounds."""
        return self._staged_margins(X)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return map(probabilities, self._staged_margins(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return map(self._labels, self._staged_margins(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss != "exponential"
        return tags

    def _labels(self, logits: np.ndarray) -> np.ndarray:
        codes = (logits > 0).astype(int) if logits.ndim == 1 else logits.argmax(axis=1)
        return self.classes_[codes]

    def _target(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if self.loss == "exponential" and len(self.classes_) > 2:
            raise ValueError(
                "Only binary classification is supported with loss='exponential', but y has "
                f"{len(self.classes_)} classes. Use loss='log_loss'."
            )
        return codes

    def _shares(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = np.bincount(y, weights)
        if np.count_nonzero(totals) < 2:
            raise ValueError("y has only one class with any weight. A classifier needs two.")
        return totals / totals.sum()


@dataclass(kw_only=True, eq=False, repr=False)
class BoostingRegressor(RegressorMixin, _Boosting):
    """Gradient boosting for numbers, with the number of rounds chosen by cross-validation.

    `BoostingClassifier` says how the libraries differ.

    Args:
        loss: "squared_error" or "absolute_error".
        learning_rate: The shrinkage, above 0 and at most 1.
        n_estimators: The rounds to try. With `cv=None`, the rounds to use.
        max_depth: Of each tree. 1 gives stumps.
        subsample: The share of the rows that each tree sees.
        l2_regularization: The penalty on leaf values.
        min_samples_leaf: The fewest rows in a leaf. Only scikit-learn's boosters count them
            exactly under every loss.
        min_split_gain: The least that a split must gain.
        cv: "auto" keeps copies and groups together, runs forwards where time matters, and makes
            five folds, or fewer of a large table. Or a number of unshuffled folds, a splitter or
            index pairs. None turns it off.
        library: "xgboost", "lightgbm", "catboost", "gradient_boosting" or
            "hist_gradient_boosting". A setting that the library lacks is an error.
        n_jobs: Cores. By default, all of them.
        random_state: The seed for sampling rows and for the folds.

    Attributes:
        cv_curve_: A Series of the mean validation loss, named after the loss and indexed by the
            number of rounds, from 1 to `n_estimators`. None if `cv` is.
        best_iteration_: The number of rounds in the fitted model.
        splits_: The (training, validation) row positions of each fold.
        validation_: A sentence that says how they were chosen.
        relative_influence_: A Series of each column's per cent of the gain, largest first.
        schema_: The kind and use of each column, to print. None for a matrix of numbers.
        notes_: A line for each column that was left out or had unreadable cells.
        estimator_: The library's fitted model, in an `EncodedBooster`.
        n_features_in_: The number of columns in `fit`.
        feature_names_in_: Their names, if `X` was a frame whose names are all text.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = hpo.BoostingRegressor(n_estimators=50, random_state=0).fit(X, y)
        >>> sorted(model.relative_influence_.index[:2])
        ['bmi', 's5']
    """

    _losses = ("squared_error", "absolute_error")

    loss: str = "squared_error"

    def predict(self, X: Any) -> np.ndarray:
        return self._margins(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The predictions after 1, 2, ... rounds."""
        return self._staged_margins(X)
