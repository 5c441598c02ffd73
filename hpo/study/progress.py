"""Show how a search is going."""

import math
import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hpo.study.budget import Budget
from hpo.study.ledger import Ledger
from hpo_strategies import State, Trial


@contextmanager
def show_progress(
    ledger: Ledger, budget: Budget, total: float, verbose: int
) -> Iterator[Callable[[Trial], None]]:
    """Yield a function to call with each ended trial. 1 draws a bar; 2 prints a line a trial."""
    if verbose >= 2:
        yield lambda trial: print(_line(trial, ledger), file=sys.stderr)
    elif verbose:
        with progress_bar(budget, total, lambda: (ledger.finished, describe_best(ledger))):
            yield lambda trial: None
    else:
        yield lambda trial: None


def _is_watched() -> bool:
    # Bars from the searches of a parallel outer loop would overwrite each other.
    in_front = multiprocessing.parent_process() is None
    in_front = in_front and threading.current_thread() is threading.main_thread()
    return in_front and ("ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty()))


def describe_best(ledger: Ledger) -> str:
    if ledger.best is None:
        return "none feasible yet" if ledger.has_result else "no result yet"
    if len(ledger.best.values) > 1:
        return f"{len(ledger.front)} on the front"
    return f"best {ledger.best.value:.6g}"


def _line(trial: Trial, ledger: Ledger) -> str:
    outcome = ", ".join(f"{value:.6g}" for value in trial.values)
    if trial.error:
        outcome = trial.error.splitlines()[0]
    elif trial.state == State.STOPPED:
        outcome = f"estimated {outcome}" if outcome else "no value"
    elif not trial.feasible:
        outcome += ", infeasible"
    return f"trial {trial.number} {trial.state}: {outcome} ({describe_best(ledger)}) {trial.params}"


@contextmanager
def progress_bar(
    budget: Budget, total: float, status: Callable[[], tuple[int, str]]
) -> Iterator[None]:
    """Drawn only if someone is watching. `status` gives the ended trials, and words on the best."""
    if not _is_watched():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def draw() -> Table:
        ended, best = status()
        share = max(ended / total, budget.elapsed() / (budget.time_budget or math.inf))
        count = f"{ended}" if total == math.inf else f"{ended}/{total:.0f}"
        row = Table.grid(padding=(0, 1))
        text = f"{count} trials, {budget.elapsed():.0f} s, {best}"
        row.add_row(ProgressBar(total=1, completed=share, width=30), text)
        return row

    # Output that is piped must not follow the bar to the terminal.
    console, shared = Console(stderr=True), sys.stdout.isatty()
    with Live(console=console, get_renderable=draw, redirect_stdout=shared):
        yield
