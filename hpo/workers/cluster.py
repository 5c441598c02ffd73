"""Workers of a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def connected(executor: Any) -> Iterator[Any]:
    """The caller's own client, or one of ours for a scheduler's address."""
    from distributed import Client

    if isinstance(executor, Client):
        yield executor
    else:
        with Client(executor, set_as_default=False) as client:
            yield client


def count_slots(executor: Any) -> int:
    with connected(executor) as client:
        return max(sum(client.nthreads().values()), 1)
