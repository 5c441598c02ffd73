"""XGBoost."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from operator import getitem
from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost
from sklearn.base import is_classifier
from xgboost.sklearn import _objective_decorator

from hpo.boosting.adapter import Adapter, Switch
from hpo.boosting.stages import FitControl, Prediction, Stage, Training, both_classes
from hpo.boosting.translation import BoostingParams
from hpo.data.frames import category_codes, has_infinity, has_text, is_category, is_number
from hpo_spaces.boosters import are_thin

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
    lambdarank_bias_norm lambdarank_normalization lambdarank_num_pair_per_sample
    lambdarank_pair_method lambdarank_score_normalization lambdarank_unbiased ndcg_exp_gain
"""
TREE_NAMES = "max_depth min_child_weight gamma subsample colsample_bytree"
BINNING_NAMES = "max_bin max_cat_to_onehot max_cat_threshold colsample_bynode"
OBJECTIVE_OF = {
    "huber_slope": "reg:pseudohubererror",
    "quantile_alpha": "reg:quantileerror",
    "tweedie_variance_power": "reg:tweedie",
}
CONSTRAINTS = ("monotone_constraints", "interaction_constraints")
DROPOUT_NAMES = "rate_drop skip_drop one_drop sample_type normalize_type"
# Since 3.4 at the latest, dropout no longer needs its own booster.
DROPOUT_NEEDS_DART = xgboost.__version__.startswith("3.2.")


@dataclass(frozen=True)
class Matrices:
    train: xgboost.DMatrix
    watched: list[xgboost.DMatrix]
    classes: int
    #: They refer to the columns by the names that these have in the matrices.
    constraints: dict[str, Any]


