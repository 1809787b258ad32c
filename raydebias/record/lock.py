"""One writer to a study's folder. The system frees a lock when its holder dies, so a kill leaves none behind."""

import contextlib
import fcntl
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from raydebias.errors import RaydebiasError, require
from raydebias.io.ownership import NOTE
from raydebias.record.paths import Paths
from raydebias.record.upgrade import adopt_older_report

_WAIT_SECONDS = 30  # enough for another short command, such as an import


@contextlib.contextmanager
def _locked(path: Path, wait_seconds: float) -> Iterator[bool]:
    """Yields whether the lock was had in that time. The file's content is left alone, in case it is the user's."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
    except OSError as error:
        raise RaydebiasError(f"Cannot write in {path.parent}: {error.strerror}.") from error

    with file:
        deadline = time.monotonic() + wait_seconds
        is_held = _try_to_lock(file)
        while not is_held and time.monotonic() < deadline:
            time.sleep(0.05)
            is_held = _try_to_lock(file)
        yield is_held


def _try_to_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def if_idle(folder: Path, wait_seconds: float = 0) -> Iterator[bool]:
    """Takes the lock if it is free, and says whether it did."""
    with _locked(Paths(folder).lock, wait_seconds) as is_held:
        if is_held:
            adopt_older_report(folder)
        yield is_held


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Holds the lock for a command that changes a study."""
    with if_idle(folder, _WAIT_SECONDS) as idle:
        require(idle, f"A study or another command is running in {folder}. Wait for it to end.")
        yield


@contextlib.contextmanager
def reporting(folder: Path) -> Iterator[None]:
    """Holds a second lock from reading the runs to writing their report.

    `report` may run beside a study, and this keeps the earlier report from replacing the later one.
    """
    with _locked(folder / NOTE, math.inf):
        yield
