"""Adds outside predictions to a folder, takes them out again, and sets display names. No run is touched.

Each holds the folder's lock until the report is rebuilt, and can be killed at any point and repeated.
"""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from raydebias.analysis.findings import findings_of
from raydebias.analysis.loading import results_of
from raydebias.analysis.naming import ROLE_WORDS, method_key
from raydebias.analysis.results import Results, same_pairs
from raydebias.data.catalogue import Catalogue, is_file, require_columns
from raydebias.data.groups import GROUP
from raydebias.data.pairs import Pairs, read_pairs
from raydebias.data.spec import parts_of
from raydebias.data.task import EvalSet, eval_set, named_eval_set
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.io.files import digest, write_atomically
from raydebias.io.ownership import others_in
from raydebias.io.storage import Store
from raydebias.outside.predictions import PredictionFile, PredictionOptions, labels_for
from raydebias.record import display_names, imported, members
from raydebias.record.backup import Backup
from raydebias.record.folder import Record
from raydebias.record.imported import Imported
from raydebias.record.lock import reporting, writing_to
from raydebias.record.paths import Paths
from raydebias.record.report_files import replace_report
from raydebias.study import report_writing
from raydebias.train.setting import BASELINE, ORIGINAL

MAX_FILES, MAX_NAME = 100, 200
_LAST_RENAMING = ".renamed"  # lets a command be repeated after the display name that it gave as NAME has gone


def _require_name(name: str) -> None:
    fits = name == name.strip() and 0 < len(name) <= MAX_NAME and name.isprintable()
    require(fits, f"A name is one line of 1 to {MAX_NAME} characters, with no space at its ends, not {name!r:.80}.")


def _study_in(folder: Path) -> Record | None:
    """Refuses a folder of somebody else's files."""
    if Paths(folder).manifest.exists() or members.load(folder):
        return Record.open(folder)
    require(
        imported.has_any(folder) or not others_in(folder),
        f"{folder} holds other files, and no study or import. Choose a new folder.",
    )
    return None


def _require_untrained_name(name: str, record: Record) -> None:
    trained = {run.config for run in record.where()} | set(record.manifest.grid_configs)
    shown = {value for key, value in display_names.load(record.folder).items() if key != name}
    require(
        name not in {*ROLE_WORDS, *trained, *shown},
        f"The study has a configuration named {name!r}. Choose another --name.",
    )


def _set_named(
    name: str, record: Record | None, data_dir: Path | None, options: PredictionOptions
) -> tuple[Pairs, Pairs]:
    """The set, and the stored one that it is cut from. A study's own copy has no ids, so it comes second."""
    own = record.spec.data.sets if record else {}
    kept = record.stored_sets.get(name) if record else None
    sets = Catalogue(data_dir, own, options.layout, options.id_column)
    try:
        found = sets.pairs(name), sets.stored(parts_of(name, own)[0])
    except RaydebiasError:
        if not kept:
            raise
        return kept.pairs, kept.pairs
    return (kept.pairs, kept.pairs) if kept and not same_pairs(kept.pairs, found[0]) else found


def _scored(
    name: str, pairs: Pairs, labels: Sequence[str], record: Record | None, options: PredictionOptions
) -> EvalSet:
    """A named set, with the breakdowns that were asked for."""
    layout = options.layout
    if record and (kept := record.stored_sets.get(name)):
        require(
            set(layout.by) <= set(kept.by) and (GROUP in kept.by or not layout.group_by),
            f"The study decides how {name} is broken down. Leave out --by and --group-by.",
        )
    else:
        require_columns(layout, [pairs])
    scored = named_eval_set(name, pairs, labels, record.spec.data.sets if record else {})
    return replace(
        scored, by=tuple(column for column in dict.fromkeys((*scored.by, *layout.by)) if column in pairs.extra)
    )


