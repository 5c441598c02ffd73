"""The metric that a booster's own objective stands for."""

from typing import Any

import numpy as np
from sklearn.metrics import make_scorer, mean_pinball_loss, mean_tweedie_deviance

from hpo.boosting.adapter import Adapter

ABSOLUTE = "reg:absoluteerror regression_l1 l1 mae mean_absolute_error absolute_error"
# By the objective's name in any library, in lower case.
SCORERS = {
    **dict.fromkeys(ABSOLUTE.split(), "neg_mean_absolute_error"),
    **dict.fromkeys(("count:poisson", "poisson"), "neg_mean_poisson_deviance"),
    **dict.fromkeys(("reg:gamma", "gamma"), "neg_mean_gamma_deviance"),
}
QUANTILES = ("reg:quantileerror", "quantile", "multiquantile")
# The setting that holds the quantile, and its default. CatBoost's is part of the loss's name.
LEVELS = {
    "xgboost": ("quantile_alpha", None),
    "lightgbm": ("alpha", 0.9),
    "catboost": ("alpha", 0.5),
    "gradient_boosting": ("alpha", 0.9),
    "hist_gradient_boosting": ("quantile", None),
}


def metric_for(adapter: Adapter) -> Any:
    """As `scoring=` takes it. None where the estimator's `score` suits the objective."""
    losses = map(adapter.setting, ("objective", "loss_function", "loss"))
    name, settings = next((loss.lower() for loss in losses if isinstance(loss, str)), ""), {}
    if adapter.library == "catboost":
        name, _, options = name.partition(":")
        settings = dict(option.partition("=")[::2] for option in options.split(";"))
    settings = adapter.params | settings
    if name in ("reg:tweedie", "tweedie"):
        power = settings.get("tweedie_variance_power") or settings.get("variance_power") or 1.5
        return make_scorer(mean_tweedie_deviance, greater_is_better=False, power=float(power))
    if name not in QUANTILES:
        return SCORERS.get(name)
    setting, default = LEVELS[adapter.library]
    if (given := default if settings.get(setting) is None else settings[setting]) is None:
        raise ValueError(f"The objective {name!r} needs its quantile: set {setting}=0.9, say.")
    levels = np.ravel(given.split(",") if isinstance(given, str) else given).astype(float).tolist()
    if len(levels) > 1:
        return make_scorer(mean_pinball_losses, greater_is_better=False, alphas=levels)
    return make_scorer(mean_pinball_loss, greater_is_better=False, alpha=levels[0])


def mean_pinball_losses(
    y_true: Any, y_pred: np.ndarray, alphas: list[float], sample_weight: Any = None
) -> float:
    """The mean over the quantiles, each of which has a column of predictions."""
    losses = [
        mean_pinball_loss(y_true, column, alpha=alpha, sample_weight=sample_weight)
        for alpha, column in zip(alphas, y_pred.T, strict=True)
    ]
    return float(np.mean(losses))
