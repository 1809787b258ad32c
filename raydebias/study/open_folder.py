"""Loads what a study trains on, checks it against the folder's runs, and writes the manifest."""

import functools
import json
import platform
import shutil
import subprocess
import uuid
from collections import Counter
from dataclasses import dataclass, replace
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from raydebias.audit.reliance import Probe
from raydebias.data import augment
from raydebias.data.augment.kinds import find_transformation
from raydebias.data.named_sets.published import known_as
from raydebias.data.named_sets.sources import GENERATED
from raydebias.data.pairs import Pairs
from raydebias.data.seen_rows import SeenRows
from raydebias.data.spec import parts_of as parts_of_set
from raydebias.execution import worker_checks
from raydebias.execution.this_machine import Machine
from raydebias.io.files import write_if_changed
from raydebias.io.ownership import write_report_file
from raydebias.io.storage import Store
from raydebias.methods import find_method
from raydebias.models.checkpoints.files import data_sets_on_card
from raydebias.models.checkpoints.text_coverage import coverage_warnings
from raydebias.models.config import SCRATCH, ModelConfig
from raydebias.models.initial_weights import InitialWeights
from raydebias.plan.code_parts import parts_of, record_code
from raydebias.plan.estimate.study_plan import search_runs
from raydebias.plan.growth import changed_parts, grown_manifest
from raydebias.record.backup import Backup
from raydebias.record.folder import Record, sets_as_parquet
from raydebias.record.ledger import Ledger, remove_leftovers
from raydebias.record.upgrade import require_same_words
from raydebias.record.values import PROBE, Conventions, Manifest, Split, StartingModel, Status
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.study.model_identity import as_recorded, config_values, hash_of_tokens
from raydebias.study.request import Request
from raydebias.study.run_metrics import Measure
from raydebias.study.study_data import StudyData
from raydebias.train.inputs import converging_bias_models
from raydebias.train.model_preparation import Hardware, get_ready

_PACKAGES = ("raydebias", "torch", "transformers", "tokenizers", "numpy", "ray", "optuna", "mlflow")


@dataclass(frozen=True)
class OpenStudy:
    ledger: Ledger
    data: StudyData
    start: InitialWeights
    tokenizer: Any
    sets: dict[str, Pairs]  # all that a run can score


