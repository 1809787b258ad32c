"""Reads a study's folder. That writes nothing, and runs no code from it."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
import pydantic
import safetensors.numpy

from raydebias.data.pairs import Pairs
from raydebias.data.task import EvalSet
from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.io import checksummed
from raydebias.io.files import read_json, to_parquet, write_json
from raydebias.record import imported, model_studies, upgrade
from raydebias.record.imported import Imported
from raydebias.record.paths import LOGITS, PLANNED, RESULT, WEIGHTS, Paths
from raydebias.record.values import Manifest, Origin, Run, Stage, Status
from raydebias.spec.fields import StudySpec
from raydebias.train.setting import Setting

_UNREADABLE = (RaydebiasError, OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError)
_RUN = pydantic.TypeAdapter(Run)
_MANIFEST = pydantic.TypeAdapter(Manifest)


class Record:
    """A study's manifest and runs, with its sets, logits and weights on request."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.paths = Paths(folder)
        self.manifest = manifest
        self.runs: dict[str, Run] = {}  # by id, in the order of starting

    @staticmethod
    def open(folder: Path, mending: bool = False) -> "Record":
        """When `mending`, a run whose result is damaged counts as unfinished."""
        record = Record(folder, _read_manifest(folder))
        runs = [record._read_run(run_folder.name, mending) for run_folder in record.paths.runs.glob("*/")]
        record.runs = {run.run_id: run for run in sorted(filter(None, runs), key=lambda run: run.number)}
        return record

    def _read_run(self, run_id: str, mending: bool) -> Run | None:
        """Reads a run's result or, without one, what was noted when it started."""
        for name in (RESULT, PLANNED):
            path = self.paths.of_run(run_id, name)
            if not path.exists():
                continue
            try:
                with self.reading(path):
                    values = upgrade.run_values(read_json(path), self.spec.train)
                    setting = Setting.stored(values["setting"])
                    return _RUN.validate_python(values | {"run_id": run_id, "setting": setting})
            except RaydebiasError:
                if not mending:
                    raise
        return None

    @contextlib.contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Turns any fault in reading that file into a message that says how to make it again."""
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
        """Returns the runs whose attributes have these values."""
        # The runs are copied first, because the display and MLflow read them while the search adds more.
        runs = list(self.runs.values())
        for name, value in wanted.items():
            runs = [run for run in runs if getattr(run, name) == value]
        return runs

    def searched(self) -> list[Run]:
        """Returns the search's trials and grid runs, without the original and without any follow-up."""
        return [run for run in self.where(stage=Stage.SEARCH) if run.is_trial or run.origin == Origin.GRID]

    def by_config(self, stage: str) -> dict[str, list[Run]]:
        """Returns a stage's complete runs, by the name of their configuration."""
        grouped: dict[str, list[Run]] = {}
        for run in self.where(stage=stage, status=Status.COMPLETE):
            grouped.setdefault(run.config, []).append(run)
        return grouped

    @cached_property
    def imported(self) -> list[Imported]:
        """The imported predictions, on the rows that count.

        An import is left out if the study has since gained a set of that name with other pairs.
        """
        usable = []
        for predictions in imported.load(self.folder):
            scored = predictions.scored
            if scored.pairs.texts() != self.stored_sets.get(predictions.set_name, scored).pairs.texts():
                continue
            left_out = self._left_out(predictions.set_name)
            answers = np.delete(predictions.answers, left_out, axis=1)
            logits = None if predictions.logits is None else np.delete(predictions.logits, left_out, axis=1)
            usable.append(replace(predictions, scored=scored.without(left_out), answers=answers, logits=logits))
        return usable

    def logits(self, run: Run, set_name: str) -> np.ndarray:
        """Returns a run's logits on the rows of a set that count."""
        path = self.paths.of_run(run.run_id, LOGITS)
        with self.reading(path), safetensors.safe_open(path, "numpy") as file:
            return np.delete(file.get_tensor(set_name), self._left_out(set_name), axis=0)

    def bias_logits(self, set_name: str) -> np.ndarray | None:
        """Returns the logits of the first of search.bias_models. Only a study with an original has them."""
        path = self.paths.bias_logits
        logits_by_set = checksummed.arrays_in(path.read_bytes()) if path.is_file() else None
        if not logits_by_set or set_name not in logits_by_set:
            return None
        return np.delete(logits_by_set[set_name], self._left_out(set_name), axis=0)

    def stored_logits(self, run: Run) -> dict[str, np.ndarray]:
        """Returns all of a run's logits by set. There are none unless it is complete and its file is whole."""
        with contextlib.suppress(*_UNREADABLE):
            if run.status == Status.COMPLETE:
                return checksummed.arrays_in(self.paths.of_run(run.run_id, LOGITS).read_bytes()) or {}
        return {}

    def has_scored(self, set_name: str) -> bool:
        return any(
            run.has_score(set_name) or set_name in self.stored_logits(run) for run in self.where(stage=Stage.CONFIRM)
        )

    def weights(self, run: Run) -> Path | None:
        """Returns the file of a complete run's weights, if it was kept and is whole."""
        path = self.paths.of_run(run.run_id, WEIGHTS)
        with contextlib.suppress(*_UNREADABLE), safetensors.safe_open(path, "numpy"):
            return path if run.status == Status.COMPLETE and checksummed.file_is_intact(path) else None
        return None

    def require_whole(self) -> None:
        """Refuses a folder in which a complete run's logits are missing or damaged."""
        for run in self.where(status=Status.COMPLETE):
            path = self.paths.of_run(run.run_id, LOGITS)
            with self.reading(path), safetensors.safe_open(path, "numpy"):
                require(checksummed.file_is_intact(path), "its checksum is wrong")

    @cached_property
    def sets(self) -> dict[str, EvalSet]:
        """The scored sets, with only the rows that count towards a score."""
        return {name: scored.without(self._left_out(name)) for name, scored in self.stored_sets.items()}

    @cached_property
    def stored_sets(self) -> dict[str, EvalSet]:
        """The scored sets, with every row that has logits."""
        sets = {}
        with self.reading(self.paths.sets):
            table = pyarrow.parquet.ParquetFile(self.paths.sets).read()
            for name, split in self.manifest.splits.items():
                if split.classes is None:  # it is trained on, and not scored
                    continue
                columns = table.filter(np.array(table["set"]) == name).to_pydict()
                by = split.by or ()
                breakdowns = dict(zip(by, _transposed(columns["by"]), strict=True))
                pairs = Pairs(split.source, columns["premise"], columns["hypothesis"], columns["label"], breakdowns)
                sets[name] = EvalSet(pairs, split.classes, by, self.spec.data.metrics_of(name))
        return sets

    def _left_out(self, set_name: str) -> tuple[int, ...]:
        split = self.manifest.splits.get(set_name)
        return split.left_out if split and split.left_out else ()


