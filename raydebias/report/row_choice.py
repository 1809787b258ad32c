"""Which configurations a table shows, and in what order. The reference and the pick always come first."""

from collections.abc import Iterable

from raydebias.analysis.findings import Findings, FrontierView
from raydebias.analysis.frontier import Point
from raydebias.analysis.results import Results
from raydebias.train.setting import BASELINE

MOST_MAIN_ROWS = 14
MOST_SIDE_BY_SIDE = 24


def drawn_views(findings: Findings) -> list[FrontierView]:
    """Returns the frontiers that have a configuration to show."""
    return [view for view in findings.views if view.points]


def pick_first(results: Results, configs: Iterable[str]) -> list[str]:
    """Moves the reference and the pick to the front, and the controls and twins to the back."""
    return sorted(configs, key=lambda key: (key != results.reference, key != results.pick, key in results.controls))


def _points_of(view: FrontierView, configs: Iterable[str | None]) -> list[Point]:
    points = (view.point(config) for config in dict.fromkeys(configs))
    return [point for point in points if point]


def every_point(results: Results, view: FrontierView) -> list[Point]:
    by_name = {point.name: point for point in view.points}
    return [by_name[name] for name in pick_first(results, by_name)]


def main_points(results: Results, view: FrontierView) -> list[Point]:
    """Returns the reference, the pick, plain training, each method's best, and the rest of the grid if it all fits."""
    search = results.search
    leading = [results.reference, results.pick]
    grid = []
    if search:
        arms = dict.fromkeys([BASELINE, *(config.arm for config in results.configs.values() if config.arm)])
        leading += [search.best_of(arm, results.configs) for arm in arms]
        leading += [candidate.name for candidate in search.candidates if candidate.is_combined]
        grid = [candidate.name for candidate in search.candidates if candidate.in_grid]
    leading += [key for key, config in results.configs.items() if config.imported or not search]
    with_grid = _points_of(view, [*leading, *grid])
    return with_grid if len(with_grid) <= MOST_MAIN_ROWS else _points_of(view, leading)[:MOST_MAIN_ROWS]


def side_by_side(findings: Findings, scored_on: str | None = None) -> list[str]:
    """Chooses the configurations for a table that gives each a column.

    Where there are too many, it keeps the reference, the pick and the imports, then the frontier, and then the best.
    """
    results = findings.results
    points = {point.name: point for point in findings.main.points} if findings.views else {}

    def rank(key: str) -> tuple[bool, bool, bool, float]:
        point = points.get(key)
        has_role = key in (results.reference, results.pick)
        is_on_frontier = bool(point and point.on_frontier)
        return not has_role, not results.configs[key].imported, not is_on_frontier, -point.y if point else 0

    kept = set(sorted(results.configs, key=rank)[:MOST_SIDE_BY_SIDE])
    in_order = pick_first(results, (key for key in results.configs if key in kept))
    return [key for key in in_order if scored_on is None or scored_on in results.sets_of(key)]


def left_out_note(results: Results) -> str:
    """Says so if `side_by_side` leaves some configurations out."""
    if len(results.configs) <= MOST_SIDE_BY_SIDE:
        return ""
    return (
        f"This section has {MOST_SIDE_BY_SIDE} of the {len(results.configs):,} configurations: the reference, the "
        "pick, the frontier and the best of the rest. `raydebias compare` gives the same for any two."
    )
