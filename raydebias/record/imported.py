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

LEAST_PROBABILITY = 1e-30  # stands for none, whose logarithm is no number
_DIGEST = "[0-9a-f]" * 16


@dataclass(frozen=True)
class Imported:
    name: str
    set_name: str
    scored: EvalSet
    labels: tuple[str, ...]  # of the logits
    files: tuple[str, ...]  # one a seed
    answers: np.ndarray  # [files, rows, labels]: 1 on the predicted label
    logits: np.ndarray | None  # the same shape, where every file had probabilities
    added: float  # when


def _folder_of(folder: Path, name: str) -> Path:
    return Paths(folder).imported / digest(name)


def _removal_mark(folder: Path, name_digest: str) -> Path:
    """Writing it removes all of a configuration's sets at once. It stays, so that a removal can be repeated."""
    return folder / f".removed-{name_digest}"


def was_removed(folder: Path, name: str) -> bool:
    return _removal_mark(folder, digest(name)).exists()


def save(folder: Path, found: Imported) -> None:
    if was_removed(folder, found.name):
        _delete_files(folder, found.name)
        _removal_mark(folder, digest(found.name)).unlink()
    about = {key: getattr(found, key) for key in ("name", "set_name", "labels", "files", "added")}
    pairs = found.scored.pairs
    about["pairs"] = [
        pairs.source,
        pairs.premise,
        pairs.hypothesis,
        pairs.label,
        {k: pairs.extra[k] for k in found.scored.by},
    ]
    about["set"] = {key: getattr(found.scored, key) for key in ("classes", "by", "metrics")}
    arrays = {"about": np.frombuffer(json.dumps(about).encode(), np.uint8), "answers": found.answers}
    arrays |= {} if found.logits is None else {"logits": found.logits}
    path = _folder_of(folder, found.name) / f"{digest(found.set_name)}.safetensors"
    write_atomically(
        path, safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    )


def _read(path: Path) -> Imported:
    try:
        arrays = safetensors.numpy.load_file(path)
        about = json.loads(arrays["about"].tobytes())
        classes = {label: tuple(group) for label, group in about["set"]["classes"].items()}
        scored = EvalSet(Pairs(*about["pairs"]), classes, tuple(about["set"]["by"]), tuple(about["set"]["metrics"]))
        texts = about["name"], about["set_name"], scored, tuple(about["labels"]), tuple(about["files"])
        return Imported(*texts, arrays["answers"], arrays.get("logits"), about["added"])
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
        raise RaydebiasError(f"{path} is damaged ({cause_of(error):.200}). Delete it, and import again.") from error


def _files(folder: Path) -> list[Path]:
    paths = Paths(folder).imported.glob(f"{_DIGEST}/{_DIGEST}.safetensors")
    return [path for path in paths if not _removal_mark(folder, path.parent.name).exists()]


def has_any(folder: Path) -> bool:
    return bool(_files(folder))


def load(folder: Path) -> list[Imported]:
    """In the order of importing."""
    found = sorted(map(_read, _files(folder)), key=lambda one: (one.added, one.set_name))
    return [_with_all_labels(one, [other for other in found if other.set_name == one.set_name]) for one in found]


def _with_all_labels(found: Imported, on_its_set: Sequence[Imported]) -> Imported:
    """With every label and breakdown that any import on its set has, so that one scorer serves them all."""
    if all((other.labels, other.scored.by) == (found.labels, found.scored.by) for other in on_its_set):
        return found
    labels, classes, extra = list[str](), dict[str, dict[str, None]](), dict[str, list[str]]()
    for other in on_its_set:
        labels += [label for label in other.labels if not label_among(label, labels)]
        extra = other.scored.pairs.extra | extra
        for name, group in other.scored.classes.items():
            classes.setdefault(name, {}).update(dict.fromkeys(str(label_among(label, labels)) for label in group))
    places = [labels.index(str(label_among(label, labels))) for label in found.labels]

    def widened(values: np.ndarray, absent: float) -> np.ndarray:
        wide = np.full((*values.shape[:2], len(labels)), absent, values.dtype)
        wide[..., places] = values
        return wide

    scored = replace(
        found.scored,
        pairs=replace(found.scored.pairs, extra=extra),
        classes={name: tuple(group) for name, group in classes.items()},
        by=tuple(dict.fromkeys(column for other in on_its_set for column in other.scored.by)),
    )
    logits = None if found.logits is None else widened(found.logits, np.log(LEAST_PROBABILITY))
    return replace(found, scored=scored, labels=tuple(labels), answers=widened(found.answers, 0), logits=logits)


def same_predictions(one: Imported, other: Imported) -> bool:
    """Of two imports of as many files on one set."""
    first, second = (_with_all_labels(own, [one, other]) for own in (one, other))
    if first.logits is None or second.logits is None:
        return first.logits is second.logits and np.array_equal(first.answers, second.answers)
    return np.array_equal(first.answers, second.answers) and np.allclose(first.logits, second.logits)


def remove(folder: Path, name: str) -> None:
    write_atomically(_removal_mark(folder, digest(name)), b"")
    _delete_files(folder, name)


def _delete_files(folder: Path, name: str) -> None:
    own = _folder_of(folder, name)
    for path in (*own.glob(f"{_DIGEST}.safetensors"), *own.glob(f".*{PARTIAL}")):
        path.unlink()
    for emptied in (own, own.parent):
        with contextlib.suppress(OSError):  # it holds other files
            emptied.rmdir()
