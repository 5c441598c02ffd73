"""From a path or URL to a SQLAlchemy engine, and which of its errors will pass."""

import errno
import os
import re
import sqlite3
import tempfile
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from hpo.store.log import StoreError
from hpo.store.passwords import MASK, resembles_address

# SQLite takes a file of one byte for an empty database, and would overwrite it.
SMALLEST_DATABASE = 512
# Ctrl-C cannot end SQLite's own wait for a lock, so that is short, and we try again.
LOCK_SECONDS = 0.5
# Without these, a connection to a machine that has vanished hangs for hours.
NETWORK_LIMITS = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
# Classes of SQLSTATE: lost connection, rolled back, shutting down or starting, too many clients.
PASSING_STATES = ("08", "40", "57P", "53300")
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)
_HOST_LIST = re.compile(r"(?P<start>[^/]*://([^/]*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?P<end>[/?].*|$)")


def as_url(location: str | os.PathLike[str]) -> sa.URL:
    if not isinstance(location, str | os.PathLike):
        raise TypeError(f"store takes a path or a URL as text; got a {type(location).__name__}.")
    text = os.fspath(location)
    url = _parse(text) if "://" in text else sa.URL.create("sqlite", database=text)
    if url is None or _is_mistyped(url):
        # The text is not quoted, since its password could be anywhere.
        raise ValueError(
            "The store is not a valid URL, nor does it look like a file's name. Write "
            "postgresql://user:password@host:port/database, with %40 for an @ in the password, "
            "or a path such as runs.db."
        )
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise ValueError("A SQLite store needs a file name. For a study in memory, give none.")
        return url.set(database=str(Path(url.database).expanduser().absolute()))
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "postgresql":
        raise ValueError(f"A store is SQLite or PostgreSQL, but this URL names {url.drivername}.")
    return url


def _parse(text: str) -> sa.URL | None:
    try:
        if not (several := _HOST_LIST.fullmatch(text)):
            return sa.make_url(text)
        # SQLAlchemy takes libpq's host1:port,host2:port only as a query.
        servers = [sa.make_url(f"postgresql://{host}") for host in several["hosts"].split(",")]
        hosts = ",".join(server.host or "" for server in servers)
        ports = ",".join(str(server.port or "") for server in servers)
        url = sa.make_url(several["start"] + several["end"])
        return url.update_query_dict({"host": hosts, "port": ports})
    except (ArgumentError, ValueError):
        return None


def _is_mistyped(url: sa.URL) -> bool:
    """Whether a password may have ended up in a name, which files and errors would show."""
    if url.get_backend_name() == "sqlite" and (url.host or url.username):
        return True
    has_bare_at = url.password and "@" in f"{url.host}{url.database}"
    return bool(has_bare_at) or resembles_address(url.database or "")


def open_engine(url: sa.URL, create: bool, only_reads: bool = False) -> sa.Engine:
    """One that only reads holds no connection between reads, for it may be kept for days."""
    if url.get_backend_name() == "sqlite":
        return _sqlite(url, create, only_reads)
    reading = {"poolclass": sa.NullPool, "execution_options": {"postgresql_readonly": True}}
    return _postgresql(url, **reading if only_reads else {})


def _sqlite(url: sa.URL, create: bool, only_reads: bool) -> sa.Engine:
    path = Path(url.database or "")
    if not create and not path.exists():
        raise FileNotFoundError(f"There is no store at {path}. Check the path.")
    if path.is_dir() or (path.exists() and 0 < path.stat().st_size < SMALLEST_DATABASE):
        raise StoreError(f"{path} is not an hpo store. Name another file as the store.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"The store {path} cannot be made: {error}. Name another.") from error
    if reason := why_read_only(str(path)):
        if not path.exists():
            raise StoreError(f"The store {path} cannot be made. {reason}")
        return sa.create_engine(url, creator=lambda: _reader(path), poolclass=sa.NullPool)
    if only_reads:
        return sa.create_engine(url, creator=lambda: _onlooker(path), poolclass=sa.NullPool)
    engine = sa.create_engine(url, connect_args={"timeout": LOCK_SECONDS})
    # A commit then outlives any crash of the process, without a wait for the disk on each trial.
    sa.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=NORMAL"))
    return engine


def _onlooker(path: Path) -> sqlite3.Connection:
    """It makes no file. With mode=ro, if it closed last, it would leave trials in the -wal file."""
    connection = sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=LOCK_SECONDS, uri=True)
    connection.execute("PRAGMA query_only=ON")
    return connection


def _reader(path: Path) -> sqlite3.Connection:
    """SQLite would lock the file and make two beside it, unless told that nobody is writing.

    Somebody may begin to, so each read takes a new connection.
    """
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{mode}", timeout=LOCK_SECONDS, uri=True)


def why_read_only(file: str) -> str | None:
    """The cause and the remedy, if SQLite cannot write here."""
    folder = os.path.dirname(os.path.realpath(file))
    if not all(os.access(path, os.W_OK) for path in (folder, file) if os.path.exists(path)):
        return "The file or its folder is read-only. To write, use a copy in another folder."
    if os.name != "posix":
        return None
    import fcntl

    try:
        # SQLite reports a missing lock as a busy one. Closing the store's own file would drop the
        # locks that this process holds on it, so another file is tried.
        with tempfile.TemporaryFile(dir=folder) as probe:
            fcntl.lockf(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in NO_LOCKS:
            return (
                "Its file system has no locks, which SQLite needs in order to write. Put the store "
                "on a local disk, or use PostgreSQL."
            )
    return None


def _postgresql(url: sa.URL, **options: Any) -> sa.Engine:
    # Where a pickle has lost the password, the driver looks in PGPASSWORD and ~/.pgpass.
    given = {key: value for key, value in url.query.items() if value != MASK}
    # Without an encoding, a SQL_ASCII database answers in bytes.
    query = NETWORK_LIMITS | {"client_encoding": "utf8"} | given
    password = None if url.password == MASK else url.password
    url = sa.URL.create(
        url.drivername, url.username, password, url.host, url.port, url.database, query
    )
    driver = url.get_driver_name()
    # Behind a pooler, the next transaction may be in a session that lacks a prepared statement.
    arguments = {"prepare_threshold": None} if driver == "psycopg" else {}
    try:
        return sa.create_engine(url, connect_args=arguments, **options)
    except ImportError as error:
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
