"""Writing a file so that a failure leaves the earlier one whole."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

# What a model is called in a folder.
MODEL_FILE = "model.zip"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft with the same name, which takes the place of `path` if the block succeeds.

    Links are followed, and an earlier file's owner and permissions are kept. What cannot be
    renamed over, such as /dev/stdout or a file in a read-only folder, gets a copy of the draft.
    """
    path = Path(path).expanduser()
    target = Path(os.path.realpath(path))
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    copies = path.exists() and (is_stream(path) or not os.access(target.parent, os.W_OK))
    try:
        with TemporaryDirectory(prefix=".hpo-", dir=None if copies else target.parent) as folder:
            yield (draft := Path(folder, path.name))
            if copies or not _rename(draft, target):
                with draft.open("rb") as new, path.open("ab" if is_stream(path) else "wb") as old:
                    shutil.copyfileobj(new, old)
    except OSError as error:
        # The user has never heard of the draft.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def is_stream(path: Path) -> bool:
    """Whether an existing path is a device, a pipe, or a descriptor that may lead to a file."""
    folder = path.parent.resolve()
    if not path.is_file() or folder.match("/proc/*/fd") or folder.match("/dev/fd"):
        return True
    return path.is_symlink() and is_stream(folder / path.readlink())


def _rename(draft: Path, target: Path) -> bool:
    """Return False if the target may be written but not replaced, as when it is mounted."""
    with draft.open("rb+") as file:
        # Or a power cut could keep the new name and lose the content.
        os.fsync(file.fileno())
    # Some file systems have no permissions, and Windows has no chown.
    with suppress(OSError, AttributeError):
        shutil.copymode(target, draft)
        os.chown(draft, -1, target.stat().st_gid)
        os.chown(draft, target.stat().st_uid, -1)
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EPERM):
            raise
        return False
    return True
