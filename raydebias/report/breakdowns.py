"""Each set by label and by its own columns, as differences from the reference."""

from raydebias.analysis.comparison import HeadToHead, Side
from raydebias.analysis.findings import Findings
from raydebias.analysis.verdict import BETTER, WORSE
from raydebias.data.task import is_hans
from raydebias.report.main_table import single_runs
from raydebias.report.notes import set_notes
from raydebias.report.tables import Table, percent, points, sentences

MOST_CONFIGS = 12  # side by side
_KEY = (
    "The first configuration's accuracy in per cent, and each other's difference from it. A shaded one is clear of "
    "seed noise and of the choice of rows, with Holm's correction down its column. A single seed's is never shaded."
)
_HANS_KEY = (
    "A subcase's first letter is its heuristic: l for lexical overlap, s for subsequence and c for constituent. The "
    "second is e if its pairs are entailed, and n if not."
)


def shown_configs(findings: Findings, on: str | None = None) -> list[str]:
    """The reference, the pick and the imports, then the frontier's, then the best. With `on`, those scored there."""
    results, points = findings.results, {point.name: point for view in findings.views[:1] for point in view.points}

    def rank(name: str) -> tuple[bool, bool, bool, float]:
        on_frontier, score = (points[name].on_frontier, points[name].y) if name in points else (False, 0)
        return (
            name not in (results.reference, results.pick),
            not results.configs[name].imported,
            not on_frontier,
            -score,
        )

    kept = sorted(results.configs, key=rank)[:MOST_CONFIGS]
    return [name for name in results.configs if name in kept and (on is None or on in results.sets_of(name))]


def breakdowns(findings: Findings) -> list[tuple[str, Table]]:
    results, found = findings.results, []
    for name, scorer in results.scorers.items():
        if not (sides := [Side(findings.differences, config) for config in shown_configs(findings, name)]):
            continue
        first, *others = sides
        compared, pairs = [HeadToHead(first, side).breakdowns(name) for side in others], results.pairs(name)
        for column in dict.fromkeys(("label", *scorer.by)):
            rows, shaded = [], dict[tuple[int, int], str]()
            for i, (value, score) in enumerate(findings.differences.by_value(first.key, name, column).items()):
                gaps = [own[column][value] for own in compared]
                differences = [points(gap.difference) for gap in gaps]
                rows.append([value, f"{score.noise.pairs:,}", percent(score.mean), *differences])
                shaded |= {(i, j + 3): str(gap.verdict) for j, gap in enumerate(gaps) if gap.verdict in (BETTER, WORSE)}
            hans_key = _HANS_KEY if column == "subcase" and is_hans(pairs) else None
            caption = sentences(_KEY, single_runs(results), hans_key, set_notes(results, [name]))
            header = [column, pairs.noun, *(side.label for side in sides)]
            found.append((f"{results.names.other(name)} by {column}", Table(header, rows, caption, shaded=shaded)))
    return found
