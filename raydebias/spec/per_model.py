"""Narrows a study file whose grid names several models to one of them.

Each model gets a whole study of its own, and so its own tuned baseline.
"""

import re
from collections.abc import Mapping
from typing import Any

from raydebias.errors import require, unknown

_CHANGEABLE_PARTS = ("model", "train", "search", "resources")  # the data and the protocol are the same for all models
_LONGEST_FOLDER_NAME = 60


def folder_name(model: str) -> str:
    return re.sub(r"[^\w.]+", "-", model).strip("-.")[-_LONGEST_FOLDER_NAME:]


def models_in(values: Mapping[str, Any]) -> list[str]:
    """The names of the models in a study file's grid."""
    names = list(dict.fromkeys(name for entry in _grid_entries(values) for name in _models_of(entry)))
    folders = {folder_name(name).lower() for name in names} - {""}
    require(len(folders) == len(names), f"The models {', '.join(names)} need names that differ in a letter or digit.")
    require(names or not values.get("models"), "No entry of grid names any of models, as in grid: [{model: [a, b]}].")
    return names


def changes_for(values: Mapping[str, Any], model: str) -> dict[str, Any]:
    """What a model changes in the study file. A name with no entry under `models` is a hub id or a folder."""
    changes_by_model = values.get("models") or {}
    require(isinstance(changes_by_model, dict), "models must be a mapping, from a name to its model, train and search.")
    changes = changes_by_model.get(model, {"model": {"name": model}})
    require(isinstance(changes, dict), f"models.{model} must be a mapping.")
    for part in changes:
        if part not in _CHANGEABLE_PARTS:
            raise unknown("key", f"models.{model}.{part}", [f"models.{model}.{valid}" for valid in _CHANGEABLE_PARTS])
    return changes


def narrowed(values: Mapping[str, Any], model: str) -> dict[str, Any]:
    """The study file with only those entries of the grid that name this model, or that name no model."""
    grid = []
    for entry in _grid_entries(values):
        models = _models_of(entry)
        if model in models or not models:
            grid.append(_without("model", entry) if isinstance(entry, dict) else entry)
    return _without("models", values) | {"grid": grid}


def _grid_entries(values: Mapping[str, Any]) -> list[Any]:
    grid = values.get("grid") or []
    return list(grid) if isinstance(grid, list | tuple) else [grid]


def _models_of(entry: Any) -> list[str]:
    if not isinstance(entry, dict):
        return []  # validation refuses the entry later
    models = entry.get("model", [])
    return [str(model) for model in models] if isinstance(models, list) else [str(models)]


def _without(unwanted: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key != unwanted}
