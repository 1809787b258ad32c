"""A comparison of two configurations, as tables."""

from collections.abc import Mapping

from raydebias.analysis.comparison import HeadToHead
from raydebias.analysis.verdict import Difference
from raydebias.report.labels import heading
from raydebias.report.tables import NOTHING, Table, percent, points, span


def _table(title: str, found: Mapping[str, Difference], noun: str, caption: str = "") -> Table:
    seeded = any(gap.seeds_low is not None for gap in found.values())
    intervals = ["seeds", f"seeds and {noun}"] if seeded else ["95% interval"]
    rows = []
    for name, gap in found.items():
        spans = [span(gap.seeds_low, gap.seeds_high)] if seeded else []
        scores = [percent(gap.a), percent(gap.b), points(gap.difference)]
        rows.append([name, f"{gap.pairs:,}", *scores, *spans, span(gap.low, gap.high), gap.verdict or NOTHING])
    return Table([title, noun, "A", "B", "B − A", *intervals, "verdict"], rows, caption)


def overall_table(comparison: HeadToHead) -> Table:
    names = comparison.a.results.names
    found = {heading(names, name, comparison.measures[name]): gap for name, gap in comparison.overall().items()}
    caption = f"A is {comparison.a.label}, and B is {comparison.b.label}. Scores are per cent. {comparison.basis()}"
    return _table("set", found, comparison.noun, caption)


def all_tables(comparison: HeadToHead) -> list[Table]:
    found, shown, noun = [overall_table(comparison)], comparison.a.results.names.other, comparison.noun
    for name in comparison.sets:
        for column, own in comparison.breakdowns(name).items():
            found.append(_table(f"{shown(name)} by {column}", own, noun))
        changed = comparison.changes(name)
        caption = (
            f"On {shown(name)}, B fixed {changed.fixed:,.1f} {noun} and broke {changed.broken:,.1f}, "
            "as means over runs."
        )
        rows = [list(example.values()) for example in changed.examples]
        texts = comparison.a.results.pairs(name).text_columns()
        found.append(Table(["", *texts, "gold label"], rows, caption, is_text=True))
    return found
