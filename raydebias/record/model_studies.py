"""The folder of a study over several models. It lists them, and holds a study's folder for each."""

from pathlib import Path

from raydebias.errors import require
from raydebias.io.files import read_json, write_json
from raydebias.io.ownership import others_in
from raydebias.record.lock import writing_to
from raydebias.record.paths import Paths
from raydebias.spec.per_model import folder_name


def load(folder: Path) -> dict[str, Path]:
    """Returns each model's folder by the model's name. Any other kind of folder has none."""
    path = Paths(folder).members
    if not path.is_file():
        return {}
    names = read_json(path)
    require(isinstance(names, list) and all(isinstance(name, str) for name in names), f"{path} must list names.")
    return {name: folder / folder_name(name) for name in names}


def add(folder: Path, models: list[str]) -> None:
    """Lists these models in the folder, after any that it has."""
    require(
        load(folder) or not others_in(folder),
        f"{folder} holds other files, or a study of one model. Choose an empty or new --out.",
    )
    with writing_to(folder):
        write_json(Paths(folder).members, list(dict.fromkeys([*load(folder), *models])))
