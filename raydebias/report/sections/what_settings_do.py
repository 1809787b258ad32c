"""The section on each setting that was varied alone, and on each two that were varied as a grid."""

from collections.abc import Iterator

from raydebias.analysis.effects import Effect, HeatMap
from raydebias.analysis.findings import Findings
from raydebias.report.charts.setting_curves import effect_chart
from raydebias.report.charts.trade_off import search_chart
from raydebias.report.prose.setting_effects import effect_in_words, effect_title
from raydebias.report.row_choice import drawn_views
from raydebias.report.sections.blocks import Block, Heading, Paragraph, Section

_NO_EFFECTS = (
    "No runs here differ in one setting alone, so this study cannot say what any setting does. To find out, list "
    "settings under search.ablate, and run the study's command again."
)


def sections(findings: Findings) -> Iterator[Section]:
    if not (findings.results.study and drawn_views(findings)):
        return
    search = search_chart(findings)
    blocks: list[Block] = [search] if search else []
    effects: list[Effect | HeatMap] = [*findings.effects, *findings.heat_maps]
    for effect in effects:
        blocks.append(Heading(effect_title(findings, effect)))
        blocks.append(Paragraph(effect_in_words(findings, effect)))
        blocks.append(effect_chart(findings, effect))
    yield Section("ablations", "What each setting does", blocks or [Paragraph(_NO_EFFECTS)], is_folded=False)
