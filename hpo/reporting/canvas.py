"""What all plots share: their axes, their colours, and labels that stay text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from hpo.data.cells import clean
from hpo.reporting.metric import format_value

# Okabe and Ito's palette, which readers with any colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
BLUE, RED = COLOURS[:2]
GREY = "#9AA3AB"
SIZE = (6.0, 3.6)
# Beyond this many marks, a vector image gets a bitmap of them, or it would take megabytes.
MANY_MARKS = 1000


def prepare(ax: Axes | None, title: str, x: str = "", y: str = "") -> Axes:
    """Style and label the axes, on a new pyplot figure if there are none."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="tight")[1]
    # To find a free place for the title, matplotlib would lay the ticks out once more a draw.
    ax.set_title(as_text(title, 70), loc="left", y=1, pad=14, fontsize=11, fontweight="bold")
    ax.set_xlabel(as_text(x, 60))
    ax.set_ylabel(as_text(y, 40))
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(which="both", labelsize=9)
    ax.grid(color="#E8EBEE", linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def as_text(value: Any, width: int = 28) -> str:
    """Shorten a label, and keep matplotlib from reading `$a$` as a formula."""
    text = clean(format_value(value))
    if len(text) > width:
        # Names such as `model__max_depth` differ at either end.
        text = f"{text[: width // 2]}…{text[-(width // 2) + 1 :]}"
    return text.replace("$", r"\$")


def scatter(ax: Axes, x: Any, y: Any, **style: Any) -> None:
    usual: dict[str, Any] = {"s": 16, "color": BLUE, "alpha": 0.65, "linewidths": 0}
    ax.scatter(x, y, rasterized=len(x) > MANY_MARKS, **usual | style)


def logarithmic(ax: Axes, which: str, values: np.ndarray) -> None:
    """Make the "x" or "y" axis so, with plain numbers. Powers take longer to set than the plot."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.minorticks_off()
    if values.max() < 300 * values.min():
        axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:g}")


def legend(ax: Axes, **style: Any) -> None:
    ax.legend(**{"fontsize": 8, "loc": "upper right", "edgecolor": "none"} | style)


def legend_below(ax: Axes, ncols: int = 5, **entries: Any) -> None:
    """Trials may lie anywhere in the plot, so no corner is sure to be free."""
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17)}
    legend(
        ax, ncols=ncols, columnspacing=0.8, handletextpad=0.3, handlelength=1.2, **place | entries
    )


def bars(ax: Axes, names: Sequence[Any], sizes: Sequence[float], most: int = 15) -> Axes:
    """The largest on top."""
    order = np.argsort(-np.asarray(sizes), kind="stable")[:most]
    ax.barh(range(len(order)), np.asarray(sizes)[order], color=BLUE, height=0.7)
    ax.set_yticks(range(len(order)), [as_text(names[index], 32) for index in order])
    ax.set_ylim(max(len(order), 4) - 0.5, -0.5)
    ax.grid(False, axis="y")
    return ax


def without_stragglers(values: np.ndarray, sign: float) -> np.ndarray:
    """Pull in results so bad that they would flatten all the others. `sign` makes them losses."""
    losses = sign * values
    best, typical = np.quantile(losses, [0, 0.75]) if len(losses) else (0, 0)
    return sign * np.minimum(losses, best + 4 * (typical - best)) if typical > best else values
