"""The tables of a store, and a checked connection to them."""

import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError

from hpo.study.handles import unwrap
from hpo.study.store import Location, StoreError

FORMAT_VERSION = 1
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


class Database:
    def __init__(self, location: Location, create: bool = True) -> None:
        url = _as_url(unwrap(location))
        self.label = url.database if url.get_backend_name() == "sqlite" else str(url)
        self._engine = _connect(url, create)
        weakref.finalize(self, self._engine.dispose)
        self.run(lambda connection: self._check_format(connection, create))

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        """Do `work` in one transaction."""
        try:
            with self._engine.begin() as connection:
                return work(connection)
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise StoreError(
                f"The store {self.label} cannot be used: {error.orig}. What it held is unchanged. "
                "Mend the cause and run again, or name another store."
            ) from error

    def select(self, query: sa.Select[Any], **values: Any) -> list[Any]:
        """The first column of each row."""
        return self.run(lambda connection: list(connection.scalars(query, values)))

    def insert(self, table: sa.Table, rows: list[dict[str, Any]]) -> bool:
        """False, with nothing written, if a key is taken."""
        try:
            self.run(lambda connection: connection.execute(table.insert(), rows))
        except IntegrityError:
            return False
        return True

    def names(self) -> list[str]:
        return self.select(sa.select(studies.c.name).order_by(studies.c.id))

    def disconnect(self) -> None:
        """SQLite then folds its write-ahead log into the one file, which can be copied."""
        self._engine.dispose()

    def _check_format(self, connection: sa.Connection, create: bool) -> None:
        is_sqlite = connection.dialect.name == "sqlite"
        present = set(sa.inspect(connection).get_table_names())
        foreign = is_sqlite and present and not present & set(tables.tables)
        if foreign or (formats.name not in present and not create):
            raise StoreError(f"{self.label} is not an hpo store. Name another file as the store.")
        if formats.name not in present:
            _create_tables(connection)
        version = connection.scalar(sa.select(sa.func.max(formats.c.version)))
        if version != FORMAT_VERSION:
            raise StoreError(
                f"The store {self.label} has format {version}, but this hpo reads format "
                f"{FORMAT_VERSION}. Upgrade hpo to open it."
            )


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


def _as_url(location: str | os.PathLike[str]) -> sa.URL:
    if isinstance(location, str) and "://" in location:
        return sa.make_url(location)
    return sa.URL.create("sqlite", database=str(Path(location).expanduser().absolute()))


def _connect(url: sa.URL, create: bool) -> sa.Engine:
    if url.get_backend_name() != "sqlite":
        return sa.create_engine(url)
    path = Path(url.database or "")
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise FileNotFoundError(f"There is no store at {path}. Check the path.")
    engine = sa.create_engine(url, connect_args={"timeout": 60})
    # A commit then outlives any crash of the process, without a wait for the disk on each trial.
    sa.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=NORMAL"))
    return engine
