"""The sections that compare the pick with every rival, and any two configurations with each other."""

import itertools
from collections.abc import Iterator

from raydebias.analysis.findings import Findings
from raydebias.analysis.head_to_head import HeadToHead, Side
from raydebias.report.row_choice import drawn_views, left_out_note, side_by_side
from raydebias.report.sections.blocks import PairPicker, Paragraph, Section
from raydebias.report.tables.pairwise import overall_table, rivals_table


def _pair_picker(findings: Findings) -> PairPicker:
    sides = [Side(findings.differences, config) for config in side_by_side(findings)]
    tables = {}
    for first, second in itertools.permutations(range(len(sides)), 2):
        comparison = HeadToHead(sides[first], sides[second])
        if comparison.sets:
            tables[first, second] = overall_table(comparison)
    return PairPicker([findings.results.marked(side.key) for side in sides], tables)


def sections(findings: Findings) -> Iterator[Section]:
    results = findings.results
    if findings.across_models:
        return
    has_rivals = results.confirmed and results.pick in results.configs and len(results.configs) > 2
    if has_rivals and drawn_views(findings):
        yield Section("rivals", "The pick against every rival", [rivals_table(findings.differences, str(results.pick))])
    picker = _pair_picker(findings)
    if picker.tables:
        yield Section("compare", "Compare any two", [Paragraph(left_out_note(results), is_note=True), picker])