class XGBoostAdapter(Adapter):
    library = "xgboost"
    least_gain = 1e-3
    start_name = "base_margin"
    aliases = ALIASES
    refuses_new_categories = True
    polars_kinds = ("enums",)
    naming_columns = CONSTRAINTS
    encoding_settings = ("tree_method", "booster")

    @staticmethod
    def translate(plain: BoostingParams) -> dict[str, Any]:
        by_loss: dict[str, Any] = {
            # In 3.5, "reg:absoluteerror" is smoothed so much that it misses a skewed median.
            "absolute_error": {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
            "exponential": {"objective": plain.exponential, "base_score": 0.0},
        }
        settings = by_loss.get(plain.loss, {}) | plain.step_limit
        if are_thin(plain.categories, len(plain.weights)):
            # One category against the rest. The other libraries smooth rare ones themselves.
            settings["max_cat_to_onehot"] = plain.categories + 1
        return settings | {
            "n_estimators": plain.n_estimators,
            "subsample": plain.subsample,
            "reg_lambda": plain.l2_regularization,
            # Half a row less, so that rounding does not cost a leaf its last row.
            "min_child_weight": (plain.min_samples_leaf - 0.5) * _row_hessian(plain),
            "gamma": plain.min_split_gain,
            "max_depth": plain.max_depth,
        }

    def parameter_names(self) -> set[str]:
        return super().parameter_names() | set(NATIVE_NAMES.split())

    def unused(self) -> set[str]:
        params, is_linear = self.params, self.params["booster"] == "gblinear"
        unused = set(TREE_NAMES.split() if is_linear else ())
        if not self._splits_categories:
            unused |= set(BINNING_NAMES.split())
        if is_linear or params["tree_method"] in ("exact", "approx") or params["subsample"] == 1:
            unused.add("sampling_method")
        return unused

    def switches(self) -> list[Switch]:
        booster, objective = self.params["booster"], self.params["objective"]
        tree_names = f"{TREE_NAMES} {BINNING_NAMES} max_leaves grow_policy colsample_bylevel"
        subsample = self.params["subsample"]
        return [
            Switch(tree_names, "booster='gbtree'", booster != "gblinear"),
            Switch("max_bin", "tree_method='hist'", self.params["tree_method"] != "exact"),
            Switch("sampling_method", "subsample below 1", subsample not in (None, 1)),
            Switch(DROPOUT_NAMES, "booster='dart'", booster == "dart" or not DROPOUT_NEEDS_DART),
            *(
                Switch(name, f"objective={needed!r}", objective == needed)
                for name, needed in OBJECTIVE_OF.items()
            ),
        ]

    @property
    def rounds(self) -> int:
        return int(self.booster.get_num_boosting_rounds())

    @property
    def rate(self) -> float:
        return float(self.setting("learning_rate") or 0.3)

    @property
    def uses_gpu(self) -> bool:
        return str(self.params["device"]).startswith(("cuda", "gpu"))

    def takes_units(self, target: float, weight: float) -> bool:
        objective = self.params["objective"]
        # With these, the target's own units are part of the task.
        is_given = self.params["base_score"] or self.params.get("huber_slope")
        is_bound = callable(objective) or "logistic" in str(objective) or is_given
        return super().takes_units(1.0 if is_bound else target, weight)

    def lean_settings(self, rows: int, cells: int) -> dict[str, Any]:
        if not self._splits_categories or self.params["tree_method"] == "approx":
            return {}
        # A node's histogram is as large as 500 rows. Growing by level would hold 512 at a time.
        nodes = int(np.clip(rows // 1000, 32, 1024))
        has_leaf_limit = self.params["max_leaves"]
        order = {} if has_leaf_limit else {"grow_policy": "lossguide"}
        return order | {"max_cached_hist_node": nodes}

    def _restore(self, names: Collection[str]) -> None:
        super()._restore(names)
        # None leaves the fitted model's thread count as it was.
        if self.setting("n_jobs") is None and self.booster.__sklearn_is_fitted__():
            self.booster.get_booster().set_param("nthread", 0)

    def absorb(self, fit_params: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        # Without an eval_set there is nothing to print.
        idle = () if "eval_set" in fit_params else ("verbose",)
        return self, {name: value for name, value in fit_params.items() if name not in idle}

    def accepts_labels(self, classes: np.ndarray) -> bool:
        return classes.dtype.kind in "biuf" and np.array_equal(classes, range(len(classes)))

    def accepts_names(self, names: pd.Index) -> bool:
        return super().accepts_names(names) and not set("".join(map(str, names))) & set("[]<")

    def _accepts_columns(self, X: Any) -> bool:
        if self.params["missing"] != np.inf and has_infinity(X):
            return False
        if not isinstance(X, pd.DataFrame):
            return not has_text(X)
        accepted = (is_number(dtype) or self._accepts_category(dtype) for dtype in X.dtypes)
        return self.accepts_names(X.columns) and all(accepted)

    def _accepts_category(self, dtype: Any) -> bool:
        if not (
            is_category(dtype) and self.params["enable_categorical"] and self._splits_categories
        ):
            return False
        return dtype.categories.inferred_type in ("string", "integer") and len(dtype.categories) > 0

    def settings_for(self, frame: pd.DataFrame) -> dict[str, Any]:
        return {"enable_categorical": True} if self._splits_categories else {}

    def convert(self, frame: pd.DataFrame) -> Any:
        return frame if self._splits_categories else category_codes(frame)

    @property
    def _splits_categories(self) -> bool:
        return self.params["tree_method"] != "exact" and self.params["booster"] != "gblinear"

    def can_boost(self) -> bool:
        params = self.params
        # A classifier with its own objective has rules of its own for the link.
        custom = callable(params["objective"]) and is_classifier(self.booster)
        custom = custom or params["callbacks"]
        # These give labels or margins in place of probabilities, or several values a row.
        unusual = params["objective"] in ("multi:softmax", "binary:hinge", "binary:logitraw")
        several = np.size(params.get("quantile_alpha", params.get("expectile_alpha", 0))) > 1
        per_column = params["feature_weights"] is not None or params["feature_types"] is not None
        # The linear booster's parallel updates do not repeat exactly.
        return not (custom or unusual or several or per_column or params["booster"] == "gblinear")

    def reads_single_precision(self, encodes: bool) -> bool:
        return True

    def data_key(self) -> Hashable:
        names = ("max_bin", "missing", "enable_categorical", "tree_method", "device")
        return repr([self.params[name] for name in names])

    def prepare(self, training: Training, threads: int) -> Matrices:
        common = {name: self.params[name] for name in ("missing", "enable_categorical")}
        common["nthread"] = threads
        constraints = {name: self.params[name] for name in CONSTRAINTS if self.params[name]}
        lean = (lambda X: X) if constraints else _lean
        rows = (lean(training.X), training.y)
        given = common | {"weight": training.weight, "group": training.group}
        train: xgboost.DMatrix
        if self.params["tree_method"] in (None, "auto", "hist"):
            bins = self.params["max_bin"]
            train = xgboost.QuantileDMatrix(*rows, max_bin=bins, **given)
        else:
            train = xgboost.DMatrix(*rows, **given)
        watched = [xgboost.DMatrix(lean(X), y, **common) for X, y in training.watched]
        for matrix, start in zip((train, *watched), training.starts, strict=False):
            matrix.set_base_margin(start)
        for matrix in () if constraints else (train, *watched):
            matrix.feature_names = None
        classes = 0 if training.classes is None else len(training.classes)
        return Matrices(train, watched, classes, constraints)

    @cached_property
    def _native(self) -> dict[str, Any]:
        return self.booster.get_xgb_params()

    def boost(self, prepared: Matrices, control: FitControl) -> None:
        params = self._native | prepared.constraints | {self.spelling("n_jobs"): control.threads}
        gradients = None
        if prepared.classes > 2:
            params |= {"objective": "multi:softprob", "num_class": prepared.classes}
        if callable(objective := self.params["objective"]):
            params["objective"], gradients = "reg:squarederror", _objective_decorator(objective)
        # Listing a matrix here caches its predictions, so each tree is applied to it once.
        model = xgboost.Booster(params, [prepared.train, *prepared.watched])

        def stage(rounds: int) -> Stage:
            outputs = (model.predict(rows, validate_features=False) for rows in prepared.watched)
            made = [Prediction(both_classes(v) if prepared.classes else v) for v in outputs]
            return Stage(rounds, made, trees=partial(getitem, model, slice(rounds)))

        control.run(lambda index: model.update(prepared.train, index, gradients), stage)

    @property
    def takes_start(self) -> bool:
        return self.params["objective"] in ("binary:logistic", "multi:softprob", "reg:squarederror")

    def outputs(self, trees: xgboost.Booster, matrix: Any, start: Any) -> np.ndarray:
        options = {"missing": self.params["missing"], "validate_features": False}
        values = trees.inplace_predict(matrix, base_margin=start, **options)
        return both_classes(values) if is_classifier(self.booster) else values

    @property
    def trees(self) -> xgboost.Booster:
        return self.booster.get_booster()

    def margins(self, X: Any) -> np.ndarray:
        return self.booster.get_booster().inplace_predict(X, predict_type="margin")

    def staged_margins(self, X: Any) -> Iterator[np.ndarray]:
        model, margins, X = self.booster.get_booster(), None, _lean(X)
        for done in range(self.rounds):
            one_round = {"iteration_range": (done, done + 1), "base_margin": margins}
            margins = model.inplace_predict(
                X, predict_type="margin", validate_features=False, **one_round
            )
            yield margins

    def importance_counts(self) -> np.ndarray | None:
        is_mean = self.params["importance_type"] in (None, "gain", "cover")
        return self._scores("weight") if is_mean and self.params["booster"] != "gblinear" else None

    def gains(self) -> np.ndarray:
        return self._scores("total_gain")

    def _scores(self, kind: str) -> np.ndarray:
        model = self.booster.get_booster()
        scores = model.get_score(importance_type=kind)
        names = model.feature_names or [f"f{index}" for index in range(model.num_features())]
        return np.array([scores.get(name, 0.0) for name in names])


def _lean(X: Any) -> Any:
    """XGBoost reads a frame's column types back in Python on every round."""
    if isinstance(X, pd.DataFrame) and all(is_number(dtype) for dtype in X.dtypes):
        return X.to_numpy(np.float32, na_value=np.nan)
    return X


def _row_hessian(plain: BoostingParams) -> float:
    """What an average row adds to a leaf's Hessian in the first round."""
    weight = float(plain.weights.mean())
    if plain.shares is None:
        return weight
    variance = float(min(share * (1 - share) for share in plain.shares if share > 0))
    if plain.loss == "exponential":
        return weight * 2 * variance**0.5
    return weight * variance * (1 if len(plain.shares) == 2 else 2)
