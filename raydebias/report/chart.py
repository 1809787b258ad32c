"""What a frontier's picture shows. charts.py draws it for the page, and figures.py for print."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raydebias.analysis.effects import Effect
from raydebias.analysis.findings import Findings, FrontierView
from raydebias.analysis.frontier import Point
from raydebias.analysis.naming import number
from raydebias.analysis.results import Results
from raydebias.data.objective import Objective
from raydebias.errors import require, unknown
from raydebias.report.labels import filter_tags
from raydebias.report.notes import origin, set_notes
from raydebias.report.tables import sentences
from raydebias.train.setting import BASELINE, ORIGINAL

GREY, _DARK_GREY, _PALE_GREY = "#8a8a8a", "#666666", "#b8bcc2"
# Okabe and Ito's, and Tol's. Shapes tell methods apart without them.
_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#aa4499", "#999933", "#44aa99", "#8c564b",
    "#ee6677", "#6666cc",
)  # fmt: skip
# Matplotlib's name, and Plotly's.
SHAPES = {
    "o": "circle", "s": "square", "^": "triangle-up", "D": "diamond", "v": "triangle-down", "P": "cross", "X": "x",
    "<": "triangle-left", ">": "triangle-right", "p": "pentagon",
}  # fmt: skip
MOST_LEGEND_ENTRIES = len(SHAPES)
_LABEL_WIDTH, _LABEL_HEIGHT = 0.3, 0.15  # as shares of the narrowest plot
_LESS_BIAS = (
    "The dash-dotted curve is its logits less alpha times a bias model's log-probabilities, for alpha from 0 to 1.5. "
    "That needs the bias model at test time."
)
_PATHS = "A coloured line follows one setting while all else stays the same, and is labelled at its highest value."
Limits = tuple[tuple[float, float], tuple[float, float]]


@dataclass(frozen=True)
class Dot:
    point: Point
    name: str
    label: str = ""  # its role, and any name that the user gave it
    tags: dict[str, Any] = field(default_factory=dict)  # for the page's filters


@dataclass(frozen=True)
class Series:
    """One method's dots, which share an entry in the legend."""

    name: str
    colour: str
    shape: str
    dots: list[Dot]


@dataclass(frozen=True)
class Line:
    places: np.ndarray  # [places, 2]
    colour: str = GREY
    dash: str = "solid"  # Plotly's name
    label: str = ""  # at its last place. A line with a label is a setting's path


@dataclass(frozen=True)
class Panel:
    title: str
    axes: tuple[Objective, ...]
    limits: Limits
    series: list[Series]
    lines: list[Line]
    caption: str
    is_crowded: bool = False  # then its dots are small, so that the lines show

    @property
    def marked(self) -> list[Dot]:
        return [dot for series in self.series for dot in series.dots if dot.label]

    def label_side(self, x: float, y: float) -> tuple[int, int]:
        """Rightwards and upwards, as 1 or -1. A label goes right and below, unless an edge is too near."""
        (left, right), (bottom, top) = self.limits
        across, up = (x - left) / (right - left), (y - bottom) / (top - bottom)
        return 1 if across < 1 - _LABEL_WIDTH else -1, -1 if up > _LABEL_HEIGHT else 1


@dataclass(frozen=True)
class FrontierPlot:
    view: FrontierView
    frontier: Panel
    search: Panel | None  # has its own axes, since a score on the selection sets is not one on the test sets

    @property
    def panels(self) -> list[Panel]:
        return [self.frontier, self.search] if self.search else [self.frontier]

    @property
    def caption(self) -> str:
        return " ".join(f"{panel.title}: {panel.caption}" if self.search else panel.caption for panel in self.panels)


def _span(values: Iterable[float]) -> tuple[float, float]:
    low, high = np.clip(sorted(values), 0, 1)[[0, -1]].tolist()
    margin = max(0.002, 0.06 * (high - low))
    return low - margin, high + margin


def _limits(points: Sequence[Point], lines: Sequence[Line], chance: float) -> Limits:
    """They hold every interval, as far as a score can go, and every setting's path."""
    on_paths = [place for line in lines if line.label for place in line.places.tolist()]
    xs = [value for point in points for value in (point.x, *(point.x_interval or ()))] + [x for x, _ in on_paths]
    ys = [value for point in points for value in (point.y, *(point.y_interval or ()))] + [y for _, y in on_paths]
    return _span(xs), _span([*ys, chance] if min(ys) - chance < 0.1 else ys)


def _method_of(results: Results, config: str) -> str:
    return results.configs[config].arm or results.label(config)


def method_colours(results: Results) -> dict[str, str]:
    """One for each method, in the order of their first runs, and then for each import."""
    tried = [run.arm for run in results.study.runs] if results.study else []
    methods = dict.fromkeys([*tried, *(_method_of(results, config) for config in results.configs)])
    plain = {BASELINE: GREY, ORIGINAL: _DARK_GREY}
    return plain | dict(zip((method for method in methods if method not in plain), itertools.cycle(_COLOURS)))


