"""What the terminal shows of a study: its plan, and its result."""

import contextlib
import shlex
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from raydebias.cli._common import print_json, print_table, say

if TYPE_CHECKING:
    from raydebias.analysis.across_models import AcrossModels
    from raydebias.analysis.findings import Findings
    from raydebias.study.request import Request

_MOST_ROWS = 40


def show_plan(request: "Request", price: float | None, as_json: bool) -> None:
    from raydebias.study import launch

    found = {}
    for name, each in (request.members or {"": request}).items():
        with contextlib.redirect_stdout(sys.stderr):
            plan, estimate, notes = launch.dry_run(each, launch.terminal(), price)
        found[name] = {**asdict(plan), **asdict(estimate), "notes": notes}
        if not as_json:
            first = f"  First:   {'; '.join(plan.first_configs[:_MOST_ROWS])}"
            print(*plan.in_words(), first, *estimate.in_words(), *(f"  Note:    {note}" for note in notes), sep="\n")
    if as_json:
        print_json(
            found.get("") or {"total_steps": sum(each["total_steps"] for each in found.values()), "models": found}
        )


def show_study(findings: "Findings", as_json: bool) -> None:
    from raydebias.report import answer, build, tables

    if as_json:
        print_json(build.summary(findings))
        return
    findings = build.as_shown(findings)
    table, folder = tables.main_table(findings, findings.main), findings.record.folder
    long = len(table.rows) > _MOST_ROWS
    print()
    print_table(table.header, [row for i, row in enumerate(table.rows) if not long or not i or table.strong[i]])
    say(table.caption + " Only the baseline and the frontier are listed here." * long)
    print()
    for line in (answer.answer(findings), *answer.picks(findings), *answer.cautions(findings)):
        say(line)
    print(f"\nReport: {findings.record.paths.page}\nMLflow: raydebias ui {shlex.quote(str(folder))}")


def show_models(found: "AcrossModels", as_json: bool) -> None:
    from raydebias.record.paths import Paths
    from raydebias.report import across_models

    if as_json:
        print_json(across_models.summary(found))
        return
    table = across_models.table(found)
    print_table(table.header, table.rows)
    for line in (table.caption, "", across_models.answer(found), "", f"Report: {Paths(found.folder).page}"):
        say(line)
