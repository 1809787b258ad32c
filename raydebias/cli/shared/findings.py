"""What the terminal shows of a study: its plan, and its result."""

import contextlib
import shlex
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from raydebias.cli.shared.output import print_json, print_table, say

if TYPE_CHECKING:
    from raydebias.analysis.findings import Findings
    from raydebias.study.request import Request

_MOST_ROWS = 40


def show_plan(request: "Request", price: float | None, as_json: bool) -> None:
    from raydebias.study import launch

    found = {}
    for name, own in (request.members or {"": request}).items():
        with contextlib.redirect_stdout(sys.stderr):
            plan, estimate, notes = launch.dry_run(own, launch.terminal(), price)
        found[name] = {**asdict(plan), **asdict(estimate), "notes": notes}
        if not as_json:
            first = f"  First:   {'; '.join(plan.first_configs[:_MOST_ROWS])}"
            print(*plan.in_words(), first, *estimate.in_words(), *(f"  Note:    {note}" for note in notes), sep="\n")
    if as_json:
        print_json(found.get("") or {"total_steps": sum(own["total_steps"] for own in found.values()), "models": found})


def show_findings(findings: "Findings", as_json: bool) -> None:
    from raydebias.record.paths import Paths
    from raydebias.report import build
    from raydebias.report.answer import lead
    from raydebias.report.cautions import cautions, missing
    from raydebias.report.headline import export_command
    from raydebias.report.main_table import brief_table

    if as_json:
        print_json(build.summary(findings))
        return
    results = findings.results
    table = brief_table(findings) if results.search else build.headline_table(findings)
    print()
    print_table(table.header, table.rows, text_columns=table.text_columns)
    for line in (table.caption, *lead(findings)):
        say(line)
    if notes := cautions(findings):
        first = f"{lacking[0]} " if (lacking := missing(findings)) else ""
        say(f"{first}Before you quote these figures, read the report's {len(notes)} caution(s).")
    if command := export_command(findings):
        say(f"Export: {command}")
    print(f"Report: {Paths(results.folder).page}")
    if results.study:
        print(f"MLflow: raydebias ui {shlex.quote(str(results.folder))}")