def open_study(
    request: Request,
    folder: Path,
    profile: str,
    spec: StudySpec,
    data: StudyData,
    machine: Machine,
    earlier: Record | None,
) -> OpenStudy:
    task, settings, generated = data.task, data.settings, data.added
    added = [part for setting in settings for part in setting.added]
    hardware = machine.hardware(spec.resources)
    code = record_code(settings)
    best = hardware.pop("precision")
    precision = best if spec.train.precision == "auto" else spec.train.precision
    precision = earlier.manifest.precision if earlier else precision
    try_there = functools.partial(machine.ask, spec.resources, worker_checks.try_on_device, spec.resources)
    workers = Hardware(machine.ask(spec.resources, worker_checks.memory, spec.resources), precision, try_there)
    model = earlier.manifest.resumed(spec.model) if earlier else spec.model
    ready = get_ready(
        model, spec.train, task.labels, task.train, [own.pairs for own in task.sets.values()], workers, settings
    )
    start, tokenizer = ready.start, ready.tokenizer
    spec = replace(spec, model=replace(spec.model, max_length=ready.model.max_length), train=ready.recipe)
    conventions = earlier.manifest.conventions if earlier else Conventions()
    if conventions.scores_as_it_trains:
        tokenizer.model_max_length, tokenizer.split_special_tokens = start.max_length, True

    sets = {name: scored.pairs for name, scored in task.sets.items()}
    warnings = [*data.warnings, *coverage_warnings(tokenizer, {"the training set": task.train, **sets})]
    train, kinds = spec.data.train, augment.kinds_in(added, "augment")
    tokens_of = functools.partial(hash_of_tokens, tokenizer)
    splits = {
        train: _split(
            task.train, task.full_rows.get(train), drawn_from=task.drawn_from[train], tokens=tokens_of(task.train)
        )
    }
    splits |= {name: _split(pairs, None) for name, pairs in task.mixed.items()}  # their used rows are the added pairs
    for name, scored in task.sets.items():
        leak = data.leaks[name]
        about = {"classes": scored.classes, "by": scored.by, "in_training": len(leak.in_training)}
        about |= {"near_added": len(leak.near_added) or None, "left_out": leak.left_out or None}
        about |= {"tokens": tokens_of(scored.pairs)}
        splits[name] = _split(scored.pairs, task.full_rows.get(name), drawn_from=task.drawn_from.get(name), **about)
    augmentation = None
    if generated:
        augmentation = _split(
            generated, None, kinds=dict(Counter(generated.extra["kind"])), tokens=tokens_of(generated)
        )
    frozen = converging_bias_models(task.rows_for_bias(spec.train.bias_rows), settings, spec.train)
    manifest = Manifest(
        id=uuid.uuid4().hex[:8],
        spec=spec,
        source=request.study,
        source_hash=request.source_hash(profile, earlier),
        search_runs=search_runs(spec, earlier),
        grid_configs=tuple(setting.name for setting in Space(spec).grid),
        labels=task.labels,
        generated=parts_of_set(spec.data.train, spec.data.sets)[0] in GENERATED,
        splits=splits,
        augmentation=augmentation,
        imitated=tuple(sorted({name for kind in kinds for name in find_transformation(kind).imitates})),
        reads_groups=tuple(sorted({name for setting in settings for name in setting.reading_groups()})),
        further=_split(task.further, None, tokens=tokens_of(task.further)) if task.further else None,
        bias_rows_hash=frozen[0].digest() if frozen else None,
        edit_check=data.edit_check,
        warnings=tuple(warnings),
        model=StartingModel(
            start.commit,
            start.digest(),
            start.template,
            start.outputs,
            _trained_on(model, start, earlier),
            config_values(start.config),
            SeenRows.of(model.name).is_complete,
        ),
        conventions=conventions,
        has_original=earlier.manifest.has_original
        if earlier
        else bool(start.outputs and not (model.layers or model.template)),
        meanings={
            f"{method}.{name}": parameter.meaning
            for method in dict.fromkeys(setting.method for setting in settings)
            for name, parameter in find_method(method).parameters.items()
            if parameter.meaning
        },
        method_versions=code.versions,
        code=code.tags,
        source_hashes=code.source_hashes,
        versions={"python": platform.python_version(), **{k: version(k) for k in _PACKAGES}, "commit": _commit()},
        profile=profile,
        precision=precision,
        hardware=hardware,
        command=request.command(profile, spec, earlier),
    )
    if earlier:
        bias_rows = frozen[0] if frozen else None
        featurised = [task.train, task.further, generated, bias_rows, sets[spec.data.validation]]
        require_same_words(folder, earlier.manifest, earlier.where(), filter(None, featurised))
        earlier.manifest = as_recorded(earlier, start.config, tokenizer, sets | {train: task.train})
    record = Record(
        folder, grown_manifest(earlier, manifest, generated, task.further, tokens_of) if earlier else manifest
    )
    # Studies can share one bucket, so each has its own corner.
    backup = Backup.of(folder, Store.at(request.storage), record.manifest.id) if request.storage else None
    store = backup.storage / backup.corner if backup else Store.at(str(folder))
    probe = Probe(task.train, task.labels) if spec.probe else None
    ledger = Ledger(record, store, Measure(spec.data, data, task.sets, probe), backup)
    remove_leftovers(record)
    if earlier:
        record.runs = earlier.runs
        _forget_outdated(ledger, set(changed_parts(earlier.manifest, manifest)), set(code.versions))
        ledger.retrain_damaged()
        if any(name not in splits or splits[name].hash != old.hash for name, old in earlier.manifest.splits.items()):
            ledger.drop_unrecorded_logits()
    record.save_manifest()
    write_if_changed(record.paths.sets, sets_as_parquet(task.sets))
    if generated:
        write_if_changed(record.paths.generated, augment.as_parquet(generated))
    record.paths.scratch.mkdir()
    for name, content in start.description().items():
        write_report_file(record.paths.model / name, content)
    ledger.refresh_scores()
    sets |= {PROBE: probe.pairs} if probe else {}
    return OpenStudy(ledger, data, start, tokenizer, sets)


def _trained_on(model: ModelConfig, start: InitialWeights, earlier: Record | None) -> tuple[str, ...]:
    listed = [] if model.name == SCRATCH or model.vectors else data_sets_on_card(model.name, start.commit)
    recorded = earlier.manifest.model.trained_on if earlier else ()
    return tuple(dict.fromkeys(name for given in (*recorded, *listed, *model.trained_on) for name in known_as(given)))


def _forget_outdated(ledger: Ledger, changed: set[str], current: set[str]) -> None:
    """A run without a result goes, with its checkpoints, once its code has changed or its method has left the study."""
    for run in ledger.record.where():
        if run.status != Status.COMPLETE:
            parts = set(parts_of(run.setting))
            if parts & changed or parts - current:
                ledger.forget(run)
    if changed:
        ledger.clear_cache()


def _split(pairs: Pairs, full_rows: int | None, **more: Any) -> Split:
    subset = full_rows is not None and len(pairs) < full_rows
    counts, more = pairs.label_counts(), more | {"groups": pairs.group_sizes() or None}
    return Split(pairs.source, len(pairs), full_rows, subset, pairs.unlabelled, counts, pairs.digest(), **more)


def _commit() -> str | None:
    """Of the checkout that this code runs from, or that pip installed it from."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists() and shutil.which("git"):
        words = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(words, capture_output=True, text=True).stdout.strip() or None
    origin = json.loads(distribution("raydebias").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")
