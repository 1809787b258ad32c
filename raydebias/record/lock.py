"""One writer to a study's folder. The system frees the lock when its holder dies, so a kill leaves none behind."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from raydebias.errors import RaydebiasError
from raydebias.record.paths import Paths


@contextlib.contextmanager
def if_idle(folder: Path) -> Iterator[bool]:
    """Takes the lock if it is free, and says whether it did."""
    lock = filelock.FileLock(Paths(folder).lock, blocking=False)
    try:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire()
    except OSError as error:
        raise RaydebiasError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield lock.is_locked
    finally:
        lock.release()
