"""How processes on different machines tell that the others are alive."""

import threading
import time
import weakref
from contextlib import suppress

import sqlalchemy as sa

from hpo.store.database import Database, heartbeats
from hpo.store.log import StoreError

BEAT_SECONDS = 3.0
SILENT_SECONDS = 30.0


class Heartbeats:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._owner: str | None = None
        self._stopped = threading.Event()
        self._heard: dict[str, tuple[list[int], float]] = {}
        self._asked: dict[str, float] = {}

    def start(self, owner: str) -> None:
        if owner == self._owner:
            return
        self.stop()
        if not self._database.insert(heartbeats, [{"owner": owner, "beats": 0}]):
            _beat(self._database, owner)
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
            query = sa.select(heartbeats.c.beats).where(heartbeats.c.owner == owner)
            beats = self._database.select(query)
            self._asked[owner] = time.monotonic()
            if owner not in self._heard or self._heard[owner][0] != beats:
                self._heard[owner] = (beats, self._asked[owner])
        # Nobody could beat while the database was away.
        silent_since = max(self._heard[owner][1], self._database.last_outage)
        return self._asked[owner] - silent_since < SILENT_SECONDS


def _keep_beating(database: Database, owner: str, stopped: threading.Event) -> None:
    while not stopped.wait(BEAT_SECONDS):
        # The search's own next write reports a store that stays out of reach.
        with suppress(StoreError):
            _beat(database, owner)


def _beat(database: Database, owner: str) -> None:
    own_row = heartbeats.update().where(heartbeats.c.owner == owner)
    database.update(own_row.values(beats=heartbeats.c.beats + 1))
