"""What a metric makes of a search: what models learn, and by what their trials are judged."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hpo.boosting.stages import Prediction
from hpo.data.dataset import Rows
from hpo.estimators.automl.deciding import Decider, needs_decision, reads_only_labels
from hpo.estimators.automl.judging import AutoScoring
from hpo.estimators.automl.leaders import Loss, log_loss
from hpo.models.families import BY_NAME, Family
from hpo.models.objectives import Objective, objective_for
from hpo.models.target import TargetScale

# Each is the mean of its objective's loss, which is far quicker to work out than to call them.
_MEANS = (
    *("mean_pinball_loss", "mean_absolute_percentage_error"),
    *("mean_squared_log_error", "root_mean_squared_log_error"),
    *("mean_poisson_deviance", "mean_gamma_deviance", "mean_tweedie_deviance"),
)


class Aim:
    """Refuses a target or an argument that the metric cannot take.

    A metric of hard labels moves in steps, and ties all trials on a rare class. So they are judged
    by log loss, and the metric only chooses the decision, in the end.

    Attributes:
        scoring: Judges the trials, on `rows`.
        rows: With the target on the scale that the models learn.
        loss: The smooth one that weighs the members of the ensemble.
        decider: None unless the metric is one of hard labels.
    """

    def __init__(
        self, metric: AutoScoring, rows: Rows, classifies: bool, families: Sequence[Family], y: Any
    ) -> None:
        """`y` is the target as it was given."""
        metadata = dict(rows.fit_params)
        weights = metadata.pop("sample_weight", None)
        weighted = {} if weights is None else {"sample_weight": weights}
        scored = rows.score_params | metric.own_params(metadata, len(rows.y))
        self.metric = self.scoring = metric
        self.rows = Rows(rows.X, rows.y, weighted, scored)
        self.objective = Objective()
        self.scale: TargetScale | None = None
        self.decider: Decider | None = None
        self.loss: Loss = log_loss
        if classifies:
            self._at_classes(families, y)
        else:
            self._at_numbers()

    def _at_numbers(self) -> None:
        metric, rows = self.metric, self.rows
        self.objective = objective_for(metric.inside, rows)
        self.objective.check(rows.y)
        self.scale = metric.scale = self.objective.scale(
            rows.y, rows.fit_params.get("sample_weight")
        )
        if self.scale is not None:
            self.rows = replace(rows, y=self.scale.forward(rows.y))
        self.loss = partial(self.objective.loss, self.scale or TargetScale())
        if self.objective != Objective():
            is_root = metric.inside.name.startswith("root_")
            metric.objective = partial(_negative_mean, self.loss, is_root)
            is_known = metric.inside.name in _MEANS and (self.objective.power or 1) >= 1
            metric.quick = metric.objective if is_known else None

    def _at_classes(self, families: Sequence[Family], y: Any) -> None:
        metric, rows = self.metric, self.rows
        metric.detect(metric.inside.positive(rows.y))
        own = (family.model(True) for family in families if family.estimator is not None)
        # A cost may look up each row's amount by its index, and a plain function in X.
        labels = pd.Series(rows.y, y.index) if isinstance(y, pd.Series) else rows.y
        scored = Rows(rows.y if metric.inside.function else rows.X, labels, {}, rows.score_params)
        is_hard = needs_decision(metric.inside) or reads_only_labels(metric.inside, scored)
        if is_hard and all(hasattr(model, "predict_proba") for model in own):
            self.decider = Decider(metric, scored)
            self.scoring = AutoScoring(BY_NAME["linear"].model(True), None, classifies=True)
            self.rows = replace(rows, score_params=rows.fit_params)

    def describe(self) -> str:
        """To follow the metric, so that no study mixes in trials that were after something else."""
        if self.decider is not None:
            return ", by way of log loss"
        return "" if self.scale is None else ", on a scaled target"


def _negative_mean(
    loss: Loss, is_root: bool, truth: np.ndarray, predicted: Prediction, weights: Any
) -> float:
    mean = float(np.average(loss(truth, predicted.values.astype(float)), weights=weights))
    return -(mean**0.5 if is_root else mean)
