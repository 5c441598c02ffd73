"""How each library names its losses: the settings for a metric, and the metric of some settings."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import make_scorer, mean_pinball_loss, mean_tweedie_deviance

from hpo.boosting.adapter import Adapter


class QuantileLoss(NamedTuple):
    #: The setting that holds the loss, and the name of this one.
    setting: str
    name: str
    #: The setting that holds the quantile, and its default.
    level: str
    default: float | None


QUANTILE_LOSSES = {
    "xgboost": QuantileLoss("objective", "reg:quantileerror", "quantile_alpha", None),
    "lightgbm": QuantileLoss("objective", "quantile", "alpha", 0.9),
    "catboost": QuantileLoss("loss_function", "Quantile", "alpha", 0.5),
    "gradient_boosting": QuantileLoss("loss", "quantile", "alpha", 0.9),
    "hist_gradient_boosting": QuantileLoss("loss", "quantile", "quantile", None),
}
ABSOLUTE = "reg:absoluteerror regression_l1 l1 mae mean_absolute_error absolute_error"
# By the loss's name in any library, in lower case.
SCORERS = {
    **dict.fromkeys(ABSOLUTE.split(), "neg_mean_absolute_error"),
    **dict.fromkeys(("count:poisson", "poisson"), "neg_mean_poisson_deviance"),
    **dict.fromkeys(("reg:gamma", "gamma"), "neg_mean_gamma_deviance"),
}
FORESTS = ("tree", "random_forest", "extra_trees")


def for_quantile(quantile: float) -> dict[str, dict[str, Any]]:
    """The settings of each family that can predict it. The first names the loss."""
    boosters = {
        library: {loss.setting: loss.name, loss.level: quantile}
        for library, loss in QUANTILE_LOSSES.items()
    }
    catboost = _for_catboost(f"Quantile:alpha={quantile}")
    return boosters | {"catboost": catboost, "linear": {"quantile": quantile}}


def for_deviance(power: float) -> dict[str, dict[str, Any]]:
    """Every deviance is least at the mean, so the nearest that a library has will do."""
    name = "poisson" if power == 1 else "gamma" if power >= 2 else "tweedie"
    own = {"tweedie_variance_power": power} if name == "tweedie" else {}
    # CatBoost has no gamma loss.
    loss = "Poisson" if power == 1 else f"Tweedie:variance_power={min(power, 1.99)}"
    return {
        "xgboost": {"objective": "count:poisson" if power == 1 else f"reg:{name}", **own},
        "lightgbm": {"objective": name, **own},
        "catboost": _for_catboost(loss),
        "hist_gradient_boosting": {"loss": "gamma" if power >= 2 else "poisson"},
        "linear": {"power": power, "link": "log", "max_iter": 200},
        **{forest: {"criterion": "poisson"} for forest in FORESTS},
    }


def _for_catboost(loss: str) -> dict[str, Any]:
    """A loss's options are part of its name. Left unset, the steps might follow the round count."""
    return {"loss_function": loss, "leaf_estimation_iterations": 1}


def metric_for(adapter: Adapter) -> Any:
    """As `scoring=` takes it. None where the estimator's `score` suits the objective."""
    quantile = QUANTILE_LOSSES[adapter.library]
    loss, settings = adapter.setting(quantile.setting), adapter.params
    name = loss.lower() if isinstance(loss, str) else ""
    if adapter.library == "catboost":
        name, _, options = name.partition(":")
        settings = settings | dict(option.partition("=")[::2] for option in options.split(";"))
    if name in ("reg:tweedie", "tweedie"):
        power = settings.get("tweedie_variance_power") or settings.get("variance_power") or 1.5
        return make_scorer(mean_tweedie_deviance, greater_is_better=False, power=float(power))
    if name not in (quantile.name.lower(), "multiquantile"):
        return SCORERS.get(name)
    given = quantile.default if settings.get(quantile.level) is None else settings[quantile.level]
    if given is None:
        raise ValueError(
            f"The objective {name!r} needs its quantile: set {quantile.level}=0.9, say."
        )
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
