"""The folder of a run: its files, its summary, and the lock that says whose it is."""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hpo.data.files import MODEL_FILE, replacing, write_text
from hpo.store.log import ReadOnly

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
        with replacing(self / name) as draft:
            write(draft)

    def write_summary(self, summary: Summary) -> None:
        content = {"hpo_run": FORMAT_VERSION} | summary
        text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
        write_text(self / SUMMARY, text + "\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The lock ends with the process, however that ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        # A folder that cannot be written fails here, and is not taken for one without locks.
        (self / LOCK).touch()
        with ExitStack() as stack:
            try:
                stack.enter_context(self._lock())
            except Timeout:
                raise ValueError(
                    f"Another hpo tune is running in {self.path}. Wait for it, or name another "
                    "--out."
                ) from None
            except OSError as error:
                warnings.warn(
                    f"{self.path} cannot be locked ({error.strerror}), so take care that no other "
                    "hpo tune runs there.",
                    stacklevel=1,
                )
            yield

    def is_idle(self) -> bool:
        """Whether the lock proves that no run is going."""
        try:
            with self._lock():
                return True
        except OSError:
            return False

    def _lock(self) -> FileLock:
        # A soft lock is a file that outlives a killed run.
        return FileLock(self / LOCK, timeout=0.2, fallback_to_soft=False)

    def discard(self) -> None:
        """Free the folder of a run that never had a result, so that a mended command can use it."""
        for name in (SPLITS, STUDY, f"{STUDY}-wal", f"{STUDY}-shm", REPORT, SUMMARY):
            (self / name).unlink(missing_ok=True)


def store_at(source: str, given: str | None = None) -> ReadOnly:
    """A run's folder stands for its store."""
    if not (folder := Folder(Path(source))).path.is_dir():
        return ReadOnly(source)
    given = given or os.environ.get("HPO_STORE")
    return ReadOnly(store_of(folder, folder.summary()["settings"], given))


def store_of(folder: Folder, settings: dict[str, Any], given: str | None) -> str | Path:
    """The summary has a store's URL without its password."""
    return folder / STUDY if settings["store"] is None else given or settings["store"]
