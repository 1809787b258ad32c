"""Reads a study file into a spec, with its profiles and the overrides from the command line."""

import dataclasses
import json
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from raydebias.errors import RaydebiasError, require, unknown
from raydebias.spec import per_model
from raydebias.spec.ablation import Ablations
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.spec.strict_yaml import parse_yaml
from raydebias.spec.validation import validate

PROFILES = ("cpu", "gpu")
MAX_BYTES = 2**18
_USUAL_GPUS = {"cpu": 0, "gpu": 1}
_USUAL_SEEDS = {"cpu": 3, "gpu": 5}


class _ImpliedGpus(int):
    """Marks a value of `resources.gpus` that comes from the profile's name, and not from the file or the command."""


def shipped_studies() -> dict[str, Path]:
    folder = Path(str(resources.files("raydebias") / "studies"))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_study(study: str) -> Path:
    """The file that a command's argument stands for, which is a path or a shipped study's name."""
    path = Path(study)
    if path.is_file():
        return path
    require(path.suffix.lower() not in (".yaml", ".yml"), f"There is no file {study}.")
    shipped = shipped_studies()
    if study not in shipped:
        raise unknown("study", study, shipped)
    return shipped[study]


def read_study(
    study: str, overrides: Mapping[str, Any] | None = None, model: str | None = None
) -> dict[str, StudySpec]:
    """The spec under each profile. All are checked, so that a mistake shows before any cluster is reached."""
    profiles = read_profiles(find_study(study))
    return {name: build_spec(for_model(values, overrides or {}, model)) for name, values in profiles.items()}


def read_profiles(path: Path) -> dict[str, dict[str, Any]]:
    """A study file's values under each profile, before they are validated."""
    written = _read_mapping(path)
    profiles = written.pop("profiles", None) or {}
    require(isinstance(profiles, dict), "profiles must be a mapping with the keys cpu and gpu.")
    for name, changes in profiles.items():
        if name not in PROFILES:
            raise unknown("profile", name, PROFILES)
        require(isinstance(changes or {}, dict), f"profiles.{name} must be a mapping.")

    values_by_profile = {}
    for profile in PROFILES:
        implied = {
            "name": path.stem,
            "resources": {"gpus": _ImpliedGpus(_USUAL_GPUS[profile])},
            "confirm": {"seeds": _USUAL_SEEDS[profile]},
        }
        values = _merged(implied, written)
        values = _merged(values, profiles.get(profile) or {})
        values_by_profile[profile] = _with_paths_from(path.parent, values)
    return values_by_profile


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """The values of `--set KEY=VALUE`, by their dotted keys."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        require(equals and key, f"--set takes KEY=VALUE, such as train.epochs=2, not {assignment!r}.")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}")
    return overrides


def with_overrides(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    for dotted_key, value in overrides.items():
        nested = value
        for key in reversed(dotted_key.split(".")):
            nested = {key: nested}
        values = _merged(values, nested)
    return values


def for_model(values: dict[str, Any], overrides: Mapping[str, Any], model: str | None) -> dict[str, Any]:
    """The values with the overrides and, where the grid names several models, with one model's changes."""
    overridden = with_overrides(values, overrides)
    if model is None:
        return overridden
    # An override may change the model's entry under `models`, and it also wins over that entry.
    with_models_changes = _merged(values, per_model.changes_for(overridden, model))
    return per_model.narrowed(with_overrides(with_models_changes, overrides), model)


def leaves_cards_open(values: dict[str, Any]) -> bool:
    """Whether the machine decides how much of a card a worker takes, since the user has not said."""
    return isinstance(values["resources"].get("gpus"), _ImpliedGpus)


def build_spec(values: dict[str, Any]) -> StudySpec:
    """Validates a study file's values, and checks every setting that the study can reach."""
    spec = validate(StudySpec, values)
    if spec.confirm.seeds is None:
        seeds = _USUAL_SEEDS["gpu" if spec.resources.gpus else "cpu"]
        spec = dataclasses.replace(spec, confirm=dataclasses.replace(spec.confirm, seeds=seeds))
    space = Space(spec)
    space.check()
    if spec.search.ablate:
        Ablations(space).check()
    return spec


def plain(spec: StudySpec) -> dict[str, Any]:
    """The spec as JSON holds it, in dicts and lists."""
    return json.loads(json.dumps(dataclasses.asdict(spec)))


def _read_mapping(path: Path) -> dict[str, Any]:
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES >> 10} KiB for a study file.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise RaydebiasError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    written = parse_yaml(text, str(path))
    require(isinstance(written, dict), f"{path} must be a YAML mapping, with at least the key data.")
    return written


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        are_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if are_mappings else value
    return merged


def _with_paths_from(folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Makes every path in a study file's values start from that file's folder."""
    resolved = dict(values)
    for key, value in values.items():
        if isinstance(value, dict) and key == "model":
            resolved[key] = _with_model_from(folder, value)
        elif isinstance(value, dict):
            resolved[key] = _with_paths_from(folder, value)
        elif isinstance(value, str) and key in ("path", "vectors"):
            resolved[key] = str(folder / Path(value).expanduser())
    return resolved


def _with_model_from(folder: Path, model: dict[str, Any]) -> dict[str, Any]:
    """A model's name becomes a path only if the study file's folder has such a model, since it may be a hub id."""
    resolved = _with_paths_from(folder, model)
    local_model = folder / Path(str(model.get("name"))).expanduser()
    if (local_model / "config.json").is_file():
        resolved["name"] = str(local_model)
    return resolved
