"""What study.json says, and whether a folder's study is the one being asked for."""

import json
import platform
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from raydebias.analysis.record import FORMAT_VERSION
from raydebias.data.pairs import Pairs
from raydebias.data.sources import GENERATED
from raydebias.data.spec import parts_of
from raydebias.data.task import Task
from raydebias.errors import require
from raydebias.files import digest
from raydebias.spec.fields import StudySpec

_PACKAGES = ("raydebias", "torch", "transformers", "tokenizers", "numpy", "ray", "optuna", "mlflow")
# These change how much is run, how fast, or how it is described, and never what a run computes.
_MAY_CHANGE = ("search.trials", "confirm.seeds", "resources", "description", "published", "name")
_FILES = (".path", "model.vectors")  # files may move, since their contents are compared
# Fields that earlier folders lack. They are written only when changed, so those folders and their run ids still match.
_ADDED_DEFAULTS = {("train", "score_in_fp32"): True, ("search", "augment"): []}


def package_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def plain(spec: StudySpec) -> dict[str, Any]:
    values = json.loads(json.dumps(asdict(spec)))
    for (part, key), default in _ADDED_DEFAULTS.items():
        if values[part][key] == default:
            del values[part][key]
    return values


def describe_study(
    spec: StudySpec, task: Task, generated: Pairs | None, model_commit: str | None, model_hash: str
) -> dict[str, Any]:
    splits = {spec.data.train: _describe_split(task.train, task.full_rows.get(spec.data.train))}
    for name, scored in task.sets.items():
        about = _describe_split(scored.pairs, task.full_rows.get(name))
        splits[name] = {**about, "classes": {k: list(v) for k, v in scored.classes.items()}, "by": list(scored.by)}
    added = {}
    if generated:
        added["augmentation"] = {**_describe_split(generated, None), "kinds": Counter(generated.extra["kind"])}
    return {
        "format_version": FORMAT_VERSION,
        "id": uuid.uuid4().hex[:8],
        "spec": plain(spec),
        "search_runs": spec.search_runs,
        "labels": list(task.labels),
        "generated": parts_of(spec.data.train, spec.data.sets)[0] in GENERATED,
        "splits": splits,
        **added,
        "warnings": list(task.warnings),
        "model": {"commit": model_commit, "hash": model_hash},
        "method_versions": {name: number for setting in spec.reachable for name, number in setting.versions().items()},
        "versions": package_versions(),
    }


def _describe_split(pairs: Pairs, full_rows: int | None) -> dict[str, Any]:
    return {
        "source": pairs.source,
        "rows": len(pairs),
        "full_rows": full_rows,
        "subset": full_rows is not None and len(pairs) < full_rows,
        "unlabelled": pairs.unlabelled,
        "labels": pairs.label_counts(),
        "hash": pairs.digest(),
    }


def _contents(study: dict[str, Any]) -> dict[str, Any]:
    return {
        "the data in": {name: about["hash"] for name, about in study["splits"].items()},
        "the generated pairs' hash": study.get("augmentation", {}).get("hash"),
        "the starting model's weights": study["model"]["hash"],
        "the version of": study["method_versions"],
    }


def run_id(study: dict[str, Any], setting: dict[str, Any], versions: dict[str, Any], seed: int) -> str:
    spec = study["spec"]
    model = {key: value for key, value in spec["model"].items() if key not in ("name", "revision", "vectors")}
    data = {name: about["hash"] for name, about in study["splits"].items()}
    return digest([setting, versions, seed, data, study["model"]["hash"], model, spec["train"], study["precision"]])[
        :12
    ]


def _differences(old: Any, new: Any, where: str, joint: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{where}{joint}{key}".lstrip(joint), joint)
    elif old != new:
        yield where, old, new


def require_same_spec(folder: object, old: dict[str, Any], new: StudySpec) -> None:
    """Compares plain values, since building the folder's spec would import whatever plug-ins it names."""
    changes = [
        change
        for change in _differences(old, plain(new), "", ".")
        if not (change[0].startswith(_MAY_CHANGE) or change[0].endswith(_FILES))
    ]
    _refuse(folder, changes)


def require_same_contents(folder: object, old: dict[str, Any], new: dict[str, Any]) -> None:
    _refuse(folder, list(_differences(_contents(old), _contents(new), "", " ")))


def _refuse(folder: object, changes: list[tuple[str, Any, Any]]) -> None:
    listed = "; ".join(f"{where} was {old} and is now {new}" for where, old, new in changes[:8])
    require(
        not changes,
        f"{folder} holds a different study: {listed}. Only trials, seeds and resources may change. "
        "Undo the change, or choose another --out.",
    )
