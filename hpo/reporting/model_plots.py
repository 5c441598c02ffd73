"""Plots of how a fitted model behaves. Give them rows that it was not trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.metrics import auc, check_scoring, roc_curve
from sklearn.utils import check_consistent_length

from hpo.data.frames import as_pandas, collected, column_names, is_foreign
from hpo.reporting.canvas import BLUE, GREY, RED, as_text, bars, legend, prepare, scatter
from hpo.reporting.influence import shuffled_scores
from hpo.reporting.metric import Metric, metric_of, scoring_of

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MOST_CLASSES, SHUFFLES = 15, 5


def plot_influence(
    model: Any, X: Any, y: Any, *, scoring: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot how much worse the score gets when a column is shuffled, for the 15 that matter most.

    Args:
        model: Any fitted estimator.
        X: Rows that it was not trained on, as an array or a pandas or polars frame.
        y: Their target.
        scoring: One scikit-learn metric. By default, the model's `score`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> ax = hpo.plot_influence(Ridge().fit(X[:300], y[:300]), X[300:], y[300:])
    """
    X = collected(X) if is_foreign(X) or isinstance(X, pd.DataFrame) else np.asarray(X)
    scorer, y, rng = check_scoring(model, scoring), as_pandas(y), np.random.default_rng(0)

    def score_each(copies: list[Any]) -> list[float]:
        return [scorer(model, copy, y) for copy in copies]

    shuffled = np.mean([shuffled_scores(X, score_each, rng) for _ in range(SHUFFLES)], axis=0)
    names = column_names(X) or [f"column {index}" for index in range(len(shuffled))]
    drops = dict(zip(names, scorer(model, X, y) - shuffled, strict=True))
    return draw_influence(drops, metric_of(scoring or scoring_of(model)), ax=ax)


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
    """Tabulate what flagging every row at or above each threshold would give.

    Args:
        y: The true labels, of two classes.
        probability: That of the `positive` class, or the whole result of `predict_proba`.
        positive: The class to flag. By default, the later of the two in sorted order.
        thresholds: The probabilities to try.
        sample_weight: A weight for each row.

    Returns:
        A row for each threshold, with the share `flagged`, `precision`, `recall`,
        `false_positive_rate` and `accuracy`.

    Example:
        >>> import hpo
        >>> table = hpo.threshold_table([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], thresholds=[0.3, 0.8])
        >>> table["recall"].tolist()
        [1.0, 0.5]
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
    """Plot the ROC curve, with its area and some thresholds marked.

    Args:
        y: The true labels, of two classes.
        probability: That of the `positive` class, or the whole result of `predict_proba`.
        positive: The class to flag. By default, the later of the two in sorted order.
        sample_weight: A weight for each row.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> ax = hpo.plot_roc([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    """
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


def _as_arrays(y: Any, answers: Any) -> tuple[np.ndarray, np.ndarray]:
    y, answers = np.ravel(as_pandas(y)), np.asarray(as_pandas(answers))
    check_consistent_length(y, answers)
    return y, answers


def _two_classes(y: Any, probability: Any, positive: Any) -> tuple[np.ndarray, np.ndarray]:
    y, probability = _as_arrays(y, probability)
    probability = probability.astype(float)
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
    """Plot the rows by true and predicted class, shaded by their share of the true class.

    Args:
        y: The true labels. Beyond 15 classes, the rarest are joined.
        predicted: The model's labels for the same rows.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> ax = hpo.plot_confusion(["cat", "dog", "dog"], ["cat", "dog", "cat"])
    """
    y, predicted = _as_arrays(y, predicted)
    labels, codes = np.unique(np.append(y, predicted), return_inverse=True)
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
    """Plot errors against predictions. A local mean away from zero shows a bias.

    Args:
        y: The true numbers.
        predicted: The model's numbers for the same rows.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> ax = hpo.plot_residuals([1.0, 2.0, 3.0], [1.2, 1.9, 3.4])
    """
    y, predicted = _as_arrays(y, predicted)
    predicted = predicted.ravel().astype(float)
    errors = y - predicted
    ax = prepare(ax, "Residuals", "predicted", "true minus predicted")
    scatter(ax, predicted, errors, s=10, alpha=0.5 if len(errors) < 2000 else 0.2)
    ax.axhline(0, color="black", linewidth=0.8)
    parts = np.array_split(np.argsort(predicted), np.clip(len(errors) // 20, 1, 10))
    means = [[values[part].mean() for part in parts] for values in (predicted, errors)]
    ax.plot(*means, "o-", color=RED, markersize=3, label="local mean")
    legend(ax)
    return ax
