"""`raydebias train`: a study with one run and no axes, whose model is written as a Hugging Face folder.

Its rows, stored layers and steps are those of any study. Its record lives in a temporary folder.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from raydebias.data import augment
from raydebias.data.catalogue import Catalogue
from raydebias.data.leaks import Leak
from raydebias.data.pairs import Pairs
from raydebias.data.read.layout import Layout
from raydebias.data.seen_rows import SeenRows
from raydebias.data.spec import DataSpec, require_for_training, with_panel
from raydebias.data.task import EvalSet
from raydebias.errors import RaydebiasError, require
from raydebias.execution.this_machine import Machine
from raydebias.io.ownership import new_folder
from raydebias.io.storage import Store
from raydebias.methods import find_method
from raydebias.models.checked_export import ExpectedLogits, rows_to_check, save_checked
from raydebias.models.config import ModelConfig
from raydebias.plan.jobs import search_jobs
from raydebias.record.folder import Record
from raydebias.record.ledger import Ledger
from raydebias.record.paths import WEIGHTS
from raydebias.record.values import Origin, Run, Status
from raydebias.spec.fields import ConfirmSpec, Resources, SearchSpec, StudySpec
from raydebias.spec.space import Space
from raydebias.study.job_runner import JobRunner
from raydebias.study.manifest import build_manifest
from raydebias.study.prepared_study import PreparedStudy, prepare_study
from raydebias.study.run_metrics import RunMetrics
from raydebias.study.study_data import StudyData, load_rows
from raydebias.train import bias_quality
from raydebias.train.fit import OnProgress
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting

_USUALLY_HELD_OUT = ("snli/test", "hans/evaluation", "panel")
_CHECKED_ROWS = ""  # The few training rows on which the saved model is checked are scored under a name that no set has.
_NEVER_SECONDS = 1e9  # The command cannot be resumed, so it writes no checkpoints.


@dataclass(frozen=True, kw_only=True)
class SingleRun:
    """What `train` was asked for. A set is given by its name or its file."""

    train: str
    train_rows: int | None
    validation: str | None
    held_out: Sequence[str]  # No added pair has a sentence of these sets.
    layout: Layout
    data_dir: Path | None
    model: ModelConfig
    recipe: TrainConfig
    setting: Setting
    seed: int


@dataclass(frozen=True)
class Validation:
    """The model's logits on the validation rows that count."""

    scored: EvalSet
    logits: np.ndarray
    rows_left_out: int  # The model was trained on these.
    is_training_score: bool  # It was trained on every row, so none is left out.


@dataclass(frozen=True)
class SingleRunResult:
    spec: StudySpec  # It has the rate and the maximum length that were used.
    train: Pairs
    labels: tuple[str, ...]
    sets_as_read: dict[str, Pairs]
    bias_accuracy: float | None
    validation: Validation | None
    warnings: list[str]


@dataclass(frozen=True)
class _DataWithoutAxes(DataSpec):
    """One run has no frontier and chooses nothing, so it may be scored on any set, or on none."""

    in_domain: Any = None
    out_of_domain: Any = None
    scored: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_for_training(self.train, self.sets)

    @property
    def selection(self) -> tuple[str, ...]:
        return self.scored

    @property
    def tests(self) -> tuple[str, ...]:
        return ()

    @property
    def objectives(self) -> Any:
        return ()

    @property
    def test_objectives(self) -> Any:
        return ()


def train_model(
    request: SingleRun, out: Path, warn: Callable[[list[str]], object], show_progress: OnProgress
) -> SingleRunResult:
    """Trains in this process, and writes the model to the new folder `out`. `warn` is called before the training."""
    method = request.setting.method
    require(not find_method(method).finish, f"{method} ends with a step outside the network; run it in a study.")

    catalogue = Catalogue(request.data_dir, options=request.layout)
    set_names = [request.train, request.validation] if request.validation else [request.train]
    warnings = catalogue.add_files(set_names)
    warnings += _add_new_files(catalogue, augment.kinds_in(request.setting.added, "mix"))
    spec = _study_spec(request, catalogue)
    held_out = _held_out_sets(request.held_out, catalogue) if request.setting.added else []
    data = load_rows(spec, request.data_dir, None, catalogue, held_out)
    is_training_score = _has_trained_on_all(request.validation, data)
    if request.validation:
        data = _with_validation_as_asked(data, request.validation, request.layout, is_training_score)

    with new_folder(out) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
        machine = Machine()
        study = prepare_study(spec, data, machine, earlier=None)
        manifest = build_manifest(study, None, source="train", source_hash=None, profile="", command="")
        warnings = [*manifest.warnings, *warnings]
        warn(warnings)

        record = Record(Path(scratch), manifest)
        metrics = RunMetrics(spec.data, data, data.task.sets)
        ledger = Ledger(record, Store.at(scratch), metrics, backup=None)
        checked_rows = data.task.train.take(rows_to_check(data.task.train))
        run = _run(request, study, ledger, machine, checked_rows, show_progress)
        _write_model(study, record, run, checked_rows, folder)

        validation = None
        if request.validation:
            scored = metrics.counted[request.validation]
            rows_left_out = len(data.leaks[request.validation].left_out)
            validation = Validation(scored, record.logits(run, request.validation), rows_left_out, is_training_score)

    sets_as_read = {request.train: data.task.whole_train} | study.scored_sets
    bias_accuracy = run.metrics.get(bias_quality.ACCURACY)
    return SingleRunResult(
        study.spec, data.task.train, data.task.labels, sets_as_read, bias_accuracy, validation, warnings
    )


