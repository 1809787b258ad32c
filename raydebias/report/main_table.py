"""A frontier's configurations as a table."""

from collections.abc import Sequence
from dataclasses import replace

from raydebias.analysis.findings import Controls, Findings, FrontierView
from raydebias.analysis.frontier import Point
from raydebias.analysis.results import Results
from raydebias.analysis.verdict import BETTER, Difference
from raydebias.report.labels import filter_tags
from raydebias.report.notes import origin, set_notes
from raydebias.report.tables import NOTHING, Table, percent, points, sentences, span, with_sd
from raydebias.train.setting import BASELINE

MOST_ROWS = 14
_Column = tuple[str, list[str]]


def _verdict(point: Point, controls: Controls | None = None) -> str:
    if point.more_seeds:
        return f"{point.verdict} (+{point.more_seeds} {'seed' if point.more_seeds == 1 else 'seeds'})"
    if point.verdict == BETTER and controls and not controls.above_chance:
        return f"{BETTER}, not clearly above guessing"
    return point.verdict or NOTHING


def _on_frontier(point: Point) -> str:
    """`maybe` is where the means say one thing, and most draws of the true means the other."""
    likely = point.on_frontier if point.frontier_probability is None else point.frontier_probability >= 0.5
    return "maybe" if likely != point.on_frontier else "yes" if likely else "no"


def beyond_shift(from_threshold: Difference | None) -> str:
    if from_threshold is None or from_threshold.verdict is None:
        return NOTHING
    return "yes" if from_threshold.verdict == BETTER else "unclear" if from_threshold.difference > 0 else "no"


def _in_domain(found: Sequence[Point], x: str) -> list[_Column]:
    return [
        ("n", [str(point.n) for point in found]),
        (x, [with_sd(point.x, point.x_sd) for point in found]),
        ("diff.", [points(point.x_difference) for point in found]),
    ]


def _out_of_domain(found: Sequence[Point], y: str) -> list[_Column]:
    return [
        (y, [with_sd(point.y, point.y_sd) for point in found]),
        ("diff.", [points(point.difference) for point in found]),
        ("its interval", [span(point.low, point.high) for point in found]),
    ]


def _table(columns: list[_Column], found: Sequence[Point], caption: str, noise: str) -> Table:
    shown = [(name, cells) for name, cells in columns if set(cells) != {NOTHING}]
    rows = [list(row) for row in zip(*(cells for _, cells in shown), strict=True)]
    if any(point.n > 1 for point in found):
        caption += (
            f" ± is the standard deviation over seeds. A difference's 95% interval and its verdict cover {noise}, "
            "and both have Holm's correction over the configurations."
        )
    return Table([name for name, _ in shown], rows, caption, [point.on_frontier for point in found])


def points_table(found: Sequence[Point], x: str, y: str) -> Table:
    """Of scores without predictions."""
    columns = [
        ("configuration", [point.name for point in found]),
        *_in_domain(found, x),
        *_out_of_domain(found, y),
        ("verdict", list(map(_verdict, found))),
        ("frontier", list(map(_on_frontier, found))),
    ]
    return _table(columns, found, "Mean accuracy in per cent.", "seeds alone")


def single_runs(results: Results) -> str | None:
    if any(config.fixed and config.imported for config in results.configs.values()):
        return "A single imported file is one fixed model, so its verdict says nothing of its method."
    return None


def _caption(results: Results, view: FrontierView, *notes: str | None) -> str:
    score = "accuracy" if view.across.is_plain and view.up.is_plain else "score"
    if not results.search:
        lead = f"Mean {score} in per cent, and its difference from {results.names.config(results.reference)}'s."
    elif results.confirmed:
        runs = len(results.search.baselines)
        tuned = f"tuned over {runs} runs" if runs > 1 else "which was not tuned"
        seeds = sorted({point.n for point in view.points if not results.configs[point.name].fixed})
        counted = f"{seeds[0]} " if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]} " if seeds else ""
        lead = f"Mean {score} in per cent over {counted}fresh seeds, and its difference from the first row's: "
        lead += "the original model, untouched." if results.has_original else f"the baseline, {tuned}."
    else:
        lead = f"Unconfirmed: {score} in per cent of single runs on the selection sets."
    return sentences(
        origin(results),
        lead,
        *notes,
        single_runs(results),
        *(results.names.shown(axis).definition() for axis in (view.across, view.up)),
        set_notes(results, view.sets),
    )


