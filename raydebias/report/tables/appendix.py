"""How each method was tuned, as a table for a paper's appendix."""

from raydebias.analysis.findings import Findings
from raydebias.report.prose.checklist import chosen_values, searched_ranges
from raydebias.report.tables.cells import Cell, ReportTable, amount

_KEY = (
    "How each method was tuned. A range is the study file's where that gives one, and otherwise the span of the "
    "values that were tried. The chosen values are the method's best on the selection sets, by the study's rule. "
    "Minutes are of one worker, and include confirmation and ablations."
)


def appendix(findings: Findings) -> ReportTable:
    rows: list[list[Cell]] = []
    for arm, tuning in findings.study.tunings.items():
        effort = findings.efforts[arm]
        words = [findings.results.names.method(arm), searched_ranges(findings.study, tuning), chosen_values(tuning)]
        rows.append([*words, amount(effort.trials), amount(effort.grid), amount(tuning.minutes, decimals=1)])
    header = ["method", "ranges", "chosen values", "trials", "grid runs", "minutes"]
    return ReportTable(header, rows, _KEY, text_columns=3)
