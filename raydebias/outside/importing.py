"""Adds predictions that were made elsewhere to a folder, and takes them out again. No run is touched.

Both hold the folder's lock until the report is rebuilt, and can be killed at any point and repeated.
"""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from raydebias.analysis.naming import ROLE_WORDS
from raydebias.analysis.results import same_pairs
from raydebias.data.catalogue import Catalogue, is_file, require_columns
from raydebias.data.groups import GROUP
from raydebias.data.pairs import Pairs, read_pairs
from raydebias.data.spec import parts_of
from raydebias.data.task import EvalSet, eval_set, named_eval_set
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.outside.predictions import PredictionFile, PredictionOptions, labels_for
from raydebias.outside.result_folder import rebuild_report, require_name, study_in
from raydebias.plurals import counted
from raydebias.record import display_names, imported
from raydebias.record.folder import Record
from raydebias.record.imported import Imported
from raydebias.record.lock import writing_to
from raydebias.record.paths import Paths

MAX_FILES = 100


def add(
    folder: Path, name: str, on: str, paths: Sequence[Path], data_dir: Path | None, options: PredictionOptions
) -> list[str]:
    """Imports a model's predictions on the set `on`, from one file for each seed, and returns notes for the user.

    Nothing is written unless every file fits.
    """
    require_name(name)
    require(0 < len(paths) <= MAX_FILES, f"Give from 1 to {MAX_FILES} files, one a seed.")
    require(len({path.resolve() for path in paths}) == len(paths), "A file is given twice, but is one seed.")
    new, files, notes = _read(name, on, paths, study_in(folder), data_dir, options)
    _checked(folder, new, files)  # a refusal comes before the lock, whose file would be a change to the folder
    with writing_to(folder):
        new, on_study_sets = _checked(folder, new, files)
        for part in (new, *on_study_sets):
            imported.save(folder, part)
        rebuild_report(folder)
    if on_study_sets:
        notes.append(f"They also cover the study's {', '.join(part.set_name for part in on_study_sets)}.")
    return notes


def remove(folder: Path, name: str) -> None:
    _require_imported(folder, name)
    with writing_to(folder):
        _require_imported(folder, name)
        imported.remove(folder, name)
        is_trained_too = Paths(folder).manifest.exists() and Record.open(folder).where(config=name)
        stale_keys = {display_names.of_import(name)}
        if not is_trained_too:
            stale_keys.add(name)
        names = display_names.load(folder)
        if stale_keys & set(names):
            display_names.save(folder, {key: shown for key, shown in names.items() if key not in stale_keys})
        rebuild_report(folder)


def _require_imported(folder: Path, name: str) -> None:
    present = dict.fromkeys(earlier.name for earlier in imported.load(folder))
    if name not in present and not imported.was_removed(folder, name):
        raise unknown("imported configuration", name, present)


def _read(
    name: str, on: str, paths: Sequence[Path], record: Record | None, data_dir: Path | None, options: PredictionOptions
) -> tuple[Imported, list[PredictionFile], list[str]]:
    """The import, the files that it was read from, and notes for the user."""
    if record and not (options.layout.text or options.layout.premise):
        options = replace(options, layout=replace(options.layout, text=record.spec.data.layout.text))
    is_on_file = is_file(on) and not (record and on in record.spec.data.sets)
    if is_on_file:
        pairs = whole = read_pairs(Path(on), options.layout, options.id_column)
    else:
        pairs, whole = _named_set(on, record, data_dir, options)
    files = [PredictionFile.read(path, pairs, options) for path in paths]
    labels = record.manifest.labels if record else labels_for(pairs, files)
    if is_on_file:
        set_name = f"file/{Path(on).stem}"
        scored = eval_set(pairs, labels, {}, options.layout.by, options.layout.label_names.values())
    else:
        set_name = on
        scored = _with_breakdowns(on, pairs, labels, record, options)
    seeds = [file.on(scored, whole, labels) for file in files]
    answers = np.stack([seed.answers for seed in seeds])
    seed_logits = [seed.logits for seed in seeds if seed.logits is not None]
    logits = np.stack(seed_logits) if len(seed_logits) == len(seeds) else None
    notes = [*pairs.notes(set_name), *dict.fromkeys(note for seed in seeds for note in seed.notes)]
    if seed_logits and logits is None:
        notes.append("Only some of the files have probabilities, so there is no AUC.")
    file_names = tuple(path.name for path in paths)
    return Imported(name, set_name, scored, tuple(labels), file_names, answers, logits, time.time()), files, notes


