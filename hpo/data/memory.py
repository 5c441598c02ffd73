"""Give the memory of a large table's copies back to the system."""

import ctypes
import sys


def release_freed_memory() -> None:
    """glibc keeps freed columns for later ones, while the libraries ask for larger blocks.

    So does Arrow, which holds pandas' text.
    """
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
