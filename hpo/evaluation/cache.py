"""What the threads of a search share: work on a fold that later trials can reuse."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any


class LocalLock:
    """A lock that can be sent to a worker process, which gets its own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalLock, ()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Shelf:
    """Lends each item to one thread at a time, and drops the longest unused when full."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: list[tuple[Hashable, Any]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Each worker process fills its own."""
        return Shelf, (self._capacity,)

    @contextmanager
    def borrow(self, key: Hashable, make: Callable[[], Any]) -> Iterator[Any]:
        with self._lock:
            found = [index for index, (its_key, _) in enumerate(self._items) if its_key == key]
            item = self._items.pop(found[0])[1] if found else None
        if item is None:
            item = make()
        yield item
        with self._lock:
            self._items.append((key, item))
            del self._items[: -self._capacity]