def _read_manifest(folder: Path) -> Manifest:
    model_folders = " or ".join(map(str, model_studies.load(folder).values()))
    require(not model_folders, f"{folder} holds a study for each of several models. Give one of them: {model_folders}.")
    path = Paths(folder).manifest
    require(path.is_file(), f"{folder} is not a study's folder: it has no study.json.")
    stored = read_json(path)
    upgrade.require_readable(stored, folder)
    try:
        return _MANIFEST.validate_python(upgrade.manifest_values(stored))
    except _UNREADABLE as error:
        raise RaydebiasError(f"{path} does not describe a study ({cause_of(error)}).") from error


def sets_as_parquet(sets: dict[str, EvalSet]) -> bytes:
    """Returns the contents of sets.parquet: the scored pairs, in the order of each run's logits."""
    rows = []
    for name, scored in sets.items():
        pairs = scored.pairs
        breakdowns = [pairs.extra[column] for column in scored.by]
        for texts, label, *by in zip(pairs.texts(), pairs.label, *breakdowns, strict=True):
            rows.append((name, *texts, label, by))
    header = ["set", "premise", "hypothesis", "label", "by"]
    return to_parquet(dict(zip(header, _transposed(rows), strict=True)))


def _transposed(rows: Iterable[Iterable[Any]]) -> list[list[Any]]:
    return [list(column) for column in zip(*rows, strict=True)]
