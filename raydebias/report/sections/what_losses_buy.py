"""The section that sets each loss against its twin."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings, FrontierView
from raydebias.report.formatting import NOTHING, sentences
from raydebias.report.prose.origins import origin_notes
from raydebias.report.prose.terms import AUC_MEANS, TWIN
from raydebias.report.row_choice import drawn_views
from raydebias.report.sections.blocks import Block, Section, for_each_view
from raydebias.report.tables.cells import Column, ReportTable, change, change_interval, filled_columns, score
from raydebias.report.tables.standings import beyond_shift

_KEY = (
    f"Mean scores in per cent, and each loss's difference from its twin, which is {TWIN}: it has the same start, "
    "rows, layers, rate, steps and seeds. The 95% interval and the verdict cover seeds and test rows, and "
    "both are corrected for the number of configurations. A loss is beyond shift if it clearly beats every shift of "
    "its twin's threshold that costs no more in domain."
)


def losses_table(findings: Findings, view: FrontierView) -> ReportTable:
    results, losses = findings.results, view.losses
    gains = [loss.out_of_domain for loss in losses]
    columns: list[Column] = [
        ("loss", [results.marked(loss.config) for loss in losses]),
        (results.names.measure(view.across), [score(loss.in_domain.b) for loss in losses]),
        ("change in domain", [change(loss.in_domain.difference) for loss in losses]),
        (results.names.measure(view.up), [score(gain.b) for gain in gains]),
        ("its twin", [score(gain.a) for gain in gains]),
        ("gain", [change(gain.difference) for gain in gains]),
        ("its interval", [change_interval(gain.low, gain.high) for gain in gains]),
        ("verdict", ["not tried" if loss.bias_at_chance else loss.out_of_domain.verdict or NOTHING for loss in losses]),
        ("beyond shift", [beyond_shift(loss.from_threshold) for loss in losses]),
        ("AUC", [score(loss.auc.b if loss.auc else None) for loss in losses]),
        ("AUC gain", [change(loss.auc.difference if loss.auc else None) for loss in losses]),
    ]
    has_untried = any(loss.bias_at_chance for loss in losses)
    key = sentences(
        _KEY,
        "A loss was not tried if its bias model learnt nothing." if has_untried else None,
        AUC_MEANS if any(loss.auc for loss in losses) else None,
    )
    return ReportTable(*filled_columns(columns), key, origin_notes(results, view.sets))


def _blocks(findings: Findings, view: FrontierView) -> list[Block]:
    return [losses_table(findings, view)] if view.losses else []


def sections(findings: Findings) -> Iterator[Section]:
    views = drawn_views(findings)
    if views and views[0].losses:
        yield Section("losses", "What each loss buys", [for_each_view(findings, _blocks)], is_folded=False)
