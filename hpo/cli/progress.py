"""Show the search as it goes: a line for each new best, and on a terminal a bar."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from hpo.cli.terminal import say
from hpo.models.naming import FAMILY
from hpo.reporting.metric import Metric, format_value
from hpo.study.budget import Budget
from hpo.study.progress import progress_bar
from hpo.study.study import Callback, Study
from hpo_strategies import Trial


@contextmanager
def live_progress(metric: Metric, budget: Budget) -> Iterator[Callback]:
    ended, shown = 0, "no result yet"

    def on_trial(study: Study, trial: Trial) -> None:
        nonlocal ended, shown
        ended = max(ended, trial.number + 1)
        if not trial.can_win:
            return
        best = study.best
        text = f"{metric.label} {format_value(metric.shown(best.value))}"
        if text != shown:
            shown, place = text, f"{budget.elapsed():5.0f} s  trial {best.number:<4}"
            say(f"{place} {text:<{len(metric.label) + 10}} {best.params[FAMILY]}")

    with progress_bar(budget, budget.n_trials or math.inf, lambda: (ended, shown)):
        yield on_trial
