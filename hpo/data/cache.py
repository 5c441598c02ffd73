"""What the threads of a search share: work on a fold that later trials can reuse."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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


class Cache:
    """Lends each item to one thread at a time, and drops the longest unused when full."""

    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._items: list[tuple[Hashable, float, Any]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Each worker process fills its own."""
        return Cache, (self._capacity,)

    @contextmanager
    def borrow(self, key: Hashable, make: Callable[[], Any], size: float = 1.0) -> Iterator[Any]:
        with self._lock:
            found = [index for index, entry in enumerate(self._items) if entry[0] == key]
            item = self._items.pop(found[0])[2] if found else None
            # Making an item takes more memory than keeping it, so room is made beforehand.
            self._shrink_to(self._capacity - size)
        if item is None:
            item = make()
        yield item
        with self._lock:
            self._items.append((key, size, item))
            self._shrink_to(self._capacity)

    def clear(self) -> None:
        with self._lock:
            self._items.clear()

    def _shrink_to(self, room: float) -> None:
        while self._items and sum(size for _, size, _ in self._items) > room:
            del self._items[0]


_shared: ContextVar[Cache | None] = ContextVar("shared", default=None)
# Results that can be shared are kept up to this many numbers in all.
SHARED_CELLS = 50_000_000


@contextmanager
def sharing(cache: Cache | None = None) -> Iterator[None]:
    """Inside, models that each encode the same text do so only once. By default, in a new cache."""
    token = _shared.set(cache or _shared.get() or Cache(SHARED_CELLS))
    try:
        yield
    finally:
        _shared.reset(token)


def shared(key: Callable[[], Hashable], make: Callable[[], Any], cells: float) -> Any:
    """What `make` gives, which must not be changed. Outside `sharing`, nothing is kept."""
    if (cache := _shared.get()) is None:
        return make()
    with cache.borrow(key(), make, cells) as item:
        return item
