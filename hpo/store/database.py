"""The tables of a store, and a checked connection to them.

A study's header has its seed, directions, space and identity. A row of the log is a trial as of one
change. Blobs are bytes kept with a study, such as its folds. Each process has a heartbeat counter.
"""

import json
import logging
import os
import random
import re
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError

from hpo.store.engines import as_url, open_engine, why_read_only, will_pass
from hpo.store.log import Location, ReadOnly, StoreError
from hpo.store.passwords import MASK, unwrap, without_password

# Format 2 adds a role to each entry and keys to the header. What format 1 wrote is still read as
# it is, so only the version changes, with the first write.
FORMAT_VERSION = 2
OUTAGE_SECONDS = 600.0
# A server that has never answered may be restarting, but its address may as well be wrong.
FIRST_CONTACT_SECONDS = 30.0
HURRIED_SECONDS = 0.3
QUIET_SECONDS = 5.0
# A connection that fails has no SQLSTATE, so only the message tells these apart.
_MISNAMED = re.compile("authentic|password|not exist|no such (data|user)|resolve|translate|pg_hba")
_RESTARTING = re.compile("database system is|too many clients")
T = TypeVar("T")

tables = sa.MetaData()
formats = sa.Table("hpo_format", tables, sa.Column("version", sa.Integer, primary_key=True))
studies = sa.Table(
    "hpo_studies",
    tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("header", sa.Text, nullable=False),
)
log = sa.Table(
    "hpo_log",
    tables,
    sa.Column("study", sa.Integer, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("entry", sa.Text, nullable=False),
)
blobs = sa.Table(
    "hpo_blobs",
    tables,
    sa.Column("study", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
heartbeats = sa.Table(
    "hpo_heartbeats",
    tables,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("beats", sa.Integer, nullable=False),
)


class Listed(NamedTuple):
    """With its first entry, which has a time, a study differs from any later one of its name."""

    name: str
    directions: list[str]
    space: Any
    first_entry: str | None


class Database:
    """Waits for a database that is busy or absent, unless `is_hurried`."""

    def __init__(self, location: Location, create: bool = True) -> None:
        url, self._only_reads = as_url(unwrap(location)), isinstance(location, ReadOnly)
        create = create and not self._only_reads
        self.file = url.database if url.get_backend_name() == "sqlite" else None
        self.label = self.file or without_password(str(unwrap(location)))
        self.last_outage, self.is_hurried = -float("inf"), False
        self._version: int | None = None
        self._lost_password = MASK in (url.password, url.query.get("password"))
        self._engine, self._pid = open_engine(url, create, self._only_reads), os.getpid()
        weakref.finalize(self, _let_go, self._engine, self._pid)
        try:
            self._version = self.run(lambda connection: self._check_format(connection, create))
        except StoreError:
            self.disconnect()
            raise

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        """Do `work` in one transaction. If the answer to its commit is lost, it is done again."""
        if self._pid != os.getpid():
            self.disconnect()
        start, pause, has_told = time.monotonic(), 0.01, False
        while True:
            try:
                with self._engine.begin() as connection:
                    return work(connection)
            except IntegrityError:
                raise
            except DBAPIError as error:
                self.last_outage = time.monotonic()
                waited = self.last_outage - start
                if not will_pass(error) or waited >= self._patience(error):
                    raise self._unusable(error) from error
            if waited > QUIET_SECONDS and not has_told:
                logging.getLogger("hpo").warning("Waiting for the store %s.", self.label)
                has_told = True
            time.sleep(random.SystemRandom().uniform(pause / 2, pause))
            pause = min(2 * pause, 1.0)

    def select(self, query: sa.Select[Any], **values: Any) -> list[Any]:
        """The first column of each row."""
        return self.run(lambda connection: list(connection.scalars(query, values)))

    def insert(self, table: sa.Table, rows: list[dict[str, Any]]) -> bool:
        """False, with nothing written, if a key is taken."""
        try:
            self._write(table.insert(), rows)
        except IntegrityError:
            return False
        return True

    def update(self, change: sa.Update) -> bool:
        """Whether any row matched."""
        return self._write(change) > 0

    def beat(self, owner: str) -> None:
        own_row = heartbeats.update().where(heartbeats.c.owner == owner)
        if not self.update(own_row.values(beats=heartbeats.c.beats + 1)):
            self.insert(heartbeats, [{"owner": owner, "beats": 0}])

    def beats(self, owner: str) -> list[int]:
        return self.select(sa.select(heartbeats.c.beats).where(heartbeats.c.owner == owner))

    def names(self) -> list[str]:
        return self.select(sa.select(studies.c.name).order_by(studies.c.id))

    def overview(self) -> list[Listed]:
        """Every study, in the order of `names`, without reading its trials."""
        first = studies.outerjoin(log, (log.c.study == studies.c.id) & (log.c.position == 0))
        query = sa.select(studies.c.name, studies.c.header, log.c.entry).select_from(first)
        listed = []
        for name, text, entry in self.run(lambda c: list(c.execute(query.order_by(studies.c.id)))):
            try:
                header = json.loads(text)
                listed.append(Listed(name, header["directions"], header["space"], entry))
            except (ValueError, TypeError, KeyError):
                raise self.damaged(f"the header of {name!r} cannot be read") from None
        return listed

    def disconnect(self) -> None:
        """SQLite then folds its write-ahead log into the one file, which can be copied."""
        _let_go(self._engine, self._pid)
        self._pid = os.getpid()

    def damaged(self, fault: str) -> StoreError:
        return StoreError(
            f"The store {self.label} is damaged ({fault}), and was left as it is. Restore it from "
            "a copy, or name another store."
        )

    def _write(self, statement: sa.Insert | sa.Update, rows: Any = None) -> int:
        def work(connection: sa.Connection) -> int:
            if self._version != FORMAT_VERSION:
                older = formats.update().where(formats.c.version < FORMAT_VERSION)
                connection.execute(older.values(version=FORMAT_VERSION))
            return connection.execute(statement, rows).rowcount

        count, self._version = self.run(work), FORMAT_VERSION
        return count

    def _patience(self, error: DBAPIError) -> float:
        if self.is_hurried:
            return HURRIED_SECONDS
        if self._only_reads and self._version:
            return FIRST_CONTACT_SECONDS
        if self.file or self._version or _RESTARTING.search(str(error.orig)):
            return OUTAGE_SECONDS
        return 0.0 if _MISNAMED.search(str(error.orig)) else FIRST_CONTACT_SECONDS

    def _unusable(self, error: DBAPIError) -> StoreError:
        cause = " ".join(str(error.orig).split()).rstrip(".")
        if "malformed" in cause:
            return self.damaged(cause)
        remedy = "Mend the cause and run again, or name another store."
        if self._lost_password:
            remedy = (
                "Pickles, such as those that joblib sends to its workers, hold no password: put "
                "it in the environment variable PGPASSWORD or in ~/.pgpass, or set store= again."
            )
        elif self.file and (reason := why_read_only(self.file)):
            remedy = reason
        elif "disk" in cause:
            remedy = "If the disk is full, make room. The same call then resumes the study."
        return StoreError(
            f"The store {self.label} cannot be used: {cause}. What it held is unchanged. {remedy}"
        )

    def _check_format(self, connection: sa.Connection, create: bool) -> int:
        is_sqlite = connection.dialect.name == "sqlite"
        present = set(sa.inspect(connection).get_table_names())
        is_new = not present & set(tables.tables)
        if is_new and (not create or (is_sqlite and present)):
            raise StoreError(f"{self.label} is not an hpo store. Name another as the store.")
        if is_new:
            _create_tables(connection)
            present = set(tables.tables)
        newest = sa.select(sa.func.max(formats.c.version))
        version = connection.scalar(newest) if formats.name in present else None
        if version is not None and version > FORMAT_VERSION:
            raise StoreError(
                f"The store {self.label} has format {version}, but this hpo reads formats up to "
                f"{FORMAT_VERSION}. Upgrade hpo to open it."
            )
        if version is None or not present >= set(tables.tables):
            raise self.damaged("a table is missing")
        # Otherwise the damage would show only after we had written to the file.
        checks = is_sqlite and not self._only_reads
        if checks and connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
            raise self.damaged("it fails SQLite's own check")
        return version


def _let_go(engine: sa.Engine, pid: int) -> None:
    """After a fork, the connections are still the parent's."""
    engine.dispose(close=pid == os.getpid())


def _create_tables(connection: sa.Connection) -> None:
    """All or nothing, and under a lock, since several processes may start at once."""
    if connection.dialect.name == "sqlite":
        # With a write-ahead log, readers never block the writer.
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0x68706F)))
    tables.create_all(connection)
    if connection.scalar(sa.select(formats.c.version)) is None:
        connection.execute(formats.insert(), {"version": FORMAT_VERSION})
