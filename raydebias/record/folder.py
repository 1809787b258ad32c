"""Reads a study's folder. That writes nothing, and runs no code from it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pydantic
import safetensors.numpy

from raydebias.data.pairs import Pairs
from raydebias.data.task import EvalSet
from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.io import checksummed
from raydebias.io.files import read_json, to_parquet, write_json
from raydebias.record import imported, members, upgrade
from raydebias.record.imported import Imported
from raydebias.record.paths import LOGITS, PLANNED, RESULT, WEIGHTS, Paths
from raydebias.record.values import Manifest, Origin, Run, Stage, Status
from raydebias.spec.fields import StudySpec
from raydebias.train.setting import Setting

_UNREADABLE = (RaydebiasError, OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError)
_RUN = pydantic.TypeAdapter(Run)


class Record:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.paths, self.manifest = folder, Paths(folder), manifest
        self.runs: dict[str, Run] = {}

    @staticmethod
    def open(folder: Path, mending: bool = False) -> "Record":
        """When `mending`, a run whose result is damaged counts as unfinished."""
        path = Paths(folder).manifest
        inside = " or ".join(map(str, members.load(folder).values()))
        require(not inside, f"{folder} holds a study for each of several models. Give one of them: {inside}.")
        require(path.is_file(), f"{folder} is not a study's folder: it has no study.json.")
        study = read_json(path)
        upgrade.require_readable(study, folder)
        try:
            record = Record(folder, pydantic.TypeAdapter(Manifest).validate_python(upgrade.manifest_values(study)))
        except _UNREADABLE as error:
            raise RaydebiasError(f"{path} does not describe a study ({cause_of(error)}).") from error
        runs = filter(None, (record._read_run(found.name, mending) for found in record.paths.runs.glob("*/")))
        record.runs = {run.run_id: run for run in sorted(runs, key=lambda run: run.number)}
        return record

    def _read_run(self, run_id: str, mending: bool) -> Run | None:
        for path in filter(Path.exists, (self.paths.of_run(run_id, name) for name in (RESULT, PLANNED))):
            with contextlib.suppress(RaydebiasError) if mending else contextlib.nullcontext(), self.reading(path):
                values = upgrade.run_values(read_json(path), self.spec.train)
                return _RUN.validate_python(values | {"run_id": run_id, "setting": Setting.stored(values["setting"])})
        return None

    @contextlib.contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE as error:
            raise RaydebiasError(
                f"{path} is missing or damaged ({cause_of(error.__cause__ or error):.200}). "
                f"The study's command makes it again: {self.manifest.command} --out {self.folder}"
            ) from error

    @property
    def spec(self) -> StudySpec:
        return self.manifest.spec

    def save_manifest(self) -> None:
        write_json(self.paths.manifest, upgrade.stored_manifest(self.manifest))

    def where(self, **wanted: object) -> list[Run]:
        # A copy first, because the display and MLflow read while the search adds runs.
        runs = list(self.runs.values())
        for name, value in wanted.items():
            runs = [run for run in runs if getattr(run, name) == value]
        return runs

    def searched(self) -> list[Run]:
        """The search's own runs: without the original, and without those that are added afterwards."""
        return [run for run in self.where(stage=Stage.SEARCH) if run.is_trial or run.origin == Origin.GRID]

    def by_config(self, stage: str) -> dict[str, list[Run]]:
        """The complete runs."""
        grouped: dict[str, list[Run]] = {}
        for run in self.where(stage=stage, status=Status.COMPLETE):
            grouped.setdefault(run.config, []).append(run)
        return grouped

    @cached_property
    def imported(self) -> list[Imported]:
        """On the rows that count, and without any on a set that the study has since gained with other pairs."""
        fitting = []
        for found in imported.load(self.folder):
            if found.scored.pairs.texts() == self.stored_sets.get(found.set_name, found.scored).pairs.texts():
                rows = self._left_out(found.set_name)
                logits = None if found.logits is None else np.delete(found.logits, rows, axis=1)
                answers = np.delete(found.answers, rows, axis=1)
                fitting.append(replace(found, scored=found.scored.without(rows), answers=answers, logits=logits))
        return fitting

    def logits(self, run: Run, set_name: str) -> np.ndarray:
        with self.reading(path := self.paths.of_run(run.run_id, LOGITS)), safetensors.safe_open(path, "numpy") as file:
            return np.delete(file.get_tensor(set_name), self._left_out(set_name), axis=0)

    def bias_logits(self, set_name: str) -> np.ndarray | None:
        """Those of the first of search.bias_models, in a study with an original."""
        path = self.paths.bias_logits
        logits = (checksummed.arrays_in(path.read_bytes()) or {}).get(set_name) if path.is_file() else None
        return None if logits is None else np.delete(logits, self._left_out(set_name), axis=0)

    def stored_logits(self, run: Run) -> dict[str, np.ndarray]:
        """Those of a complete run, by set, if its file is whole."""
        with contextlib.suppress(*_UNREADABLE):
            if run.status == Status.COMPLETE:
                return checksummed.arrays_in(self.paths.of_run(run.run_id, LOGITS).read_bytes()) or {}
        return {}

    def has_scored(self, set_name: str) -> bool:
        return any(
            run.has_score(set_name) or set_name in self.stored_logits(run) for run in self.where(stage=Stage.CONFIRM)
        )

    def weights(self, run: Run) -> Path | None:
        """The file of a complete run's weights, if it was kept and is whole."""
        path = self.paths.of_run(run.run_id, WEIGHTS)
        with contextlib.suppress(*_UNREADABLE), safetensors.safe_open(path, "numpy"):
            return path if run.status == Status.COMPLETE and checksummed.file_is_intact(path) else None
        return None

    def require_whole(self) -> None:
        for run in self.where(status=Status.COMPLETE):
            with self.reading(path := self.paths.of_run(run.run_id, LOGITS)), safetensors.safe_open(path, "numpy"):
                require(checksummed.file_is_intact(path), "its checksum is wrong")

    @cached_property
    def sets(self) -> dict[str, EvalSet]:
        """With only the rows that count towards a score."""
        return {name: scored.without(self._left_out(name)) for name, scored in self.stored_sets.items()}

    def _left_out(self, set_name: str) -> tuple[int, ...]:
        about = self.manifest.splits.get(set_name)
        return (about and about.left_out) or ()

    @cached_property
    def stored_sets(self) -> dict[str, EvalSet]:
        sets = {}
        with self.reading(self.paths.sets):
            table = pyarrow.parquet.ParquetFile(self.paths.sets).read()
            for name, about in self.manifest.splits.items():
                if about.classes is not None:
                    rows, by = table.filter(np.array(table["set"]) == name).to_pydict(), about.by or ()
                    extra = dict(zip(by, map(list, zip(*rows["by"], strict=True)), strict=True))
                    pairs = Pairs(about.source, rows["premise"], rows["hypothesis"], rows["label"], extra)
                    sets[name] = EvalSet(pairs, about.classes, by, self.spec.data.metrics_of(name))
        return sets


def sets_as_parquet(sets: dict[str, EvalSet]) -> bytes:
    """The scored pairs, in the order of each run's logits."""
    rows = [
        (name, *texts, label, by)
        for name, scored in sets.items()
        for texts, label, *by in zip(
            scored.pairs.texts(), scored.pairs.label, *(scored.pairs.extra[column] for column in scored.by), strict=True
        )
    ]
    names = ["set", "premise", "hypothesis", "label", "by"]
    return to_parquet(dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))
