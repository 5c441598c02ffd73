"""What a regression metric asks of the models: an objective, and a scale for the target."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn.linear_model import Ridge

from hpo.data.dataset import Rows
from hpo.evaluation.scorers import Inside
from hpo.models.losses import for_deviance, for_quantile
from hpo.models.quantile_ridge import quantile_of
from hpo.models.target import TargetScale

# Predictions that must be positive are at least this share of the smallest positive target.
FLOOR = 1e-6
# A metric of the user's own is tried out on so many sets of predictions, for at most these rows.
GUESSES, TRIED_ROWS = 8, 1000
_NOT_WITH_QUANTILES = {
    "lightgbm": {"monotone_constraints"},
    "linear": Ridge().get_params().keys() - {"alpha"},
}


@dataclass(frozen=True)
class Objective:
    """With neither a `quantile` nor a Tweedie `power`, the squared error of the scaled target."""

    quantile: float | None = None
    power: float | None = None
    is_log: bool = False
    is_relative: bool = False

    def check(self, y: np.ndarray) -> None:
        if self.is_log:
            _refuse(y <= -1, "A logarithmic metric needs targets above -1", "RMSE")
        elif self.is_relative:
            _refuse(y == 0, "A percentage error needs targets other than 0", "MAE")
        elif self.power is not None and self.power >= 2:
            _refuse(y <= 0, "This deviance needs targets above 0", "Tweedie's with power 1.5")
        elif self.power is not None and self.power >= 1:
            _refuse(y < 0, "This deviance needs targets of 0 or more", "RMSE")
        if self.power is not None and not (y > 0).any():
            raise ValueError("This deviance needs some targets above 0. Choose another metric.")

    def scale(self, y: np.ndarray, weights: Any = None) -> TargetScale | None:
        """None if models learn the target as it is."""
        if self.is_log:
            return TargetScale(is_log=True, floor=float(min(y.min(), 0)))
        if self.is_relative:
            # In this unit the weights keep their mean.
            return TargetScale(1 / float(np.average(1 / abs(y), weights=weights)), is_relative=True)
        if self.power is None:
            return None
        # A row's Hessian follows its target, so penalties suit only one unit. CatBoost also
        # starts from a prediction of 1.
        unit = float(np.average(abs(y), weights=weights)) or 1.0
        return TargetScale(unit, floor=FLOOR * min(float(y[y > 0].min()), unit))

    def loss(self, scale: TargetScale, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each row's share of the metric, from numbers on the scale that the models learn."""
        if scale.floor > -np.inf:
            predicted = np.maximum(predicted, scale.forward(scale.floor))
        if self.power is not None and self.power >= 1:
            return 2 * scale.unit ** (2 - self.power) * _half_deviance(truth, predicted, self.power)
        errors = truth - predicted
        if self.quantile is None:
            return errors**2
        return abs(errors / truth) if self.is_relative else errors * (self.quantile - (errors < 0))

    def best_constant(self, y: np.ndarray, weights: Any = None) -> float:
        scale = self.scale(y, weights) or TargetScale()
        learnt = scale.forward(y)
        weights = scale.weights(learnt, np.ones(len(y)) if weights is None else weights)
        if self.quantile is None:
            return float(scale.predictions(np.average(learnt, weights=weights)))
        return scale.unit * quantile_of(learnt, self.quantile, weights)

    def settings(self, family: str, taken: Set[str] = frozenset()) -> dict[str, Any] | None:
        """For that family's regressor. None if it cannot serve this objective.

        `taken` are the settings that the user has a say in. The first of ours names the objective.
        """
        if self.quantile is not None:
            found = for_quantile(self.quantile).get(family)
        elif self.power is not None and self.power >= 1:
            found = for_deviance(self.power).get(family)
        else:
            return {}
        if found and next(iter(found)) in taken:
            return {}
        if found and not (self.quantile and taken & _NOT_WITH_QUANTILES.get(family, set())):
            return found
        # The mean is a fair guess at the median, which an SVM aims at anyway.
        return {} if self.quantile == 0.5 else None

    @property
    def lack(self) -> str:
        """Why a family without settings is left out."""
        if self.quantile is not None:
            return f"It cannot predict the {self.quantile:g} quantile."
        return "It has no objective for this deviance, which needs positive predictions."