def _read(
    name: str, on: str, paths: Sequence[Path], record: Record | None, data_dir: Path | None, options: PredictionOptions
) -> tuple[Imported, list[PredictionFile], list[str]]:
    text = options.layout.text or (record.spec.data.layout.text if record and not options.layout.premise else None)
    options = replace(options, layout=replace(options.layout, text=text))
    from_file = is_file(on) and not (record and on in record.spec.data.sets)
    if from_file:
        pairs = whole = read_pairs(Path(on), options.layout, options.id_column)
    else:
        pairs, whole = _set_named(on, record, data_dir, options)
    files = [PredictionFile.read(path, pairs, options) for path in paths]
    labels = record.manifest.labels if record else labels_for(pairs, files)
    if from_file:
        on = f"file/{Path(on).stem}"
        scored = eval_set(pairs, labels, {}, options.layout.by, options.layout.label_names.values())
    else:
        scored = _scored(on, pairs, labels, record, options)
    read = [file.on(scored, whole, labels) for file in files]
    chances = [predictions.logits for predictions in read if predictions.logits is not None]
    answers = np.stack([predictions.answers for predictions in read])
    logits = np.stack(chances) if len(chances) == len(read) else None
    notes = [*pairs.notes(on), *dict.fromkeys(note for predictions in read for note in predictions.notes)]
    if chances and logits is None:
        notes.append("Only some of the files have probabilities, so there is no AUC.")
    found = Imported(name, on, scored, tuple(labels), tuple(path.name for path in paths), answers, logits, time.time())
    return found, files, notes


def _require_distinct(found: Imported, files: Sequence[PredictionFile], earlier: Sequence[Imported]) -> None:
    """One run that counted as two would make the intervals too narrow."""
    own = [found, *(other for other in earlier if other.name == found.name)]
    arrays = [array for part in own for array in (part.answers, part.logits) if array is not None]
    for first, second in itertools.combinations(range(len(files)), 2):
        require(
            files[first].seed != files[second].seed or any((array[first] != array[second]).any() for array in arrays),
            f"{files[first].path} and {files[second].path} hold the same predictions, so they look like one run. Give "
            "one of them. If they are different runs, add to each a column named seed, with its own seed.",
        )


def _joining(found: Imported, files: Sequence[PredictionFile], earlier: Sequence[Imported]) -> Imported:
    """Refuses what does not fit with the folder's imports. The same predictions again keep their place among them."""
    for other in earlier:
        require(
            other.name != found.name or len(other.files) == len(found.files),
            f"{found.name} has {len(other.files)} file(s) on {other.set_name}. Give as many for each set, in one "
            "order, or --remove it first.",
        )
        require(
            other.set_name != found.set_name or same_pairs(other.scored.pairs, found.scored.pairs),
            f"{found.set_name} has other rows than when {other.name} was imported. If it is another set, give its file "
            "another name.",
        )
        if (other.name, other.set_name) == (found.name, found.set_name):
            require(
                imported.same_predictions(other, found),
                f"{found.name} has other predictions on {found.set_name} already. --remove it first.",
            )
            found = replace(found, added=other.added)
    _require_distinct(found, files, earlier)
    return found


def _within(found: Imported, name: str, part: EvalSet) -> Imported | None:
    """The same predictions on a set that lies inside theirs. A text that they have twice gives each copy its own."""
    places: dict[tuple[tuple[str, str], str], list[int]] = {}
    for row, key in enumerate(zip(found.scored.pairs.texts(), found.scored.pairs.label, strict=True)):
        places.setdefault(key, []).append(row)
    rows = []
    for key in zip(part.pairs.texts(), part.pairs.label, strict=True):
        if not places.get(key):
            return None
        rows.append(places[key].pop(0))
    logits = None if found.logits is None else found.logits[:, rows]
    return replace(found, set_name=name, scored=part, answers=found.answers[:, rows], logits=logits)


def add(
    folder: Path, name: str, on: str, paths: Sequence[Path], data_dir: Path | None, options: PredictionOptions
) -> list[str]:
    """Nothing is written unless every file fits. Returns notes."""
    _require_name(name)
    require(0 < len(paths) <= MAX_FILES, f"Give from 1 to {MAX_FILES} files, one a seed.")
    require(len({path.resolve() for path in paths}) == len(paths), "A file is given twice, but is one seed.")
    found, files, notes = _read(name, on, paths, _study_in(folder), data_dir, options)
    _checked(folder, found, files)  # before the lock, whose file would be a change
    with writing_to(folder):
        found, parts = _checked(folder, found, files)
        for part in (found, *parts):
            imported.save(folder, part)
        _rebuild(folder)
    if parts:
        notes.append(f"They also cover the study's {', '.join(part.set_name for part in parts)}.")
    return notes


def _checked(folder: Path, found: Imported, files: Sequence[PredictionFile]) -> tuple[Imported, list[Imported]]:
    """What to save: the import, and the same on each of the study's sets that it covers."""
    record, earlier = _study_in(folder), imported.load(folder)
    had = {other.set_name for other in earlier if other.name == found.name}
    if record and not had:
        _require_untrained_name(found.name, record)
    shown = {
        value
        for key, value in display_names.load(folder).items()
        if key not in (found.name, display_names.of_import(found.name))
    }
    require(had or found.name not in shown, f"{found.name!r} already names something else. Choose another --name.")
    found = _joining(found, files, earlier)
    others = {name: own for name, own in (record.stored_sets if record else {}).items() if name not in had}
    return found, [
        part for name, own in others.items() if name != found.set_name and (part := _within(found, name, own))
    ]


