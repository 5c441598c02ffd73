"""Plain gradient boosting, in each library's own terms."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from hpo.boosting.exponential import Exponential
from hpo_spaces.boosters import MANY_CLASSES, are_thin

MOST_LIGHTGBM_LEAVES = 2**17
# A class's Hessian is about its share, so with many classes a Newton step could be huge.
LONGEST_STEP = 2.0
# The settings that a library lacks, each with the value that asks for nothing.
LACKING: dict[str, dict[str, float]] = {
    "catboost": {"min_split_gain": 0},
    "gradient_boosting": {"l2_regularization": 0},
    "hist_gradient_boosting": {"subsample": 1, "min_split_gain": 0},
}


@dataclass(frozen=True)
class Boosting:
    """The parameters of BoostingClassifier and BoostingRegressor, and facts about the rows."""

    library: str
    loss: str
    n_estimators: int
    learning_rate: float
    max_depth: int
    subsample: float
    l2_regularization: float
    min_samples_leaf: int
    min_split_gain: float
    seed: int
    weights: np.ndarray
    #: Each class's share of the weight. None for a regressor.
    shares: np.ndarray | None
    #: The most levels in a text or category column.
    levels: int

    def estimator(self) -> Any:
        for name, nothing in LACKING.get(self.library, {}).items():
            if getattr(self, name) != nothing:
                raise ValueError(
                    f"library={self.library!r} has no {name}. Leave it at {nothing}, or use "
                    "'xgboost' or 'lightgbm', which have every setting."
                )
        return TRANSLATIONS[self.library](self)

    @property
    def exponential(self) -> Exponential | None:
        """Boosting starts from the best constant. scikit-learn adds that itself."""
        if self.loss != "exponential" or self.shares is None:
            return None
        start = float(np.log(self.shares[1] / self.shares[0]) / 2)
        return Exponential(0.0 if self.library.endswith("gradient_boosting") else start)

    @property
    def step_limit(self) -> dict[str, float]:
        has_many = self.shares is not None and len(self.shares) >= MANY_CLASSES
        return {"max_delta_step": LONGEST_STEP} if has_many else {}

    @property
    def row_hessian(self) -> float:
        """What an average row adds to a leaf's Hessian in XGBoost's first round."""
        weight = float(self.weights.mean())
        if self.shares is None:
            return weight
        variance = float(min(share * (1 - share) for share in self.shares if share > 0))
        if self.loss == "exponential":
            return weight * 2 * variance**0.5
        return weight * variance * (1 if len(self.shares) == 2 else 2)


def _kind(package: str, prefix: str, classifies: bool) -> Any:
    try:
        module = import_module(package)
    except ImportError as error:
        raise ImportError(f"library={package!r} is not installed: pip install {package}") from error
    return getattr(module, prefix + ("Classifier" if classifies else "Regressor"))


def _xgboost(plain: Boosting) -> Any:
    own: dict[str, Any] = {
        # In XGBoost 3.5, "reg:absoluteerror" is smoothed so much that it misses a skewed median.
        "absolute_error": {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
        "exponential": {"objective": plain.exponential, "base_score": 0.0},
    }
    settings = own.get(plain.loss, {}) | plain.step_limit
    if are_thin(plain.levels, len(plain.weights)):
        # One level against the rest. The other libraries smooth thin levels themselves.
        settings = settings | {"max_cat_to_onehot": plain.levels + 1}
    return _kind("xgboost", "XGB", plain.loss == "log_loss")(
        n_estimators=plain.n_estimators,
        learning_rate=plain.learning_rate,
        max_depth=plain.max_depth,
        subsample=plain.subsample,
        reg_lambda=plain.l2_regularization,
        # Half a row less, so that rounding does not cost a leaf its last row.
        min_child_weight=(plain.min_samples_leaf - 0.5) * plain.row_hessian,
        gamma=plain.min_split_gain,
        random_state=plain.seed,
        **settings,
    )


def _lightgbm(plain: Boosting) -> Any:
    objectives = {"absolute_error": "l1", "exponential": plain.exponential}
    return _kind("lightgbm", "LGBM", plain.loss == "log_loss")(
        objective=objectives.get(plain.loss),
        n_estimators=plain.n_estimators,
        learning_rate=plain.learning_rate,
        max_depth=plain.max_depth,
        # It sets memory aside for every leaf that a tree may have.
        num_leaves=max(min(2**plain.max_depth, len(plain.weights), MOST_LIGHTGBM_LEAVES), 2),
        subsample=plain.subsample,
        subsample_freq=1,
        reg_lambda=plain.l2_regularization,
        min_child_samples=plain.min_samples_leaf,
        min_child_weight=1e-3 * float(plain.weights.mean()),
        min_split_gain=plain.min_split_gain,
        min_data_in_bin=1,
        min_data_per_group=plain.min_samples_leaf,
        cat_l2=0,
        feature_pre_filter=False,
        random_state=plain.seed,
        **plain.step_limit,
    )


def _catboost(plain: Boosting) -> Any:
    newton = {"leaf_estimation_method": "Newton", "leaf_estimation_backtracking": "No"}
    own: dict[str, Any] = {
        "absolute_error": {"loss_function": "MAE"},
        "exponential": {"loss_function": plain.exponential, "eval_metric": "RMSE", **newton},
    }
    settings = own.get(plain.loss, newton)
    if plain.loss == "log_loss" and plain.shares is not None and len(plain.shares) == 2:
        settings["boost_from_average"] = True
    if plain.subsample < 1:
        settings["subsample"] = plain.subsample
    return _kind("catboost", "CatBoost", plain.loss == "log_loss")(
        iterations=plain.n_estimators,
        learning_rate=plain.learning_rate,
        depth=plain.max_depth,
        bootstrap_type="Bernoulli" if plain.subsample < 1 else "No",
        l2_leaf_reg=plain.l2_regularization,
        min_data_in_leaf=plain.min_samples_leaf,
        grow_policy="Depthwise",
        score_function="L2",
        random_strength=0,
        leaf_estimation_iterations=1,
        max_ctr_complexity=1,
        random_state=plain.seed,
        **settings,
    )


def _gradient_boosting(plain: Boosting) -> Any:
    return _kind("sklearn.ensemble", "GradientBoosting", plain.shares is not None)(
        loss=plain.loss,
        n_estimators=plain.n_estimators,
        learning_rate=plain.learning_rate,
        max_depth=plain.max_depth,
        subsample=plain.subsample,
        min_samples_leaf=plain.min_samples_leaf,
        # It divides a split's gain by the weight of the tree's rows.
        min_impurity_decrease=plain.min_split_gain / (plain.subsample * float(plain.weights.sum())),
        random_state=plain.seed,
    )


def _hist_gradient_boosting(plain: Boosting) -> Any:
    from sklearn._loss.loss import ExponentialLoss

    return _kind("sklearn.ensemble", "HistGradientBoosting", plain.shares is not None)(
        loss=ExponentialLoss() if plain.exponential else plain.loss,
        max_iter=plain.n_estimators,
        learning_rate=plain.learning_rate,
        max_depth=plain.max_depth,
        max_leaf_nodes=None,
        l2_regularization=plain.l2_regularization,
        min_samples_leaf=plain.min_samples_leaf,
        early_stopping=False,
        random_state=plain.seed,
    )


TRANSLATIONS: dict[str, Callable[[Boosting], Any]] = {
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "catboost": _catboost,
    "gradient_boosting": _gradient_boosting,
    "hist_gradient_boosting": _hist_gradient_boosting,
}