def _half_deviance(truth: np.ndarray, predicted: np.ndarray, power: float) -> np.ndarray:
    if power == 1:
        return xlogy(truth, truth) - truth * np.log(predicted) - truth + predicted
    if power == 2:
        return np.log(predicted / truth) + truth / predicted - 1
    least = truth ** (2 - power) / ((1 - power) * (2 - power))
    return least + predicted ** (1 - power) * (predicted / (2 - power) - truth / (1 - power))


def _refuse(is_bad: np.ndarray, need: str, other: str) -> None:
    if count := int(is_bad.sum()):
        raise ValueError(
            f"{need}, and {count:,} of the {len(is_bad):,} are not. Drop those rows, or choose "
            f"another metric, such as {other}."
        )


_MEDIAN, _LOG = Objective(quantile=0.5), Objective(is_log=True)
_PERCENTAGE = Objective(quantile=0.5, is_relative=True)
_BY_FUNCTION = {
    "mean_absolute_error": _MEDIAN,
    "median_absolute_error": _MEDIAN,
    "d2_absolute_error_score": _MEDIAN,
    "mean_absolute_percentage_error": _PERCENTAGE,
    "mean_squared_log_error": _LOG,
    "root_mean_squared_log_error": _LOG,
    "mean_poisson_deviance": Objective(power=1.0),
    "mean_gamma_deviance": Objective(power=2.0),
}


def objective_for(metric: Inside, rows: Rows | None = None) -> Objective:
    """With `rows`, it also tries out a function of the user's own."""
    name, arguments = metric.name, metric.arguments
    if name.endswith(("_error", "_loss", "_deviance")) and not metric.is_loss:
        raise ValueError(
            f"This scorer would look for the highest {name}. Pass greater_is_better=False to "
            "make_scorer."
        )
    if name in ("mean_pinball_loss", "d2_pinball_score"):
        if not 0 < (alpha := arguments["alpha"]) < 1:
            raise ValueError(f"A quantile lies between 0 and 1, as 0.9 does; got {alpha}.")
        return Objective(quantile=float(alpha))
    if name in ("mean_tweedie_deviance", "d2_tweedie_score"):
        if 0 < (power := arguments["power"]) < 1:
            raise ValueError(f"No Tweedie deviance has power {power}. Use 0, or 1 or more.")
        return Objective(power=float(power) or None)
    if not name and rows is not None:
        return _recognised(metric, rows)
    return _BY_FUNCTION.get(name, Objective())


def _recognised(metric: Inside, rows: Rows) -> Objective:
    """The objective whose loss, or its root, the scores of made-up predictions follow exactly."""
    sample = rows.take(np.arange(0, len(rows.y), len(rows.y) // TRIED_ROWS + 1))
    y, rng = sample.y, np.random.default_rng(0)
    biases, spreads = rng.uniform((-1, 0.1), 1, (GUESSES, 2)).T[..., None]
    guesses = y + (y.std() or 1) * rng.normal(biases, spreads, (GUESSES, len(y)))
    guesses = abs(guesses) if y.min() >= 0 else guesses
    losses = -np.array([metric.try_out(sample, guess) for guess in guesses])
    if not (np.isfinite(losses).all() and np.ptp(losses)):
        return Objective()
    # A price for each unit too few and another for each unit too many is a pinball loss.
    sides = np.array([y - guesses, guesses - y]).clip(0).mean(axis=2).T
    under, over = np.linalg.lstsq(sides - sides.mean(axis=0), losses, rcond=None)[0]
    pinball = [Objective(round(float(under / (under + over)), 6))] if min(under, over) > 0 else []
    deviances = [Objective(power=tenths / 10) for tenths in range(10, 21)]
    for objective in (Objective(), *pinball, _LOG, _PERCENTAGE, *deviances):
        with suppress(ValueError), np.errstate(all="ignore"):
            objective.check(rows.y)
            scale = objective.scale(y) or TargetScale()
            learnt = scale.forward(guesses).reshape(guesses.shape)
            means = objective.loss(scale, scale.forward(y), learnt).mean(axis=1)
            if np.corrcoef([losses, means, means**0.5])[0, 1:].max() > 1 - 1e-10:
                return objective
    return Objective()
