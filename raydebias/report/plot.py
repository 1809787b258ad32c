"""What a frontier's picture shows, in the page and in print: each point's name, colour and shape."""

import itertools
from dataclasses import dataclass
from typing import Any

from raydebias.analysis.findings import Findings, View
from raydebias.analysis.frontier import Point
from raydebias.analysis.results import Names, Results
from raydebias.data.objective import Objective
from raydebias.errors import require, unknown
from raydebias.report.labels import filter_tags
from raydebias.report.notes import origin, set_notes
from raydebias.report.tables import sentences
from raydebias.train.setting import BASELINE, ORIGINAL

GREY, _DARK_GREY = "#777777", "#555555"
# Okabe and Ito's, and Tol's. Shapes tell points apart without them.
_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#aa4499", "#999933", "#44aa99", "#8c564b",
    "#ee6677", "#6666cc",
)  # fmt: skip
# Matplotlib's name, and Plotly's.
SHAPES = {
    "o": "circle", "s": "square", "^": "triangle-up", "D": "diamond", "v": "triangle-down", "P": "cross", "X": "x",
    "*": "star", "<": "triangle-left", ">": "triangle-right", "p": "pentagon", "d": "diamond-tall", "h": "hexagon",
}  # fmt: skip
_MOST_MARKED = 26
_LABEL_WIDTH, _LABEL_HEIGHT = 0.3, 0.15  # as shares of the narrowest plot
_LESS_BIAS = (
    "The dash-dotted curve is its logits less alpha times a bias model's log-probabilities, for alpha from 0 to 1.5. "
    "That needs the bias model at test time."
)


@dataclass(frozen=True)
class Mark:
    point: Point
    short: str
    colour: str
    shape: str
    role: str | None


@dataclass(frozen=True)
class FrontierPlot:
    view: View
    names: Names
    marks: list[Mark]
    others: list[Point]  # too many to name
    caption: str
    tags: dict[str, dict[str, Any]]  # of each point, for the page's filters

    @property
    def axes(self) -> tuple[Objective, Objective]:
        return self.view.across.shown_as(self.names.others), self.view.up.shown_as(self.names.others)

    @property
    def frontier(self) -> list[tuple[float, float]]:
        return sorted((point.x, point.y) for point in self.view.points if point.on_frontier)

    @property
    def limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """They hold every interval, as far as a score can go."""
        points, chance = self.view.points, self.view.chance
        xs = [value for point in points for value in (point.x, *(point.x_interval or ()))]
        ys = [value for point in points for value in (point.y, *(point.y_interval or ()))]
        return _limits(xs), _limits([*ys, chance] if min(ys) - chance < 0.1 else ys)

    def label_side(self, point: Point) -> tuple[int, int]:
        """Rightwards and upwards, as 1 or -1. A label goes right and below, unless an edge is too near."""
        (left, right), (bottom, top) = self.limits
        across, up = (point.x - left) / (right - left), (point.y - bottom) / (top - bottom)
        return 1 if across < 1 - _LABEL_WIDTH else -1, -1 if up > _LABEL_HEIGHT else 1


def _limits(values: list[float]) -> tuple[float, float]:
    low, high = max(0, min(values)), min(1, max(values))
    margin = max(0.005, 0.05 * (high - low))
    return low - margin, high + margin


def _colour_key(results: Results, config: str) -> str:
    return results.configs[config].arm or results.label(config)


def method_colours(results: Results) -> dict[str, str]:
    """One for each method, in the order of their first runs, and then for each import."""
    tried = [run.arm for run in results.record.where()] if results.record else []
    methods = dict.fromkeys([*tried, *(_colour_key(results, config) for config in results.configs)])
    plain = {BASELINE: GREY, ORIGINAL: _DARK_GREY}
    return plain | dict(zip((method for method in methods if method not in plain), itertools.cycle(_COLOURS)))


def _marked(findings: Findings) -> list[str]:
    """The same in every view, so that each keeps its shape."""
    results = findings.results
    front = [point.name for point in findings.main.points if point.on_frontier]
    ranked = dict.fromkeys([results.reference, results.pick, *front, *(results.configs if results.confirmed else ())])
    picks_control = results.configs[results.pick].control if results.pick and results.pick in results.configs else None
    kept = [config for config in ranked if config not in results.controls - {picks_control}][:_MOST_MARKED]
    return [config for config in results.configs if config in kept]


def _caption(results: Results, view: View, has_others: bool) -> str:
    several = any(point.n > 1 for point in view.points)
    return sentences(
        "Means over runs, with 95% intervals over seeds, which stop at 0 and 100." if several else "Single runs.",
        "Filled marks lie on the frontier of means. The dotted line is chance.",
        "Small grey dots are controls, twins and other runs." if has_others else None,
        None if view.curve is None else f"The dashed curve is {results.the_reference} with its threshold shifted.",
        None if view.less_bias is None else _LESS_BIAS,
        *(axis.shown_as(results.names.others).definition() for axis in (view.across, view.up)),
        origin(results),
        None if results.confirmed else "Unconfirmed, and on the selection sets.",
        set_notes(results, view.sets),
    )


def plot_of(findings: Findings, view: View) -> FrontierPlot:
    """Only the view's own scores are drawn, so a confirmed frontier has none of the search's."""
    results = findings.results
    marked, colours, marks = _marked(findings), method_colours(results), []
    shapes, used = itertools.cycle(SHAPES), set[tuple[str, str]]()
    for config in marked:
        colour = colours[_colour_key(results, config)]
        shape = next((own for own in itertools.islice(shapes, len(SHAPES)) if (colour, own) not in used), None)
        if shape is None:  # its method has used every shape
            colour, shape = next(look for look in itertools.product(("#000000", *_COLOURS), SHAPES) if look not in used)
        used.add((colour, shape))
        if point := view.point(config):
            marks.append(Mark(point, results.marked(config), colour, shape, results.role(config)))
    others = [point for point in view.points if point.name not in marked]
    tags = {point.name: filter_tags(results, point) for point in view.points}
    return FrontierPlot(view, results.names, marks, others, _caption(results, view, bool(others)), tags)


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
