"""The sections on whether a gain holds on rows unlike those that the study aimed at."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings
from raydebias.report.charts.gain_grid import transfer_chart
from raydebias.report.row_choice import side_by_side
from raydebias.report.sections.blocks import Section
from raydebias.report.tables.cells import Cell, ReportTable, score


def _resemblance_table(findings: Findings) -> ReportTable:
    groups = findings.by_resemblance
    configs = side_by_side(findings)
    rows: list[list[Cell]] = []
    for group in groups:
        likeness = "like" if group["resembles"] else "unlike"
        name = f"{likeness} the generated pairs, {group['label']} ({len(group['subcases'])})"
        rows.append([name, *(score(group["accuracy"].get(config)) for config in configs)])
    unlike = ", ".join(subcase for group in groups if not group["resembles"] for subcase in group["subcases"])
    key = f"Mean accuracy in per cent on {findings.study.imitated_hans}. Unlike the generated pairs: {unlike}."
    return ReportTable(["subcases", *map(findings.results.marked, configs)], rows, key)


def sections(findings: Findings) -> Iterator[Section]:
    if findings.across_models:
        return
    if findings.transfer:
        yield Section("transfer", "Does the gain carry over?", [transfer_chart(findings, findings.transfer)])
    if findings.by_resemblance:
        yield Section("resemblance", "Subcases like and unlike the generated pairs", [_resemblance_table(findings)])
