"""Predictions from elsewhere, as a folder keeps them: a file for each configuration and set, so each is whole."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from raydebias.data.labels import label_among
from raydebias.data.pairs import Pairs
from raydebias.data.task import EvalSet
from raydebias.errors import RaydebiasError, cause_of
from raydebias.io.files import PARTIAL, digest, write_atomically
from raydebias.record.paths import Paths

LEAST_PROBABILITY = 1e-30  # stands for a probability of zero, which has no logarithm
_DIGEST = "[0-9a-f]" * 16  # a glob


@dataclass(frozen=True)
class Imported:
    """One configuration's predictions on one set."""

    name: str
    set_name: str
    scored: EvalSet
    labels: tuple[str, ...]  # in the order of the arrays' last axis
    files: tuple[str, ...]  # one for each seed
    answers: np.ndarray  # [files, rows, labels]: 1 on the predicted label
    logits: np.ndarray | None  # the same shape, where every file had probabilities
    added: float  # the time of importing


def save(folder: Path, predictions: Imported) -> None:
    if was_removed(folder, predictions.name):  # a kill may have cut that removal short
        _delete_files(folder, predictions.name)
        _removal_mark(folder, digest(predictions.name)).unlink()
    scored = predictions.scored
    pairs = scored.pairs
    breakdowns = {column: pairs.extra[column] for column in scored.by}
    description = {
        "name": predictions.name,
        "set_name": predictions.set_name,
        "labels": predictions.labels,
        "files": predictions.files,
        "added": predictions.added,
        "pairs": [pairs.source, pairs.premise, pairs.hypothesis, pairs.label, breakdowns],
        "set": {"classes": scored.classes, "by": scored.by, "metrics": scored.metrics},
    }
    arrays = {"about": np.frombuffer(json.dumps(description).encode(), np.uint8), "answers": predictions.answers}
    if predictions.logits is not None:
        arrays["logits"] = predictions.logits
    content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    write_atomically(_folder_of(folder, predictions.name) / f"{digest(predictions.set_name)}.safetensors", content)


def load(folder: Path) -> list[Imported]:
    """Returns a folder's imports, in the order of importing."""
    imports = sorted(map(_read, _files(folder)), key=lambda predictions: (predictions.added, predictions.set_name))
    return [
        _with_all_labels(predictions, [other for other in imports if other.set_name == predictions.set_name])
        for predictions in imports
    ]


def has_any(folder: Path) -> bool:
    return bool(_files(folder))


def remove(folder: Path, name: str) -> None:
    write_atomically(_removal_mark(folder, digest(name)), b"")
    _delete_files(folder, name)


def was_removed(folder: Path, name: str) -> bool:
    return _removal_mark(folder, digest(name)).exists()


def same_predictions(first: Imported, second: Imported) -> bool:
    """Compares two imports that have equally many files, on one set."""
    both = [first, second]
    first = _with_all_labels(first, both)
    second = _with_all_labels(second, both)
    if not np.array_equal(first.answers, second.answers):
        return False
    if first.logits is None or second.logits is None:
        return first.logits is second.logits
    return np.allclose(first.logits, second.logits)


def _folder_of(folder: Path, name: str) -> Path:
    return Paths(folder).imported / digest(name)


def _removal_mark(folder: Path, name_digest: str) -> Path:
    """Writing this file removes all of a configuration's sets at once. It stays, so that a removal can be repeated."""
    return folder / f".removed-{name_digest}"


def _files(folder: Path) -> list[Path]:
    paths = Paths(folder).imported.glob(f"{_DIGEST}/{_DIGEST}.safetensors")
    return [path for path in paths if not _removal_mark(folder, path.parent.name).exists()]


def _read(path: Path) -> Imported:
    try:
        arrays = safetensors.numpy.load_file(path)
        description = json.loads(arrays["about"].tobytes())
        scoring = description["set"]
        classes = {name: tuple(labels) for name, labels in scoring["classes"].items()}
        return Imported(
            name=description["name"],
            set_name=description["set_name"],
            scored=EvalSet(Pairs(*description["pairs"]), classes, tuple(scoring["by"]), tuple(scoring["metrics"])),
            labels=tuple(description["labels"]),
            files=tuple(description["files"]),
            answers=arrays["answers"],
            logits=arrays.get("logits"),
            added=description["added"],
        )
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
        raise RaydebiasError(f"{path} is damaged ({cause_of(error):.200}). Delete it, and import again.") from error


def _with_all_labels(predictions: Imported, on_its_set: Sequence[Imported]) -> Imported:
    """Gives an import every label and breakdown that any import on its set has, so that one scorer serves them all."""
    if all(other.labels == predictions.labels and other.scored.by == predictions.scored.by for other in on_its_set):
        return predictions
    labels: list[str] = []
    labels_by_class: dict[str, list[str]] = {}
    breakdowns: dict[str, list[str]] = {}

    def as_first_spelt(label: str) -> str:
        return str(label_among(label, labels))

    for other in on_its_set:
        labels += [label for label in other.labels if not label_among(label, labels)]
        breakdowns = other.scored.pairs.extra | breakdowns
        for name, class_labels in other.scored.classes.items():
            labels_by_class.setdefault(name, []).extend(map(as_first_spelt, class_labels))
    places = [labels.index(as_first_spelt(label)) for label in predictions.labels]

    def widened(values: np.ndarray, absent: float) -> np.ndarray:
        wide = np.full((*values.shape[:2], len(labels)), absent, values.dtype)
        wide[..., places] = values
        return wide

    scored = replace(
        predictions.scored,
        pairs=replace(predictions.scored.pairs, extra=breakdowns),
        classes={name: tuple(dict.fromkeys(class_labels)) for name, class_labels in labels_by_class.items()},
        by=tuple(dict.fromkeys(column for other in on_its_set for column in other.scored.by)),
    )
    answers = widened(predictions.answers, 0)
    logits = None if predictions.logits is None else widened(predictions.logits, np.log(LEAST_PROBABILITY))
    return replace(predictions, scored=scored, labels=tuple(labels), answers=answers, logits=logits)


def _delete_files(folder: Path, name: str) -> None:
    config_folder = _folder_of(folder, name)
    for path in (*config_folder.glob(f"{_DIGEST}.safetensors"), *config_folder.glob(f".*{PARTIAL}")):
        path.unlink()
    for emptied in (config_folder, config_folder.parent):
        with contextlib.suppress(OSError):  # it holds other files
            emptied.rmdir()
