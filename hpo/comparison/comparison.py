"""What a comparison found, and how sure that is."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from hpo.comparison.runs import Run
from hpo.reporting.metric import Metric, format_interval, format_score, format_value
from hpo.study.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONFIDENCE = 0.95
# Equal gaps in fewer repeats than this are too often a matter of ties and luck.
REPEATS_FOR_EQUAL_GAPS = 5


class Comparison:
    """Strategies side by side. Print it for the table and the verdict.

    `compare` makes one from its runs.

    Attributes:
        table: A row for each strategy, the leader first. `mean_best` is the mean of its runs' best
            values. `behind` is its gap to the leader, paired by repeat, with a 95% interval from
            `behind_low` to `behind_high`; `within_noise` says whether that may be luck.
            `mean_rank`, `trials` and `failed` are means over the runs, and `seconds` is the
            median time that a run would take alone in one worker.
        verdict: Which differences are real and which are within noise, in words.
        best: The best value of each repeat (rows) and strategy (columns).
        trials: A row for each trial of each run, with its `value`, the `best` so far, and its
            seconds of `proposing` and `evaluating`.
        study: Every configuration that was evaluated, once each.
        metric: How values are labelled and signed when printed and plotted.
    """

    def __init__(self, runs: Sequence[Run], study: Study, metric: Metric) -> None:
        self.study, self.metric = study, metric
        self._sign = 1.0 if study.direction == "minimize" else -1.0
        self.trials = pd.concat(map(self._trials_of, runs), ignore_index=True)
        names = list(dict.fromkeys(run.strategy for run in runs))
        self.best = self._by_run("best", "last")[names]
        self.table = self._table()
        self.verdict = self._verdict() + self._caveat()

    def __repr__(self) -> str:
        header, *rows = self.rows()
        return f"{pd.DataFrame(rows, columns=header).to_string(index=False)}\n\n{self.verdict}"

    def rows(self) -> list[list[str]]:
        """The table as text to be read, with its header first."""
        best = f"mean best {self.metric.label}"
        rows = [["strategy", best, "behind by", "95% interval", "mean rank", "trials", "seconds"]]
        for place, row in enumerate(self.table.itertuples()):
            span = format_interval(row.behind_low, row.behind_high)
            gap = [format_value(row.behind, 2), span] if place else ["", ""]
            work = [f"{row.mean_rank:.1f}", f"{row.trials:.0f}", f"{row.seconds:.1f}"]
            rows.append([row.Index, format_score(self.metric.shown(row.mean_best)), *gap, *work])
        return rows

    def _trials_of(self, run: Run) -> pd.DataFrame:
        frame = pd.DataFrame(run.records, columns=["value", "proposing", "evaluating"], dtype=float)
        frame["best"] = self._sign * (self._sign * frame["value"]).cummin().ffill()
        frame["seconds"] = (frame["proposing"] + frame["evaluating"]).cumsum()
        frame.insert(0, "trial", range(1, len(frame) + 1))
        frame.insert(0, "repeat", run.repeat)
        frame.insert(0, "strategy", run.strategy)
        return frame

    def _by_run(self, column: str, how: str) -> pd.DataFrame:
        return self.trials.groupby(["repeat", "strategy"])[column].agg(how).unstack()

    def _table(self) -> pd.DataFrame:
        # A run in which every trial failed counts as the worst value seen.
        losses = (self._sign * self.best).fillna((self._sign * self.trials["value"]).max())
        order = losses.mean().sort_values(kind="stable").index
        gaps = losses.sub(losses[order[0]], axis=0)
        margin = _margins(gaps).mask(gaps.columns == order[0], 0.0)
        tried = self._by_run("value", "size")
        columns = {
            "mean_best": self._sign * losses.mean(),
            "behind": gaps.mean(),
            "behind_low": gaps.mean() - margin,
            "behind_high": gaps.mean() + margin,
            "within_noise": ~(gaps.mean() > margin),
            "mean_rank": losses.rank(axis=1).mean(),
            "trials": tried.mean(),
            "failed": (tried - self._by_run("value", "count")).mean(),
            "seconds": self._by_run("seconds", "last").median(),
        }
        return pd.DataFrame(columns).loc[order]

    def _verdict(self) -> str:
        leader, others, repeats = self.table.index[0], self.table.iloc[1:], len(self.best)
        if self.best.isna().all(axis=None):
            return "No trial meets the constraints, so no strategy leads."
        if repeats == 1:
            return f"{leader} leads, but one repeat cannot tell a difference from noise."
        close = list(others.index[others["within_noise"]])
        behind = list(others.index[~others["within_noise"]])
        if not others["behind"].any():
            return f"All strategies did equally well over {repeats} repeats."
        parts = [f"{leader} leads over {repeats} repeats."]
        if behind:
            parts.append(f"It is clearly ahead of {_joined(behind)}.")
        if close:
            parts.append(f"The difference from {_joined(close)} is within noise.")
        return " ".join(parts)

    def _caveat(self) -> str:
        empty = int(self.best.isna().sum().sum())
        if empty in (0, self.best.size):
            return ""
        return (
            f" In {empty} of {self.best.size} runs every trial failed or broke a constraint; such "
            "a run counts as the worst value seen."
        )

    def plot(self, against: str = "trials", *, ax: "Axes | None" = None) -> "Axes":
        """The best value so far against "trials" or "time": the median and the middle half.

        Time is what a run would take alone in one worker, so it pays for shared evaluations too.
        """
        from hpo.reporting.canvas import COLOURS, as_text, legend, prepare

        if against not in ("trials", "time"):
            raise ValueError(f"against must be 'trials' or 'time'; got {against!r}.")
        column, label = ("trial", "trials") if against == "trials" else ("seconds", "seconds")
        ax = prepare(ax, "Best so far", label, self.metric.label)
        lines, settled = [], []
        for index, name in enumerate(self.best):
            x, (low, middle, high) = self._curve(name, column)
            colour = COLOURS[index % len(COLOURS)]
            lines += ax.step(x, middle, where="post", color=colour)
            ax.fill_between(x, low, high, step="post", color=colour, alpha=0.12, linewidth=0)
            settled += [*middle[len(x) // 3 :], *low[-1:], *high[-1:]]
        # The first trials are far off, and would flatten the differences that matter.
        if settled and (span := np.ptp(settled)):
            ax.set_ylim(min(settled) - 0.1 * span, max(settled) + 0.1 * span)
        falls = self.metric.shown(self._sign) > 0
        labels = [as_text(name) for name in self.best]
        legend(ax, handles=lines, labels=labels, loc="upper right" if falls else "lower right")
        return ax

    def _curve(self, strategy: str, column: str) -> tuple[np.ndarray, np.ndarray]:
        own = self.trials[self.trials["strategy"] == strategy]
        best = own.pivot_table("best", column, "repeat", "last").ffill().dropna()
        if best.empty:
            return np.empty(0), np.empty((3, 0))
        quartiles = best.quantile([0.25, 0.5, 0.75], axis=1).to_numpy()
        return best.index.to_numpy(), self.metric.shown(quartiles)


def _margins(gaps: pd.DataFrame) -> pd.Series:
    """Half the width of a paired t interval for each column's mean.

    The leader is picked after the fact, so the level allows for every pair (Bonferroni).
    """
    repeats, pairs = len(gaps), math.comb(gaps.shape[1], 2)
    margins = stats.t.isf((1 - CONFIDENCE) / 2 / pairs, repeats - 1) * gaps.sem()
    return margins.mask((gaps.nunique() == 1) & (repeats < REPEATS_FOR_EQUAL_GAPS))


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
