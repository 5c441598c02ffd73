"""A booster together with the encoding that it needs to take the user's data as it is."""

import inspect
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_scalar, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hpo.boosting.adapter import Adapter
from hpo.boosting.copying import clonable, copy_model

# Models saved in format 1 look for `Encoding` in this module.
from hpo.boosting.inputs import Encoding, from_unit, in_unit, outputs
from hpo.boosting.libraries import require_adapter
from hpo.boosting.threads import within_limit
from hpo.boosting.views import PLAIN, VIEW, has_start
from hpo.data.columns import Column
from hpo.data.dataset import Rows
from hpo.data.frames import (
    as_pandas,
)

OWN_NAMES = ("estimator", "target_unit", "weight_unit", "columns", VIEW)


class EncodedBooster(MetaEstimatorMixin, BaseEstimator):
    """A booster that takes any labels and any table: dates, text, unseen categories, any names.

    A search returns one where the plain booster would refuse the data, or would not give its
    probabilities in the sorted order of the classes. The encoding is learnt in `fit`. Frames may
    be those of pandas or polars, and their columns are matched by name.

    Categories and missing values reach the booster in its native form. GradientBoosting, and
    XGBoost with "exact" or "gblinear", get codes for categories. GradientBoosting gets a missing
    number as one below all others, and HistGradientBoosting the `max_bins` commonest categories.
    A search leaves the target's unit alone if you give something in it, such as `base_margin`.

    Args:
        estimator: A classifier or regressor of XGBoost, LightGBM or CatBoost, a ranker of the
            first two, or one of scikit-learn's GradientBoosting and HistGradientBoosting. It is
            left unfitted.
        target_unit: The booster learns a regression target in this unit. Predictions are in the
            target's own. XGBoost, for one, finds no split in a target of the order of 1e-6.
        weight_unit: The same for `sample_weight`.
        columns: Those of a schema's columns that are not what their dtype says, such as dates and
            free text. A search fixes them for all folds. None infers them in `fit`.
        view: "plain", or one of those that AutoML searches. "arithmetic" adds sums, differences,
            products and ratios of the leading numbers. "statistics" adds counts and mean targets
            of categories and their pairs. With "linear", XGBoost or LightGBM starts from a linear
            model's margins. "all" is these three together.

    Attributes:
        estimator_: The fitted booster. Its features are in the order of their columns, and are
            named f0, f1, ... if the library would refuse their own names.
        encoding_: Its `features(X)` gives the table that `estimator_` takes.
        classes_: A classifier's sorted labels, one for each column of `predict_proba`.
        n_features_in_: The number of columns in `fit`.
        feature_names_in_: Their names, if `X` was a frame.
        feature_importances_: Those of `estimator_`, over all features of each column.

    Example:
        >>> import hpo, pandas as pd
        >>> from xgboost import XGBClassifier
        >>> X = pd.DataFrame({"size [m]": ["small", "large"] * 10})
        >>> model = hpo.EncodedBooster(XGBClassifier(n_estimators=5)).fit(X, ["no", "yes"] * 10)
        >>> model.predict(X[:2]).tolist()
        ['no', 'yes']
    """

    # For models saved in format 1.
    target_unit = weight_unit = 1.0
    columns: Sequence[Column] | None = None
    view = PLAIN

    def __init__(
        self,
        estimator: Any,
        target_unit: float = 1.0,
        weight_unit: float = 1.0,
        columns: Sequence[Column] | None = None,
        view: str = PLAIN,
    ) -> None:
        self.estimator = estimator
        self.target_unit = target_unit
        self.weight_unit = weight_unit
        self.columns = columns
        self.view = view

    def set_params(self, **params: Any) -> Self:
        """The booster's own names work too, so `best_params_` apply as they are."""
        own = {name: params.pop(name) for name in list(params) if name.startswith(OWN_NAMES)}
        super().set_params(**own).estimator.set_params(**params)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params` go to the booster's `fit`, with any validation rows encoded as these are."""
        self._check_units()
        X, y, sample_weight = map(as_pandas, (X, y, sample_weight))
        adapter, params = require_adapter(copy_model(self.estimator)).absorb(params)
        self._check_start(adapter, params)
        encoding = self.encoding_ = Encoding(adapter, y, self.view)
        rows = Rows(X, y, {"sample_weight": sample_weight})
        (features, start), labels = encoding.learn(rows, self.columns, params), self._labels(y)
        params |= {} if start is None else {adapter.start_name: in_unit(start, self.target_unit)}
        params |= encoding.renamed(params) | self._validation_rows(params)
        adapter = adapter.with_settings(encoding.settings)
        sample_weight = in_unit(sample_weight, self.weight_unit)
        with within_limit(adapter):
            fitted = adapter.booster.fit(features, labels, sample_weight=sample_weight, **params)
        self.estimator_ = fitted
        self.n_features_in_ = X.shape[1] if hasattr(X, "shape") else len(X[0])
        if isinstance(X, pd.DataFrame):
            self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        if encoding.classes is not None:
            self.classes_ = encoding.classes
        return self

    def _check_units(self) -> None:
        for name in ("target_unit", "weight_unit"):
            check_scalar(getattr(self, name), name, Real, min_val=0, include_boundaries="neither")
        if is_classifier(self) and self.target_unit != 1:
            raise ValueError("Classes have no unit. Leave target_unit at 1 for a classifier.")

    def _check_start(self, adapter: Adapter, params: dict[str, Any]) -> None:
        if has_start(self.view) and (params or not adapter.takes_start):
            raise ValueError(
                f"view={self.view!r} needs XGBoost or LightGBM with log loss or squared error, and "
                "no argument of fit but sample_weight. Use view='arithmetic' or 'statistics'."
            )

    def _validation_rows(self, params: dict[str, Any]) -> dict[str, Any]:
        """Those of `params` that hold any, encoded. Each library has its own names for them."""
        features, encoded = self.encoding_.features, dict[str, Any]()
        if pairs := params.get("eval_set"):
            is_one_pair = isinstance(pairs, tuple) and not isinstance(pairs[0], tuple)
            pairs = [pairs] if is_one_pair else pairs
            encoded["eval_set"] = [(features(X), self._labels(y)) for X, y in pairs]
        encoders = dict.fromkeys(("X_val", "eval_X"), features)
        for name, encode in (encoders | dict.fromkeys(("y_val", "eval_y"), self._labels)).items():
            if (rows := params.get(name)) is not None:
                encoded[name] = (
                    tuple(map(encode, rows)) if isinstance(rows, tuple) else encode(rows)
                )
        return encoded

    def predict(self, X: Any) -> np.ndarray:
        if has_start(self.view):
            values = self._from_start(X)
            return self.classes_[values.argmax(axis=1)] if is_classifier(self) else values
        predicted = self._call("predict", X)
        # CatBoost gives a column for more than two classes.
        predicted = predicted[:, 0] if predicted.shape[1:] == (1,) else predicted
        return (
            self.classes_[predicted]
            if self.encoding_.codes_labels
            else from_unit(predicted, self.target_unit)
        )

    def _labels(self, y: Any) -> Any:
        return in_unit(self.encoding_.labels(y), self.target_unit)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        if has_start(self.view):
            return self._from_start(X)
        chances = self._call("predict_proba", X)
        # CatBoost keeps the order in which its settings name the classes.
        is_coded = self.encoding_.codes_labels
        return chances[:, np.argsort(self.estimator_.classes_)] if is_coded else chances

    @available_if(lambda self: not has_start(self.view) and self.estimator.decision_function)
    def decision_function(self, X: Any) -> np.ndarray:
        return self._call("decision_function", X)

    @property
    def score(self) -> Callable[..., float]:
        """Searches pass weights only if the signature has them, and CatBoost's does not."""
        takes_weights = "sample_weight" in inspect.signature(self.estimator.score).parameters
        return self._score if takes_weights else lambda X, y: self._score(X, y)

    def _score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(as_pandas(y), self.predict(X), sample_weight=sample_weight))

    @property
    def feature_importances_(self) -> np.ndarray:
        importances, by_column = self.estimator_.feature_importances_, self.encoding_.by_column
        counts = require_adapter(self.estimator_).importance_counts()
        if counts is None or np.array_equal(by_column(counts), counts):
            return by_column(importances)
        # A sum of means would favour the columns that have many features.
        means = by_column(importances * counts) / np.maximum(by_column(counts), 1)
        return means / (means.sum() or 1)

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.estimator)

    def __sklearn_clone__(self) -> Self:
        return BaseEstimator.__sklearn_clone__(clonable(self))

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def _from_start(self, X: Any) -> np.ndarray:
        """LightGBM's estimator cannot be told where to start."""
        check_is_fitted(self)
        adapter, encoding = require_adapter(self.estimator_), self.encoding_
        return outputs(adapter, adapter.trees, encoding.view, encoding.matrix(X), self.target_unit)

    def _call(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return getattr(self.estimator_, method)(self.encoding_.features(X))
