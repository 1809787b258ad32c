"""What the terminal shows of a study's results."""

import shlex
from typing import TYPE_CHECKING

from raydebias.cli.shared.output import print_json, print_table, say
from raydebias.plurals import counted

if TYPE_CHECKING:
    from raydebias.analysis.findings import Findings


def show_findings(findings: "Findings", as_json: bool) -> None:
    from raydebias.record.paths import Paths
    from raydebias.report.prose.answer import lead
    from raydebias.report.prose.cautions import cautions, missing
    from raydebias.report.prose.headline import export_command
    from raydebias.report.summary import summary
    from raydebias.report.tables.standings import brief_table, headline_table

    if as_json:
        print_json(summary(findings))
        return
    results = findings.results
    table = brief_table(findings) if results.search else headline_table(findings)
    print()
    print_table(table.header, table.rows, text_columns=table.text_columns)
    for line in (table.caption, *lead(findings)):
        say(line)
    if caution_count := len(cautions(findings)):
        reminder = f"Before you quote these figures, read the report's {counted(caution_count, 'caution')}."
        say(" ".join([*missing(findings)[:1], reminder]))
    if command := export_command(findings):
        say(f"Export: {command}")
    print(f"Report: {Paths(results.folder).page}")
    if results.study:
        print(f"MLflow: raydebias ui {shlex.quote(str(results.folder))}")
