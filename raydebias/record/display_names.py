"""Stores the display names that a user gives to configurations, methods, sets and the study. They change no run."""

from pathlib import Path

from raydebias.errors import require
from raydebias.io.files import read_json, write_json
from raydebias.record.paths import Paths


def load(folder: Path) -> dict[str, str]:
    path = Paths(folder).names
    names = read_json(path) if path.exists() else {}
    is_valid = isinstance(names, dict) and all(isinstance(shown, str) for shown in names.values())
    require(is_valid, f"{path} must map each name to the text that is shown for it.")
    return names


def save(folder: Path, names: dict[str, str]) -> None:
    write_json(Paths(folder).names, names)


def of_import(name: str) -> str:
    """The key of an import's display name. It is marked, since the study may train a configuration of that name."""
    return f"{name} (imported)"
