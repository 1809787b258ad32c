"""Tables that compare one configuration with another, or with every rival."""

from collections.abc import Mapping

from raydebias.analysis.differences import Differences
from raydebias.analysis.head_to_head import Changes, HeadToHead, against_rivals
from raydebias.analysis.verdict import BETTER, Difference
from raydebias.data.pairs import Pairs
from raydebias.io.files import to_csv
from raydebias.report.config_wording import heading
from raydebias.report.formatting import NOTHING
from raydebias.report.tables.cells import Cell, ReportTable, amount, change, change_interval, score


def _gaps_table(first_heading: str, gaps: Mapping[str, Difference], noun: str, key: str = "") -> ReportTable:
    has_seeds = any(gap.seeds_low is not None for gap in gaps.values())
    rows = []
    for name, gap in gaps.items():
        row: list[Cell] = [name, amount(gap.pairs), score(gap.a), score(gap.b), change(gap.difference)]
        if has_seeds:
            row.append(change_interval(gap.seeds_low, gap.seeds_high))
        rows.append([*row, change_interval(gap.low, gap.high), gap.verdict or NOTHING])
    interval_headings = ["seeds", f"seeds and {noun}"] if has_seeds else ["95% interval"]
    return ReportTable([first_heading, noun, "A", "B", "B − A", *interval_headings, "verdict"], rows, key)


def overall_table(comparison: HeadToHead) -> ReportTable:
    names = comparison.a.results.names
    gaps = {heading(names, name, comparison.measures[name]): gap for name, gap in comparison.overall().items()}
    key = f"A is {comparison.a.label}, and B is {comparison.b.label}. Scores are per cent. {comparison.basis()}"
    return _gaps_table("set", gaps, comparison.noun, key)


def examples_table(pairs: Pairs, changes: Changes, key: str = "") -> ReportTable:
    """Lists the clearest rows that one configuration fixed or broke."""
    rows = [list(example.values()) for example in changes.examples]
    return ReportTable(["", *pairs.text_columns(), "gold label"], rows, key, is_text=True)


def all_tables(comparison: HeadToHead) -> list[ReportTable]:
    """Returns the overall table, and then each set's breakdowns and changed rows."""
    results, noun = comparison.a.results, comparison.noun
    tables = [overall_table(comparison)]
    for set_name in comparison.sets:
        shown_name = results.names.other(set_name)
        for column, gaps in comparison.breakdowns(set_name).items():
            tables.append(_gaps_table(f"{shown_name} by {column}", gaps, noun))
        changes = comparison.changes(set_name)
        key = (
            f"On {shown_name}, B fixed {changes.fixed:,.1f} {noun} and broke {changes.broken:,.1f}, as means over runs."
        )
        tables.append(examples_table(results.pairs(set_name), changes, key))
    return tables


def rivals_table(differences: Differences, config: str) -> ReportTable:
    results = differences.results
    leads_by_rival = against_rivals(differences, config)
    in_domain, out_of_domain = map(results.names.measure, results.axes[:2])
    rows = []
    for rival, leads in leads_by_rival.items():
        row: list[Cell] = [results.marked(rival)]
        for lead in reversed(leads):
            row += [change(lead.difference), change_interval(lead.low, lead.high), lead.verdict or NOTHING]
        rows.append(row)
    wins = sum(leads[1].verdict == BETTER for leads in leads_by_rival.values())
    key = (
        f"The lead of “{results.label(config)}” over each rival, in points, with 95% intervals over seeds and test "
        f"rows. It is clearly better than {wins} of {len(rows)} on {out_of_domain}. Each verdict is corrected for the "
        "number of rivals: by Holm's rule against the reference, as in the main table, and otherwise by Bonferroni's."
    )
    header = ["rival"]
    for set_name in (out_of_domain, in_domain):
        header += [f"lead on {set_name}", "its interval", "verdict"]
    return ReportTable(header, rows, key)


def rivals_csv(differences: Differences, config: str) -> str:
    """Writes the leads as fractions at full precision, as the CSV of scores does."""
    results = differences.results
    fields = ("difference", "low", "high", "verdict")
    set_names = map(results.names.measure, reversed(results.axes[:2]))
    header = ["rival", *(f"{set_name} {field}" for set_name in set_names for field in fields)]
    rows = [
        [results.label(rival, short=False), *(getattr(lead, field) for lead in reversed(leads) for field in fields)]
        for rival, leads in against_rivals(differences, config).items()
    ]
    return to_csv([header, *rows])
