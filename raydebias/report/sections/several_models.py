"""The section that compares a method's gain across models. Each model's scores are on its own page."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings
from raydebias.report.sections.blocks import Section
from raydebias.report.tables.standings import models_table


def sections(findings: Findings) -> Iterator[Section]:
    if findings.across_models:
        table = models_table(findings, findings.across_models)
        yield Section("models", "Does the gain survive a change of model?", [table], is_folded=False)
