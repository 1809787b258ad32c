"""The section with the main table."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings, FrontierView
from raydebias.analysis.recommendation import recommended
from raydebias.report.config_wording import described
from raydebias.report.formatting import sentences
from raydebias.report.prose.origins import origin_notes
from raydebias.report.prose.terms import terms_of
from raydebias.report.row_choice import drawn_views, main_points
from raydebias.report.sections.blocks import Block, Paragraph, Section, for_each_view
from raydebias.report.tables.standings import main_table


def shared_notes(findings: Findings) -> list[str]:
    """Returns the notes that this section gives once for the whole page, so that other captions leave them out."""
    views = drawn_views(findings)
    return origin_notes(findings.results, views[0].sets) if views else []


def _new_terms(findings: Findings, view: FrontierView) -> list[str]:
    """The page's first lines have already explained the pick's terms."""
    results = findings.results
    explained = terms_of(results, [results.pick])
    in_table = terms_of(results, (point.name for point in main_points(results, view)))
    return [term for term in in_table if term not in explained]


def _blocks(findings: Findings, view: FrontierView) -> list[Block]:
    notes = sentences(*_new_terms(findings, view), *shared_notes(findings))
    return [main_table(findings, view), Paragraph(notes, is_note=True)]


def sections(findings: Findings) -> Iterator[Section]:
    results = findings.results
    if not drawn_views(findings):
        return
    blocks: list[Block] = [for_each_view(findings, _blocks)]
    if results.study and (config := recommended(findings)):
        blocks.insert(0, Paragraph(f"About the pick: {described(results, config)}", is_note=True))
    yield Section("table", f"Methods against {results.the_reference}", blocks, is_folded=False)
