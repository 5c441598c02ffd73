"""Who runs a trial, and whether they still exist."""

import functools
import os
import socket
import threading
import time
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from hpo.store.log import Store, StoreError
from hpo_spaces.plain import digest

if TYPE_CHECKING:
    from hpo.store.database import Database

BEAT_SECONDS = 3.0
SILENT_SECONDS = 30.0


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


class Heartbeats:
    """How processes on different machines tell that the others are alive."""

    def __init__(self, database: "Database") -> None:
        self._database = database
        self._owner: str | None = None
        self._stopped = threading.Event()
        self._heard: dict[str, tuple[list[int], float]] = {}
        self._asked: dict[str, float] = {}

    def start(self, owner: str) -> None:
        if owner == self._owner:
            return
        self.stop()
        self._database.beat(owner)
        self._owner, self._stopped = owner, threading.Event()
        weakref.finalize(self, self._stopped.set)
        arguments = (self._database, owner, self._stopped)
        threading.Thread(target=_keep_beating, args=arguments, daemon=True).start()

    def stop(self) -> None:
        self._owner = None
        self._stopped.set()

    def is_alive(self, owner: str) -> bool:
        """Judged on our own clock, since the clocks of two machines need not agree."""
        if time.monotonic() - self._asked.get(owner, -BEAT_SECONDS) >= BEAT_SECONDS:
            beats = self._database.beats(owner)
            self._asked[owner] = time.monotonic()
            if owner not in self._heard or self._heard[owner][0] != beats:
                self._heard[owner] = (beats, self._asked[owner])
        # Nobody could beat while the database was away.
        silent_since = max(self._heard[owner][1], self._database.last_outage)
        return self._asked[owner] - silent_since < SILENT_SECONDS


def _keep_beating(database: "Database", owner: str, stopped: threading.Event) -> None:
    while not stopped.wait(BEAT_SECONDS):
        # The search's own next write reports a store that stays out of reach.
        with suppress(StoreError):
            database.beat(owner)


@functools.cache
def _machine() -> str:
    """The same wherever a process id means the same. Containers and clones share host names."""
    marks = ""
    with suppress(OSError):
        marks = os.readlink("/proc/self/ns/pid")
        marks += Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{socket.gethostname()}/{digest(marks)}"


_here: "weakref.WeakValueDictionary[str, Owner]" = weakref.WeakValueDictionary()
