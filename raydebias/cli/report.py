"""The commands for looking at a study: `report` and `ui`, and `name`, which changes what they call things."""

from typing import Annotated

from typer import Argument, Option

from raydebias.cli.shared.findings import show_findings
from raydebias.cli.shared.options import AsJson, Folder, Storage
from raydebias.cli.shared.output import say


def report(folder: Folder, as_json: AsJson = False) -> None:
    """Rebuild a study's report, finished or not, and send MLflow whatever it lacks."""
    from raydebias.study.maintenance import rebuild_report

    show_findings(rebuild_report(folder), as_json)


def ui(folder: Folder, port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Start MLflow's UI on a study, and print the link to its runs. Ctrl-C stops it."""
    from raydebias.record.folder import Record
    from raydebias.study.launch import terminal
    from raydebias.study.publish import publish
    from raydebias.tracking.ui import serve

    record = Record.open(folder)
    serve(record, port, say, lambda tracker: publish(tracker.record, terminal(), tracker))


def name(
    folder: Folder,
    name: Annotated[str, Argument(help="A configuration, a method, a set, or the study's own name.")],
    shown: Annotated[str, Argument(help="What every table, figure and page calls it.")],
    storage: Storage = None,
) -> None:
    """Set a display name, and rebuild the report."""
    from raydebias.outside.renaming import rename
    from raydebias.outside.result_folder import back_up

    rename(folder, name, shown)
    back_up(folder, storage)
