"""Each set by label and by its own columns, as differences from the baseline."""

from raydebias.analysis.comparison import Comparison, Side
from raydebias.analysis.results import Results
from raydebias.data.task import is_hans
from raydebias.report.tables import Table, percent, points, set_notes

MOST_CONFIGS = 12  # side by side
_KEY = (
    "The baseline's accuracy in per cent, and each configuration's difference from it. A shaded one is clear of seed "
    "noise and of the choice of rows, with Holm's correction down its column. With a single run, none is shaded."
)
_HANS_KEY = (
    " A subcase's first letter is its heuristic: l for lexical overlap, s for subsequence and c for constituent. The "
    "second is e if its pairs are entailed, and n if not."
)


def shown_configs(results: Results) -> list[str]:
    """The baseline and the imports, then the frontier's, then the best."""
    points = {point.name: point for point in (results.findings.main.points if results.findings else [])}

    def rank(name: str) -> tuple[bool, bool, bool, float]:
        point = points.get(name)
        on_frontier, score = (point.on_frontier, point.y) if point else (False, 0)
        return name != results.baseline, name not in results.imported, not on_frontier, -score

    kept = sorted(results.configs, key=rank)[:MOST_CONFIGS]
    return [name for name in results.configs if name in kept]


def breakdowns(results: Results) -> list[tuple[str, Table]]:
    found = []
    for name, scored in results.sets.items():
        sides = [Side(results, config) for config in shown_configs(results) if name in results.configs[config]]
        if not sides:
            continue
        first, *others = sides
        own, *rest = (Comparison(first, side).breakdowns(name) for side in sides)
        for column, reference in own.items():
            gaps = [[each[column][value] for each in rest] for value in reference]
            rows = [
                [value, f"{gap.pairs:,}", percent(gap.a), *(points(each.difference) for each in row)]
                for (value, gap), row in zip(reference.items(), gaps, strict=True)
            ]
            shaded = {
                (i, j + 3): gap.verdict
                for i, row in enumerate(gaps)
                for j, gap in enumerate(row)
                if gap.seeds_low is not None and gap.verdict != "unclear"
            }
            caption = _KEY + _HANS_KEY * (column == "subcase" and is_hans(scored.pairs))
            caption += set_notes(results.findings, [name]) if results.findings else ""
            header = [column, scored.pairs.noun, first.label, *(side.label for side in others)]
            found.append((f"{results.shown(name)} by {column}", Table(header, rows, caption, shaded=shaded)))
    return found
