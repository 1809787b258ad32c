"""Finds a method, a bias model or a transformation by name, import path or entry point."""

import functools
import importlib
import pkgutil
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from raydebias.errors import RaydebiasError, cause_of, require, unknown

T = TypeVar("T")

# Users' definitions by (package, name), as sent to a worker, which may be unable to import them.
shipped: dict[tuple[str, str], Any] = {}


@functools.cache
def built_in(package: str) -> list[str]:
    """Each public module of the package defines one, under the module's name."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return [module.name for module in modules if not module.name.startswith("_")]


@functools.cache
def _import_path(name: str, noun: str, package: str, group: str) -> str:
    installed = {point.name: point.value for point in entry_points(group=group)}
    if ":" not in name and name not in installed:
        raise unknown(noun, name, [*built_in(package), *installed])
    return installed.get(name, name)


def find(name: str, kind: type[T], noun: str, package: str, group: str) -> T:
    """Looked up at every use, so that a reloaded module's new code is what trains."""
    if name in built_in(package):
        return importlib.import_module(f"{package}.{name}").DEFINITION
    if (package, name) in shipped:
        return shipped[package, name]
    path = _import_path(name, noun, package, group)
    # `python -m` has the working folder on the path, and the `raydebias` script should do alike.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:
        raise RaydebiasError(f"Cannot import the {noun} {name!r}: {cause_of(error)}") from error
    require(isinstance(found, kind), f"{name!r} is a {type(found).__name__}, not a raydebias.{kind.__name__}.")
    return found
