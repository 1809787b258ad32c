"""Reads a study file: YAML, its profiles, and overrides from the command line."""

import dataclasses
import json
import typing
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import pydantic
import yaml

from raydebias.errors import RaydebiasError, cause_of, require, unknown
from raydebias.spec import per_model
from raydebias.spec.ablation import Ablations
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space

PROFILES = ("cpu", "gpu")
MAX_BYTES = 2**18


class _Unsaid(int):
    """A profile's own resources.gpus, where neither the file nor the command has said how much a worker takes."""


class _Loader(yaml.SafeLoader):
    """Safe YAML in which `yes`, `no` and dates stay text, no key is repeated, and nothing is expanded from an alias."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if not tag.endswith(("timestamp", "bool"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=self.peek_event().start_mark)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key.value, str) or key.value in mapping:
                raise yaml.MarkedYAMLError(problem="this key is repeated or is not text", problem_mark=key.start_mark)
            mapping[key.value] = self.construct_object(value, deep=True)
        return mapping


def parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or cause_of(error)
        raise RaydebiasError(f"{source}{f', line {mark.line + 1}' if mark else ''}: {problem}.") from error


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        require(equals and key, f"--set takes KEY=VALUE, such as train.epochs=2, not {assignment!r}.")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}")
    return overrides


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(resources.files("raydebias") / "studies")).glob("*.yaml"))}


def find_study(study: str) -> Path:
    if (path := Path(study)).is_file():
        return path
    require(path.suffix.lower() not in (".yaml", ".yml"), f"There is no file {study}.")
    if study not in shipped_studies():
        raise unknown("study", study, shipped_studies())
    return shipped_studies()[study]


def read_study(
    study: str, overrides: Mapping[str, Any] | None = None, model: str | None = None
) -> dict[str, StudySpec]:
    """The spec under each profile. All are checked, so that a mistake shows before any cluster is reached."""
    profiles = read_profiles(find_study(study))
    return {name: build_spec(for_model(values, overrides or {}, model)) for name, values in profiles.items()}


def for_model(values: dict[str, Any], overrides: Mapping[str, Any], model: str | None) -> dict[str, Any]:
    """The values with the overrides, as they are for one of the grid's models."""
    if model is None:
        return with_overrides(values, overrides)
    own = per_model.changes_for(with_overrides(values, overrides), model)
    return per_model.narrowed(with_overrides(_merged(values, own), overrides), model)


def leaves_cards_open(values: dict[str, Any]) -> bool:
    """Whether the machine decides how much of a card a worker takes."""
    return isinstance(values["resources"].get("gpus"), _Unsaid)


def read_profiles(path: Path) -> dict[str, dict[str, Any]]:
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES >> 10} KiB for a study file.")
    try:
        written = parse_yaml(path.read_text(encoding="utf-8-sig"), str(path))
    except UnicodeDecodeError as error:
        raise RaydebiasError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    require(isinstance(written, dict), f"{path} must be a YAML mapping, with at least the key data.")
    profiles = written.pop("profiles", None) or {}
    require(isinstance(profiles, dict), "profiles must be a mapping with the keys cpu and gpu.")
    for name, changes in profiles.items():
        if name not in PROFILES:
            raise unknown("profile", name, PROFILES)
        require(isinstance(changes or {}, dict), f"profiles.{name} must be a mapping.")
    found = {}
    for profile, gpus, seeds in zip(PROFILES, (_Unsaid(0), _Unsaid(1)), (3, 5), strict=True):
        implied = {"name": path.stem, "resources": {"gpus": gpus}, "confirm": {"seeds": seeds}}
        found[profile] = _files_beside(_merged(_merged(implied, written), profiles.get(profile) or {}), path.parent)
    return found


def build_spec(values: dict[str, Any]) -> StudySpec:
    spec = validate(StudySpec, values)
    if spec.confirm.seeds is None:
        spec = dataclasses.replace(
            spec, confirm=dataclasses.replace(spec.confirm, seeds=5 if spec.resources.gpus else 3)
        )
    (space := Space(spec)).check()
    if spec.search.ablate:
        Ablations(space).check()
    return spec


def plain(spec: StudySpec) -> dict[str, Any]:
    return json.loads(json.dumps(dataclasses.asdict(spec)))


def with_overrides(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in overrides.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = _merged(values, value)
    return values


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both else value
    return merged


def _files_beside(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A file named in a study file is looked for from that file's folder."""
    found = {}
    for key, value in values.items():
        if isinstance(value, dict):
            value = _files_beside(value, folder) if key != "model" else _model_beside(value, folder)
        elif key in ("path", "vectors") and isinstance(value, str):
            value = str(folder / Path(value).expanduser())
        found[key] = value
    return found


def _model_beside(model: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A name is a hub id, or a folder as it stands, unless there is such a model beside the study file."""
    beside = folder / Path(str(model.get("name"))).expanduser()
    return _files_beside(model, folder) | ({"name": str(beside)} if (beside / "config.json").is_file() else {})


T = typing.TypeVar("T")


def validate(kind: type[T], values: Any, prefix: str = "") -> T:
    adapter = pydantic.TypeAdapter(tuple[kind], config=pydantic.ConfigDict(coerce_numbers_to_str=True))  # type: ignore[valid-type]
    try:
        return adapter.validate_python([_checked(kind, values, prefix)])[0]
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = prefix + ".".join(map(str, first["loc"][1:]))
        problem = " is missing" if first["type"] == "missing" else f": {first['msg']}, not {first['input']!r:.80}"
        raise RaydebiasError(f"{where}{problem}.") from None


def _checked(kind: Any, values: Any, where: str) -> Any:
    """Refuses unknown keys with the nearest valid one. One value may stand for a list, and null drops an entry."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        listed = values if isinstance(values, list | tuple) else [] if values is None else [values]
        return [_checked(arguments[0], value, where) for value in listed]
    if isinstance(values, dict) and origin is dict:
        given = {key: value for key, value in values.items() if value is not None or arguments[1] is Any}
        return {key: _checked(arguments[1], value, f"{where}{key}.") for key, value in given.items()}
    record = next((option for option in (kind, *arguments) if dataclasses.is_dataclass(option)), None)
    if not (record and isinstance(values, dict)):
        return values
    hints = typing.get_type_hints(record)
    for key in values:
        if key not in hints:
            raise unknown(
                "key",
                f"{where}{key}",
                [f"{where}{name}" for name in [*hints, *([] if where else ["profiles", "models"])]],
            )
    return {key: _checked(hints[key], value, f"{where}{key}.") for key, value in values.items()}
