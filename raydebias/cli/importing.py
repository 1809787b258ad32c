"""The `import` command, which adds predictions that were made elsewhere to a study's folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, Storage, reads_sets
from raydebias.cli.shared.output import print_json, say
from raydebias.errors import require
from raydebias.plurals import counted

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout


@reads_sets
def import_(
    layout: "Layout",
    folder: Annotated[Path, Argument(help="A study's folder, or a new one.")],
    name: Annotated[str, Option(help="The configuration's name.")],
    files: Annotated[
        list[Path] | None, Argument(help="One a seed, with prediction, and id or the two sentences.")
    ] = None,
    on: Annotated[
        str | None, Option(help="The set that they predict: a named one, the study's own, or a file.")
    ] = None,
    remove: Annotated[bool, Option("--remove", help="Take the configuration out again.")] = False,
    data_dir: DataDir = None,
    prediction: Annotated[str | None, Option(help="The predictions' column, if its name is unusual.")] = None,
    id_column: Annotated[str | None, Option("--id", help="Match rows by this column, and not by sentences.")] = None,
    storage: Storage = None,
    as_json: AsJson = False,
) -> None:
    """Add predictions from elsewhere as a configuration, and rebuild the report."""
    from raydebias.outside import importing, result_folder
    from raydebias.outside.predictions import PredictionOptions

    is_complete = not (on or files) if remove else on and files
    require(is_complete, "Give either --on SET and the files, or --remove.")
    notes = []
    if remove:
        importing.remove(folder, name)
    else:
        options = PredictionOptions(layout, prediction, id_column)
        notes = importing.add(folder, name, str(on), files or [], data_dir, options)
    result_folder.back_up(folder, storage)
    if as_json:
        print_json({"name": name, "set": on, "files": len(files or []), "notes": notes})
    elif remove:
        say(f"Removed {name}.")
    else:
        say(" ".join([f"Imported {name} on {on}: {counted(len(files or []), 'run')}.", *notes]))
