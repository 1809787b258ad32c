"""The original model beside a repaired one, on every set."""

from collections.abc import Mapping

from raydebias.analysis.findings import Findings
from raydebias.analysis.scores import AUC, CALIBRATION_ERROR
from raydebias.report.formatting import NOTHING
from raydebias.report.prose.origins import set_notes
from raydebias.report.prose.terms import AUC_MEANS
from raydebias.report.tables.cells import Cell, ReportTable, change, change_interval, from_score_to_score, score

_CALIBRATION_MEANS = "Calibration error is the mean gap between confidence and accuracy, over 15 bins; lower is better."


def before_and_after(
    findings: Findings, config: str | None, run_metrics: Mapping[str, float] | None = None
) -> ReportTable | None:
    """Compares the original with a configuration's mean or, given `run_metrics`, with that one run of it."""
    results = findings.results
    if not (results.has_original and config and config in results.configs and config != results.reference):
        return None
    original, repaired = results.configs[str(results.reference)], results.configs[config]
    rows = []
    for measure in results.measures.values():
        gap = findings.differences.from_reference(config, measure)
        if not gap:
            continue
        after = measure.of(run_metrics) if run_metrics else gap.b
        row: list[Cell] = [results.names.measure(measure), score(gap.a), score(after), change(after - gap.a)]
        if not run_metrics:
            row += [change_interval(gap.low, gap.high), gap.verdict or NOTHING]
        for metric in (f"{measure.only_set}/{AUC}", f"{measure.only_set}/{CALIBRATION_ERROR}"):
            metric_after = run_metrics.get(metric) if run_metrics else repaired.mean(metric)
            row.append(from_score_to_score(original.mean(metric), metric_after))
        rows.append(row)
    test_headings = [] if run_metrics else ["95% interval", "verdict"]
    header = ["set", "before", "after", "change", *test_headings, "AUC", "calibration error"]
    subject = "this model" if run_metrics else f"the mean of {len(repaired.rows)} runs of {results.label(config)}"
    key = f"Per cent. Before is the original model, and after is {subject}. {AUC_MEANS} {_CALIBRATION_MEANS}"
    return ReportTable(header, rows, key, set_notes(results, results.scorers))
