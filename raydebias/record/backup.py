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

_INDEX = "copied.json"  # each file's size and time. It is written last, so it lists only whole files


def _corner_noted_for(folder: Path, storage: Store) -> str:
    """Studies can share a storage, so one is known by its folder's whole path."""
    return ((storage / "folders").read(digest(str(folder.resolve()))) or b"").decode()


class Backup:
    def __init__(self, folder: Path, storage: Store, corner: str) -> None:
        """`corner` names the study's own part of the storage."""
        self.folder, self.paths, self.storage, self.corner = folder, Paths(folder), storage, corner
        self.store = storage / corner / "record"
        self._copied: dict[str, list[int]] = json.loads(self.store.read(_INDEX) or "{}")

    @staticmethod
    def of(folder: Path, storage: Store, study_id: str) -> "Backup":
        """A folder that was copied has its source's id, and takes another corner so that their runs stay apart."""
        if (noted := _corner_noted_for(folder, storage)).startswith(study_id):
            return Backup(folder, storage, noted)
        first = Backup(folder, storage, study_id)
        return Backup(folder, storage, f"{study_id}-{uuid.uuid4().hex[:8]}") if first._copied else first

    @staticmethod
    def last_made_of(folder: Path, storage: Store) -> "Backup | None":
        corner = _corner_noted_for(folder, storage)
        backup = Backup(folder, storage, corner) if corner else None
        return backup if backup and backup._copied else None

    def send_study(self) -> None:
        paths = self.paths
        (self.storage / "folders").write(digest(str(self.folder.resolve())), self.corner.encode())
        report = [self.folder / NOTE, paths.importances, paths.names, *paths.imported.rglob("*"), *paths.report]
        runs = (path for run in paths.runs.glob("*/") for path in self._of_run(run.name))
        self._send(
            [paths.manifest, paths.sets, paths.generated, paths.bias_logits, *paths.model.rglob("*"), *runs, *report]
        )
        for name in list(self._copied):
            if (
                (path := self.folder / name).is_relative_to(paths.imported)
                and paths.imported.is_dir()
                and not path.exists()
            ):
                self.drop(path)  # `import --remove` has taken it out

    def send_run(self, run_id: str) -> None:
        self._send(self._of_run(run_id))

    def _of_run(self, run_id: str) -> list[Path]:
        return [self.paths.of_run(run_id, name) for name in (PLANNED, WEIGHTS, LOGITS, RESULT)]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _send(self, paths: Iterable[Path]) -> None:
        before = dict(self._copied)
        for path in filter(Path.is_file, paths):
            mark = [path.stat().st_size, path.stat().st_mtime_ns]
            if self._copied.get(self._name(path)) != mark:
                self.store.write(self._name(path), path.read_bytes())
                self._copied[self._name(path)] = mark
        if self._copied != before:
            self.store.write(_INDEX, json.dumps(self._copied).encode())

    def drop(self, path: Path) -> None:
        """Only this deletes, so that a folder which has lost files does not take their copies with it."""
        if self._copied.pop(self._name(path), None):
            self.store.write(_INDEX, json.dumps(self._copied).encode())
            self.store.remove(self._name(path))

    def fetch(self, into: Path, only: Path | None = None) -> None:
        with new_folder(into) as partial:
            for name in [self._name(only)] if only else self._copied:
                inside = not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts
                require(inside, f"The copy in {self.store} names a file outside its folder: {name}.")
                if (content := self.store.read(name)) is not None:  # a bucket's rules may have expired it
                    write_atomically(partial / name, content)
                    os.utime(partial / name, ns=(self._copied[name][1],) * 2)
