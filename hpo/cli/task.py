"""From the options to a table, its labels and its metric."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from hpo.cli.options import Compare, Learning, Tune
from hpo.cli.terminal import say
from hpo.data.cells import find_name
from hpo.data.dataset import Rows
from hpo.data.labels import positive_position
from hpo.data.messages import count
from hpo.estimators.automl import FAMILY_NAMES, AutoMLClassifier, AutoMLRegressor
from hpo.estimators.automl.deciding import needs_decision
from hpo.estimators.saved import encode_labels
from hpo.evaluation.scorers import Inside
from hpo.models.objectives import Objective, objective_for
from hpo.reporting.metric import SHORT_NAMES, WITH_NUMBER, Metric
from hpo.tables import Table, ValidationPlan, plan_validation, read_table
from hpo_spaces import did_you_mean

_FOR_NUMBERS = ("r2", "neg_m", "neg_root", "explained", "d2_absolute", *WITH_NUMBER)
_OVER_CLASSES = {"roc_auc": "roc_auc_ovr"} | {
    name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")
}


@dataclass(frozen=True)
class TableTask:
    """Models learn positions in `labels`, so that every metric finds the positive class at 1."""

    table: Table
    labels: tuple[Any, ...]
    metric: Metric
    y: np.ndarray

    @property
    def objective(self) -> Objective:
        return Objective() if self.labels else objective_for(Inside(self.metric.scoring))

    @property
    def aims_at_middle(self) -> bool:
        return self.objective.quantile in (None, 0.5)

    @property
    def trials_metric(self) -> Metric:
        """A metric of hard labels only chooses the threshold."""
        is_hard = self.labels and needs_decision(Inside(self.metric.scoring))
        return Metric("neg_log_loss") if is_hard else self.metric

    def rows(self, positions: np.ndarray) -> Rows:
        weights = self.table.weights
        params = {} if weights is None else {"sample_weight": weights}
        return Rows(self.table.X, self.y, params, params).take(positions)

    def plan(self, seed: int, **options: Any) -> ValidationPlan:
        ranks = self.metric.scorer.startswith(("roc_auc", "average_precision"))
        return plan_validation(self.table, random_state=seed, ranks=ranks, **options)

    def describe(self) -> str:
        schema = self.table.schema
        positive = f", with {self.labels[1]!r} as positive" if len(self.labels) == 2 else ""
        return (
            f"Predicting {schema.target!r} ({schema.task}{positive}) from "
            f"{count(len(schema.inputs), 'column')} in {count(len(self.y), 'row')}, judged by "
            f"{self.metric.label}."
        )

    def show(self) -> None:
        say(f"{self.table.schema}\n")
        for note in self.table.notes:
            say(f"note: {note}")
        say(self.describe())


def read_task(options: Learning) -> TableTask:
    times = options.time_column
    table = read_table(
        options.data,
        options.target,
        task=options.task,
        types=dict(map(_column_and_kind, options.types or ())),
        missing=options.missing or (),
        time_column=[name for name in times if name] if times else None,
        group_column=options.group_column,
        weight_column=options.weight_column,
        **options.formats(),
    )
    labels = _ordered_labels(table, options.positive)
    metric = _metric(options.metric, str(table.schema.task))
    task = TableTask(table, labels, metric, encode_labels(table.y, labels))
    # The search would check only the rows that are not held back.
    task.objective.check(task.y)
    return task


def automl_for(task: TableTask, options: Tune | Compare) -> Any:
    if options.model not in ("auto", *FAMILY_NAMES):
        names = ", ".join(FAMILY_NAMES)
        raise ValueError(f"There is no --model {options.model!r}. Use auto, or one of {names}.")
    if options.space and options.model == "auto":
        raise ValueError("--space belongs to one family. Name it, as in --model xgboost.")
    return (AutoMLClassifier if task.labels else AutoMLRegressor)(
        None if options.model == "auto" else [options.model],
        space=options.space and options.space.expanduser(),
        scoring=task.metric.scoring,
        time_column=(),
        trial_timeout=options.trial_timeout,
        # A family that is asked for by name gives one model, with settings that can be copied.
        ensemble=options.model == "auto",
        n_jobs=options.n_jobs,
        executor=options.scheduler,
        isolate=True,
        verbose=0,
    )


def _column_and_kind(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name:
        raise ValueError(f"--type takes COLUMN=KIND, such as zip=category; got {text!r}.")
    return name, kind


def _ordered_labels(table: Table, positive: str | None) -> tuple[Any, ...]:
    """Of two classes the positive comes last: the one named, the one like "yes", or the rarer."""
    classes = table.schema.classes
    if len(classes) != 2:
        if positive is not None:
            raise ValueError(f"--positive needs two classes, but the task is {table.schema.task}.")
        return classes
    if positive is None:
        sizes = np.bincount(encode_labels(table.y, classes))
        last = positive_position(classes, sizes.tolist())
    elif found := find_name(positive, map(str, classes)):
        last = int(found == str(classes[1]))
    else:
        raise ValueError(f"--positive takes {classes[0]!r} or {classes[1]!r}, not {positive!r}.")
    return classes[1 - last], classes[last]


def _metric(given: str | None, task: str) -> Metric:
    is_regression, known = task == "regression", get_scorer_names()
    name = (given or ("rmse" if is_regression else "log_loss")).lower()
    name = "tweedie:1.5" if name == "tweedie" else name
    if found := re.fullmatch(r"(quantile|pinball|tweedie)[:=_-]?(\d*\.?\d+)", name):
        name = f"{found[1].replace('pinball', 'quantile')}:{float(found[2])}"
    elif name.startswith(("pinball", *WITH_NUMBER)):
        raise ValueError(f"--metric {given} needs a number: write quantile:0.9 or tweedie:1.5.")
    else:
        name = name.replace("-", "_")
        name = SHORT_NAMES.get(name, name if name in known else f"neg_{name}")
    examples = "log_loss, auc, accuracy or f1"
    examples = "rmse, mae, rmsle, poisson or quantile:0.9" if is_regression else examples
    if not found and name not in known:
        typed = [*SHORT_NAMES, *(other.removeprefix("neg_") for other in known)]
        hint = did_you_mean(given, typed)
        raise ValueError(
            f"There is no --metric {given!r}. {hint}Use {examples}, or any scikit-learn scorer."
        )
    if name.startswith(_FOR_NUMBERS) != is_regression:
        raise ValueError(f"--metric {given} does not suit a {task} task. Use {examples}.")
    return Metric(_OVER_CLASSES.get(name, name) if task == "multiclass" else name)
