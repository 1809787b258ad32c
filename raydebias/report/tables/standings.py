"""A frontier's configurations as a table: the main one, the full one, and the one over several models."""

from collections.abc import Sequence
from dataclasses import replace

from raydebias.analysis.across_models import AcrossModels, method_parts
from raydebias.analysis.findings import Findings, FrontierView, GainChecks
from raydebias.analysis.frontier import Point
from raydebias.analysis.results import Results
from raydebias.analysis.verdict import BETTER, Difference
from raydebias.plurals import counted
from raydebias.report.config_wording import filter_tags
from raydebias.report.formatting import NOTHING, sentences
from raydebias.report.prose.origins import definitions_of_means, origin_notes, set_notes, single_files_note
from raydebias.report.prose.terms import CONTROL_MEANS
from raydebias.report.row_choice import every_point, main_points
from raydebias.report.tables.cells import (
    Column,
    ReportTable,
    amount,
    change,
    change_interval,
    filled_columns,
    score,
)
from raydebias.report.tables.scores_by_set import scores_by_set
from raydebias.train.setting import BASELINE


def beyond_shift(from_threshold: Difference | None) -> str:
    """Says whether a gain is clearly more than a shift of the decision threshold would give."""
    if from_threshold is None or from_threshold.verdict is None:
        return NOTHING
    if from_threshold.verdict == BETTER:
        return "yes"
    return "unclear" if from_threshold.difference > 0 else "no"


def _verdict(point: Point, controls: GainChecks | None = None) -> str:
    if point.more_seeds:
        return f"{point.verdict} (+{counted(point.more_seeds, 'seed')})"
    if point.verdict == BETTER and controls and not controls.above_chance:
        return f"{BETTER}, not clearly above guessing"
    return point.verdict or NOTHING


def _on_frontier(point: Point) -> str:
    """The answer is `maybe` where the means say one thing, and most draws of the true means say the other."""
    if point.frontier_probability is not None and (point.frontier_probability >= 0.5) != point.on_frontier:
        return "maybe"
    return "yes" if point.on_frontier else "no"


def _runs_column(points: Sequence[Point]) -> Column:
    return "n", [amount(point.n) for point in points]


def _in_domain_columns(points: Sequence[Point], heading: str) -> list[Column]:
    return [
        (heading, [score(point.x, point.x_sd) for point in points]),
        ("diff.", [change(point.x_difference) for point in points]),
    ]


def _out_of_domain_columns(points: Sequence[Point], heading: str) -> list[Column]:
    return [
        (heading, [score(point.y, point.y_sd) for point in points]),
        ("diff.", [change(point.difference) for point in points]),
        ("its interval", [change_interval(point.low, point.high) for point in points]),
    ]


def _key_to_intervals(points: Sequence[Point], covered_noise: str) -> str | None:
    if all(point.n == 1 for point in points):
        return None
    return (
        f"± is the standard deviation over seeds. A difference's 95% interval and its verdict cover {covered_noise}, "
        "and both have Holm's correction over the configurations."
    )


def points_table(points: Sequence[Point], x_name: str, y_name: str) -> ReportTable:
    """Tabulates scores that came without predictions."""
    columns: list[Column] = [
        ("configuration", [point.name for point in points]),
        _runs_column(points),
        *_in_domain_columns(points, x_name),
        *_out_of_domain_columns(points, y_name),
        ("verdict", [_verdict(point) for point in points]),
        ("frontier", [_on_frontier(point) for point in points]),
    ]
    key = sentences("Mean accuracy in per cent.", _key_to_intervals(points, "seeds alone"))
    return ReportTable(*filled_columns(columns), key, strong_rows=[point.on_frontier for point in points])


def _what_the_scores_are(results: Results, view: FrontierView) -> str:
    metric = "accuracy" if view.across.is_plain and view.up.is_plain else "score"
    if not results.search:
        return f"Mean {metric} in per cent, and its difference from {results.names.config(results.reference)}'s."
    if not results.confirmed:
        return f"Unconfirmed: {metric} in per cent of single runs on the selection sets."
    seed_counts = sorted({point.n for point in view.points if not results.configs[point.name].fixed})
    seeds = "fresh seeds"
    if len(seed_counts) == 1:
        seeds = f"{seed_counts[0]} {seeds}"
    elif seed_counts:
        seeds = f"{seed_counts[0]} to {seed_counts[-1]} {seeds}"
    baseline_runs = len(results.search.baselines)
    if results.has_original:
        reference = "the original model, untouched"
    elif baseline_runs > 1:
        reference = f"the baseline, tuned over {baseline_runs} runs"
    else:
        reference = "the baseline, which was not tuned"
    return f"Mean {metric} in per cent over {seeds}, and its difference from the first row's: {reference}."


