"""What the terminal shows of a study: its plan, and its result."""

import contextlib
import shlex
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from raydebias.cli._common import print_json, print_table, say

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
    from raydebias.report.answer import answer, picks
    from raydebias.report.cautions import cautions

    if as_json:
        print_json(build.summary(findings))
        return
    table, names, folder = build.headline_table(findings), findings.results.names, findings.results.folder
    rows, caption = table.rows, table.caption
    if len(rows) > _MOST_ROWS and table.strong:
        rows = [row for i, row in enumerate(rows) if not i or table.strong[i]]
        caption += " Only the baseline and the frontier are listed here."
    print()
    print_table(table.header, rows)
    say(caption)
    print()
    for line in (answer(findings, names), *picks(findings, names), *cautions(findings, names)):
        say(line)
    print(f"\nReport: {Paths(folder).page}")
    if findings.results.record:
        print(f"MLflow: raydebias ui {shlex.quote(str(folder))}")
