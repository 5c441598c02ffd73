"""The folder of a run: whose it is, and writing to it so that no file is ever half there."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from hpo.estimators.saved import MODEL_FILE

SUMMARY, REPORT, STUDY = "summary.json", "report.html", "study.db"
SPLITS, HELD_BACK, LOCK = "splits.npz", "held_back.npz", ".hpo-lock"
OWN_FILES = (SUMMARY, REPORT, STUDY, MODEL_FILE, SPLITS, HELD_BACK)
FORMAT_VERSION = 1

Summary = dict[str, Any]


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def summary(self) -> Summary:
        try:
            summary = json.loads((self / SUMMARY).read_text(encoding="utf-8"))
            version = summary["hpo_run"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            raise ValueError(f"{self.path} holds no readable run of hpo tune.") from None
        if version != FORMAT_VERSION:
            raise ValueError(f"The run in {self.path} is from a newer hpo. Upgrade to open it.")
        return summary

    def earlier_run(self) -> Summary | None:
        """None if nothing in the folder would be overwritten."""
        if not any((self / name).exists() for name in OWN_FILES):
            return None
        try:
            return self.summary()
        except ValueError as error:
            raise ValueError(
                f"{error} It has files that a run would overwrite, so name another --out."
            ) from None

    def write(self, name: str, write: Callable[[Path], Any]) -> None:
        replace_file(self / name, write)

    def write_summary(self, summary: Summary) -> None:
        content = {"hpo_run": FORMAT_VERSION} | summary
        text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
        self.write(SUMMARY, lambda path: path.write_text(text + "\n", encoding="utf-8"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """SQLite's lock works on every system, and ends with the process however that ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        (self / LOCK).touch()
        with closing(sqlite3.connect(self / LOCK, timeout=0.2)) as lock:
            try:
                lock.execute("PRAGMA journal_mode=OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise ValueError(
                    f"Another hpo tune is running in {self.path}. Wait for it, or name another "
                    "--out."
                ) from None
            yield

    def is_locked(self) -> bool:
        try:
            with self.locked():
                return False
        except ValueError:
            return True

    def discard(self) -> None:
        """Free the folder of a run that never had a result, so that a mended command can use it."""
        for name in (SPLITS, STUDY, f"{STUDY}-wal", f"{STUDY}-shm", REPORT, SUMMARY):
            (self / name).unlink(missing_ok=True)


def replace_file(path: Path, write: Callable[[Path], Any]) -> None:
    """`write` gets a hidden file with the same suffix, which then takes the place of `path`."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        write(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
