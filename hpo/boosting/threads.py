"""How many threads a booster gets."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from hpo.boosting.adapter import Adapter

# Below this, a booster's threads spend longer waiting for each other than they save.
CELLS_FOR_THREADS = 100_000
# It reaches the copies that an Ensemble and an EncodedBooster fit, whose settings must not keep it.
fit_threads: ContextVar[int | None] = ContextVar("fit_threads", default=None)


def useful_threads(cells: int, available: int) -> int:
    return available if cells > CELLS_FOR_THREADS else 1


@contextmanager
def fitting_on(threads: int) -> Iterator[None]:
    token = fit_threads.set(threads)
    try:
        yield
    finally:
        fit_threads.reset(token)


def within_limit(adapter: Adapter | None) -> AbstractContextManager[Any]:
    """Around a booster's fit. A thread count that the user gave it stays."""
    if adapter is None or (threads := fit_threads.get()) is None:
        return nullcontext()
    return adapter.contained(adapter.threads or threads)
