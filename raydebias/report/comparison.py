"""A comparison of two configurations, as tables."""

from collections.abc import Callable, Mapping

from raydebias.analysis.comparison import Comparison
from raydebias.analysis.gaps import Gap
from raydebias.report.tables import NOTHING, Table, percent, points


def _span(low: float | None, high: float | None) -> str:
    return NOTHING if low is None else f"{points(low)} to {points(high)}"


def gaps_table(
    title: str, found: Mapping[str, Gap], noun: str, shown: Callable[[str], str] = str, caption: str = ""
) -> Table:
    seeded = any(gap.seeds_low is not None for gap in found.values())
    header = [
        title,
        noun,
        "A",
        "B",
        "B − A",
        *(["seeds", f"seeds and {noun}"] if seeded else ["95% interval"]),
        "verdict",
    ]
    rows = [
        [shown(name), f"{gap.pairs:,}", percent(gap.a), percent(gap.b), points(gap.difference)]
        + [_span(gap.seeds_low, gap.seeds_high)] * seeded
        + [_span(gap.low, gap.high), gap.verdict]
        for name, gap in found.items()
    ]
    return Table(header, rows, caption)


def overall_table(comparison: Comparison) -> Table:
    def shown(name: str) -> str:
        objective = comparison.objectives[name]
        metric = f" ({objective.metrics[0]})" * bool(objective.only_set and not objective.is_plain)
        return comparison.a.results.shown(name) + metric

    caption = f"A is {comparison.a.label}, and B is {comparison.b.label}. Scores are per cent. {comparison.basis()}"
    return gaps_table("set", comparison.overall(), comparison.noun, shown, caption)


def all_tables(comparison: Comparison) -> list[Table]:
    found, shown, noun = [overall_table(comparison)], comparison.a.results.shown, comparison.noun
    for name in comparison.sets:
        for column, own in comparison.breakdowns(name).items():
            found.append(gaps_table(f"{shown(name)} by {column}", own, noun))
        changed = comparison.changes(name)
        caption = (
            f"On {shown(name)}, B fixed {changed.fixed:,.1f} {noun} and broke {changed.broken:,.1f}, "
            "as means over runs."
        )
        rows = [list(each.values()) for each in changed.examples]
        texts = comparison.a.results.sets[name].pairs.text_columns()
        found.append(Table(["", *texts, "gold label"], rows, caption, is_text=True))
    return found
