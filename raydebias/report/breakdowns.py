"""Each set by label and by its own columns, as differences from the reference."""

from raydebias.analysis.comparison import HeadToHead, Side
from raydebias.analysis.differences import AND_LABEL
from raydebias.analysis.findings import Findings
from raydebias.analysis.verdict import BETTER, WORSE
from raydebias.data.catalogue import is_hans
from raydebias.report.main_table import single_runs
from raydebias.report.notes import set_notes
from raydebias.report.tables import Table, percent, points, sentences

MOST_CONFIGS = 24  # side by side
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
    in_order = dict.fromkeys([results.reference, results.pick, *results.configs])
    return [name for name in in_order if name and name in kept and (on is None or on in results.sets_of(name))]


def left_out(findings: Findings) -> str | None:
    if (count := len(findings.results.configs)) <= MOST_CONFIGS:
        return None
    return (
        f"This section has {MOST_CONFIGS} of the {count:,} configurations: the reference, the pick, the frontier and "
        "the best of the rest. `raydebias compare` gives the same for any two."
    )


def breakdowns(findings: Findings) -> list[tuple[str, Table]]:
    results, found = findings.results, []
    for name in results.scorers:
        if not (sides := [Side(findings.differences, config) for config in shown_configs(findings, name)]):
            continue
        first, *others = sides
        compared, pairs = [HeadToHead(first, side).breakdowns(name) for side in others], results.pairs(name)
        columns = findings.differences.columns(name)
        for column in (column for column in columns if f"{column}{AND_LABEL}" not in columns):
            rows, shaded = [], dict[tuple[int, int], str]()
            for i, (value, score) in enumerate(findings.differences.by_value(first.key, name, column).items()):
                gaps = [own[column][value] for own in compared]
                differences = [points(gap.difference) for gap in gaps]
                rows.append([value, f"{score.noise.pairs:,}", percent(score.mean), *differences])
                shaded |= {(i, j + 3): str(gap.verdict) for j, gap in enumerate(gaps) if gap.verdict in (BETTER, WORSE)}
            hans_key = _HANS_KEY if column == "subcase" and is_hans(pairs) else None
            caption = sentences(_KEY, single_runs(results), hans_key, set_notes(results, [name]))
            header = [column, pairs.noun, *(results.marked(side.key) for side in sides)]
            found.append((f"{results.names.other(name)} by {column}", Table(header, rows, caption, shaded=shaded)))
    return found
