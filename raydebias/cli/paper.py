"""Commands that take a study to a paper."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, Folder, Storage, reads_sets
from raydebias.cli.shared.output import print_json, print_table, say
from raydebias.errors import require
from raydebias.io.ownership import write_outputs

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout

Config = Annotated[str, Argument(help="A configuration: its name, its display name, its method, baseline or pick.")]


def compare(
    folder: Folder,
    a: Config,
    b: Annotated[str | None, Argument(help="Another. Without it, A is tested against every rival.")] = None,
    other: Annotated[Path | None, Option(help="Another study's folder, which B is from.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give B minus A on every set, with intervals, verdicts, breakdowns and the pairs that changed."""
    from raydebias.analysis import comparison
    from raydebias.analysis.loading import results_of
    from raydebias.report.comparison import all_tables

    if b is None:
        require(not other, "--other names the folder of B, so give B too.")
        _show_rivals(folder, a, as_json)
        return
    found = comparison.compare(results_of(folder), a, b, results_of(other) if other else None)
    if as_json:
        print_json(found.as_json())
        return
    for number, table in enumerate(all_tables(found)):
        print_table(table.header, table.rows, figures=not table.is_text)
        for line in filter(
            None, [table.caption, *(f"Also different: {d}." for d in ([] if number else found.other_differences()))]
        ):
            say(line)
        print()


def _show_rivals(folder: Path, given: str, as_json: bool) -> None:
    from raydebias.analysis.comparison import against_rivals
    from raydebias.analysis.differences import Differences
    from raydebias.analysis.loading import results_of
    from raydebias.report.comparison import rivals_table

    differences = Differences(results := results_of(folder))
    table = rivals_table(differences, config := results.config(given))
    if as_json:
        found = against_rivals(differences, config)
        rivals = {rival: dict(zip("xy", map(asdict, gaps), strict=True)) for rival, gaps in found.items()}
        print_json({"config": config, "rivals": rivals, "basis": table.caption})
    else:
        print_table(table.header, table.rows)
        say(table.caption)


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
    from raydebias.outside import importing
    from raydebias.outside.predictions import PredictionOptions

    require(not (on or files) if remove else on and files, "Give either --on SET and the files, or --remove.")
    notes = []
    if remove:
        importing.remove(folder, name)
    else:
        options = PredictionOptions(layout, prediction, id_column)
        notes = importing.add(folder, name, str(on), files or [], data_dir, options)
    importing.back_up(folder, storage)
    if as_json:
        print_json({"name": name, "set": on, "files": len(files or []), "notes": notes})
    else:
        say(
            f"Removed {name}." if remove else " ".join([f"Imported {name} on {on}: {len(files or [])} run(s).", *notes])
        )


def name(
    folder: Folder,
    name: Annotated[str, Argument(help="A configuration, a method, a set, or the study's own name.")],
    shown: Annotated[str, Argument(help="What every table, figure and page calls it.")],
    storage: Storage = None,
) -> None:
    """Set a display name, and rebuild the report."""
    from raydebias.outside.importing import back_up, rename

    rename(folder, name, shown)
    back_up(folder, storage)


def table(
    folders: Annotated[list[Path], Argument(help="Studies' folders.")],
    rows: Annotated[list[str] | None, Option("--row", help="A configuration to show; repeat it, in order.")] = None,
    columns: Annotated[list[str] | None, Option("--column", help="A set to show; repeat it, in order.")] = None,
    form: Annotated[
        str | None, Option("--format", help="latex, markdown or csv. Default: by --out, or markdown.")
    ] = None,
    out: Annotated[Path | None, Option(help="A file to write. Default: standard output.")] = None,
    appendix: Annotated[
        bool, Option("--appendix", help="In place of scores: each method's ranges, chosen values, trials and compute.")
    ] = False,
    rivals: Annotated[str | None, Option(help="In place of scores: this configuration against every other.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make one table over several studies, with bold only where the test supports it."""
    from raydebias.report.paper_table import table_of

    if appendix or rivals:
        alone = len(folders) == 1 and not (rows or columns or (appendix and rivals))
        require(alone, "--appendix and --rivals each take one folder, and no --row or --column.")
        _give_other_table(folders[0], rivals, form, out, as_json)
        return
    found = table_of(folders, rows or (), columns or ())
    if out:
        found.save(out, form)
    if as_json:
        print_json({"rows": found.records(), "caption": found.caption})
    elif not out:
        sys.stdout.write(found.text(form or "markdown"))


def _give_other_table(folder: Path, rivals: str | None, form: str | None, out: Path | None, as_json: bool) -> None:
    from raydebias.analysis.findings import Findings
    from raydebias.analysis.loading import results_of
    from raydebias.report.appendix import appendix
    from raydebias.report.comparison import rivals_csv, rivals_table
    from raydebias.report.paper_table import format_of, marked_up

    findings = Findings(results := results_of(folder))
    require(rivals or results.study, f"{folder} has only imports, so nothing is known of their tuning.")
    found = rivals_table(findings.differences, results.config(rivals)) if rivals else appendix(findings)
    form = form or (format_of(out) if out else "markdown")
    text = (
        rivals_csv(findings.differences, results.config(rivals)) if rivals and form == "csv" else marked_up(found, form)
    )
    if out:
        write_outputs({out: text})
    if as_json:
        print_json({"header": found.header, "rows": found.rows, "caption": found.caption})
    elif not out:
        sys.stdout.write(text)


def figure(
    folder: Folder,
    out: Annotated[Path, Option(help="The files' name, without .pdf, .svg, .png or the caption's .txt.")],
    width: Annotated[str, Option(help="In columns: one or two.")] = "two",
    on: Annotated[str | None, Option(help="The set for the vertical axis. Default: the study's own.")] = None,
    effect: Annotated[
        str | None, Option(help="Draw a setting's effect instead: gamma, dfl.gamma, or gamma,bias_capacity.")
    ] = None,
) -> None:
    """Draw the frontier, or what a setting does, for a paper, with its caption beside it."""
    from raydebias.report.chosen_figure import figure_and_caption
    from raydebias.report.print_charts import save

    drawn, caption = figure_and_caption(folder, width, on, effect)
    files = save(drawn, out, caption)
    say(f"Wrote {', '.join(map(str, files))}.")