def _table_of_view(
    results: Results, view: FrontierView, points: Sequence[Point], columns: Sequence[Column], further_key: str | None
) -> ReportTable:
    names: Column = ("configuration", [results.marked(point.name) for point in points])
    key = sentences(
        _what_the_scores_are(results, view),
        single_files_note(results),
        *definitions_of_means(results, (view.across, view.up)),
        _key_to_intervals(points, f"seeds and test {results.pairs(view.up.sets[0]).noun}"),
        further_key,
    )
    header, rows = filled_columns([names, *columns])
    on_frontier = [point.on_frontier for point in points]
    return ReportTable(header, rows, key, origin_notes(results, view.sets), strong_rows=on_frontier)


def main_table(findings: Findings, view: FrontierView) -> ReportTable:
    """The one table for a paper, a terminal and the top of the page."""
    results = findings.results
    points = main_points(results, view)
    verdicts = [_verdict(replace(point, more_seeds=None), view.controls[point.name]) for point in points]
    columns: list[Column] = [
        *_in_domain_columns(points, results.names.measure(view.across)),
        *_out_of_domain_columns(points, results.names.measure(view.up)),
        ("verdict", verdicts),
    ]
    left_out = len(view.points) - len(points)
    rest = f"A method's row is its best on the selection sets, and the report has {counted(left_out, 'more row')}."
    return _table_of_view(results, view, points, columns, rest if left_out else None)


def brief_table(findings: Findings) -> ReportTable:
    """The main table, with a caption short enough for a terminal."""
    table = main_table(findings, findings.main)
    runs = "single runs on the selection sets"
    if findings.results.confirmed:
        runs = "the mean ± standard deviation of fresh seeds"
    left_out = len(findings.main.points) - len(table.rows)
    key = sentences(
        f"Per cent: {runs}.",
        f"The report has {counted(left_out, 'more row')}." if left_out else None,
    )
    return replace(table, key=key, notes=())


def full_table(findings: Findings, view: FrontierView) -> ReportTable:
    """Every configuration, with every check on its gain."""
    results = findings.results
    points = every_point(results, view)
    checks = [view.controls[point.name] for point in points]
    rows_by_name = {row["name"]: row for row in findings.rows(view)}
    rows = [rows_by_name[point.name] for point in points]
    columns: list[Column] = [
        _runs_column(points),
        *_in_domain_columns(points, results.names.measure(view.across)),
        ("diff. from control", [change(row["x_difference_from_control"]) for row in rows]),
        *_out_of_domain_columns(points, results.names.measure(view.up)),
        ("verdict", [_verdict(point, view.controls[point.name]) for point in points]),
        ("gain over control", [change(row["difference_from_control"]) for row in rows]),
        ("verdict against control", [row["verdict_from_control"] or NOTHING for row in rows]),
        ("frontier", [_on_frontier(point) for point in points]),
        ("beyond shift", [beyond_shift(check.from_threshold) for check in checks]),
        ("entailed", [score(row["entailed"]) for row in rows]),
        ("not entailed", [score(row["non_entailed"]) for row in rows]),
        ("AUC", [score(row["auc"]) for row in rows]),
        ("one-class runs", [amount(check.degenerate_runs) if check.degenerate_runs else NOTHING for check in checks]),
    ]
    has_controls = any(check.from_control for check in checks)
    table = _table_of_view(results, view, points, columns, CONTROL_MEANS if has_controls else None)
    return replace(table, row_tags=[filter_tags(results, point) for point in points])


def _method_with_additions(results: Results, config: str) -> str:
    parts = method_parts(results.configs[config]) or [BASELINE]
    return " + ".join(map(results.names.method, parts))


def models_table(findings: Findings, models: AcrossModels) -> ReportTable:
    """Each method's best configuration with each model, in a study over several models."""
    studies = {model: results for model, results in (findings.members or {}).items() if results}
    if not studies:
        return ReportTable([], [])
    entries = [
        (model, point)
        for points_by_model in (models.baselines, *models.methods.values())
        for model, point in points_by_model.items()
    ]
    points = [point for _, point in entries]
    x, y = findings.results.axes
    columns: list[Column] = [
        ("method", [_method_with_additions(studies[model], point.name) for model, point in entries]),
        ("model", [model for model, _ in entries]),
        ("configuration", [studies[model].label(point.name) for model, point in entries]),
        _runs_column(points),
        *_in_domain_columns(points, x.name),
        *_out_of_domain_columns(points, y.name),
        ("verdict", [point.verdict or NOTHING for point in points]),
    ]
    key = (
        "Per cent: the mean of n fresh seeds ± their standard deviation. Differences and verdicts are against that "
        "model's own reference. Each method's configuration was chosen on the selection sets. A gain that is clear "
        "with one model and not with another does not show that the two gains differ."
    )
    notes = [f"{model}: {sentences(*origin_notes(results))}" for model, results in studies.items()]
    notes += set_notes(next(iter(studies.values())), dict.fromkeys((*x.sets, *y.sets)))
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    return ReportTable([heading for heading, _ in columns], rows, key, notes, text_columns=3)


def headline_table(findings: Findings) -> ReportTable:
    """The table of any kind of folder that table.md and table.tex hold."""
    if findings.across_models:
        return models_table(findings, findings.across_models)
    if findings.results.search:
        return main_table(findings, findings.main)
    return scores_by_set([findings.differences]).table()
