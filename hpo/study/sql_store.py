"""One study in a SQL database. Everything is JSON or bytes, so reading runs no code."""

import json
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from hpo.study.database import Database, blobs, heartbeats, log, studies
from hpo.study.store import Entry, StoreError
from hpo_spaces import from_plain, to_plain
from hpo_strategies import State, Trial

BEAT_SECONDS = 3.0
SILENT_SECONDS = 30.0

_READ = (
    sa.select(log.c.entry)
    .where(log.c.study == sa.bindparam("study"), log.c.position >= sa.bindparam("position"))
    .order_by(log.c.position)
)


class SqlStore:
    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name
        self._id = -1
        self._heard: dict[str, tuple[list[int], float]] = {}

    def header(self) -> dict[str, Any] | None:
        found = self._database.select(self._own(studies.c.header))
        return json.loads(found[0]) if found else None

    def open(self, header: dict[str, Any]) -> dict[str, Any]:
        if self.header() is None:
            self._database.insert(studies, [{"name": self._name, "header": json.dumps(header)}])
        [self._id] = self._database.select(self._own(studies.c.id))
        return self.header() or header

    def _own(self, column: sa.Column[Any]) -> sa.Select[Any]:
        return sa.select(column).where(studies.c.name == self._name)

    def update(self, header: dict[str, Any]) -> None:
        change = studies.update().where(studies.c.id == self._id).values(header=json.dumps(header))
        self._database.run(lambda connection: connection.execute(change))

    def read(self, position: int) -> list[Entry]:
        texts = self._database.select(_READ, study=self._id, position=position)
        return [_decode(text) for text in texts]

    def append(self, position: int, entries: list[Entry]) -> bool:
        rows = [
            {"study": self._id, "position": at, "entry": _encode(entry)}
            for at, entry in enumerate(entries, position)
        ]
        return self._database.insert(log, rows)

    def keep(self, key: str, content: bytes) -> bytes:
        if self._database.insert(blobs, [{"study": self._id, "key": key, "content": content}]):
            return content
        return self.fetch(key) or b""

    def fetch(self, key: str) -> bytes | None:
        query = sa.select(blobs.c.content).where(blobs.c.study == self._id, blobs.c.key == key)
        return next(iter(self._database.select(query)), None)

    def announce(self, owner: str) -> None:
        self._database.insert(heartbeats, [{"owner": owner, "beats": 0}])
        arguments = (weakref.ref(self._database), owner)
        threading.Thread(target=_beat, args=arguments, daemon=True, name="hpo-heartbeat").start()

    def is_alive(self, owner: str) -> bool:
        """Judged on our own clock, since the clocks of two machines need not agree."""
        query = sa.select(heartbeats.c.beats).where(heartbeats.c.owner == owner)
        beats, now = self._database.select(query), time.monotonic()
        if owner not in self._heard or self._heard[owner][0] != beats:
            self._heard[owner] = (beats, now)
        return now - self._heard[owner][1] < SILENT_SECONDS

    def rest(self) -> None:
        self._database.disconnect()


def _beat(reference: "weakref.ref[Database]", owner: str) -> None:
    beat = heartbeats.update().where(heartbeats.c.owner == owner)
    beat = beat.values(beats=heartbeats.c.beats + 1)
    while True:
        time.sleep(BEAT_SECONDS)
        if (database := reference()) is None:
            return
        # The search's own next write reports a store that stays out of reach.
        with suppress(StoreError):
            database.run(lambda connection: connection.execute(beat))
        del database


def _encode(entry: Entry) -> str:
    trial = entry.trial
    fields = vars(trial) | {
        "params": to_plain(trial.params),
        "settings": to_plain(trial.settings),
        "vector": None if trial.vector is None else trial.vector.tolist(),
    }
    return json.dumps(vars(entry) | {"trial": fields})


def _decode(text: str) -> Entry:
    stored = json.loads(text)
    fields = stored["trial"]
    fields |= {
        "params": from_plain(fields["params"]),
        "settings": from_plain(fields["settings"]),
        "vector": None if fields["vector"] is None else np.array(fields["vector"], dtype=float),
        "state": State(fields["state"]),
        "values": tuple(fields["values"]),
        "constraints": tuple(fields["constraints"]),
        "steps": [tuple(step) for step in fields["steps"]],
    }
    return Entry(**stored | {"trial": Trial(**fields)})
