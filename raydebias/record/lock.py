"""One writer to a study's folder. The system frees the lock when its holder dies, so a kill leaves none behind."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from raydebias.errors import RaydebiasError, require
from raydebias.record.paths import Paths

_WAIT_SECONDS = 30  # enough for another short command, such as an import


@contextlib.contextmanager
def if_idle(folder: Path, wait_seconds: float = 0) -> Iterator[bool]:
    """Takes the lock if it is free, and says whether it did."""
    lock = filelock.FileLock(Paths(folder).lock, timeout=wait_seconds)
    try:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire()
    except OSError as error:
        raise RaydebiasError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Holds the lock for a command that changes a study."""
    with if_idle(folder, _WAIT_SECONDS) as idle:
        require(idle, f"A study or another command is running in {folder}. Wait for it to end.")
        yield
