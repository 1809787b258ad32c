"""The `table` command, which writes a table for a paper."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson
from raydebias.cli.shared.output import print_json
from raydebias.errors import require
from raydebias.io.ownership import write_outputs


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
    from raydebias.report.tables.scores_by_set import table_of

    if appendix or rivals:
        is_alone = len(folders) == 1 and not (rows or columns or (appendix and rivals))
        require(is_alone, "--appendix and --rivals each take one folder, and no --row or --column.")
        _give_rivals_or_appendix(folders[0], rivals, form, out, as_json)
        return
    scores = table_of(folders, rows or (), columns or ())
    if out:
        scores.save(out, form)
    if as_json:
        print_json({"rows": scores.records(), "caption": scores.caption})
    elif not out:
        sys.stdout.write(scores.text(form or "markdown"))


def _give_rivals_or_appendix(
    folder: Path, rivals_of: str | None, form: str | None, out: Path | None, as_json: bool
) -> None:
    from raydebias.analysis.findings import Findings
    from raydebias.analysis.loading import results_of
    from raydebias.report.tables.appendix import appendix
    from raydebias.report.tables.formats import format_of, marked_up
    from raydebias.report.tables.pairwise import rivals_csv, rivals_table

    results = results_of(folder)
    findings = Findings(results)
    form = form or (format_of(out) if out else "markdown")
    if rivals_of:
        config = results.config(rivals_of)
        shown = rivals_table(findings.differences, config)
        text = rivals_csv(findings.differences, config) if form == "csv" else marked_up(shown, form)
    else:
        require(results.study, f"{folder} has only imports, so nothing is known of their tuning.")
        shown = appendix(findings)
        text = marked_up(shown, form)
    if out:
        write_outputs({out: text})
    if as_json:
        print_json({"header": shown.header, "rows": shown.rows, "caption": shown.caption})
    elif not out:
        sys.stdout.write(text)
