"""How each method was tuned, as a table for a paper's appendix."""

from collections import defaultdict
from typing import Any

from raydebias.analysis.findings import Findings
from raydebias.analysis.naming import number
from raydebias.analysis.selection import search_of
from raydebias.record.values import Run, Stage
from raydebias.report.tables import NOTHING, Table


def _values(run: Run) -> dict[str, Any]:
    return {key: value for key, value in (run.recipe | run.setting.values()).items() if key != "method"}


def _varied(runs: list[Run]) -> dict[str, set[Any]]:
    tried: dict[str, set[Any]] = defaultdict(set)
    for run in runs:
        for key, value in _values(run).items():
            tried[key].add(value)
    return {key: own for key, own in tried.items() if len(own) > 1}


def _range(findings: Findings, key: str, tried: set[Any], is_drawn: bool) -> str:
    if any(isinstance(value, str) for value in tried):
        return f"{key}: {', '.join(sorted(tried))}"
    if is_drawn and (span := findings.record.spec.search.ranges.get(key)):
        return f"{key}: {span.low:g} to {span.high:g}{' (log)' if span.log else ''}"
    return f"{key}: {number(min(tried))} to {number(max(tried))}"


def appendix(findings: Findings) -> Table:
    record, search, rows = findings.record, search_of(findings.record), []
    searched = {run.config: run for run in record.searched() if run.finished}
    confirmed = record.by_config(Stage.CONFIRM)
    for arm in dict.fromkeys(run.arm for run in searched.values()):
        own = {config: run for config, run in searched.items() if run.arm == arm}
        varied, is_drawn = _varied(list(own.values())), any(run.is_trial for run in own.values())
        # The values must be those behind the scores, so a best that is yet to be confirmed gives way to one that is.
        best = own.get(str(search.best_of(arm, confirmed) or search.best_of(arm)))
        chosen = {k: v for k, v in _values(best).items() if k in varied or k in best.setting.values()} if best else {}
        minutes = sum(run.seconds * run.workers for run in record.where(arm=arm)) / 60
        rows.append(
            [
                findings.results.names.method(arm),
                "; ".join(_range(findings, key, tried, is_drawn) for key, tried in varied.items()) or NOTHING,
                "; ".join(f"{key}: {number(value)}" for key, value in chosen.items()) or NOTHING,
                str(findings.efforts[arm].trials),
                str(findings.efforts[arm].grid),
                f"{minutes:,.1f}",
            ]
        )
    caption = (
        "How each method was tuned. A range is the study file's where that gives one, and otherwise the span of the "
        "values that were tried. The chosen values are the method's best on the selection sets, by the study's rule. "
        "Minutes are of one worker, and include confirmation and ablations."
    )
    return Table(["method", "ranges", "chosen values", "trials", "grid runs", "minutes"], rows, caption, text_columns=3)
