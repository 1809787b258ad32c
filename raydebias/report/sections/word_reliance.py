"""The section on how far each configuration relies on the words that give a label away."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings
from raydebias.report.sections.blocks import Section
from raydebias.report.tables.any_metrics import metrics_table, recorded_metrics

_Z_MEANS = "A word's z measures how much more often it occurs with a label than chance would explain."
_KEYS_BY_PREFIX = {
    "probe/": "Single-word probe, in points: the label's probability on its 20 words of highest z, less that on "
    "its 20 of lowest. Lower means less reliance on them.",
    "artifacts/": "Test rows that hold one of a label's 20 words of highest z, by whether the gold label agrees: "
    "accuracy and mean miss (1 − p[gold]) in per cent, and their number.",
}


def sections(findings: Findings) -> Iterator[Section]:
    if not findings.results.study:
        return
    recorded = recorded_metrics(findings.results)
    tables = []
    for prefix, key in _KEYS_BY_PREFIX.items():
        metrics = [metric for metric in recorded if metric.startswith(prefix)]
        if metrics:
            tables.append(metrics_table(findings, metrics, f"{key} {_Z_MEANS}", hidden_prefix=prefix))
    if tables:
        yield Section("reliance", "Reliance on single words", tables)
