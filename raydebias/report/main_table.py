"""A frontier's configurations as a table."""

from collections.abc import Sequence
from dataclasses import replace

from raydebias.analysis.findings import Controls, Findings, View
from raydebias.analysis.frontier import Point
from raydebias.analysis.results import Results
from raydebias.analysis.verdict import BETTER, Difference
from raydebias.report.labels import filter_tags
from raydebias.report.notes import origin, set_notes
from raydebias.report.tables import NOTHING, Table, percent, points, sentences, span, with_sd

_Column = tuple[str, list[str]]


def _verdict(point: Point, controls: Controls | None = None) -> str:
    if point.more_seeds:
        return f"{point.verdict} (+{point.more_seeds} {'seed' if point.more_seeds == 1 else 'seeds'})"
    if point.verdict == BETTER and controls and not controls.above_chance:
        return f"{BETTER} (may be chance)"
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
            "and verdicts have Holm's correction over the configurations."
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


def _caption(results: Results, view: View) -> str:
    score = "accuracy" if view.across.is_plain and view.up.is_plain else "score"
    if not results.search:
        lead = f"Mean {score} in per cent, and its difference from {results.names.config(results.reference)}'s."
    elif results.confirmed:
        runs = len(results.search.baselines)
        tuned = f"tuned over {runs} runs" if runs > 1 else "which was not tuned"
        lead = f"Mean {score} in per cent over n fresh seeds, and its difference from the first row's: "
        lead += "the original model, untouched." if results.has_original else f"the baseline, {tuned}."
    else:
        lead = f"Unconfirmed: {score} in per cent of single runs on the selection sets."
    controlled = any(own.from_control for own in view.controls.values())
    return sentences(
        origin(results),
        lead,
        "A control trains for as many steps on ordinary rows." if controlled else None,
        single_runs(results),
        *(axis.shown_as(results.names.others).definition() for axis in (view.across, view.up)),
        set_notes(results, view.sets),
    )


def main_table(findings: Findings, view: View) -> Table:
    results, found, rows = findings.results, view.points, findings.rows(view)
    controls = [view.controls[point.name] for point in found]
    columns = [
        ("configuration", [results.marked(point.name) for point in found]),
        *_in_domain(found, results.names.measure(view.across)),
        ("diff. from control", [points(row["x_difference_from_control"]) for row in rows]),
        *_out_of_domain(found, results.names.measure(view.up)),
        ("verdict", list(map(_verdict, found, controls))),
        ("gain over control", [points(row["difference_from_control"]) for row in rows]),
        ("verdict against control", [row["verdict_from_control"] or NOTHING for row in rows]),
        ("frontier", list(map(_on_frontier, found))),
        ("beyond shift", [beyond_shift(checks.from_threshold) for checks in controls]),
        ("entailed", [percent(row["entailed"]) for row in rows]),
        ("not entailed", [percent(row["non_entailed"]) for row in rows]),
        ("AUC", [percent(row["auc"]) for row in rows]),
        ("one-class runs", [str(own.degenerate_runs or NOTHING) for own in controls]),
    ]
    table = _table(columns, found, _caption(results, view), f"seeds and test {results.pairs(view.up.sets[0]).noun}")
    return replace(table, tags=[filter_tags(results, point) for point in found])


def brief_table(findings: Findings, most_rows: int) -> Table:
    """For a terminal. It leaves out the controls and twins. The reference and the pick always have a place."""
    results, view = findings.results, findings.main
    listed = [point for point in view.points if point.name not in results.controls]
    ranked = sorted(listed, key=lambda point: (not results.role(point.name), not point.on_frontier, -point.y))
    found = [point for point in view.points if point in ranked[:most_rows]]
    columns = [
        ("configuration", [results.marked(point.name) for point in found]),
        *_in_domain(found, results.names.measure(view.across))[1:],
        *_out_of_domain(found, results.names.measure(view.up)),
        ("verdict", [_verdict(replace(point, more_seeds=None), view.controls[point.name]) for point in found]),
    ]
    runs = "the mean ± standard deviation of fresh seeds" if results.confirmed else "single runs on the selection sets"
    rest = f" The report has {left:,} more." if (left := len(view.points) - len(found)) else ""
    return replace(_table(columns, found, "", ""), caption=f"Per cent: {runs}.{rest}")
