"""Plots of how a search went."""

import time
from collections.abc import Mapping
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from hpo.reporting.canvas import (
    BLUE,
    COLOURS,
    GREY,
    MANY_MARKS,
    RED,
    as_text,
    legend,
    legend_below,
    prepare,
    scatter,
    without_stragglers,
)
from hpo.reporting.trials import Trials
from hpo.study.front import Front
from hpo_strategies import State, Trial

STATE_COLOURS = {
    State.COMPLETE: BLUE,
    State.STOPPED: GREY,
    State.FAILED: RED,
    State.RUNNING: "#E69F00",
}
# With no trial running for this many seconds, the search was not either.
PAUSE = 10.0


def plot_history(study: Any, *, objective: int = 0, ax: Axes | None = None) -> Axes:
    """Plot every trial's value, the best so far, and the trials that failed.

    Args:
        study: A study, stored or still running, or a fitted `SearchCV` or AutoML estimator. Several
            in a list, or in a dict by their labels, get a colour each.
        objective: Which of several objectives, counted from 0.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> space = {"x": hpo.Float(0, 1), "y": hpo.Float(0, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] + p["y"] / 9, space, n_trials=10, verbose=0)
        >>> ax = hpo.plot_history(study)
    """
    if isinstance(study, Mapping | list | tuple):
        return _histories(_labelled(study, objective), ax)
    trials = Trials.of(study).on(objective)
    ax = prepare(ax, "Search history", "trial", trials.metric.label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    valued = [trial for trial in trials.all if trial.value is not None]
    numbers, values = np.array([trial.number for trial in valued]), trials.values(valued)
    able = np.array([trial.can_win for trial in valued], dtype=bool)
    feasible = np.array([trial.feasible for trial in valued], dtype=bool)
    shown = without_stragglers(values, trials.sign)
    within = shown == values
    kinds: dict[str, tuple[np.ndarray, dict[str, Any]]] = {
        "complete": (able & within, {}),
        "stopped early or on fewer rows": (~able & feasible & within, {"color": GREY}),
        "infeasible": (~feasible & within, {"color": GREY, "marker": "x", "linewidths": 1}),
        "off the scale": (~within, {"color": GREY, "marker": "^" if trials.sign > 0 else "v"}),
    }
    for label, (rows, style) in kinds.items():
        if rows.any():
            scatter(ax, numbers[rows], shown[rows], label=label, **style)
    if able.any():
        steps = _best_so_far(trials, numbers[able], shown[able])
        ax.step(*steps, where="post", color=RED, label="best so far")
    if failed := [trial.number for trial in trials.all if trial.state == State.FAILED]:
        place = ax.get_xaxis_transform()
        ax.plot(failed, [0.02] * len(failed), "x", color="black", transform=place, label="failed")
    if valued or failed:
        legend_below(ax)
    return ax


def _best_so_far(trials: Trials, numbers: np.ndarray, values: np.ndarray) -> tuple[Any, Any]:
    """Of the trials that can win, up to the study's last."""
    best = trials.sign * np.minimum.accumulate(trials.sign * values)
    return [*numbers, *[trials.all[-1].number for _ in best[-1:]]], [*best, *best[-1:]]


def _labelled(studies: Any, objective: int) -> list[tuple[Any, Trials]]:
    if not studies:
        raise ValueError("There is no study to plot. Pass at least one.")
    sources = list(studies.values() if isinstance(studies, Mapping) else studies)
    views = [Trials.of(source).on(objective) for source in sources]
    if len({view.sign for view in views}) > 1:
        raise ValueError(
            "Lower is better in some of these studies, and higher in others. Plot them apart. If "
            "they are searches with the same scoring, pass each one's study_."
        )
    if isinstance(studies, Mapping):
        return list(zip(studies, views, strict=True))
    names = [getattr(source, "study_", source).name for source in sources]
    if len(set(names)) < len(names):
        names = [f"study {place}" for place in range(1, len(names) + 1)]
    return list(zip(names, views, strict=True))


def _histories(studies: list[tuple[Any, Trials]], ax: Axes | None) -> Axes:
    metrics = {trials.metric.label for _, trials in studies}
    ax = prepare(ax, "Search history", "trial", metrics.pop() if len(metrics) == 1 else "value")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    lines, seen, bests = [], list[float](), list[float]()
    styles = cycle(product(("-", "--", ":"), COLOURS))
    for (_, trials), (dashes, colour) in zip(studies, styles, strict=False):
        able = [trial for trial in trials.all if trial.can_win]
        numbers, values = np.array([trial.number for trial in able]), trials.values(able)
        scatter(ax, numbers, values, color=colour, s=9, alpha=0.3)
        steps, best = _best_so_far(trials, numbers, values)
        lines += ax.step(steps, best, where="post", color=colour, linestyle=dashes)
        seen, bests = [*seen, *values], bests + best[-1:]
    # Stragglers are cut off, but the end of every line shows.
    shown = np.append(without_stragglers(np.array(seen), studies[0][1].sign), bests)
    if seen and np.ptp(shown) < np.ptp(seen):
        ax.set_ylim(shown.min() - 0.05 * np.ptp(shown), shown.max() + 0.05 * np.ptp(shown))
    # Given in this way, a label that starts with an underscore shows too.
    legend_below(ax, handles=lines, labels=[as_text(label, 20) for label, _ in studies], ncols=4)
    return ax


def plot_timeline(study: Any, *, ax: Axes | None = None) -> Axes:
    """Plot when each trial ran. Those that ran at once get a lane each, and pauses are cut out.

    Args:
        study: A study, stored or still running, or a fitted `SearchCV` or AutoML estimator.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> space = {"x": hpo.Float(0, 1), "y": hpo.Float(0, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] + p["y"] / 9, space, n_trials=10, verbose=0)
        >>> ax = hpo.plot_timeline(study)
    """
    trials = sorted((t for t in Trials.of(study).all if t.started), key=lambda t: t.started or 0)
    ax = prepare(ax, "Timeline", "seconds", "trials at once")
    boxes = _boxes(trials)
    for state, colour in STATE_COLOURS.items():
        if own := [box for box, trial in zip(boxes, trials, strict=True) if trial.state == state]:
            edge = 0.5 * (len(boxes) < MANY_MARKS / 4)
            style: dict[str, Any] = {"facecolor": colour, "edgecolor": "white", "linewidth": edge}
            drawn = PolyCollection(own, label=state.value, **style)
            drawn.set_rasterized(len(own) > MANY_MARKS)
            ax.add_collection(drawn)
    ax.autoscale_view()
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if trials:
        legend_below(ax)
    return ax


def _boxes(trials: list[Trial]) -> list[list[tuple[float, float]]]:
    busy_until: list[float] = []
    boxes, origin, now = [], 0.0, time.time()
    for trial in trials:
        start, end = trial.started or 0.0, trial.ended or now
        if (idle := start - max(busy_until, default=0.0)) > PAUSE:
            origin += idle
        lane = next((i for i, until in enumerate(busy_until) if until <= start), len(busy_until))
        busy_until[lane : lane + 1] = [end]
        left, right, low, high = start - origin, end - origin, lane + 0.6, lane + 1.4
        boxes.append([(left, low), (right, low), (right, high), (left, high)])
    return boxes


def plot_steps(study: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each trial's value after each of its steps, and where it ended.

    Args:
        study: A study whose objective yields its values, or that had them reported.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> def train(params):
        ...     yield from (params["x"] + 1 / epoch for epoch in (1, 2, 3))
        >>> ax = hpo.plot_steps(hpo.minimize(train, {"x": hpo.Float(0, 1)}, n_trials=5, verbose=0))
    """
    trials = Trials.of(study)
    stepped = [trial for trial in trials.all if reported_steps(trial)]
    if not stepped:
        raise ValueError(
            "No trial has steps. Let the objective yield its value after each, or call "
            "study.report. For a booster's rounds, use plot_rounds."
        )
    ax = prepare(ax, "Steps", "step", trials.metric.label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    for state, colour in STATE_COLOURS.items():
        if curves := [np.array(trial.steps) for trial in stepped if trial.state == state]:
            lines = LineCollection(
                curves, color=colour, linewidth=0.7, alpha=0.6, label=state.value
            )
            lines.set_rasterized(sum(map(len, curves)) > 10 * MANY_MARKS)
            ax.add_collection(lines)
            scatter(ax, *np.array([curve[-1] for curve in curves]).T, color=colour, s=8)
    if best := Front(trials.directions, stepped).best:
        ax.plot(*np.array(best.steps).T, color="black", label=f"best: trial {best.number}")
    values = np.array([value for trial in stepped for _, value in trial.steps])
    shown = without_stragglers(values, trials.sign)
    if (shown != values).any():
        ax.set_ylim(shown.min() - 0.05 * np.ptp(shown), shown.max() + 0.05 * np.ptp(shown))
    legend_below(ax)
    return ax


def chose_rounds(trial: Trial) -> bool:
    """A cross-validated trial's steps are boosting rounds."""
    return bool(trial.steps) and "folds" in trial.details


def reported_steps(trial: Trial) -> bool:
    return bool(trial.steps) and not chose_rounds(trial)


def plot_rounds(study: Any, *, ax: Axes | None = None) -> Axes:
    """Plot cross-validated loss against boosting rounds, and mark the chosen number.

    Args:
        study: A search whose trials chose their rounds, of which the best five are drawn, or its
            study; or a `BoostingClassifier` or `BoostingRegressor` that was fitted with `cv`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> from sklearn.datasets import load_diabetes
        >>> model = hpo.BoostingRegressor(n_estimators=50).fit(*load_diabetes(return_X_y=True))
        >>> ax = hpo.plot_rounds(model)
    """
    if hasattr(study, "cv_curve_"):
        if (curve := study.cv_curve_) is None:
            raise ValueError("This model has no curve, as it was fitted with cv=None. Pass cv=5.")
        ax = prepare(ax, "Boosting rounds", "rounds", str(curve.name).replace("_", " "))
        ax.plot(curve.index, curve, color=BLUE)
        return _mark_rounds(ax, study.best_iteration_)
    trials = Trials.of(study)
    curves = [trial for trial in trials.ranked if chose_rounds(trial)]
    if not curves:
        raise ValueError(
            "No trial chose its boosting rounds. Search a booster with its built-in space, or "
            "pass early_stopping_rounds."
        )
    ax = prepare(ax, "Boosting rounds", "rounds", trials.metric.label)
    for place, trial in reversed(list(enumerate(curves[:5]))):
        rounds, scores = np.array(trial.steps).T
        label = {0: f"trial {trial.number}", 1: "runners-up"}.get(place)
        colour, width = (GREY, 0.8) if place else (BLUE, 1.8)
        ax.plot(rounds, trials.metric.shown(scores), color=colour, linewidth=width, label=label)
    ax.set_xlim(0, min(ax.get_xlim()[1], 2 * rounds[-1]))
    return _mark_rounds(ax, rounds[np.nanargmax(scores)])


def _mark_rounds(ax: Axes, chosen: float) -> Axes:
    ax.axvline(chosen, color=RED, linestyle="--", label=f"chosen: {chosen:,.0f} rounds")
    legend(ax, loc="best")
    return ax
