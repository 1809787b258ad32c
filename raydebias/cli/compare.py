"""The `compare` command, which tests one configuration against another, or against all the others."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, Folder
from raydebias.cli.shared.output import print_json, print_table, say
from raydebias.errors import require

Config = Annotated[str, Argument(help="A configuration: its name, its display name, its method, baseline or pick.")]


def compare(
    folder: Folder,
    a: Config,
    b: Annotated[str | None, Argument(help="Another. Without it, A is tested against every rival.")] = None,
    other: Annotated[Path | None, Option(help="Another study's folder, which B is from.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give B minus A on every set, with intervals, verdicts, breakdowns and the pairs that changed."""
    if b is None:
        require(not other, "--other names the folder of B, so give B too.")
        _show_rivals(folder, a, as_json)
    else:
        _show_comparison(folder, a, b, other, as_json)


def _show_comparison(folder: Path, a: str, b: str, folder_of_b: Path | None, as_json: bool) -> None:
    from raydebias.analysis import head_to_head as comparison
    from raydebias.analysis.loading import results_of
    from raydebias.report.tables.pairwise import all_tables

    head_to_head = comparison.compare(results_of(folder), a, b, results_of(folder_of_b) if folder_of_b else None)
    if as_json:
        print_json(head_to_head.as_json())
        return
    for number, table in enumerate(all_tables(head_to_head)):
        print_table(table.header, table.rows, figures=not table.is_text)
        if table.caption:
            say(table.caption)
        if number == 0:
            for difference in head_to_head.other_differences():
                say(f"Also different: {difference}.")
        print()


def _show_rivals(folder: Path, name: str, as_json: bool) -> None:
    from raydebias.analysis.differences import Differences
    from raydebias.analysis.head_to_head import against_rivals
    from raydebias.analysis.loading import results_of
    from raydebias.report.tables.pairwise import rivals_table

    results = results_of(folder)
    differences = Differences(results)
    config = results.config(name)
    table = rivals_table(differences, config)
    if as_json:
        leads = against_rivals(differences, config)
        rivals = {rival: {"x": asdict(x_lead), "y": asdict(y_lead)} for rival, (x_lead, y_lead) in leads.items()}
        print_json({"config": config, "rivals": rivals, "basis": table.caption})
    else:
        print_table(table.header, table.rows)
        say(table.caption)