def remove(folder: Path, name: str) -> None:
    def require_imported() -> None:
        present = dict.fromkeys(found.name for found in imported.load(folder))
        if name not in present and not imported.was_removed(folder, name):
            raise unknown("imported configuration", name, present)

    require_imported()
    with writing_to(folder):
        require_imported()
        imported.remove(folder, name)
        trained = Paths(folder).manifest.exists() and Record.open(folder).where(config=name)
        keys, shown = {display_names.of_import(name), *([] if trained else [name])}, display_names.load(folder)
        if keys & set(shown):
            display_names.save(folder, {key: value for key, value in shown.items() if key not in keys})
        _rebuild(folder)


def rename(folder: Path, name: str, shown: str) -> None:
    """Of a configuration, a method, a set or the study. Its own name takes the display name away."""
    _require_name(shown)
    require(_study_in(folder) or imported.has_any(folder), f"{folder} holds no study and no import.")
    last, asked = folder / _LAST_RENAMING, digest([name, shown])
    with writing_to(folder):
        results = results_of(folder)
        if method := _method_named(results, name, shown):
            _rename_method(results, method, shown)
            if len(results.named(name)) != 1:  # a method's only configuration takes the name too
                _rebuild(folder)
                return
        repeated = last.is_file() and last.read_text() == asked
        try:
            key = _key_of(results, name)
        except RaydebiasError:
            if not repeated:
                raise
            key = _key_of(results, shown)
        _require_free(results, key, shown)
        write_atomically(last, asked)
        display_names.save(folder, _renamed(results, key, key if shown == method else shown))
        _rebuild(folder)


def _method_named(results: Results, name: str, shown: str) -> str | None:
    arms = {run.arm for run in results.study.runs} - {BASELINE, ORIGINAL} if results.study else set()
    if name not in arms:
        return None
    others = {*map(results.names.method, arms - {name}), *(arms - {name}), BASELINE, ORIGINAL, *results.measures}
    require(shown not in others, f"{shown!r} already names something else.")
    if len(own := results.named(name)) == 1 and shown != name:
        _require_free(results, own[0], shown)
    return name


def _rename_method(results: Results, method: str, shown: str) -> None:
    stored = {key: value for key, value in display_names.load(results.folder).items() if key != method_key(method)}
    display_names.save(results.folder, stored if shown == method else stored | {method_key(method): shown})


def _key_of(results: Results, name: str) -> str:
    """A real name comes before a display name."""
    others = (results.title, *results.measures)
    if name in (*others, *results.configs):
        return results.config(name) if name in results.configs else name
    return next((key for key in others if name == results.names.other(key)), None) or results.config(name)


def _require_free(results: Results, key: str, shown: str) -> None:
    trained = [run.config for run in results.study.runs] if results.study else []
    real = {results.title, *results.measures, *results.configs, *trained} - {key}
    labels = [results.label(config) for config in results.configs if config != key]
    given = [name for other, name in {**results.names.others, **results.names.configs}.items() if other != key]
    require(shown not in (*real, *labels, *given), f"{shown!r} already names something else.")


def _renamed(results: Results, key: str, shown: str) -> dict[str, str]:
    stored, config = display_names.load(results.folder), results.configs.get(key)
    place = display_names.of_import(config.name) if config and config.imported else key
    kept = {old: new for old, new in stored.items() if old not in (key, place)}
    return kept if shown == key else kept | {place: shown}


def _rebuild(folder: Path) -> None:
    """With its last import, a folder that has no study loses its report."""
    with reporting(folder):
        if Paths(folder).manifest.exists() or imported.has_any(folder):
            report_writing.write_report(findings_of(folder))
        else:
            replace_report(folder, {})
            Paths(folder).names.unlink(missing_ok=True)


def back_up(folder: Path, storage: str | None) -> None:
    """Brings the storage's copy of a study up to date, if it has one."""
    if storage and (record := _study_in(folder)) and (copy := Backup.last_made_of(folder, Store.at(storage))):
        with writing_to(folder):
            if copy.corner.startswith(record.manifest.id):
                copy.send_study()
