"""What BoostingClassifier and BoostingRegressor share."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_array, check_random_state, check_scalar, column_or_1d
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from hpo.boosting.adapter import Adapter
from hpo.boosting.columns import most_levels
from hpo.boosting.encoding import EncodedBooster
from hpo.boosting.libraries import require_adapter
from hpo.boosting.rounds import best_checkpoint
from hpo.boosting.translation import TRANSLATIONS, Boosting
from hpo.data import splits
from hpo.data.dataset import Rows, Split
from hpo.data.frames import as_frame, has_text
from hpo.estimators.boosting_curve import loss_by_round
from hpo.evaluation import metrics
from hpo.evaluation.problem import CELLS_FOR_THREADS
from hpo.models import checks
from hpo.study.seeds import as_seed
from hpo.workers import count_workers

METRICS = {
    "log_loss": metrics.neg_log_loss,
    "squared_error": metrics.neg_squared_error,
    "absolute_error": metrics.neg_absolute_error,
}
# CatBoost would like to compile an objective that NumPy already computes in one call.
COMPILER_WARNINGS = "Failed to import numba|Can't optimi?ze method|Failed to optimize method"


@dataclass(kw_only=True, eq=False, repr=False)
class BaseBoosting(BaseEstimator):
    _losses: ClassVar[tuple[str, ...]]

    loss: str
    learning_rate: float = 0.1
    n_estimators: int = 1000
    max_depth: int = 3
    subsample: float = 1.0
    l2_regularization: float = 0.0
    min_samples_leaf: int = 1
    min_split_gain: float = 0.0
    cv: Any = 5
    library: str = "xgboost"
    n_jobs: int | None = -1
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows that share a value of `groups` stay on one side of each fold."""
        self._check_params()
        self.__dict__.pop("estimator_", None)
        X = self._features(X, reset=True)
        checks.check_data(self, X, y, {"sample_weight": sample_weight, "groups": groups})
        y = self._target(column_or_1d(y, warn=True))
        weights = _check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True)
        plain = self._describe(X, y, weights)
        self._exponential = plain.exponential
        weighted = {} if sample_weight is None else {"sample_weight": weights}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", COMPILER_WARNINGS)
            adapter, rows = require_adapter(plain.estimator()), Rows(X, y, weighted, weighted)
            self.cv_curve_: pd.Series | None = None
            self.best_iteration_ = self.n_estimators
            if self.cv is not None:
                self._choose_rounds(adapter, rows, self._split(rows, groups, plain.seed))
            self._refit(adapter.with_settings({adapter.rounds_name: self.best_iteration_}), rows)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self.library != "hist_gradient_boosting"
        return tags

    def _check_params(self) -> None:
        for name, allowed in (("loss", self._losses), ("library", tuple(TRANSLATIONS))):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}; got {getattr(self, name)!r}.")
        for name in ("n_estimators", "max_depth", "min_samples_leaf"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("l2_regularization", "min_split_gain"):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        for name in ("learning_rate", "subsample"):
            if not 0 < check_scalar(getattr(self, name), name, Real) <= 1:
                raise ValueError(
                    f"{name} must be above 0 and at most 1; got {getattr(self, name)}."
                )

    def _features(self, X: Any, reset: bool) -> Any:
        """A frame with the columns of `fit`, or a sparse matrix if `fit` had one."""
        if not reset:
            check_is_fitted(self)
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
            self._names = X.columns if is_frame else numbered
        # XGBoost reads a sparse matrix's zeros as missing, so the two forms must not be mixed.
        if self._was_sparse:
            return sparse.csr_matrix(checked, dtype=float)
        dense = checked.toarray() if sparse.issparse(checked) else checked
        return as_frame(dense).set_axis(self._names, axis=1)

    def _target(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y")

    def _shares(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        return None

    def _describe(self, X: Any, y: np.ndarray, weights: np.ndarray) -> Boosting:
        params, shares = self.get_params(deep=False), self._shares(y, weights)
        own = {field.name: params[field.name] for field in fields(Boosting) if field.name in params}
        # As in scikit-learn, None draws on NumPy's global generator, which a search seeds.
        seed = as_seed(check_random_state(None) if self.random_state is None else self.random_state)
        return Boosting(**own, seed=seed, weights=weights, shares=shares, levels=most_levels(X))

    def _split(self, rows: Rows, groups: Any, seed: int) -> list[Split]:
        splitter = splits.splitter_for(self.cv, rows.y, is_classifier(self), groups)
        folds = splits.make_splits(splitter, rows.X, rows.y, {"groups": groups}, seed)
        weights = rows.fit_params.get("sample_weight", np.ones(len(rows.y)))
        for train, test in folds:
            counted = train[weights[train] > 0]
            has_one_class = is_classifier(self) and len(np.unique(rows.y[counted])) < 2
            if has_one_class or not (len(counted) and weights[test].any()):
                raise ValueError(
                    "A fold trains on only one class, or has no weight on one side. Use fewer or "
                    "shuffled folds, or cv=None."
                )
        return folds

    def _choose_rounds(self, adapter: Adapter, rows: Rows, folds: list[Split]) -> None:
        metric = self._exponential.score if self._exponential else METRICS[self.loss]
        curve = loss_by_round(adapter, rows, folds, metric, count_workers(self.n_jobs))
        self.cv_curve_ = curve.rename(self.loss)
        self.best_iteration_ = int(curve.index[best_checkpoint([-curve.to_numpy()])])

    def _refit(self, adapter: Adapter, rows: Rows) -> None:
        threads = count_workers(self.n_jobs) if rows.X.size > CELLS_FOR_THREADS else 1
        with adapter.contained(threads):
            self.estimator_ = EncodedBooster(adapter.booster).fit(rows.X, rows.y, **rows.fit_params)
        gains = np.asarray(require_adapter(self.estimator_.estimator_).gains(), dtype=float)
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
        margins = margins.astype(float)
        return 2 * (margins + self._exponential.offset) if self._exponential else margins