def _named_set(
    name: str, record: Record | None, data_dir: Path | None, options: PredictionOptions
) -> tuple[Pairs, Pairs]:
    """The set, and the stored set that it is cut from.

    A study's own copy has no ids, so it is used only where the source is gone or now has other rows.
    """
    own_sets = record.spec.data.sets if record else {}
    study_copy = record.stored_sets.get(name) if record else None
    catalogue = Catalogue(data_dir, own_sets, options.layout, options.id_column)
    try:
        pairs = catalogue.pairs(name)
        whole = catalogue.stored(parts_of(name, own_sets)[0])
    except RaydebiasError:
        if not study_copy:
            raise
        return study_copy.pairs, study_copy.pairs
    if study_copy and not same_pairs(study_copy.pairs, pairs):
        return study_copy.pairs, study_copy.pairs
    return pairs, whole


def _with_breakdowns(
    name: str, pairs: Pairs, labels: Sequence[str], record: Record | None, options: PredictionOptions
) -> EvalSet:
    """A named set, with its own breakdowns and those that were asked for."""
    layout = options.layout
    study_copy = record.stored_sets.get(name) if record else None
    if study_copy:
        require(
            set(layout.by) <= set(study_copy.by) and (GROUP in study_copy.by or not layout.group_by),
            f"The study decides how {name} is broken down. Leave out --by and --group-by.",
        )
    else:
        require_columns(layout, [pairs])
    scored = named_eval_set(name, pairs, labels, record.spec.data.sets if record else {})
    columns = dict.fromkeys((*scored.by, *layout.by))
    return replace(scored, by=tuple(column for column in columns if column in pairs.extra))


def _checked(folder: Path, new: Imported, files: Sequence[PredictionFile]) -> tuple[Imported, list[Imported]]:
    """The import to save, and the same predictions on each of the study's sets that they cover."""
    record = study_in(folder)
    earlier = imported.load(folder)
    sets_imported = {other.set_name for other in earlier if other.name == new.name}
    if not sets_imported:
        _require_free_name(folder, new.name, record)
    new = _joined_to(earlier, new)
    _require_distinct_seeds(new, files, earlier)
    study_sets = record.stored_sets if record else {}
    on_study_sets = (
        _on_subset(new, name, scored)
        for name, scored in study_sets.items()
        if name != new.set_name and name not in sets_imported
    )
    return new, list(filter(None, on_study_sets))


def _require_free_name(folder: Path, name: str, record: Record | None) -> None:
    shown_names = {key: shown for key, shown in display_names.load(folder).items() if key != name}
    if record:
        trained = {run.config for run in record.where()} | set(record.manifest.grid_configs)
        require(
            name not in {*ROLE_WORDS, *trained, *shown_names.values()},
            f"The study has a configuration named {name!r}. Choose another --name.",
        )
    shown_names.pop(display_names.of_import(name), None)
    require(name not in shown_names.values(), f"{name!r} already names something else. Choose another --name.")


def _joined_to(earlier: Sequence[Imported], new: Imported) -> Imported:
    """Refuses an import that does not fit with the earlier ones. A repeat of one of them keeps that one's time."""
    for other in earlier:
        require(
            other.name != new.name or len(other.files) == len(new.files),
            f"{new.name} has {counted(len(other.files), 'file')} on {other.set_name}. Give as many for each set, "
            "in one order, or --remove it first.",
        )
        require(
            other.set_name != new.set_name or same_pairs(other.scored.pairs, new.scored.pairs),
            f"{new.set_name} has other rows than when {other.name} was imported. If it is another set, give its file "
            "another name.",
        )
        if (other.name, other.set_name) == (new.name, new.set_name):
            require(
                imported.same_predictions(other, new),
                f"{new.name} has other predictions on {new.set_name} already. --remove it first.",
            )
            new = replace(new, added=other.added)
    return new


def _require_distinct_seeds(new: Imported, files: Sequence[PredictionFile], earlier: Sequence[Imported]) -> None:
    """Refuses two files that look like one run, since counting it twice would make the intervals too narrow."""
    same_model = [new, *(other for other in earlier if other.name == new.name)]
    arrays = [array for part in same_model for array in (part.answers, part.logits) if array is not None]
    for first, second in itertools.combinations(range(len(files)), 2):
        require(
            files[first].seed != files[second].seed or any((array[first] != array[second]).any() for array in arrays),
            f"{files[first].path} and {files[second].path} hold the same predictions, so they look like one run. Give "
            "one of them. If they are different runs, add to each a column named seed, with its own seed.",
        )


def _on_subset(new: Imported, set_name: str, subset: EvalSet) -> Imported | None:
    """The same predictions on another set, or None unless theirs has each of its rows, and each copy of a row."""
    unused_rows: dict[tuple[tuple[str, str], str], list[int]] = {}
    for row, content in enumerate(zip(new.scored.pairs.texts(), new.scored.pairs.label, strict=True)):
        unused_rows.setdefault(content, []).append(row)
    rows = []
    for content in zip(subset.pairs.texts(), subset.pairs.label, strict=True):
        if not unused_rows.get(content):
            return None
        rows.append(unused_rows[content].pop(0))
    logits = None if new.logits is None else new.logits[:, rows]
    return replace(new, set_name=set_name, scored=subset, answers=new.answers[:, rows], logits=logits)
