"""Show the search as it goes: a line for each new best, and on a terminal a bar."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from hpo.cli.terminal import say
from hpo.estimators.automl.joint_space import FAMILY
from hpo.reporting.metric import Metric, format_value
from hpo.study.budget import Budget
from hpo.study.study import Callback, Study
from hpo.tables.cells import count
from hpo_strategies import Trial


@contextmanager
def live_progress(metric: Metric, budget: Budget) -> Iterator[Callback]:
    console = Console()
    columns = BarColumn(30), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    search, shown = bar.add_task("starting the workers", total=1), ""

    def on_trial(study: Study, trial: Trial) -> None:
        nonlocal shown
        best = study.best if trial.can_win else None
        if best and (value := format_value(metric.shown(best.value))) != shown:
            shown = value
            place = f"{budget.elapsed():5.0f} s  trial {best.number:<4}"
            say(f"{place} {metric.label} {value:<9} {best.params[FAMILY]}")
        begun = trial.number + 1
        shares = (
            begun / (budget.n_trials or math.inf),
            budget.elapsed() / (budget.time_budget or math.inf),
        )
        bar.update(search, completed=min(max(shares), 0.99), description=count(begun, "trial"))

    with bar:
        yield on_trial
