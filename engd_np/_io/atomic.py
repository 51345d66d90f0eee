"""Files that appear whole or not at all."""

import os
import platform
import shutil
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_LONGEST_SAVE = 24 * 3600
"""An older draft is abandoned, whichever machine began it."""
_RETRIES, _PAUSE = 40, 0.05
"""Two seconds, in which a reader gets through some hundreds of megabytes."""


def check_writable(path: str | os.PathLike[str]) -> None:
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise ValueError(f"can't write {target}: it must be a file in a folder that exists and is writable")


@contextmanager
def draft_of(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of an empty draft, which takes the file's place and its mode once it is written."""
    check_writable(path)
    target, host = Path(path).resolve(), f"{zlib.crc32(platform.node().encode()):08x}"
    _remove_abandoned(target.parent, host)
    draft = target.with_name(f".engd_np-{host}-{os.getpid()}-{os.urandom(4).hex()}.tmp")
    try:
        draft.touch(exist_ok=False)
        # The draft is never more public than the file, and stays open to its owner until it is written.
        with suppress(OSError):  # there is no earlier file, or the file system has no modes
            draft.chmod(target.stat().st_mode | stat.S_IWUSR | stat.S_IRUSR)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(target, draft)
        _replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield such a draft as an open file."""
    with draft_of(path) as draft, draft.open("wb") as file:
        yield file


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses to replace a file that a reader has open, so wait a little for the reader to finish."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(_PAUSE)
    draft.replace(target)


def _remove_abandoned(folder: Path, host: str) -> None:
    """The drafts of processes that were killed."""
    import psutil

    for draft in folder.glob(".engd_np-*-*-*.tmp"):
        with suppress(OSError, ValueError):
            _, its_host, process, _ = draft.name.split("-")
            is_dead = its_host == host and not psutil.pid_exists(int(process))
            if is_dead or time.time() - draft.stat().st_mtime > _LONGEST_SAVE:
                draft.unlink()
