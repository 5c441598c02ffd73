"""Keep the garbage collector away from what imports make."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """No collection walks through what exists after the block, until `gc.unfreeze`.

    With scikit-learn and pandas loaded, one walk takes some 70 ms. Their imports would
    cause several, and so would the exit. Use it only in a process that is our own.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
