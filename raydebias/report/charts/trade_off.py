"""The charts of the trade-off: the frontier of the confirmed configurations, and the search's trials."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raydebias.analysis.findings import Findings, FrontierView
from raydebias.analysis.frontier import Point
from raydebias.analysis.naming import number
from raydebias.analysis.results import Results
from raydebias.data.objective import Objective
from raydebias.report.charts.description import (
    GREY,
    SHAPES,
    Axis,
    Chart,
    Interval,
    Line,
    Mark,
    Plot,
    Series,
    in_percent,
)
from raydebias.report.config_wording import filter_tags
from raydebias.report.formatting import sentences
from raydebias.report.prose.origins import definitions_of_means, origin_notes
from raydebias.train.setting import BASELINE, ORIGINAL

_DARK_GREY = "#666666"
_PALE_GREY = "#b8bcc2"
# These are Okabe and Ito's, and Tol's. A reader who cannot tell them apart has the shapes.
_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#aa4499", "#999933", "#44aa99", "#8c564b",
    "#ee6677", "#6666cc",
)  # fmt: skip
_MOST_LEGEND_ENTRIES = len(SHAPES)
_NEAR_CHANCE = 10  # in points. The axis takes in chance if the lowest score is this near to it
_PAGE_HEIGHT = 480
_PRINT_HEIGHT = 2.7
_KEY_TO_LESS_BIAS = (
    "The dash-dotted curve is its logits less alpha times a bias model's log-probabilities, for alpha from 0 to 1.5. "
    "That needs the bias model at test time."
)
_KEY_TO_PATHS = (
    "A coloured line follows one setting while all else stays the same, and is labelled at its highest value."
)


def _method_of(results: Results, config: str) -> str:
    """An import counts as a method of its own."""
    return results.configs[config].arm or results.label(config)


def method_colours(results: Results) -> dict[str, str]:
    """Gives each method one colour for all of a folder's charts, in the order of their first runs."""
    tried = [run.arm for run in results.study.runs] if results.study else []
    methods = dict.fromkeys([*tried, *(_method_of(results, config) for config in results.configs)])
    greys = {BASELINE: GREY, ORIGINAL: _DARK_GREY}
    coloured = (method for method in methods if method not in greys)
    return greys | dict(zip(coloured, itertools.cycle(_COLOURS)))


def _series(results: Results, marks_by_method: dict[str, list[Mark]]) -> list[Series]:
    """Gives each method a series. Where the legend would be too long, the last methods share one."""
    colours = method_colours(results)
    leading = [_method_of(results, config) for config in (results.reference, results.pick) if config in results.configs]
    present = {*(_method_of(results, config) for config in results.configs), *marks_by_method}
    ranked = list(dict.fromkeys([*leading, *(method for method in colours if method in present)]))
    listed = ranked if len(ranked) <= _MOST_LEGEND_ENTRIES else ranked[: _MOST_LEGEND_ENTRIES - 1]
    imports = {results.label(key) for key, config in results.configs.items() if config.imported}
    series = []
    for method, shape in zip(listed, SHAPES, strict=False):
        if method in marks_by_method:
            name = method if method in imports else results.names.method(method)
            series.append(Series(marks_by_method[method], name, colours[method], shape))
    unlisted_marks = [mark for method, marks in marks_by_method.items() if method not in listed for mark in marks]
    if unlisted_marks:
        series.append(Series(unlisted_marks, "other methods", _PALE_GREY, list(SHAPES)[-1]))
    return series


def _with_margin(scores: Sequence[float]) -> Interval:
    low, high = min(scores), max(scores)
    margin = max(0.2, 0.06 * (high - low))
    return low - margin, high + margin


def _axes(
    results: Results, measures: Sequence[Objective], marks: Sequence[Mark], paths: Sequence[Line], chance: float
) -> tuple[Axis, Axis]:
    """Returns axes that hold these marks with their intervals, and these paths."""
    xs = [x for mark in marks for x in (mark.x, *(mark.x_interval or ()))]
    ys = [y for mark in marks for y in (mark.y, *(mark.y_interval or ()))]
    for path in paths:
        xs += path.places[:, 0].tolist()
        ys += path.places[:, 1].tolist()
    if min(ys) - chance < _NEAR_CHANCE:
        ys.append(chance)
    across, up = map(results.names.shown, measures)
    return Axis(across.axis_title, across.name, _with_margin(xs)), Axis(up.axis_title, up.name, _with_margin(ys))


