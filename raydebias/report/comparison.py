"""A comparison of two configurations, as tables."""

from collections.abc import Mapping

from raydebias.analysis.comparison import HeadToHead, against_rivals
from raydebias.analysis.differences import Differences
from raydebias.analysis.verdict import BETTER, Difference
from raydebias.io.files import to_csv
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


def rivals_table(differences: Differences, config: str) -> Table:
    results, found = differences.results, against_rivals(differences, config)
    x, y = map(results.names.measure, results.axes[:2])
    rows = [
        [
            results.marked(rival),
            *(
                cell
                for gap in gaps[::-1]
                for cell in (points(gap.difference), span(gap.low, gap.high), gap.verdict or NOTHING)
            ),
        ]
        for rival, gaps in found.items()
    ]
    wins = sum(gaps[1].verdict == BETTER for gaps in found.values())
    caption = (
        f"The lead of “{results.label(config)}” over each rival, in points, with 95% intervals over seeds and test "
        f"rows. It is clearly better than {wins} of {len(found)} on {y}. Each verdict is corrected for the number of "
        "rivals: by Holm's rule against the reference, as in the main table, and otherwise by Bonferroni's."
    )
    return Table(
        ["rival", f"lead on {y}", "its interval", "verdict", f"lead on {x}", "its interval", "verdict"], rows, caption
    )


def rivals_csv(differences: Differences, config: str) -> str:
    """Fractions at full precision, as in the table of scores."""
    results, fields = differences.results, ("difference", "low", "high", "verdict")
    axes = map(results.names.measure, reversed(results.axes[:2]))
    header = ["rival", *(f"{axis} {field}" for axis in axes for field in fields)]
    rows = [
        [results.label(rival, short=False), *(getattr(gap, field) for gap in reversed(gaps) for field in fields)]
        for rival, gaps in against_rivals(differences, config).items()
    ]
    return to_csv([header, *rows])
