"""Plots of how a search went."""

import time
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from hpo.reporting.canvas import (
    BLUE,
    GREY,
    MANY_MARKS,
    RED,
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
        study: A study, stored or still running, or a fitted `SearchCV` or AutoML estimator.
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
        front = Front(trials.directions)
        leads = np.array([front.add(trial) for trial in valued])
        best = shown[leads][leads.cumsum()[able] - 1]
        steps = [*numbers[able], trials.all[-1].number]
        ax.step(steps, [*best, best[-1]], where="post", color=RED, label="best so far")
    if failed := [trial.number for trial in trials.all if trial.state == State.FAILED]:
        place = ax.get_xaxis_transform()
        ax.plot(failed, [0.02] * len(failed), "x", color="black", transform=place, label="failed")
    if valued or failed:
        legend_below(ax)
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
