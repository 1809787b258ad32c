"""Describes a prepared study as a manifest, which is what study.json holds and what a run's id is made from."""

import json
import platform
import shutil
import subprocess
import uuid
from collections import Counter
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from raydebias.data import augment
from raydebias.data.augment.kinds import find_transformation
from raydebias.data.named_sets.published import known_as
from raydebias.data.named_sets.sources import GENERATED
from raydebias.data.pairs import Pairs
from raydebias.data.seen_rows import SeenRows
from raydebias.data.spec import parts_of
from raydebias.methods import find_method
from raydebias.models.checkpoints.files import data_sets_on_card
from raydebias.models.checkpoints.text_coverage import coverage_warnings
from raydebias.models.config import SCRATCH
from raydebias.plan.code_parts import record_code
from raydebias.plan.estimate.study_plan import search_runs
from raydebias.record.folder import Record
from raydebias.record.values import Manifest, Split, StartingModel
from raydebias.spec.space import Space
from raydebias.study.model_identity import config_values, hash_of_tokens
from raydebias.study.prepared_study import PreparedStudy, is_repair
from raydebias.train.setting import Setting

_RECORDED_PACKAGES = ("raydebias", "torch", "transformers", "tokenizers", "numpy", "ray", "optuna", "mlflow")


def build_manifest(
    study: PreparedStudy, earlier: Record | None, *, source: str, source_hash: str | None, profile: str, command: str
) -> Manifest:
    """The keyword arguments say how the study was asked for, and are recorded as they are."""
    spec = study.spec
    data = study.data
    task = data.task
    code = record_code(data.settings)
    read_sets = {"the training set": task.train, **study.scored_sets}
    return Manifest(
        id=uuid.uuid4().hex[:8],
        spec=spec,
        source=source,
        source_hash=source_hash,
        search_runs=search_runs(spec, earlier),
        grid_configs=tuple(setting.name for setting in Space(spec).grid),
        labels=task.labels,
        generated=parts_of(spec.data.train, spec.data.sets)[0] in GENERATED,
        splits=_splits(study),
        augmentation=_added_split(study),
        imitated=_imitated_sets(data.settings),
        reads_groups=tuple(sorted({name for setting in data.settings for name in setting.reading_groups()})),
        further=_split(task.further, tokens=hash_of_tokens(study.tokenizer, task.further)) if task.further else None,
        bias_rows_hash=study.bias_rows.digest() if study.converging_bias_models else None,
        edit_check=data.edit_check,
        warnings=(*data.warnings, *coverage_warnings(study.tokenizer, read_sets)),
        model=_starting_model(study, earlier),
        conventions=study.conventions,
        has_original=earlier.manifest.has_original if earlier else is_repair(spec.model, study.start),
        meanings=_parameter_meanings(data.settings),
        method_versions=code.versions,
        code=code.tags,
        source_hashes=code.source_hashes,
        versions=_software_versions(),
        profile=profile,
        precision=study.precision,
        hardware=study.hardware,
        command=command,
    )


def _splits(study: PreparedStudy) -> dict[str, Split]:
    """Describes the training set, the sets that are mixed in and the scored sets, by name."""
    task = study.data.task
    train_name = study.spec.data.train
    splits = {
        train_name: _split(
            task.train,
            task.full_rows.get(train_name),
            drawn_from=task.drawn_from[train_name],
            tokens=hash_of_tokens(study.tokenizer, task.train),
        )
    }
    for name, pairs in task.mixed.items():
        splits[name] = _split(pairs)  # Only its rows among the added pairs are tokenised.
    for name, scored in task.sets.items():
        leak = study.data.leaks[name]
        splits[name] = _split(
            scored.pairs,
            task.full_rows.get(name),
            drawn_from=task.drawn_from.get(name),
            classes=scored.classes,
            by=scored.by,
            in_training=len(leak.in_training),
            near_added=len(leak.near_added) or None,
            left_out=leak.left_out or None,
            tokens=hash_of_tokens(study.tokenizer, scored.pairs),
        )
    return splits


def _added_split(study: PreparedStudy) -> Split | None:
    added = study.data.added
    if not added:
        return None
    return _split(added, kinds=dict(Counter(added.extra["kind"])), tokens=hash_of_tokens(study.tokenizer, added))


def _split(pairs: Pairs, full_rows: int | None = None, **optional_fields: Any) -> Split:
    return Split(
        source=pairs.source,
        rows=len(pairs),
        full_rows=full_rows,
        subset=full_rows is not None and len(pairs) < full_rows,
        unlabelled=pairs.unlabelled,
        labels=pairs.label_counts(),
        hash=pairs.digest(),
        groups=pairs.group_sizes() or None,
        **optional_fields,
    )


def _imitated_sets(settings: list[Setting]) -> tuple[str, ...]:
    """The data sets that the settings' transformations say they imitate."""
    additions = [addition for setting in settings for addition in setting.added]
    transformations = map(find_transformation, augment.kinds_in(additions, "augment"))
    return tuple(sorted({name for transformation in transformations for name in transformation.imitates}))


def _parameter_meanings(settings: list[Setting]) -> dict[str, str]:
    return {
        f"{method}.{name}": parameter.meaning
        for method in dict.fromkeys(setting.method for setting in settings)
        for name, parameter in find_method(method).parameters.items()
        if parameter.meaning
    }


def _starting_model(study: PreparedStudy, earlier: Record | None) -> StartingModel:
    model = study.spec.model
    start = study.start
    has_card = model.name != SCRATCH and not model.vectors
    on_card = data_sets_on_card(model.name, start.commit) if has_card else []
    recorded = earlier.manifest.model.trained_on if earlier else ()
    trained_on = [known for name in (*recorded, *on_card, *model.trained_on) for known in known_as(name)]
    return StartingModel(
        commit=start.commit,
        hash=start.digest(),
        template=start.template,
        outputs=start.outputs,
        trained_on=tuple(dict.fromkeys(trained_on)),
        config=config_values(start.config),
        lists_its_rows=SeenRows.of(model.name).is_complete,
    )


def _software_versions() -> dict[str, str | None]:
    packages = {name: version(name) for name in _RECORDED_PACKAGES}
    return {"python": platform.python_version(), **packages, "commit": _commit()}


def _commit() -> str | None:
    """The commit of the checkout that this code runs from, or that pip installed it from."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    origin = json.loads(distribution("raydebias").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")
