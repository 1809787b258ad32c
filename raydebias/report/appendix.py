"""How each method was tuned, as a table for a paper's appendix."""

from typing import Any

from raydebias.analysis.findings import Findings
from raydebias.analysis.naming import number
from raydebias.report.tables import NOTHING, Table


def _range(findings: Findings, key: str, tried: set[Any], is_drawn: bool) -> str:
    if any(isinstance(value, str) for value in tried):
        return f"{key}: {', '.join(sorted(tried))}"
    if is_drawn and (span := findings.study.spec.search.ranges.get(key)):
        return f"{key}: {span.low:g} to {span.high:g}{' (log)' if span.log else ''}"
    return f"{key}: {number(min(tried))} to {number(max(tried))}"


def appendix(findings: Findings) -> Table:
    rows = []
    for arm, tuning in findings.study.tunings.items():
        rows.append(
            [
                findings.results.names.method(arm),
                "; ".join(_range(findings, key, tried, tuning.has_trials) for key, tried in tuning.tried.items())
                or NOTHING,
                "; ".join(f"{key}: {number(value)}" for key, value in tuning.chosen.items()) or NOTHING,
                str(findings.efforts[arm].trials),
                str(findings.efforts[arm].grid),
                f"{tuning.minutes:,.1f}",
            ]
        )
    caption = (
        "How each method was tuned. A range is the study file's where that gives one, and otherwise the span of the "
        "values that were tried. The chosen values are the method's best on the selection sets, by the study's rule. "
        "Minutes are of one worker, and include confirmation and ablations."
    )
    return Table(["method", "ranges", "chosen values", "trials", "grid runs", "minutes"], rows, caption, text_columns=3)
