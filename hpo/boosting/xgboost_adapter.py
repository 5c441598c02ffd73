"""XGBoost."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from hpo.boosting.adapter import Adapter, Schedule, Stage, Training
from hpo.boosting.columns import has_text, is_number
from hpo.workers import check_cancelled

ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
}
# Parameters that the estimators pass on as **kwargs.
NATIVE_NAMES = """
    aft_loss_distribution aft_loss_distribution_scale disable_default_eval_metric expectile_alpha
    feature_selector huber_slope max_cached_hist_node normalize_type num_class one_drop
    process_type quantile_alpha rate_drop refresh_leaf sample_type seed_per_iteration skip_drop
    top_k tweedie_variance_power updater
"""
TREE_NAMES = "max_depth min_child_weight gamma subsample colsample_bytree"
HISTOGRAM_NAMES = "max_bin max_cat_to_onehot colsample_bynode"


@dataclass(frozen=True)
class Matrices:
    train: xgboost.DMatrix
    watched: list[xgboost.DMatrix]
    classes: int


class XGBoostAdapter(Adapter):
    library = "xgboost"

    def parameter_names(self) -> set[str]:
        return {*self.params, *ALIASES, *NATIVE_NAMES.split()}

    def changed(self) -> set[str]:
        return {ALIASES.get(name, name) for name in super().changed()}

    def unused(self) -> set[str]:
        if self.params["booster"] == "gblinear":
            return {*TREE_NAMES.split(), *HISTOGRAM_NAMES.split()}
        return set(HISTOGRAM_NAMES.split()) if self.params["tree_method"] == "exact" else set()

    @property
    def rounds(self) -> int:
        return int(self.booster.get_num_boosting_rounds())

    @property
    def rate(self) -> float:
        return float(self.params["learning_rate"] or self.params.get("eta") or 0.3)

    @property
    def uses_gpu(self) -> bool:
        return str(self.params["device"]).startswith(("cuda", "gpu"))

    def accepts_labels(self, classes: np.ndarray) -> bool:
        return classes.dtype.kind in "biuf" and np.array_equal(classes, range(len(classes)))

    def accepts_columns(self, X: Any) -> bool:
        if not isinstance(X, pd.DataFrame):
            return not has_text(X)
        names = [str(name) for name in X.columns]
        if len(set(names)) < len(names) or set("".join(names)) & set("[]<"):
            return False
        return all(is_number(dtype) or self._accepts_category(dtype) for dtype in X.dtypes)

    def _accepts_category(self, dtype: Any) -> bool:
        if not (isinstance(dtype, pd.CategoricalDtype) and self.params["enable_categorical"]):
            return False
        return dtype.categories.inferred_type in ("string", "integer") and len(dtype.categories) > 0

    def settings_for(self, frame: pd.DataFrame) -> dict[str, Any]:
        return {"enable_categorical": True} if self._splits_categories else {}

    def convert(self, frame: pd.DataFrame) -> Any:
        if self._splits_categories:
            return frame
        return frame.astype(dict.fromkeys(frame.select_dtypes("category"), float))

    @property
    def _splits_categories(self) -> bool:
        return self.params["tree_method"] != "exact" and self.params["booster"] != "gblinear"

    def can_boost(self) -> bool:
        params = self.params
        custom = callable(params["objective"]) or params["callbacks"]
        # These give labels or margins in place of probabilities, or several values a row.
        unusual = params["objective"] in ("multi:softmax", "binary:hinge", "binary:logitraw")
        several = np.size(params.get("quantile_alpha", params.get("expectile_alpha", 0))) > 1
        per_column = params["feature_weights"] is not None or params["feature_types"] is not None
        # The linear booster's parallel updates do not repeat exactly.
        return not (custom or unusual or several or per_column or params["booster"] == "gblinear")

    def data_key(self) -> Hashable:
        names = ("max_bin", "missing", "enable_categorical", "tree_method", "device")
        return tuple(repr(self.params[name]) for name in names)

    def prepare(self, training: Training, threads: int) -> Matrices:
        if training.classes is not None and not self.accepts_labels(training.classes):
            raise ValueError(
                f"A training fold has only the classes {training.classes}. Use stratified folds, "
                "or leave out classes with too few rows."
            )
        common = {name: self.params[name] for name in ("missing", "enable_categorical")}
        common["nthread"] = threads
        rows = (_lean(training.X), training.y)
        train: xgboost.DMatrix
        if self.params["tree_method"] in (None, "auto", "hist"):
            bins = self.params["max_bin"]
            train = xgboost.QuantileDMatrix(*rows, weight=training.weight, max_bin=bins, **common)
        else:
            train = xgboost.DMatrix(*rows, weight=training.weight, **common)
        watched = [xgboost.DMatrix(_lean(X), y, **common) for X, y in training.watched]
        for matrix in (train, *watched):
            matrix.feature_names = None
        return Matrices(train, watched, 0 if training.classes is None else len(training.classes))

    @cached_property
    def _native(self) -> dict[str, Any]:
        return self.booster.get_xgb_params()

    def boost(
        self, prepared: Matrices, schedule: Schedule, threads: int, seed: int
    ) -> Iterator[Stage]:
        params = self._native | {"n_jobs": threads}
        if prepared.classes > 2:
            params |= {"objective": "multi:softprob", "num_class": prepared.classes}
        # Listing a matrix here caches its predictions, so each tree is applied to it once.
        model, done = xgboost.Booster(params, [prepared.train, *prepared.watched]), 0
        for checkpoint in schedule.checkpoints:
            for iteration in range(done, checkpoint):
                check_cancelled()
                model.update(prepared.train, iteration)
            done = checkpoint
            outputs = [model.predict(rows, validate_features=False) for rows in prepared.watched]
            if prepared.classes in (1, 2):
                outputs = [np.column_stack([1 - positive, positive]) for positive in outputs]
            yield checkpoint, outputs


def _lean(X: Any) -> Any:
    """XGBoost reads a frame's column types back in Python on every round."""
    if isinstance(X, pd.DataFrame) and all(is_number(dtype) for dtype in X.dtypes):
        return X.to_numpy(np.float32, na_value=np.nan)
    return X
