"""Turns what a user wrote into a dataclass, with an error that names the field."""

import dataclasses
import functools
import typing
from typing import Any

import pydantic

from raydebias.errors import RaydebiasError, unknown

Section = typing.TypeVar("Section")

_OTHER_TOP_LEVEL_KEYS = ("profiles", "models")  # these are applied before validation, but may be misspelt


@functools.cache  # a study validates each setting that it can reach
def _adapter_for(kind: type) -> pydantic.TypeAdapter[Any]:
    # pydantic takes no config for a dataclass itself, but applies a tuple's config to the dataclass inside it.
    config = pydantic.ConfigDict(coerce_numbers_to_str=True)
    return pydantic.TypeAdapter(tuple[kind], config=config)  # type: ignore[valid-type]


def validate(kind: type[Section], values: Any, prefix: str = "") -> Section:
    """Builds a `kind` from `values`. In a message, `prefix` comes before a field's name, as in `train.`."""
    try:
        return _adapter_for(typing.cast(type, kind)).validate_python([_normalised(kind, values, prefix)])[0]
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        field = prefix + ".".join(map(str, fault["loc"][1:]))
        if fault["type"] == "missing":
            raise RaydebiasError(f"{field} is missing.") from None
        raise RaydebiasError(f"{field}: {fault['msg']}, not {fault['input']!r:.80}.") from None


def _normalised(kind: Any, values: Any, prefix: str) -> Any:
    """Makes a list of a single value, drops a mapping's null entries, and refuses a key that `kind` lacks."""
    container = typing.get_origin(kind)
    type_arguments = typing.get_args(kind)
    if container is tuple:
        return [_normalised(type_arguments[0], value, prefix) for value in _as_list(values)]
    if not isinstance(values, dict):
        return values
    if container is dict:
        value_kind = type_arguments[1]
        return {
            key: _normalised(value_kind, value, f"{prefix}{key}.")
            for key, value in values.items()
            if value is not None or value_kind is Any
        }
    for option in (kind, *type_arguments):  # an optional section's type is a union with None
        if dataclasses.is_dataclass(option):
            return _normalised_section(option, values, prefix)
    return values


def _normalised_section(section: Any, values: dict[str, Any], prefix: str) -> dict[str, Any]:
    field_kinds = typing.get_type_hints(section)
    valid_keys = [*field_kinds] if prefix else [*field_kinds, *_OTHER_TOP_LEVEL_KEYS]
    for key in values:
        if key not in field_kinds:
            raise unknown("key", f"{prefix}{key}", [f"{prefix}{valid}" for valid in valid_keys])
    return {key: _normalised(field_kinds[key], value, f"{prefix}{key}.") for key, value in values.items()}


def _as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if isinstance(values, list | tuple) else [values]
