"""The sections that look inside a set: scores by label and by column, and single rows that were fixed or broken."""

from collections.abc import Iterator

from raydebias.analysis.differences import AND_LABEL
from raydebias.analysis.findings import Findings
from raydebias.analysis.head_to_head import HeadToHead, Side, changes
from raydebias.analysis.verdict import BETTER, WORSE
from raydebias.data.catalogue import is_hans
from raydebias.report.formatting import sentences
from raydebias.report.prose.origins import set_notes, single_files_note
from raydebias.report.row_choice import left_out_note, side_by_side
from raydebias.report.sections.blocks import Fold, Paragraph, Section
from raydebias.report.tables.cells import Cell, ReportTable, amount, score, score_and_change
from raydebias.report.tables.pairwise import examples_table

_MOST_ROWS_OPEN = 11  # a longer table starts folded
_KEY = (
    "Accuracy in per cent, with its difference from the first configuration's in brackets. A shaded difference is "
    "clear of seed noise and of the choice of rows, with Holm's correction down its column. A single seed's is never "
    "shaded."
)
_KEY_TO_HANS = (
    "A subcase's first letter is its heuristic: l for lexical overlap, s for subsequence and c for constituent. The "
    "second is e if its pairs are entailed, and n if not."
)


def breakdown_tables(findings: Findings, set_name: str) -> dict[str, ReportTable]:
    """Returns a table for the label, and one for each column that the set is broken down by."""
    results, differences = findings.results, findings.differences
    configs = side_by_side(findings, set_name)
    if not configs:
        return {}
    first, *others = (Side(differences, config) for config in configs)
    gaps_by_config = [HeadToHead(first, other).breakdowns(set_name) for other in others]
    pairs = results.pairs(set_name)
    columns = differences.columns(set_name)
    tables = {}
    for column in columns:
        if f"{column}{AND_LABEL}" in columns:
            continue
        rows: list[list[Cell]] = []
        shaded = {}
        for value, first_score in differences.by_value(first.key, set_name, column).items():
            row: list[Cell] = [value, amount(first_score.noise.pairs), score(first_score.mean)]
            for gaps in gaps_by_config:
                gap = gaps[column][value]
                if gap.verdict in (BETTER, WORSE):
                    shaded[len(rows), len(row)] = str(gap.verdict)
                row.append(score_and_change(gap.b, gap.difference))
            rows.append(row)
        is_of_subcases = column == "subcase" and is_hans(pairs)
        key = sentences(_KEY, single_files_note(results), _KEY_TO_HANS if is_of_subcases else None)
        header = [column, pairs.noun, *map(results.marked, configs)]
        tables[column] = ReportTable(header, rows, key, set_notes(results, [set_name]), shaded=shaded)
    return tables


def _breakdowns(findings: Findings) -> Iterator[Fold]:
    for set_name in findings.results.scorers:
        for column, table in breakdown_tables(findings, set_name).items():
            title = f"{findings.results.names.other(set_name)} by {column}"
            yield Fold(title, [table], is_open=len(table.rows) <= _MOST_ROWS_OPEN)


def example_folds(findings: Findings, set_name: str) -> Iterator[Fold]:
    """Yields, for each configuration, the rows that its seeds get right more often than the reference's, or less."""
    results = findings.results
    pairs = results.pairs(set_name)
    before = results.right(str(results.reference), set_name).mean(axis=0)
    for place, config in enumerate(side_by_side(findings, set_name)[1:]):
        changed = changes(pairs, before, results.right(config, set_name).mean(axis=0))
        title = f"{results.marked(config)}: fixed {changed.fixed:.1f}, broke {changed.broken:.1f}"
        yield Fold(title, [examples_table(pairs, changed)], is_open=place == 0)


def sections(findings: Findings) -> Iterator[Section]:
    results = findings.results
    if findings.across_models:
        return
    if breakdowns := list(_breakdowns(findings)):
        yield Section("breakdowns", "Breakdowns", [Paragraph(left_out_note(results), is_note=True), *breakdowns])
    if not (results.study and results.reference):
        return
    set_name = findings.main.up.sets[0]
    if examples := list(example_folds(findings, set_name)):
        key = (
            f"The rows of {results.names.other(set_name)} that a configuration gets right more often than "
            f"{results.the_reference}, or less. Counts are means over seeds, so fixed less broken is the difference in "
            "accuracy, in rows. A few of the clearest are shown."
        )
        yield Section("examples", "Examples fixed and broken", [Paragraph(key, is_note=True), *examples])