def _add_new_files(catalogue: Catalogue, names: Sequence[str]) -> list[str]:
    return catalogue.add_files([name for name in names if name not in catalogue.own_sets])


def _study_spec(request: SingleRun, catalogue: Catalogue) -> StudySpec:
    """A checked spec whose grid holds the one setting, and whose one worker has all of this process's threads."""
    scored = (request.validation,) if request.validation else ()
    spec = StudySpec(
        name="train",
        data=_DataWithoutAxes(
            request.train, train_rows=request.train_rows, sets=dict(catalogue.own_sets), scored=scored
        ),
        model=request.model,
        train=request.recipe,
        search=SearchSpec(seed=request.seed),
        grid=(request.setting.as_given(),),
        confirm=ConfirmSpec(seeds=0, controls=False),
        resources=Resources(
            workers=1,
            cpus=torch.get_num_threads(),
            gpus=1 if torch.cuda.is_available() else 0,
            checkpoint_seconds=_NEVER_SECONDS,
        ),
    )
    Space(spec).check()
    return spec


def _held_out_sets(names: Sequence[str], catalogue: Catalogue) -> list[Pairs]:
    sets = []
    for name in with_panel(name for name in names or _USUALLY_HELD_OUT if name != "none"):
        try:
            _add_new_files(catalogue, [name])
            sets.append(catalogue.pairs(name))
        except RaydebiasError as error:
            raise RaydebiasError(
                f"The added pairs must be checked against {name}, which cannot be read. {error} To check them against "
                "other sets, name each with --held-out. If there are no others, pass --held-out none."
            ) from error
    return sets


def _has_trained_on_all(name: str | None, data: StudyData) -> bool:
    return name is not None and len(data.leaks[name].left_out) == len(data.task.sets[name].pairs)


def _with_validation_as_asked(data: StudyData, name: str, layout: Layout, keeps_every_row: bool) -> StudyData:
    """Breaks the validation scores down by the columns of --by, and may let rows count that were trained on."""
    scored = data.task.sets[name]
    columns = [column for column in dict.fromkeys((*layout.by, *scored.by)) if column in scored.pairs.extra]
    data = replace(data, task=replace(data.task, sets={name: replace(scored, by=tuple(columns))}))
    if keeps_every_row:
        return replace(data, leaks={name: Leak(frozenset(), frozenset(), frozenset(), by_design=False)})
    return data


def _run(
    request: SingleRun,
    study: PreparedStudy,
    ledger: Ledger,
    machine: Machine,
    checked_rows: Pairs,
    show_progress: OnProgress,
) -> Run:
    """Runs the setting as a trial that keeps its weights, and raises the cause if it fails."""
    setting = request.setting
    validation = study.data.task.train.take([])
    # Rows that the training reads go through the frozen layers a second time, so it gets these only if it needs them.
    if request.validation and (setting.bias_models or find_method(setting.method).restrained):
        validation = study.scored_sets[request.validation]
    runner = JobRunner(study, ledger, machine, validation)
    runner.check_storage()

    sets = study.scored_sets | {_CHECKED_ROWS: checked_rows}
    (trial,) = search_jobs(ledger.record, [(setting, Origin.GRID)])
    job = replace(trial, sets=tuple(sets), keeps_weights=True, is_shared=False)
    runner.run(iter([job]), sets, {}, show_progress=show_progress)

    run = ledger.record.runs[job.id]
    if run.status != Status.COMPLETE:
        fault = runner.prerequisites.failed[job.step]
        if fault.out_of_memory:  # A study's advice names fields that this command lacks.
            raise MemoryError
        raise RaydebiasError(fault.cause)
    return run


def _write_model(study: PreparedStudy, record: Record, run: Run, checked_rows: Pairs, folder: Path) -> None:
    """Writes the run's model, with a note of the rows that it has now been trained on."""
    weights = safetensors.numpy.load_file(record.paths.of_run(run.run_id, WEIGHTS))
    precision = "fp32" if study.spec.train.score_in_fp32 else study.precision
    save_checked(
        study.start, weights, folder, ExpectedLogits(checked_rows, record.logits(run, _CHECKED_ROWS), precision)
    )

    task = study.data.task
    trained_on = filter(None, [task.train, task.further, study.data.added])
    SeenRows.of(study.spec.model.name).after(trained_on, has_new_head=not study.start.outputs).save(folder)