def _series(results: Results, dots: Sequence[tuple[str, Dot]]) -> list[Series]:
    """From each dot with its method. A method looks the same in every picture of a folder."""
    colours = method_colours(results)
    leading = [_method_of(results, config) for config in (results.reference, results.pick) if config in results.configs]
    present = {_method_of(results, config) for config in results.configs} | {method for method, _ in dots}
    ranked = list(dict.fromkeys([*leading, *(method for method in colours if method in present)]))
    named = ranked if len(ranked) <= MOST_LEGEND_ENTRIES else ranked[: MOST_LEGEND_ENTRIES - 1]
    imports = {results.label(key) for key, config in results.configs.items() if config.imported}
    series = [
        Series(
            method if method in imports else results.names.method(method),
            colours[method],
            shape,
            [dot for dots_method, dot in dots if dots_method == method],
        )
        for method, shape in zip(named, SHAPES, strict=False)
    ]
    others = Series("other methods", _PALE_GREY, list(SHAPES)[-1], [dot for method, dot in dots if method not in named])
    return [one_method for one_method in (*series, others) if one_method.dots]


def _paths(findings: Findings, axes: Sequence[Objective]) -> list[Line]:
    """Those of the methods' own parameters, such as gamma, that were measured on these axes."""
    study, colours = findings.results.study, method_colours(findings.results)
    parameters = {name for run in study.runs for name in run.setting.parameters} if study else set()

    def path(effect: Effect) -> Line:
        label = f"{effect.parameter} {number(effect.values[-1])}"
        return Line(np.column_stack(effect.means), colours[effect.method], label=label)

    return [
        path(effect) for effect in findings.effects if effect.parameter in parameters and effect.axes == tuple(axes)
    ]


def _frontier_panel(findings: Findings, view: FrontierView) -> Panel:
    results, axes = findings.results, (view.across, view.up)

    def dot_of(point: Point) -> Dot:
        label = ": ".join(filter(None, [results.role(point.name), results.names.given.get(point.name)]))
        return Dot(point, results.label(point.name), label, filter_tags(results, point))

    dots = list(map(dot_of, view.points))
    paths = _paths(findings, axes)
    (left, right), (bottom, top) = limits = _limits(view.points, paths, view.chance)
    on_frontier = sorted((point.x, point.y) for point in view.points if point.on_frontier)
    lines = [Line(np.reshape(on_frontier, (-1, 2))), *paths]
    if shows_chance := bottom <= view.chance <= top:
        lines.append(Line(np.array([[left, view.chance], [right, view.chance]]), dash="dot"))
    curves = {"dash": view.curve, "dashdot": view.less_bias}
    lines += [Line(curve, dash=dash) for dash, curve in curves.items() if curve is not None]
    has_seeds = any(point.n > 1 for point in view.points)
    caption = sentences(
        "Means over runs, with 95% intervals over seeds." if has_seeds else "Single runs.",
        "Filled marks lie on the frontier: no other mean is higher on both axes.",
        _PATHS if paths else None,
        "The dotted line is chance." if shows_chance else None,
        None if view.curve is None else f"The dashed curve is {results.the_reference} with its threshold shifted.",
        None if view.less_bias is None else _LESS_BIAS,
        *(results.names.shown(axis).definition() for axis in axes),
        origin(results),
        None if results.confirmed else "Unconfirmed, and on the selection sets.",
        set_notes(results, view.sets),
    )
    series = _series(results, [(_method_of(results, dot.point.name), dot) for dot in dots])
    title = "Confirmed on fresh seeds" if results.confirmed else "The search"
    return Panel(title, tuple(map(results.names.shown, axes)), limits, series, lines, caption)


def _search_panel(findings: Findings) -> Panel | None:
    """The search's trials, with the paths that search.ablate has measured on the selection sets."""
    results = findings.results
    if not (results.confirmed and results.search and results.one_at_a_time):
        return None
    axes = results.one_at_a_time.axes
    if not (paths := _paths(findings, axes)):
        return None
    dots = [
        (trial.arm, Dot(Point(trial.name, 1, trial.x, trial.y, True), results.names.config(trial.name)))
        for trial in results.search.candidates
        if not trial.bias_at_chance
    ]
    in_view = [dot.point for _, dot in dots if dot.point.name in results.configs]
    caption = sentences(
        "Each mark is one run of the search, on the selection sets. Runs far from the confirmed ones are out of view.",
        _PATHS,
    )
    limits, shown = _limits(in_view, paths, findings.main.chance), tuple(map(results.names.shown, axes))
    return Panel("The search", shown, limits, _series(results, dots), paths, caption, is_crowded=True)


def plot_of(findings: Findings, view: FrontierView) -> FrontierPlot:
    is_main = view.up == findings.main.up
    return FrontierPlot(view, _frontier_panel(findings, view), _search_panel(findings) if is_main else None)


def plot_on(results: Results, name: str | None) -> FrontierPlot:
    """With that set or mean as its vertical axis, or else the first that the folder has."""
    findings = Findings(results)
    views = [view for view in findings.views if view.points]
    require(views, f"A frontier needs a configuration with scores on two sets, and {results.folder} has none.")
    by_name = {results.names.measure(view.up): view for view in views}
    by_name |= {key: view for view in views for key in (view.up.name, view.up.only_set) if key}
    if name is not None and name not in by_name:
        raise unknown("set", name, by_name)
    return plot_of(findings, views[0] if name is None else by_name[name])
