"""Decides, for every command, what may be replaced or deleted: only what raydebias wrote and nobody has changed.

A folder that gets tables, figures or a report has a note, with a line for each file that was written there.
"""

import contextlib
import fcntl
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from pathlib import Path

from raydebias.errors import RaydebiasError, require
from raydebias.io.files import PARTIAL, write_atomically

NOTE = ".raydebias-written"
Content = bytes | str


class Writer(StrEnum):
    """What wrote a file. A report may replace only a report's files."""

    COMMAND = "command"  # it writes to a place that the user named
    REPORT = "report"  # it writes under the names that a study's folder reserves


def _note_line(writer: Writer, name: str, content: bytes) -> bytes:
    fingerprint = hashlib.sha256(os.fsencode(name) + b"/" + content).hexdigest()[:32]
    return f"{writer} {fingerprint}\n".encode()


def _read_note(folder: Path) -> bytes:
    path = folder / NOTE
    return path.read_bytes() if path.is_file() else b""


def _may_replace(path: Path, writers: Iterable[Writer], content: bytes | None = None) -> bool:
    """Whether nothing is lost: there is no such file, it is as one of `writers` left it, or it already is `content`."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    present = path.read_bytes()
    note = _read_note(path.parent)
    return present == content or any(_note_line(writer, path.name, present) in note for writer in writers)


def _write_noted(path: Path, content: bytes, writer: Writer) -> None:
    """The note comes first, so that a kill leaves no file of ours unnoted."""
    _add_to_note(path, content, writer)
    write_atomically(path, content)


def _add_to_note(path: Path, content: bytes, writer: Writer) -> None:
    line = _note_line(writer, path.name, content)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(NOTE).open("a+b") as note:
            note.seek(0)
            if line not in note.read():
                note.write(line)
    except OSError as error:
        raise RaydebiasError(f"Cannot write {path}: {error.strerror}.") from error


def _bytes(content: Content) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_outputs(files: Mapping[Path, Content]) -> None:
    """Writes tables and figures, which may replace earlier ones of ours. Nothing is written unless all can be."""
    for path, content in files.items():
        require(
            _may_replace(path, Writer, _bytes(content)),
            f"{path} exists already, and raydebias did not write it, or it was changed since. Remove it, or choose "
            "another name.",
        )
    for path, content in files.items():
        _write_noted(path, _bytes(content), Writer.COMMAND)


def require_new(path: Path, content: bytes | None = None) -> None:
    require(_may_replace(path, (), content), f"{path} exists already. Remove it, or choose another name.")


def write_new(path: Path, content: Content) -> None:
    """Writes a result that took long to make, or that its user goes on to edit. It never replaces a file."""
    require_new(path, _bytes(content))
    write_atomically(path, content)


def write_report_file(path: Path, content: Content) -> None:
    """A stale report would be a wrong one, so any other file of that name moves to NAME.kept-N."""
    if not _may_replace(path, [Writer.REPORT], _bytes(content)):
        names = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
        path.rename(next(name for name in names if not os.path.lexists(name)))
    _write_noted(path, _bytes(content), Writer.REPORT)


def remove_report_file(path: Path) -> None:
    if _may_replace(path, [Writer.REPORT]):
        path.unlink(missing_ok=True)


def adopt_report(folder: Path, paths: Iterable[Path]) -> None:
    """Notes these files as a report's, unless the folder has had a noted report or a command wrote them."""
    if f"{Writer.REPORT} ".encode() in _read_note(folder):
        return
    for path in paths:
        if path.is_file() and not _may_replace(path, [Writer.COMMAND]):
            _add_to_note(path, path.read_bytes(), Writer.REPORT)


def others_in(folder: Path) -> list[Path]:
    """Returns what a folder holds apart from hidden files and empty folders, which no command minds."""
    require(folder.is_dir() or not os.path.lexists(folder), f"{folder} is a file, and a folder is needed.")
    visible = (path for path in folder.glob("*") if not path.name.startswith("."))
    return [path for path in visible if not path.is_dir() or path.is_symlink() or others_in(path)]


@contextlib.contextmanager
def new_folder(path: Path, repeatable: bool = False) -> Iterator[Path]:
    """Yields a folder to fill, whose files get their names only when all are whole. Nothing is ever replaced.

    A `repeatable` command gives the same files each time, so it may find some of them there, and completes them.
    """
    refusal = f"{path} exists already. Choose another name."
    require(not others_in(path) or repeatable, refusal)
    # An existing folder is filled and not replaced, since it may be a shell's working folder or a mount.
    scratch = path / f".folder{PARTIAL}" if path.exists() else path.with_name(f".{path.name}{PARTIAL}")
    with _locked_scratch(scratch, path):
        partial = scratch / "made"
        partial.mkdir()
        yield partial
        if path.exists():
            _move_files(partial, path, refusal)
        else:
            partial.rename(path)


def _move_files(partial: Path, folder: Path, refusal: str) -> None:
    """Moves finished files into a folder that holds nothing but some of those same files."""
    files_by_target = {folder / file.relative_to(partial): file for file in partial.rglob("*") if file.is_file()}
    require(all((partial / other.name).exists() for other in others_in(folder)), refusal)
    for target, file in files_by_target.items():
        if os.path.lexists(target):
            require(_may_replace(target, (), file.read_bytes()), refusal)
    for target, file in files_by_target.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)


@contextlib.contextmanager
def _locked_scratch(scratch: Path, target: Path) -> Iterator[None]:
    """Locks a scratch folder, and empties it of what a killed command left."""
    scratch.mkdir(parents=True, exist_ok=True)
    with (scratch / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RaydebiasError(f"Another command is writing {target}. Wait for it, or choose another name.") from None
        try:
            shutil.rmtree(scratch / "made", ignore_errors=True)
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
