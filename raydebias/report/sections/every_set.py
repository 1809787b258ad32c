"""The section with every configuration's score on every set."""

from collections.abc import Iterator
from dataclasses import replace

from raydebias.analysis.findings import Findings
from raydebias.report.prose.origins import set_notes
from raydebias.report.row_choice import pick_first
from raydebias.report.sections.blocks import Block, Heading, Section
from raydebias.report.tables.any_metrics import metrics_table, recorded_metrics
from raydebias.report.tables.cells import ReportTable
from raydebias.report.tables.scores_by_set import scores_by_set


def _accuracies_table(findings: Findings) -> ReportTable:
    results, study = findings.results, findings.study
    recorded = recorded_metrics(results)
    accuracies = [f"{name}/accuracy" for name in (*study.manifest.splits, "bias")]
    key = "Mean accuracy in per cent. bias is the bias model's own accuracy on the in-domain selection set."
    notes = set_notes(results, study.set_names)
    return metrics_table(findings, (metric for metric in accuracies if metric in recorded), key, notes)


def sections(findings: Findings) -> Iterator[Section]:
    results = findings.results
    if findings.across_models or not results.configs:
        return
    scores = scores_by_set([findings.differences])
    scores_by_key = dict(zip(results.configs, scores.configs, strict=True))
    in_order = [scores_by_key[key] for key in pick_first(results, results.configs)]
    blocks: list[Block] = [replace(scores, configs=in_order).table()]
    if results.study:
        blocks += [Heading("With the selection sets and the bias model"), _accuracies_table(findings)]
    yield Section("sets", "Every set", blocks)
