"""From a path or URL to a SQLAlchemy engine, and which of its errors will pass."""

import os
import sqlite3
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from hpo.store.handles import MASK, without_password
from hpo.store.log import StoreError

# SQLite takes a file of one byte for an empty database, and would overwrite it.
SMALLEST_DATABASE = 512
# Ctrl-C cannot end SQLite's own wait for a lock, so that is short, and we try again.
LOCK_SECONDS = 0.5
# Without these, a connection to a machine that has vanished hangs for hours.
NETWORK_LIMITS = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
# Classes of SQLSTATE: lost connection, rolled back, shutting down or starting, too many clients.
PASSING_STATES = ("08", "40", "57P", "53300")


def as_url(location: str | os.PathLike[str]) -> sa.URL:
    if not isinstance(location, str | os.PathLike):
        raise TypeError(f"store takes a path or a URL as text; got a {type(location).__name__}.")
    text = os.fspath(location)
    url = _parse(text) if "://" in text else sa.URL.create("sqlite", database=text)
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise ValueError("A SQLite store needs a file name. For a study in memory, give none.")
        return url.set(database=str(Path(url.database).expanduser().absolute()))
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "postgresql":
        raise ValueError(f"A store is SQLite or PostgreSQL, but this URL names {url.drivername}.")
    return url


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # The tail of a password with a bare @ would be taken for the host, and shown in errors.
    if url is None or (url.password and "@" in f"{url.host}{url.database}"):
        raise ValueError(
            f"The store {without_password(text)} is not a valid URL. Write "
            "postgresql://user:password@host:port/database, with %40 for an @ in the password."
        )
    return url


def open_engine(url: sa.URL, create: bool) -> sa.Engine:
    return _sqlite(url, create) if url.get_backend_name() == "sqlite" else _postgresql(url)


def _sqlite(url: sa.URL, create: bool) -> sa.Engine:
    path = Path(url.database or "")
    if not create and not path.exists():
        raise FileNotFoundError(f"There is no store at {path}. Check the path.")
    if path.is_dir() or (path.exists() and 0 < path.stat().st_size < SMALLEST_DATABASE):
        raise StoreError(f"{path} is not an hpo store. Name another file as the store.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"The store {path} cannot be made: {error}. Name another.") from error
    engine = sa.create_engine(url, connect_args={"timeout": LOCK_SECONDS})
    # A commit then outlives any crash of the process, without a wait for the disk on each trial.
    sa.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=NORMAL"))
    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    # Where a pickle has lost the password, the driver looks in PGPASSWORD and ~/.pgpass.
    query = NETWORK_LIMITS | {key: value for key, value in url.query.items() if value != MASK}
    password = None if url.password == MASK else url.password
    url = sa.URL.create(
        url.drivername, url.username, password, url.host, url.port, url.database, query
    )
    try:
        return sa.create_engine(url)
    except ImportError as error:
        driver = url.get_driver_name()
        package = "'psycopg[binary]'" if driver == "psycopg" else driver
        raise ModuleNotFoundError(f"A PostgreSQL store needs: pip install {package}") from error


def will_pass(error: DBAPIError) -> bool:
    """Whether the database is only busy, restarting or out of reach."""
    if isinstance(error.orig, sqlite3.Error):
        code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
        return code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
    # A connection that was never made, or was cut, has no SQLSTATE.
    state = getattr(error.orig, "sqlstate", None) or "08"
    is_operational = isinstance(error, OperationalError) and state.startswith(PASSING_STATES)
    return error.connection_invalidated or is_operational
