"""A grid that names models. Each model gets a whole study of its own, and so its own tuned baseline."""

import re
from collections.abc import Mapping
from typing import Any

from raydebias.errors import require, unknown

_PARTS = ("model", "train", "search", "resources")  # the data and the protocol stay the same for all


def _entries(values: Mapping[str, Any]) -> list[Any]:
    grid = values.get("grid") or []
    return list(grid) if isinstance(grid, list | tuple) else [grid]


def _named_by(entry: Any) -> list[str]:
    given = entry.get("model", []) if isinstance(entry, dict) else []
    return list(map(str, given if isinstance(given, list) else [given]))


def folder_name(model: str) -> str:
    return re.sub(r"[^\w.]+", "-", model).strip("-.")[-60:]


def models_in(values: Mapping[str, Any]) -> list[str]:
    names = list(dict.fromkeys(name for entry in _entries(values) for name in _named_by(entry)))
    folders = {folder_name(name).lower() for name in names} - {""}
    require(len(folders) == len(names), f"The models {', '.join(names)} need names that differ in a letter or digit.")
    require(names or not values.get("models"), "No entry of grid names any of models, as in grid: [{model: [a, b]}].")
    return names


def changes_for(values: Mapping[str, Any], model: str) -> dict[str, Any]:
    """Its entry under `models`. Any other name is a hub id or a folder."""
    described = values.get("models") or {}
    require(isinstance(described, dict), "models must be a mapping, from a name to its model, train and search.")
    changes = described.get(model, {"model": {"name": model}})
    require(isinstance(changes, dict), f"models.{model} must be a mapping.")
    for part in changes:
        if part not in _PARTS:
            raise unknown("key", f"models.{model}.{part}", [f"models.{model}.{valid}" for valid in _PARTS])
    return changes


def narrowed(values: Mapping[str, Any], model: str) -> dict[str, Any]:
    """With the grid's entries that name this model, or none."""
    own = [entry for entry in _entries(values) if model in (_named_by(entry) or [model])]
    grid = [{k: v for k, v in entry.items() if k != "model"} if isinstance(entry, dict) else entry for entry in own]
    return {key: value for key, value in values.items() if key != "models"} | {"grid": grid}
