"""Makes a study's folder ready for runs: checks the study against those that it holds, and writes study.json."""

import functools

from raydebias.data import augment
from raydebias.io.files import write_if_changed
from raydebias.io.ownership import write_report_file
from raydebias.io.storage import Store
from raydebias.plan.code_parts import parts_of
from raydebias.plan.growth import changed_parts, grown_manifest
from raydebias.record.backup import Backup
from raydebias.record.folder import Record, sets_as_parquet
from raydebias.record.ledger import Ledger, remove_leftovers
from raydebias.record.upgrade import require_same_words
from raydebias.record.values import Manifest, Status
from raydebias.study.manifest import build_manifest
from raydebias.study.model_identity import comparable_manifest, hash_of_tokens
from raydebias.study.prepared_study import PreparedStudy
from raydebias.study.request import Request
from raydebias.study.run_metrics import RunMetrics


def open_folder(request: Request, profile: str, study: PreparedStudy, earlier: Record | None) -> Ledger:
    """Returns the ledger through which runs are recorded. The caller holds the folder's lock."""
    folder = request.folder
    manifest = build_manifest(
        study,
        earlier,
        source=request.study,
        source_hash=request.source_hash(profile, earlier),
        profile=profile,
        command=request.command(profile, study.spec, earlier),
    )
    record = Record(folder, _grown_from(earlier, study, manifest) if earlier else manifest)

    # Studies can share one bucket, so each has its own corner of it.
    backup = Backup.of(folder, Store.at(request.storage), record.manifest.id) if request.storage else None
    store = backup.storage / backup.corner if backup else Store.at(str(folder))
    metrics = RunMetrics(study.spec.data, study.data, study.data.task.sets, study.probe)
    ledger = Ledger(record, store, metrics, backup)

    remove_leftovers(record)
    if earlier:
        record.runs = earlier.runs
        _discard_outdated_work(ledger, earlier.manifest, manifest)
    _write_description(record, study)
    ledger.refresh_scores()
    return ledger


def _grown_from(earlier: Record, study: PreparedStudy, manifest: Manifest) -> Manifest:
    """Joins today's manifest to the recorded one, and refuses any change that would make their runs incomparable."""
    task = study.data.task
    data_spec = study.spec.data
    bias_rows = study.bias_rows if study.converging_bias_models else None
    featurised = [task.train, task.further, study.data.added, bias_rows, study.scored_sets[data_spec.validation]]
    require_same_words(earlier.folder, earlier.manifest, earlier.where(), filter(None, featurised))

    tokenised_sets = study.scored_sets | {data_spec.train: task.train}
    earlier.manifest = comparable_manifest(earlier, study.start.config, study.tokenizer, tokenised_sets)
    hash_of = functools.partial(hash_of_tokens, study.tokenizer)
    return grown_manifest(earlier, manifest, study.data.added, task.further, hash_of)


def _discard_outdated_work(ledger: Ledger, recorded: Manifest, current: Manifest) -> None:
    """Drops unfinished work whose code or sets have changed, and marks runs with damaged weights to train again."""
    changed_code = set(changed_parts(recorded, current))
    for run in ledger.record.where():
        if run.status == Status.COMPLETE:
            continue
        code_of_run = set(parts_of(run.setting))
        has_left_the_study = not code_of_run <= set(current.method_versions)
        if code_of_run & changed_code or has_left_the_study:
            ledger.forget(run)
    if changed_code:
        ledger.clear_cache()
    ledger.retrain_damaged()

    current_hashes = {name: split.hash for name, split in current.splits.items()}
    if any(current_hashes.get(name) != split.hash for name, split in recorded.splits.items()):
        ledger.drop_unrecorded_logits()


def _write_description(record: Record, study: PreparedStudy) -> None:
    """Writes the manifest, the scored and the added rows, and the model's configuration and tokenizer."""
    record.save_manifest()
    write_if_changed(record.paths.sets, sets_as_parquet(study.data.task.sets))
    if study.data.added:
        write_if_changed(record.paths.generated, augment.as_parquet(study.data.added))
    record.paths.scratch.mkdir()
    for name, content in study.start.description().items():
        write_report_file(record.paths.model / name, content)
