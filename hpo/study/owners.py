"""Who runs a trial, and whether they still exist."""

import os
import socket
import uuid
import weakref

import psutil

from hpo.study.store import Store


class Owner:
    """One open study in one process. Its trials are free to take once it is gone."""

    def __init__(self) -> None:
        born = psutil.Process().create_time()
        self.name = f"{socket.gethostname()} {os.getpid()} {born} {uuid.uuid4().hex[:8]}"
        _here[self.name] = self

    def is_neighbour(self, name: str) -> bool:
        """Whether the other owner was made by this same process."""
        return name.rsplit(" ", 1)[0] == self.name.rsplit(" ", 1)[0]

    def sees_alive(self, name: str, store: Store) -> bool:
        if self.is_neighbour(name):
            return name in _here
        host, pid, born, _ = name.rsplit(" ", 3)
        if host != socket.gethostname():
            return store.is_alive(name)
        # On this machine there is no need to wait for a missed heartbeat.
        try:
            process = psutil.Process(int(pid))
            same = abs(process.create_time() - float(born)) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


_here: "weakref.WeakValueDictionary[str, Owner]" = weakref.WeakValueDictionary()
