"""A search's context, packed so that all worker processes of a machine share its large arrays."""

import gc
import mmap
import os
import pickle
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cloudpickle

LARGE_BYTES = 2**20
# Where each buffer starts and ends.
Spans = list[tuple[int, int]]

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class Payload:
    """On Linux the `buffers` go into a file that has no name and lives in memory, so that it
    vanishes however the search ends. Workers map it copy-on-write: they may still change the data.
    """

    def __init__(self, pickled: bytes, buffers: Sequence[Any]) -> None:
        self._pickled = pickled
        self._file, self._spans = _memory_file(buffers)
        self._copies = [bytes(buffer) for buffer in buffers] if self._file is None else []
        if self._file is not None:
            weakref.finalize(self, os.close, self._file)

    @classmethod
    def of(cls, context: Any) -> "Payload":
        buffers: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < LARGE_BYTES:
                return True
            buffers.append(buffer.raw())
            return False

        try:
            pickled = cloudpickle.dumps(context, buffer_callback=stays_inside)
        except Exception as error:
            raise ValueError(
                f"The objective, estimator or data cannot be sent to a worker process ({error}). "
                "Create such objects inside the function, or use n_jobs=1 without trial_timeout."
            ) from error
        return cls(pickled, buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        """For another machine, which gets a file of its own."""
        return Payload, (self._pickled, self._contents())

    def opener(self, shared: bool) -> Callable[[], Any]:
        """A function for a worker to call. It returns the context, while this payload lives."""
        if shared and self._file is not None:
            return partial(_open_shared, self._pickled, _path_of(self._file), self._spans)
        return partial(_open_copies, self._pickled, self._contents())

    def _contents(self) -> list[bytes]:
        if self._file is None:
            return self._copies
        with mmap.mmap(self._file, 0, access=mmap.ACCESS_READ) as whole:
            return [whole[start:end] for start, end in self._spans]


def free_mappings() -> None:
    """In a worker that has dropped its context. A cycle would keep the arrays while it idles."""
    if _mappings:
        gc.collect()


def _memory_file(buffers: Sequence[Any]) -> tuple[int | None, Spans]:
    """No file if the system has no such files, or none this large (`ulimit -f`)."""
    if not buffers or not hasattr(os, "memfd_create"):
        return None, []
    spans = []
    try:
        with open(os.memfd_create("hpo"), "wb") as file:
            for buffer in buffers:
                start = file.seek(-file.tell() % mmap.PAGESIZE, os.SEEK_CUR)
                spans.append((start, start + file.write(buffer)))
            file.flush()
            return os.dup(file.fileno()), spans
    except OSError:
        return None, []


def _path_of(file: int) -> str:
    return f"/proc/{os.getpid()}/fd/{file}"


def _open_shared(pickled: bytes, path: str, spans: Spans) -> Any:
    with open(path, "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    _mappings.add(mapping)
    whole = memoryview(mapping)
    return pickle.loads(pickled, buffers=[whole[start:end] for start, end in spans])


def _open_copies(pickled: bytes, buffers: list[bytes]) -> Any:
    # Arrays on plain bytes would be read-only.
    return pickle.loads(pickled, buffers=map(bytearray, buffers))
