"""Where a study is kept: a log to which every change of a trial is appended.

A writer appends at the position after the last entry that it has read. If another writer took
that position, the append fails, and it reads on and decides again. That one rule makes claiming
and finishing trials safe between processes, with a single statement for each change.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from hpo.store.passwords import Handle, without_password
from hpo_strategies import Trial

Location = str | os.PathLike[str] | Handle | None
Header = dict[str, Any]


class ReadOnly(Handle):
    """A location whose store is opened so that the database itself refuses any change."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        super().__init__(location, without_password(str(location)))


class StoreError(RuntimeError):
    """The store cannot be read or written, and was left as it was.

    It may be damaged, of a newer format, on a full or read-only disk, or out of reach. The message
    names the cause. Once that is mended, the same call resumes the study.

    Example:
        >>> import hpo
        >>> try:
        ...     hpo.load_study(".")
        ... except hpo.StoreError as error:
        ...     print("not an hpo store" in str(error))
        True
    """


@dataclass
class Entry:
    """A trial as of one change.

    `space` identifies the space that its vector refers to, `owner` is who runs it, and `crashes`
    counts the owners that died while running it. If `isolated`, it runs outside its owner.
    """

    trial: Trial
    space: str
    owner: str | None = None
    crashes: int = 0
    isolated: bool = False


class Store(Protocol):
    """One study's part of a store."""

    #: The header as it was last read or written.
    header: Header
    #: The path of a SQLite store.
    file: str | None

    def open(self, header: Header) -> Header:
        """Create the study with this header unless it exists. Return the stored header."""

    def update(self, change: Callable[[Header], Header]) -> None:
        """Change the header. `change` is called again if another writer came first."""

    def retire(self) -> str | None:
        """Move the study to another name, which is returned, so that `open` makes a new one."""

    def read(self, position: int) -> tuple[list[Entry], int]:
        """The last entry of each trial from `position` on, and the position after them."""

    def append(self, position: int, entries: list[Entry]) -> bool:
        """Commit all of the entries, or none if the position is taken."""

    def keep(self, key: str, content: bytes) -> bytes:
        """Keep bytes under a key, unless it is taken. Return what the key holds."""

    def fetch(self, key: str) -> bytes | None: ...

    def announce(self, owner: str) -> None:
        """Show other processes from now on that this owner is alive."""

    def is_alive(self, owner: str) -> bool: ...

    def hurry(self) -> None:
        """Do not wait for an absent database, until the next `rest`."""

    def rest(self, keep_beating: bool) -> None:
        """Let go of connections until the next use."""


class MemoryStore:
    """Has one writer, whose own trials are the only copy needed."""

    file: str | None = None

    def __init__(self) -> None:
        self.header: Header = {}
        self._kept: dict[str, bytes] = {}

    def open(self, header: Header) -> Header:
        self.header = header
        return header

    def update(self, change: Callable[[Header], Header]) -> None:
        self.header = change(self.header)

    def retire(self) -> None:
        self._kept = {}

    def read(self, position: int) -> tuple[list[Entry], int]:
        return [], position

    def append(self, position: int, entries: list[Entry]) -> bool:
        return True

    def keep(self, key: str, content: bytes) -> bytes:
        return self._kept.setdefault(key, content)

    def fetch(self, key: str) -> bytes | None:
        return self._kept.get(key)

    def announce(self, owner: str) -> None:
        pass

    def is_alive(self, owner: str) -> bool:
        return False

    def hurry(self) -> None:
        pass

    def rest(self, keep_beating: bool) -> None:
        pass
