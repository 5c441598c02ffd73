"""A meta-estimator whose predictions are those of its `best_estimator_`."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hpo.boosting.copying import clonable
from hpo.boosting.nesting import core_of
from hpo.data.encoder import align_categories
from hpo.data.frames import as_pandas, collected, column_names, in_column_order, is_foreign
from hpo.estimators.session import Session
from hpo.evaluation.problem import Problem
from hpo.tables.schema import schema_and_notes


def _best_has(name: str) -> Callable[["Delegating"], bool]:
    def check(self: "Delegating") -> bool:
        self._require_refit(name)
        getattr(getattr(self, "best_estimator_", self.estimator), name)
        return True

    return check


def _delegated(name: str) -> Any:
    def method(self: "Delegating", X: Any) -> Any:
        return getattr(self._best(), name)(self._aligned(X))

    method.__name__, method.__doc__ = name, f"Call `{name}` of the best estimator."
    return available_if(_best_has(name))(method)


class HoldsBest(BaseEstimator):
    """Its classes and columns are those of its best estimator."""

    best_estimator_: Any

    @property
    def classes_(self) -> np.ndarray:
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._best().feature_names_in_

    def __sklearn_clone__(self) -> Self:
        return BaseEstimator.__sklearn_clone__(clonable(self))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def _begin(self, session: Session) -> None:
        """Forget any earlier fit, now that the new one has not been refused."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.study_, self.splits_ = session.study, session.data.splits
        self.validation_ = session.validation
        self.schema_, self.notes_ = schema_and_notes(session.reading)

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_


class Delegating(MetaEstimatorMixin, HoldsBest):
    estimator: Any
    refit: Any
    _categories: dict[Any, pd.CategoricalDtype]
    #: Whether the best estimator was fitted on another library's frame, and so may expect one.
    _takes_foreign = False
    _columns: Sequence[Any] = ()

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @property
    def feature_importances_(self) -> pd.Series:
        """Those of the best estimator, by column name."""
        names = getattr(self, "feature_names_in_", None)
        return pd.Series(self._best().feature_importances_, index=names)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_" if self.refit else "cv_results_")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = deepcopy(inner.classifier_tags)
        tags.regressor_tags = deepcopy(inner.regressor_tags)
        tags.input_tags.pairwise = inner.input_tags.pairwise
        tags.input_tags.sparse = inner.input_tags.sparse
        # A booster that takes no missing values gets an encoder that fills them.
        is_booster = core_of(self.estimator).direct_adapter is not None
        tags.input_tags.allow_nan = inner.input_tags.allow_nan or is_booster
        return tags

    def _require_refit(self, name: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"This search has refit=False, so it has no fitted model for {name}. Set "
                "refit=True, or fit an estimator with best_params_ yourself."
            )

    def _best(self) -> Any:
        self._require_refit("that")
        return super()._best()

    def _note_input(self, problem: Problem) -> None:
        """After the refit, keep what `_aligned` needs."""
        adapter = core_of(self.best_estimator_).adapter
        is_strict = adapter is not None and adapter.refuses_new_categories
        self._categories = problem.categories_passed_on() if is_strict else {}
        self._takes_foreign = is_foreign(problem.data.rows.X)
        self._columns = column_names(problem.data.rows.X)

    def _aligned(self, X: Any) -> Any:
        """In the form that `fit` saw. LightGBM, for one, would not notice swapped columns."""
        X = collected(X) if self._takes_foreign else as_pandas(X)
        self._refuse_displaced_columns(column_names(X))
        return align_categories(in_column_order(X, self._columns), self._categories)

    def _refuse_displaced_columns(self, given: list[Any]) -> None:
        """With a name missing they cannot be put in order, and a booster may read by position."""
        missing = set(self._columns) - set(given)
        places = zip(given, self._columns, strict=False)
        is_displaced = missing and any(new != old and new in self._columns for new, old in places)
        if is_displaced and core_of(self.best_estimator_).direct_adapter:
            names = [name for name in self._columns if name in missing]
            raise ValueError(f"X lacks the columns {names}, which it had in fit. Add them.")
