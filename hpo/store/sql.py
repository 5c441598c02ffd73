"""One study in a SQL database. Everything is JSON or bytes, so reading runs no code."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from hpo.store.database import Database, blobs, log, studies
from hpo.store.liveness import Heartbeats
from hpo.store.log import Entry, Header
from hpo_spaces import from_plain, to_plain
from hpo_strategies import Role, State, Trial

HEADER_KEYS = {"seed", "directions", "identity", "space", "noisy", "stop_reason"}

_READ = (
    sa.select(log.c.position, log.c.entry)
    .where(log.c.study == sa.bindparam("study"), log.c.position >= sa.bindparam("position"))
    .order_by(log.c.position)
)


class SqlStore:
    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name
        self._id = -1
        self.header: Header = {}
        self.file = database.file
        self._heartbeats = Heartbeats(database)

    def open(self, header: Header) -> Header:
        named = sa.select(studies.c.id).where(studies.c.name == self._name)
        while not (found := self._database.select(named)):
            self._database.insert(studies, [{"name": self._name, "header": json.dumps(header)}])
        [self._id] = found
        self._read_header()
        return self.header

    def retire(self) -> str:
        """Processes that still run the study know it by its id, and so go with it."""
        unmoved = studies.update().where(studies.c.id == self._id, studies.c.name == self._name)
        count = 0
        while (name := self._own(studies.c.name)[0]) == self._name:
            count += 1
            with suppress(IntegrityError):
                self._database.update(unmoved.values(name=f"{name}~{count}"))
        return name

    def update(self, change: Callable[[Header], Header]) -> None:
        while True:
            text = self._read_header()
            self.header = change(self.header)
            new = json.dumps(self.header)
            unchanged = studies.update().where(studies.c.id == self._id, studies.c.header == text)
            if new == text or self._database.update(unchanged.values(header=new)):
                return

    def read(self, position: int) -> tuple[list[Entry], int]:
        rows, latest = self._rows(position), {}
        try:
            for at, (found, text) in enumerate(rows, position):
                if found != at:
                    raise self._database.damaged(f"entry {at} of {self._name!r} is missing")
                stored = json.loads(text)
                latest[stored["trial"]["number"]] = at, stored
            entries = []
            for at, stored in latest.values():  # noqa: B007
                entries.append(_decode(stored))
        except (ValueError, TypeError, KeyError) as error:
            raise self._database.damaged(f"entry {at} of {self._name!r} cannot be read") from error
        return entries, position + len(rows)

    def append(self, position: int, entries: list[Entry]) -> bool:
        texts = [_encode(entry) for entry in entries]
        rows = [
            {"study": self._id, "position": at, "entry": text}
            for at, text in enumerate(texts, position)
        ]
        outage = self._database.last_outage
        if self._database.insert(log, rows):
            return True
        # What took the position may be our own commit, whose answer an outage swallowed.
        was_repeated = self._database.last_outage != outage
        return was_repeated and [text for _, text in self._rows(position)[: len(texts)]] == texts

    def keep(self, key: str, content: bytes) -> bytes:
        while (kept := self.fetch(key)) is None:
            self._database.insert(blobs, [{"study": self._id, "key": key, "content": content}])
        return kept

    def fetch(self, key: str) -> bytes | None:
        query = sa.select(blobs.c.content).where(blobs.c.study == self._id, blobs.c.key == key)
        return next(iter(self._database.select(query)), None)

    def announce(self, owner: str) -> None:
        self._heartbeats.start(owner)

    def is_alive(self, owner: str) -> bool:
        return self._heartbeats.is_alive(owner)

    def hurry(self) -> None:
        self._database.is_hurried = True

    def rest(self, keep_beating: bool) -> None:
        if not keep_beating:
            self._heartbeats.stop()
        self._database.disconnect()
        self._database.is_hurried = False

    def _own(self, column: sa.Column[Any]) -> list[Any]:
        return self._database.select(sa.select(column).where(studies.c.id == self._id))

    def _read_header(self) -> str:
        """Bring `header` up to date, and return its text."""
        try:
            [text] = self._own(studies.c.header)
            header = json.loads(text)
        except ValueError:
            header = None
        if not (isinstance(header, dict) and header.keys() >= HEADER_KEYS):
            raise self._database.damaged(f"the header of {self._name!r} cannot be read")
        self.header = header
        return text

    def _rows(self, position: int) -> list[Any]:
        values = {"study": self._id, "position": position}
        return self._database.run(lambda connection: list(connection.execute(_READ, values)))


def _encode(entry: Entry) -> str:
    trial = entry.trial
    fields = vars(trial) | {
        "params": to_plain(trial.params),
        "settings": to_plain(trial.settings),
        "attributes": to_plain(trial.attributes),
        "vector": None if trial.vector is None else trial.vector.tolist(),
    }
    return json.dumps(vars(entry) | {"trial": fields}, default=lambda array: array.tolist())


def _decode(stored: dict[str, Any]) -> Entry:
    fields = stored["trial"]
    fields |= {
        "params": from_plain(fields["params"]),
        "settings": from_plain(fields["settings"]),
        "attributes": from_plain(fields.get("attributes", {})),
        "vector": None if fields["vector"] is None else np.array(fields["vector"], dtype=float),
        "state": State(fields["state"]),
        "role": Role(fields.get("role") or _role_in_format_1(fields)),
        "values": tuple(fields["values"]),
        "constraints": tuple(fields["constraints"]),
        "steps": [tuple(step) for step in fields["steps"]],
    }
    stored["trial"] = Trial(**fields)
    return Entry(**stored)


def _role_in_format_1(fields: dict[str, Any]) -> Role:
    """Entries of that format have none."""
    if fields["vector"] is not None:
        return Role.EXPLORE
    if fields["fidelity"] < 1:
        return Role.PROBE
    return Role.GIVEN if fields["params"] == fields["settings"] else Role.CONFIRM
