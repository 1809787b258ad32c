"""The section with each group's size and accuracy."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings
from raydebias.data.groups import FEW_ROWS, WORST_GROUP
from raydebias.report.formatting import NOTHING
from raydebias.report.row_choice import side_by_side
from raydebias.report.sections.blocks import Block, Heading, Section
from raydebias.report.tables.cells import Cell, ReportTable, amount, score, score_and_interval

_KEY = (
    "Mean accuracy in per cent, with its 95% interval from seeds and rows together. Bold is a group that is the worst "
    "in some run. The worst-group score is the mean of each run's own worst, so it can be lower than any group's mean."
)


def groups_table(findings: Findings, set_name: str) -> ReportTable:
    results = findings.results
    configs = side_by_side(findings, set_name)
    rows: list[list[Cell]] = []
    worst_cells = set()
    for scores in zip(*(findings.groups[set_name][config] for config in configs), strict=True):
        group = scores[0]
        name = f"{group.group} (too small to judge)" if group.rows < FEW_ROWS else group.group
        row: list[Cell] = [name, amount(group.rows), score(group.training_share)]
        for group_score in scores:
            if group_score.is_worst:
                worst_cells.add((len(rows), len(row)))
            row.append(score_and_interval(group_score.accuracy, group_score.low, group_score.high))
        rows.append(row)
    worst_scores = [score(results.configs[config].mean(f"{set_name}/{WORST_GROUP}")) for config in configs]
    rows.append(["worst-group score", NOTHING, NOTHING, *worst_scores])
    header = ["group", "rows", "% of training rows", *map(results.marked, configs)]
    return ReportTable(header, rows, _KEY, bold=frozenset(worst_cells))


def sections(findings: Findings) -> Iterator[Section]:
    if findings.across_models:
        return
    blocks: list[Block] = []
    for set_name in findings.groups:
        if side_by_side(findings, set_name):
            blocks += [Heading(findings.results.names.other(set_name)), groups_table(findings, set_name)]
    if blocks:
        yield Section("groups", "Groups", blocks, is_folded=False)
