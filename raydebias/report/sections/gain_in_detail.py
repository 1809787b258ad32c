"""The sections that check the gains: every configuration, before and after, and each part's share."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings, FrontierView
from raydebias.report.formatting import NOTHING
from raydebias.report.prose.origins import set_notes
from raydebias.report.row_choice import drawn_views
from raydebias.report.sections.blocks import Block, Section, for_each_view
from raydebias.report.tables.before_after import before_and_after
from raydebias.report.tables.cells import Cell, ReportTable, change, change_interval
from raydebias.report.tables.standings import full_table

_KEY_TO_PARTS = (
    "Mean differences in points, with the 95% intervals and verdicts that comparing those two gives. A threshold "
    "is one shift of a logit that costs no more in domain than the pick. It is chosen on "
    "the test set, so it has no verdict. It teaches a model nothing, so a gain that it matches is no new skill."
)


def _parts_table(findings: Findings) -> ReportTable:
    view, names = findings.main, findings.results.names
    rows: list[list[Cell]] = [
        [
            part.of,
            change(part.x_difference),
            change(part.difference),
            change_interval(*part.interval) if part.interval else NOTHING,
            part.verdict or NOTHING,
            change(part.auc_difference),
            names.config(part.config),
            names.config(part.against),
        ]
        for part in findings.contributions
    ]
    header = ["", names.measure(view.across), names.measure(view.up), "its interval", "verdict", "AUC", "of", "against"]
    return ReportTable(header, rows, _KEY_TO_PARTS, set_notes(findings.results, view.sets))


def _every_configuration(findings: Findings, view: FrontierView) -> list[Block]:
    return [full_table(findings, view)]


def sections(findings: Findings) -> Iterator[Section]:
    if findings.across_models:
        return
    if drawn_views(findings):
        yield Section("configurations", "Every configuration", [for_each_view(findings, _every_configuration)])
    if repair := before_and_after(findings, findings.results.pick):
        yield Section("change", "Before and after", [repair])
    if findings.contributions:
        yield Section("parts", "What each part contributes", [_parts_table(findings)])