def _noise(results: Results, view: FrontierView) -> str:
    return f"seeds and test {results.pairs(view.up.sets[0]).noun}"


def leading_points(findings: Findings, view: FrontierView) -> list[Point]:
    """The reference, the pick, plain training, each method's best, and then the rest of the grid if it all fits."""
    results, search = findings.results, findings.results.search
    names = [results.reference, results.pick]
    if search:
        arms = dict.fromkeys([BASELINE, *(config.arm for config in results.configs.values() if config.arm)])
        names += [search.best_of(arm, results.configs) for arm in arms]
        names += [candidate.name for candidate in search.candidates if candidate.is_combined]
    names += [name for name, config in results.configs.items() if config.imported or not search]
    with_grid = [*names, *(candidate.name for candidate in (search.candidates if search else []) if candidate.in_grid)]
    listed = [list(filter(None, map(view.point, dict.fromkeys(choice)))) for choice in (with_grid, names)]
    return next((points for points in listed if len(points) <= MOST_ROWS), listed[-1][:MOST_ROWS])


def main_table(findings: Findings, view: FrontierView) -> Table:
    """The one table for a paper, a terminal and the top of the page."""
    results, shown = findings.results, leading_points(findings, view)
    verdicts = [_verdict(replace(point, more_seeds=None), view.controls[point.name]) for point in shown]
    columns = [
        ("configuration", [results.marked(point.name) for point in shown]),
        *_in_domain(shown, results.names.measure(view.across))[1:],
        *_out_of_domain(shown, results.names.measure(view.up)),
        ("verdict", verdicts),
    ]
    left_out = len(view.points) - len(shown)
    rest = f"A method's row is its best on the selection sets, and the report has {left_out:,} more."
    return _table(columns, shown, _caption(results, view, rest if left_out else None), _noise(results, view))


def full_table(findings: Findings, view: FrontierView) -> Table:
    """Every configuration, with every check on its gain."""
    results, rows = findings.results, findings.rows(view)
    controls = [view.controls[point.name] for point in view.points]
    columns = [
        ("configuration", [results.marked(point.name) for point in view.points]),
        *_in_domain(view.points, results.names.measure(view.across)),
        ("diff. from control", [points(row["x_difference_from_control"]) for row in rows]),
        *_out_of_domain(view.points, results.names.measure(view.up)),
        ("verdict", list(map(_verdict, view.points, controls))),
        ("gain over control", [points(row["difference_from_control"]) for row in rows]),
        ("verdict against control", [row["verdict_from_control"] or NOTHING for row in rows]),
        ("frontier", list(map(_on_frontier, view.points))),
        ("beyond shift", [beyond_shift(checks.from_threshold) for checks in controls]),
        ("entailed", [percent(row["entailed"]) for row in rows]),
        ("not entailed", [percent(row["non_entailed"]) for row in rows]),
        ("AUC", [percent(row["auc"]) for row in rows]),
        ("one-class runs", [str(checks.degenerate_runs or NOTHING) for checks in controls]),
    ]
    is_controlled = any(checks.from_control for checks in controls)
    note = "A control is plain training for as many steps, on ordinary rows." if is_controlled else None
    table = _table(columns, view.points, _caption(results, view, note), _noise(results, view))
    return replace(table, tags=[filter_tags(results, point) for point in view.points])


def brief_table(findings: Findings) -> Table:
    """The main table, with a caption short enough for a terminal."""
    table = main_table(findings, findings.main)
    runs = "single runs on the selection sets"
    if findings.results.confirmed:
        runs = "the mean ± standard deviation of fresh seeds"
    left_out = len(findings.main.points) - len(table.rows)
    rest = f"The report has {left_out:,} more." if left_out else None
    return replace(table, caption=sentences(f"Per cent: {runs}.", rest))
