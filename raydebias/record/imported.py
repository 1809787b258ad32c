"""Predictions from elsewhere, as a folder keeps them: a file for each configuration and set, so each is whole."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from raydebias.data.pairs import Pairs
from raydebias.data.task import EvalSet
from raydebias.errors import RaydebiasError, cause_of
from raydebias.files import digest, write_atomically
from raydebias.record.paths import Paths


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


def save(folder: Path, found: Imported) -> None:
    about = {key: getattr(found, key) for key in ("name", "set_name", "labels", "files", "added")}
    pairs = found.scored.pairs
    about["pairs"] = [
        pairs.source,
        pairs.premise,
        pairs.hypothesis,
        pairs.label,
        {k: pairs.extra[k] for k in found.scored.by},
    ]
    about["set"] = asdict(EvalSet(pairs.take([]), found.scored.classes, found.scored.by, found.scored.metrics))
    del about["set"]["pairs"]
    arrays = {"about": np.frombuffer(json.dumps(about).encode(), np.uint8), "answers": found.answers}
    arrays |= {} if found.logits is None else {"logits": found.logits}
    path = _folder_of(folder, found.name) / f"{digest(found.set_name)}.safetensors"
    write_atomically(path, safetensors.numpy.save({name: np.ascontiguousarray(each) for name, each in arrays.items()}))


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


def load(folder: Path) -> list[Imported]:
    """In the order of importing."""
    return sorted(map(_read, Paths(folder).imported.glob("*/*.safetensors")), key=lambda each: each.added)


def remove(folder: Path, name: str) -> None:
    shutil.rmtree(_folder_of(folder, name))
