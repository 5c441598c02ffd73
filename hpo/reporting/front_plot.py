"""The trade-off between two objectives."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hpo.reporting.canvas import (
    GREY,
    RED,
    legend_below,
    logarithmic,
    prepare,
    scatter,
    without_stragglers,
)
from hpo.reporting.trials import Trials


def plot_pareto_front(
    study: Any, objectives: tuple[int, int] = (0, 1), *, ax: Axes | None = None
) -> Axes:
    """Plot every complete trial by two of its objectives, with the front picked out.

    Args:
        study: A study with several objectives, or a `SearchCV` with `minimize_predict_time`.
        objectives: Those to draw across and up, counted from 0.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The matplotlib axes.

    Example:
        >>> import hpo
        >>> study = hpo.minimize(
        ...     lambda p: (p["x"], 1 - p["x"] ** 2),
        ...     {"x": hpo.Float(0, 1)},
        ...     directions=["minimize", "minimize"],
        ...     n_trials=8,
        ...     verbose=0,
        ... )
        >>> ax = hpo.plot_pareto_front(study)
    """
    trials = Trials.of(study)
    if len(trials.directions) == 1:
        raise ValueError(
            "A front needs several objectives, and this study has one. Pass directions= to the "
            "study, or minimize_predict_time=True to SearchCV; or use plot_history."
        )
    if np.shape(objectives) != (2,):
        raise ValueError(f"objectives takes two places, such as (0, 2); got {objectives!r}.")
    across, up = (trials.on(index) for index in objectives)
    ax = prepare(ax, "Pareto front", across.metric.label, up.metric.label)
    front = {trial.number for trial in trials.front}
    complete = across.complete
    numbers = np.array([trial.number for trial in complete])
    on_front = np.isin(numbers, list(front))
    feasible = np.array([trial.feasible for trial in complete], dtype=bool)
    x, y = _shown(across, on_front, ax, "x"), _shown(up, on_front, ax, "y")
    within = (x == across.values(complete)) & (y == up.values(up.complete))
    chosen = numbers == trials.chosen
    kinds: dict[str, tuple[np.ndarray, dict[str, Any]]] = {
        "infeasible": (~feasible & within, {"color": GREY, "marker": "x", "linewidths": 1}),
        "dominated": (feasible & ~on_front & within, {}),
        "off the scale": (~within, {"color": GREY, "marker": "D"}),
        "front": (on_front, {"color": RED, "alpha": 1, "s": 24}),
        "chosen": (chosen, {"color": "none", "edgecolors": "black", "linewidths": 1.2, "s": 110}),
    }
    for label, (rows, style) in kinds.items():
        if rows.any():
            scatter(ax, x[rows], y[rows], label=label, **style)
    if len(trials.directions) == 2:
        # In this order the stairs bound what the front dominates, whichever way is better.
        order = np.argsort(across.sign * x[on_front])
        ax.step(x[on_front][order], y[on_front][order], where="post", color=RED, linewidth=1)
    if complete:
        legend_below(ax)
    return ax


def _shown(trials: Trials, on_front: np.ndarray, ax: Axes, which: str) -> np.ndarray:
    values = trials.values(trials.complete)
    if len(values) and 0 < 30 * values.min() < values.max():
        logarithmic(ax, which, values)
        return values
    losses = trials.sign * values
    # The far end of the front is no straggler, however bad on this objective.
    edge = np.max([*without_stragglers(losses, 1), *losses[on_front]], initial=-np.inf)
    return trials.sign * np.minimum(losses, edge)
