"""Plots of how a fitted model behaves. Give them rows that it was not trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.metrics import auc, roc_curve
from sklearn.utils import check_consistent_length

from hpo.reporting.canvas import BLUE, GREY, RED, as_text, bars, legend, prepare, scatter
from hpo.reporting.metric import Metric, metric_of, scoring_of

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MOST_CLASSES = 15


def plot_influence(
    model: Any, X: Any, y: Any, *, scoring: Any = None, ax: Axes | None = None
) -> Axes:
    """How much worse the score gets when one column is shuffled."""
    from sklearn.inspection import permutation_importance

    drops = permutation_importance(model, X, y, scoring=scoring, random_state=0).importances_mean
    names = getattr(X, "columns", [f"column {index}" for index in range(len(drops))])
    return draw_influence(
        dict(zip(names, drops, strict=True)), metric_of(scoring or scoring_of(model)), ax=ax
    )


def draw_influence(drops: Mapping[str, float], metric: Metric, *, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, "Feature influence", f"how much worse {metric.label} gets when shuffled")
    return bars(ax, list(drops), list(drops.values()))


def threshold_table(
    y: Any,
    probability: Any,
    *,
    positive: Any = None,
    thresholds: Sequence[float] = THRESHOLDS,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """What flagging every row at or above each threshold would give.

    `probability` is that of the `positive` class, by default the later of the two in sorted
    order, or else the whole result of `predict_proba`.
    """
    truth, probability = _two_classes(y, probability, positive)
    weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight)
    flagged = probability >= np.asarray(thresholds)[:, None]
    hits, alarms = flagged @ (weights * truth), flagged @ (weights * ~truth)
    positives, negatives = weights[truth].sum(), weights[~truth].sum()
    with np.errstate(invalid="ignore"):
        columns = {
            "flagged": (hits + alarms) / weights.sum(),
            "precision": hits / (hits + alarms),
            "recall": hits / positives,
            "false_positive_rate": alarms / negatives,
            "accuracy": (hits + negatives - alarms) / weights.sum(),
        }
    return pd.DataFrame(columns, index=pd.Index(thresholds, name="threshold"))


def plot_roc(
    y: Any,
    probability: Any,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve, with some thresholds marked. Arguments are as in `threshold_table`."""
    truth, probability = _two_classes(y, probability, positive)
    alarms, hits, cuts = roc_curve(
        truth, probability, sample_weight=sample_weight, drop_intermediate=False
    )
    ax = prepare(ax, "ROC curve", "false positive rate", "recall")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="chance")
    # Finer steps than these would not show.
    moves = np.flatnonzero(np.diff(np.round(1000 * (alarms + hits))))
    shown = np.union1d(moves, moves + 1)
    ax.plot(alarms[shown], hits[shown], color=BLUE, label=f"AUC {auc(alarms, hits):.3f}")
    marked: list[np.ndarray] = []
    for threshold in (0.5, 0.1, 0.9, 0.3, 0.7):
        last = np.count_nonzero(cuts >= threshold) - 1
        point = np.array([alarms[last], hits[last]])
        if all(np.abs(point - other).max() > 0.07 for other in marked):
            marked.append(point)
            ax.annotate(
                str(threshold), tuple(point), (6, -9), textcoords="offset points", fontsize=8
            )
    ax.plot(*np.array(marked).T, "o", color=RED, markersize=4, label="threshold")
    legend(ax, loc="lower right")
    return ax


def _two_classes(y: Any, probability: Any, positive: Any) -> tuple[np.ndarray, np.ndarray]:
    check_consistent_length(y, probability)
    y, probability = np.ravel(y), np.asarray(probability, dtype=float)
    classes = np.sort(pd.unique(y)).tolist()
    if len(classes) != 2:
        raise ValueError(
            f"Thresholds need two classes, but y has {len(classes)}. For one class against the "
            "rest, pass y == label and that class's probability."
        )
    positive = classes[1] if positive is None else positive
    if positive not in classes:
        raise ValueError(f"positive must be one of {classes}; got {positive!r}.")
    if probability.ndim == 2:
        probability = probability[:, classes.index(positive)]
    return y == positive, probability


def plot_confusion(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Rows by true and predicted class, shaded by their share of the true class."""
    check_consistent_length(y, predicted)
    labels, codes = np.unique(
        np.concatenate([np.ravel(y), np.ravel(predicted)]), return_inverse=True
    )
    names = [as_text(label, 18) for label in labels]
    if len(labels) > MOST_CLASSES:
        common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: MOST_CLASSES - 1])
        codes = np.where(np.isin(codes, common), np.searchsorted(common, codes), len(common))
        names = [*(names[index] for index in common), "(others)"]
    counts = np.zeros((len(names), len(names)), dtype=int)
    np.add.at(counts, tuple(np.split(codes, 2)), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = prepare(ax, "Confusion matrix", "predicted", "true")
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = 11 if len(names) < 7 else 7
    for (row, column), rows in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, f"{rows:,}", ha="center", va="center", color=colour, fontsize=size)
    slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(names)) > 40 else {}
    ax.set_xticks(range(len(names)), names, **slanted)
    ax.set_yticks(range(len(names)), names)
    ax.grid(False)
    return ax


def plot_residuals(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Errors against predictions. A mean away from zero shows where the model is biased."""
    check_consistent_length(y, predicted)
    predicted = np.ravel(predicted).astype(float)
    errors = np.ravel(y) - predicted
    ax = prepare(ax, "Residuals", "predicted", "true minus predicted")
    scatter(ax, predicted, errors, s=10, alpha=0.5 if len(errors) < 2000 else 0.2)
    ax.axhline(0, color="black", linewidth=0.8)
    parts = np.array_split(np.argsort(predicted), np.clip(len(errors) // 20, 1, 10))
    means = [[values[part].mean() for part in parts] for values in (predicted, errors)]
    ax.plot(*means, "o-", color=RED, markersize=3, label="local mean")
    legend(ax)
    return ax
