"""A copy of a study's record in its storage, from which another machine can take the study up."""

import json
import os
import uuid
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from raydebias.errors import require
from raydebias.io.files import digest, write_atomically
from raydebias.io.ownership import NOTE, new_folder
from raydebias.io.storage import Store
from raydebias.record.paths import LOGITS, PLANNED, RESULT, WEIGHTS, Paths

_INDEX = "copied.json"  # has each file's size and time. It is written last, so it lists only whole files


def _folder_key(folder: Path) -> str:
    """Studies can share a storage, so each is known there by its folder's whole path."""
    return digest(str(folder.resolve()))


def _last_corner_of(folder: Path, storage: Store) -> str:
    """Returns the corner to which this folder was last copied, or an empty text."""
    corner = (storage / "folders").read(_folder_key(folder))
    return corner.decode() if corner else ""


class Backup:
    """The copy of one folder. `corner` names the study's own part of the storage."""

    def __init__(self, folder: Path, storage: Store, corner: str) -> None:
        self.folder = folder
        self.paths = Paths(folder)
        self.storage = storage
        self.corner = corner
        self.store = storage / corner / "record"
        self._copied: dict[str, list[int]] = json.loads(self.store.read(_INDEX) or "{}")

    @staticmethod
    def of(folder: Path, storage: Store, study_id: str) -> "Backup":
        """A folder that was copied has its source's id, and takes another corner so that their runs stay apart."""
        last_corner = _last_corner_of(folder, storage)
        if last_corner.startswith(study_id):
            return Backup(folder, storage, last_corner)
        backup = Backup(folder, storage, study_id)
        if backup._copied:
            return Backup(folder, storage, f"{study_id}-{uuid.uuid4().hex[:8]}")
        return backup

    @staticmethod
    def last_made_of(folder: Path, storage: Store) -> "Backup | None":
        corner = _last_corner_of(folder, storage)
        if not corner:
            return None
        backup = Backup(folder, storage, corner)
        return backup if backup._copied else None

    def send_study(self) -> None:
        """Copies every file of the record and the report that has changed since it was last copied."""
        paths = self.paths
        (self.storage / "folders").write(_folder_key(self.folder), self.corner.encode())
        files = [paths.manifest, paths.sets, paths.generated, paths.bias_logits, *paths.model.rglob("*")]
        for run_folder in paths.runs.glob("*/"):
            files += self._files_of_run(run_folder.name)
        files += [self.folder / NOTE, paths.importances, paths.names, *paths.imported.rglob("*"), *paths.report]
        self._send(files)
        self._drop_removed_imports()

    def send_run(self, run_id: str) -> None:
        self._send(self._files_of_run(run_id))

    def drop(self, path: Path) -> None:
        """Deletes a file's copy. Nothing else does, so a folder that loses files does not take their copies with it."""
        if self._copied.pop(self._name(path), None):
            self._write_index()
            self.store.remove(self._name(path))

    def fetch(self, into: Path, only: Path | None = None) -> None:
        """Makes a new folder from the copy, or from `only` one of its files."""
        with new_folder(into) as partial:
            for name in [self._name(only)] if only else self._copied:
                is_inside = not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts
                require(is_inside, f"The copy in {self.store} names a file outside its folder: {name}.")
                content = self.store.read(name)
                if content is not None:  # a bucket's rules may have expired it
                    write_atomically(partial / name, content)
                    modified_at = self._copied[name][1]
                    os.utime(partial / name, ns=(modified_at, modified_at))

    def _files_of_run(self, run_id: str) -> list[Path]:
        return [self.paths.of_run(run_id, name) for name in (PLANNED, WEIGHTS, LOGITS, RESULT)]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _send(self, paths: Iterable[Path]) -> None:
        copied_before = dict(self._copied)
        for path in filter(Path.is_file, paths):
            name = self._name(path)
            size_and_time = [path.stat().st_size, path.stat().st_mtime_ns]
            if self._copied.get(name) != size_and_time:
                self.store.write(name, path.read_bytes())
                self._copied[name] = size_and_time
        if self._copied != copied_before:
            self._write_index()

    def _drop_removed_imports(self) -> None:
        """`import --remove` deletes files in the folder, and does not reach the storage."""
        if not self.paths.imported.is_dir():
            return
        for name in list(self._copied):
            path = self.folder / name
            if path.is_relative_to(self.paths.imported) and not path.exists():
                self.drop(path)

    def _write_index(self) -> None:
        self.store.write(_INDEX, json.dumps(self._copied).encode())
