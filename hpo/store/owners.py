"""Who runs a trial, and whether they still exist."""

import functools
import os
import socket
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

import psutil

from hpo.store.hashing import digest
from hpo.store.log import Store


class Owner:
    """One open study in one process. Its trials are free to take once it is gone."""

    def __init__(self) -> None:
        self._pid, born = os.getpid(), psutil.Process().create_time()
        self.name = f"{_machine()} {self._pid} {born} {uuid.uuid4().hex[:8]}"
        _here[self.name] = self

    def is_here(self) -> bool:
        """False after a fork."""
        return self._pid == os.getpid()

    def is_neighbour(self, name: str) -> bool:
        """Whether the other owner was made by this same process."""
        return name.rsplit(" ", 1)[0] == self.name.rsplit(" ", 1)[0]

    def sees_alive(self, name: str, store: Store) -> bool:
        if self.is_neighbour(name):
            return name in _here
        machine, pid, born, _ = name.rsplit(" ", 3)
        if machine != _machine():
            return store.is_alive(name)
        # On this machine there is no need to wait for a missed heartbeat.
        try:
            process = psutil.Process(int(pid))
            same = abs(process.create_time() - float(born)) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return store.is_alive(name)


@functools.cache
def _machine() -> str:
    """The same wherever a process id means the same. Containers and clones share host names."""
    marks = ""
    with suppress(OSError):
        marks = os.readlink("/proc/self/ns/pid")
        marks += Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{socket.gethostname()}/{digest(marks)}"


_here: "weakref.WeakValueDictionary[str, Owner]" = weakref.WeakValueDictionary()