def _paths(findings: Findings, measures: Sequence[Objective]) -> list[Line]:
    """Returns a line for each of the methods' own parameters, such as gamma, that was varied on these measures."""
    study = findings.results.study
    colours = method_colours(findings.results)
    parameters = {name for run in study.runs for name in run.setting.parameters} if study else set()
    return [
        Line(
            100 * np.column_stack(effect.means),
            colours[effect.method],
            label=f"{effect.parameter} {number(effect.values[-1])}",
        )
        for effect in findings.effects
        if effect.parameter in parameters and effect.axes == tuple(measures)
    ]


def _mark(results: Results, point: Point) -> Mark:
    label_parts = (results.role(point.name), results.names.given.get(point.name))
    return Mark(
        100 * point.x,
        100 * point.y,
        in_percent(point.x_interval),
        in_percent(point.y_interval),
        is_filled=point.on_frontier,
        name=results.label(point.name),
        label=": ".join(part for part in label_parts if part),
        tags=filter_tags(results, point),
    )


def frontier_chart(findings: Findings, view: FrontierView) -> Chart:
    results = findings.results
    measures = (view.across, view.up)
    chance = 100 * view.chance
    marks_by_method: dict[str, list[Mark]] = {}
    for point in view.points:
        marks_by_method.setdefault(_method_of(results, point.name), []).append(_mark(results, point))
    marks = list(itertools.chain(*marks_by_method.values()))
    paths = _paths(findings, measures)
    x_axis, y_axis = _axes(results, measures, marks, paths, chance)
    assert x_axis.limits and y_axis.limits

    frontier = sorted((mark.x, mark.y) for mark in marks if mark.is_filled)
    lines = [Line(np.reshape(frontier, (-1, 2))), *paths]
    has_seeds = any(point.n > 1 for point in view.points)
    key = [
        "Means over runs, with 95% intervals over seeds." if has_seeds else "Single runs.",
        "Filled marks lie on the frontier: no other mean is higher on both axes.",
        _KEY_TO_PATHS if paths else None,
    ]
    if y_axis.limits[0] <= chance <= y_axis.limits[1]:
        lines.append(Line(np.array([(x, chance) for x in x_axis.limits]), dash="dot"))
        key.append("The dotted line is chance.")
    if view.curve is not None:
        lines.append(Line(100 * view.curve, dash="dash"))
        key.append(f"The dashed curve is {results.the_reference} with its decision threshold shifted.")
    if view.less_bias is not None:
        lines.append(Line(100 * view.less_bias, dash="dashdot"))
        key.append(_KEY_TO_LESS_BIAS)
    key += definitions_of_means(results, measures)
    if not results.confirmed:
        key.append("Unconfirmed, and on the selection sets.")
    plot = Plot(x_axis, y_axis, _series(results, marks_by_method), lines)
    return Chart([plot], sentences(*key), origin_notes(results, view.sets), _PAGE_HEIGHT, _PRINT_HEIGHT)


def search_chart(findings: Findings) -> Chart | None:
    """Shows the paths that search.ablate measured, among the search's trials. Both are on the selection sets."""
    results = findings.results
    if not (results.confirmed and results.search and results.one_at_a_time):
        return None
    measures = results.one_at_a_time.axes
    paths = _paths(findings, measures)
    if not paths:
        return None
    marks_by_method: dict[str, list[Mark]] = {}
    confirmed_marks = []
    for trial in results.search.candidates:
        if trial.bias_at_chance:
            continue
        mark = Mark(100 * trial.x, 100 * trial.y, name=results.names.config(trial.name))
        marks_by_method.setdefault(trial.arm, []).append(mark)
        if trial.name in results.configs:
            confirmed_marks.append(mark)
    x_axis, y_axis = _axes(results, measures, confirmed_marks, paths, 100 * findings.main.chance)
    key = sentences(
        "Each mark is one run of the search, on the selection sets. Runs far from the confirmed ones are out of view.",
        _KEY_TO_PATHS,
    )
    plot = Plot(x_axis, y_axis, _series(results, marks_by_method), paths, is_crowded=True)
    return Chart([plot], key, page_height=_PAGE_HEIGHT, print_height=_PRINT_HEIGHT)


def paper_chart(findings: Findings, view: FrontierView) -> Chart:
    """Returns the frontier, with the search beside it if that has paths to show for this view."""
    frontier = frontier_chart(findings, view)
    search = search_chart(findings) if view.up == findings.main.up else None
    if not search:
        return frontier
    charts = {"Confirmed on fresh seeds": frontier, "The search": search}
    panels = [replace(chart.panels[0], title=title) for title, chart in charts.items()]
    key = sentences(*(f"{title}: {chart.key}" for title, chart in charts.items()))
    return replace(frontier, panels=panels, key=key)
