"""Adds outside predictions to a folder, takes them out again, and sets display names. No run is touched."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from raydebias.analysis.comparison import same_pairs
from raydebias.analysis.predictions import Reading, read_predictions
from raydebias.analysis.results import results_of
from raydebias.data.pairs import NLI_LABELS, Layout, Pairs, read_pairs
from raydebias.data.spec import parts_of
from raydebias.data.task import Catalogue, EvalSet, eval_set, named_eval_set
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.record import imported, names
from raydebias.record.folder import Record
from raydebias.record.imported import Imported
from raydebias.record.paths import Paths

MAX_FILES, MAX_NAME = 100, 200


def _require_name(name: str) -> None:
    fits = name == name.strip() and 0 < len(name) <= MAX_NAME and name.isprintable()
    require(fits, f"A name is one line of 1 to {MAX_NAME} characters, with no space at its ends, not {name!r:.80}.")


def _study_in(folder: Path) -> Record | None:
    paths = Paths(folder)
    if paths.manifest.exists():
        return Record.open(folder)
    empty = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(empty or paths.imported.exists(), f"{folder} holds other files, and no study. Choose a new folder.")
    return None


def _set_named(name: str, record: Record | None, data_dir: Path | None, text: str | None) -> tuple[Pairs, Pairs]:
    """The set, and the stored one that it is cut from. A study's own copy has no ids, so it comes second."""
    own = record.spec.data.sets if record else {}
    if Path(name).suffix and name not in own:
        return (pairs := read_pairs(Path(name), Layout(text=text))), pairs
    kept, catalogue = record and record.sets.get(name), Catalogue(data_dir, own)
    try:
        found = catalogue.pairs(name), catalogue.stored(parts_of(name, own)[0])
    except RaydebiasError:
        if not kept:
            raise
        return kept.pairs, kept.pairs
    return (kept.pairs, kept.pairs) if kept and not same_pairs(kept.pairs, found[0]) else found


def _within(found: Imported, name: str, part: EvalSet) -> Imported | None:
    """The same predictions on a set that lies inside theirs."""
    place = {texts: row for row, texts in enumerate(found.scored.pairs.texts())}
    if None in (rows := [place.get(texts) for texts in part.pairs.texts()]):
        return None
    chosen = np.array(rows)
    logits = None if found.logits is None else found.logits[:, chosen]
    return replace(found, set_name=name, scored=part, answers=found.answers[:, chosen], logits=logits)


def add(folder: Path, name: str, on: str, files: Sequence[Path], data_dir: Path | None, how: Reading) -> list[str]:
    """Nothing is written unless every file fits. Returns notes."""
    _require_name(name)
    require(0 < len(files) <= MAX_FILES, f"Give from 1 to {MAX_FILES} files, one a seed.")
    require(len({path.resolve() for path in files}) == len(files), "A file is given twice, but is one seed.")
    record, earlier = _study_in(folder), imported.load(folder)
    taken = (
        {"baseline", "pick", *(run.config for run in record.where()), *names.load(folder).values()} if record else ()
    )
    require(name not in taken, f"The study has a configuration named {name!r}. Choose another --name.")
    how = replace(how, text=how.text or (record.spec.data.layout.text if record else None))
    pairs, whole = _set_named(on, record, data_dir, how.text)
    is_nli = set(pairs.label) <= {*NLI_LABELS, "non-entailment"}
    labels = record.manifest.labels if record else NLI_LABELS if is_nli else pairs.label_set()
    if Path(on).suffix:
        on, scored = f"file/{Path(on).stem}", eval_set(pairs, labels, {}, ())
    else:
        scored = named_eval_set(on, pairs, labels, record.spec.data.sets if record else {})
    for each in earlier:
        require((each.name, each.set_name) != (name, on), f"{name} has predictions on {on} already. --remove it first.")
        require(
            each.name != name or len(each.files) == len(files),
            f"{name} has {len(each.files)} file(s) on {each.set_name}. Give as many for each set, in one order.",
        )
        require(
            each.set_name != on or same_pairs(each.scored.pairs, pairs),
            f"{on} has changed since {each.name} was imported.",
        )
    read = [read_predictions(path, scored, whole, labels, how) for path in files]
    chances = [each.logits for each in read if each.logits is not None]
    answers, logits = (
        np.stack([each.answers for each in read]),
        np.stack(chances) if len(chances) == len(read) else None,
    )
    found = Imported(name, on, scored, tuple(labels), tuple(path.name for path in files), answers, logits, time.time())
    had = {on, *(each.set_name for each in earlier if each.name == name)}
    inside = [
        part for n, own in (record.sets if record else {}).items() if n not in had and (part := _within(found, n, own))
    ]
    for each in (found, *inside):
        imported.save(folder, each)
    notes = list(dict.fromkeys(note for each in read for note in each.notes))
    notes += [f"They also cover the study's {', '.join(each.set_name for each in inside)}."] if inside else []
    notes += ["Only some of the files have probabilities, so there is no AUC."] * (0 < len(chances) < len(read))
    alike = len(np.unique(answers, axis=0)) < len(files)
    return (
        notes
        + ["Two of the files hold the same predictions. If they are one run, the intervals are too narrow."] * alike
    )


def remove(folder: Path, name: str) -> None:
    if name not in (present := dict.fromkeys(each.name for each in imported.load(folder))):
        raise unknown("imported configuration", name, present)
    imported.remove(folder, name)
    if name in (shown := names.load(folder)):
        names.save(folder, {key: value for key, value in shown.items() if key != name})


def rename(folder: Path, name: str, shown: str) -> None:
    """Of a configuration, a set or the study. Its own name takes the display name away."""
    _require_name(shown)
    results = results_of(folder)
    others = [results.title, *results.objectives]
    key = next((each for each in others if name in (each, results.shown(each))), None) or results.config(name)
    runs = [run.config for run in results.findings.record.where()] if results.findings else []
    taken = [results.shown(each) for each in (*others, *results.configs, *runs) if each != key]
    require(
        shown not in (*taken, *(each for each in results.names if each != key)),
        f"{shown!r} already names something else.",
    )
    names.save(folder, {old: new for old, new in (results.names | {key: shown}).items() if old != new})
