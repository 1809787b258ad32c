"""Finds a method, a bias model or a transformation by name, import path or entry point."""

import functools
import importlib
import pkgutil
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from raydebias.errors import RaydebiasError, cause_of, require, unknown

Definition = TypeVar("Definition")

# A worker may be unable to import a user's definitions, so they are sent to it and kept here by (package, name).
shipped: dict[tuple[str, str], Any] = {}


@functools.cache
def built_in(package: str) -> list[str]:
    """The names of a package's built-in definitions. Each public module has one, under the module's name."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return [module.name for module in modules if not module.name.startswith("_")]


@functools.cache
def _import_path(name: str, noun: str, package: str, entry_point_group: str) -> str:
    installed = {point.name: point.value for point in entry_points(group=entry_point_group)}
    if ":" not in name and name not in installed:
        raise unknown(noun, name, [*built_in(package), *installed])
    return installed.get(name, name)


def find(name: str, kind: type[Definition], noun: str, package: str, entry_point_group: str) -> Definition:
    """The definition of this name. It is not cached, so that a reloaded module's new code is what trains."""
    if name in built_in(package):
        return importlib.import_module(f"{package}.{name}").DEFINITION
    if (package, name) in shipped:
        return shipped[package, name]
    path = _import_path(name, noun, package, entry_point_group)
    # `python -m` has the working folder on the path, and the `raydebias` script should behave alike.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        definition = pkgutil.resolve_name(path)
    except Exception as error:
        raise RaydebiasError(f"Cannot import the {noun} {name!r}: {cause_of(error)}") from error
    require(
        isinstance(definition, kind), f"{name!r} is a {type(definition).__name__}, not a raydebias.{kind.__name__}."
    )
    return definition
