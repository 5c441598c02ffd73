"""Metrics and numbers as people read and type them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

SHORT_NAMES = {
    "auc": "roc_auc",
    "brier": "neg_brier_score",
    "logloss": "neg_log_loss",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "mse": "neg_mean_squared_error",
    "msle": "neg_mean_squared_log_error",
    "rmse": "neg_root_mean_squared_error",
    "rmsle": "neg_root_mean_squared_log_error",
    "mcc": "matthews_corrcoef",
    "poisson": "neg_mean_poisson_deviance",
    "gamma": "neg_mean_gamma_deviance",
}
# Each is named with its number, as in "quantile:0.9": the function, that argument, and the label.
WITH_NUMBER = {
    "quantile": ("mean_pinball_loss", "alpha", "pinball loss at {}"),
    "tweedie": ("mean_tweedie_deviance", "power", "Tweedie deviance at {}"),
}
_LABELS = {scorer: short.upper() for short, scorer in SHORT_NAMES.items()} | {
    "neg_brier_score": "Brier score",
    "neg_log_loss": "log loss",
    "neg_mean_poisson_deviance": "Poisson deviance",
    "neg_mean_gamma_deviance": "gamma deviance",
    "r2": "R²",
    "f1": "F1",
}


@dataclass(frozen=True)
class Metric:
    """Scorers negate losses so that higher is better. Readers want the loss itself."""

    scorer: str

    @property
    def scoring(self) -> Any:
        """As `scoring=` takes it."""
        from sklearn import metrics

        name, _, number = self.scorer.partition(":")
        if not number:
            return name
        function, argument, _ = WITH_NUMBER[name]
        options = {"greater_is_better": False, argument: float(number)}
        return metrics.make_scorer(getattr(metrics, function), **options)

    @property
    def is_loss(self) -> bool:
        return self.scorer.startswith(("neg_", *WITH_NUMBER))

    @property
    def label(self) -> str:
        name, _, number = self.scorer.partition(":")
        if number:
            return WITH_NUMBER[name][2].format(number)
        return _LABELS.get(self.scorer, self.scorer.removeprefix("neg_").replace("_", " "))

    def shown(self, score: Any) -> Any:
        return 0.0 - score if self.is_loss else score


def trials_scoring_of(estimator: Any) -> Any:
    """What a search's trials were judged by. AutoML takes log loss for a metric of hard labels."""
    return getattr(estimator, "_guide", None) or scoring_of(estimator)


def scoring_of(estimator: Any) -> Any:
    """What a search followed, if `estimator` is one."""
    scoring = getattr(estimator, "scoring", None)
    if isinstance(scoring, dict | list | tuple):
        return estimator.refit if isinstance(estimator.refit, str) else next(iter(scoring))
    if scoring is None and hasattr(estimator, "leaderboard_"):
        return SHORT_NAMES["logloss" if hasattr(estimator, "predict_proba") else "rmse"]
    return scoring


def metric_of(scoring: Any) -> Metric:
    """For anything that `scoring=` takes."""
    return Metric(scoring if isinstance(scoring, str) else "score")


def format_value(value: Any, digits: int = 4) -> str:
    """Significant digits, with large numbers written out."""
    if not isinstance(value, float | np.floating):
        return str(value)
    return f"{value:,.0f}" if 10**digits - 1 <= abs(float(value)) < 1e12 else f"{value:.{digits}g}"


def format_score(value: float | None) -> str:
    return "n/a" if value is None or np.isnan(value) else format_value(value)


def format_interval(low: float | None, high: float | None) -> str:
    """To two digits of its width, since more would be noise. Empty if there is no interval."""
    if low is None or high is None or not high >= low:
        return ""
    if high - low < 1e-6:
        return f"{format_value(low)} to {format_value(high)}"
    places = max(1 - int(np.floor(np.log10(high - low))), 0)
    return f"{low:z,.{places}f} to {high:z,.{places}f}"
