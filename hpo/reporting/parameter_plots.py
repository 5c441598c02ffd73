"""Plots of what the hyperparameters do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter

from hpo.reporting.canvas import (
    GREY,
    MANY_MARKS,
    RED,
    as_text,
    bars,
    legend,
    logarithmic,
    prepare,
    scatter,
    without_stragglers,
)
from hpo.reporting.trials import Trials
from hpo_spaces import Choice, Dimension

MOST_AXES, MOST_TICKS = 6, 12
# Where a parallel axis puts the trials in which its parameter is inactive.
INACTIVE = -0.12


def plot_importance(study: Any, *, objective: int = 0, ax: Axes | None = None) -> Axes:
    """Plot each hyperparameter's share of the variation in the result.

    The shares come from the surrogate, fitted to the trials whichever strategy made them. For
    AutoML, they are those of the best family that has had enough trials.

    Args:
        study: A study, stored or still running, or a fitted `SearchCV` or AutoML estimator.
        objective: Which of several objectives, counted from 0.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> space = {"x": hpo.Float(0, 1), "y": hpo.Float(0, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] + p["y"] / 9, space, n_trials=10, verbose=0)
        >>> ax = hpo.plot_importance(study)
    """
    trials = Trials.of(study).on(objective).focused()
    importance = trials.importance
    ax = prepare(
        ax, trials.titled("Hyperparameter importance"), "share of the variation in the result"
    )
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return bars(ax, list(map(trials.short, importance)), list(importance.values()))


def plot_effect(
    study: Any, name: str | None = None, *, objective: int = 0, ax: Axes | None = None
) -> Axes:
    """Plot the results against one hyperparameter, with its modelled effect.

    The effect is what the surrogate expects of the better trials if only this one is changed.

    Args:
        study: A study, stored or still running, or a fitted `SearchCV` or AutoML estimator.
        name: The hyperparameter. By default, the most important. For AutoML, a name such as
            "svm__C" selects its family, and "family" compares the families.
        objective: Which of several objectives, counted from 0.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> space = {"x": hpo.Float(0, 1), "y": hpo.Float(0, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] + p["y"] / 9, space, n_trials=10, verbose=0)
        >>> ax = hpo.plot_effect(study, "x")
    """
    trials = Trials.of(study).on(objective).focused(name)
    name = next(iter(trials.importance)) if name is None else name
    column = trials.column_of(name)
    dimension, tried = trials.space.dimensions[column], trials.vectors[:, column]
    active = ~np.isnan(tried)
    tried, values = tried[active], trials.values(trials.placed)[active]
    values = without_stragglers(values, trials.sign)
    steps, expected = trials.effect(column)
    ax = prepare(ax, trials.titled(f"Effect of {trials.short(name)}"), "", trials.metric.label)
    if isinstance(dimension, Choice):
        options = _in_order(dimension, tried)
        x, along = _places(options, tried), _places(options, steps)
        x = x + np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
        _label_options(ax, dimension, options)
    else:
        x, along = (np.array([dimension.decode(c) for c in part]) for part in (tried, steps))
        if x.min() > 0 and _is_logarithmic(dimension, x):
            logarithmic(ax, "x", x)
    scatter(ax, x, values, label="trials")
    order = np.argsort(along)
    style = "D" if isinstance(dimension, Choice) and dimension.ranks is None else "-"
    expected = np.clip(expected, values.min(), values.max())
    ax.plot(along[order], expected[order], style, color=RED, label="surrogate")
    legend(ax, loc="best")
    return ax


def _is_logarithmic(dimension: Dimension, values: np.ndarray) -> bool:
    wide = values.max() > 20 * values.min()
    return wide and getattr(dimension, "log", values.max() > 100 * values.min())


def _in_order(choice: Choice, coordinates: np.ndarray) -> np.ndarray:
    options = np.unique(coordinates).astype(int)
    return options if choice.ranks is None else options[np.argsort(choice.ranks[options])]


def _places(options: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    return (coordinates[:, None] == options).argmax(axis=1)


def _label_options(ax: Axes, choice: Choice, options: np.ndarray) -> None:
    places = range(0, len(options), (len(options) - 1) // MOST_TICKS + 1)
    labels = [as_text(choice.decode(options[place]), 22) for place in places]
    crowded = len(labels) * max(map(len, labels)) > 55
    slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
    ax.set_xticks(places, labels, **slanted)


def plot_parallel(
    study: Any, names: Sequence[str] | None = None, *, objective: int = 0, ax: Axes | None = None
) -> Axes:
    """Plot a line for each trial across several hyperparameters, with the best tenth on top.

    Args:
        study: A study, stored or still running, or a fitted `SearchCV` or AutoML estimator.
        names: The hyperparameters. By default, the six most important.
        objective: Which of several objectives, counted from 0.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> space = {"x": hpo.Float(0, 1), "y": hpo.Float(0, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] + p["y"] / 9, space, n_trials=10, verbose=0)
        >>> ax = hpo.plot_parallel(study, ["x", "y"])
    """
    trials = Trials.of(study).on(objective).focused(names[0] if names else None)
    names = list(trials.importance)[:MOST_AXES] if names is None else names
    columns = [trials.column_of(name) for name in names]
    ax = prepare(ax, trials.titled("Parallel coordinates"))
    heights = [
        _parallel_axis(ax, x, trials.space.dimensions[column], trials.vectors[:, column])
        for x, column in enumerate(columns)
    ]
    values = without_stragglers(trials.values(trials.placed), trials.sign)
    heights.append(_share(values))
    for share in (0, 0.5, 1):
        _tick(ax, len(columns), share, values.min() + share * np.ptp(values))
    points = np.stack(np.broadcast_arrays(np.arange(len(heights)), np.array(heights).T), axis=2)
    # The best come last, to lie on top.
    points, best = points[::-1], max(len(points) // 10, 1)
    rest = LineCollection(list(points[:-best]), color=GREY, linewidth=0.6, alpha=0.45)
    rest.set_rasterized(len(points) > MANY_MARKS / 4)
    ax.add_collection(rest)
    ax.add_collection(LineCollection(list(points[-best:]), color=RED, label="best tenth"))
    labels = [as_text(name, 30) for name in (*map(trials.short, names), trials.metric.label)]
    ax.set_xticks(range(len(labels)), labels, rotation=15, ha="right", rotation_mode="anchor")
    ax.set(xlim=(-0.1, len(columns) + 0.6), ylim=(np.min(heights) - 0.05, 1.05), yticks=[])
    ax.grid(axis="x", color="#555555")
    ax.spines[:].set_visible(False)
    legend(ax, loc="lower right", bbox_to_anchor=(1, 1))
    return ax


def _parallel_axis(ax: Axes, x: int, dimension: Dimension, tried: np.ndarray) -> np.ndarray:
    """Label one axis, and return each trial's height on it."""
    active = ~np.isnan(tried)
    places = tried[active]
    if isinstance(dimension, Choice):
        places = _places(_in_order(dimension, places), places)
    shares = _share(places)
    count = MOST_TICKS if isinstance(dimension, Choice) else 3
    for index in {np.abs(shares - share).argmin() for share in np.linspace(0, 1, count)}:
        _tick(ax, x, shares[index], dimension.decode(tried[active][index]))
    if not active.all():
        _tick(ax, x, INACTIVE, "not used")
    heights = np.full(len(tried), INACTIVE)
    heights[active] = shares
    return heights


def _share(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)


def _tick(ax: Axes, x: int, height: float, value: Any) -> None:
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.8}
    ax.text(x + 0.04, height, as_text(value, 16), fontsize=7.5, va="center", bbox=box)
