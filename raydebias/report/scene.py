"""What a frontier's picture shows, in the page and in print: each point's name, colour and shape."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from raydebias.analysis.findings import Findings, View
from raydebias.analysis.frontier import Point
from raydebias.report.tables import data_label, set_notes
from raydebias.spec.fields import BASELINE

GREY = "#777777"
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


@dataclass(frozen=True)
class Mark:
    point: Point
    short: str
    colour: str
    shape: str


@dataclass(frozen=True)
class Scene:
    view: View
    marks: list[Mark]
    others: list[Point]  # too many to name
    caption: str

    @property
    def frontier(self) -> list[tuple[float, float]]:
        return sorted((point.x, point.y) for point in self.view.points if point.on_frontier)

    @property
    def limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """They hold every interval, as far as a score can go."""
        points, chance = self.view.points, self.view.chance
        xs = [value for point in points for value in (point.x, *(point.x_interval or ()))]
        ys = [value for point in points for value in (point.y, *(point.y_interval or ()))]
        return _limits(xs), _limits(ys + [chance] * (min(ys) - chance < 0.1))


def _limits(values: list[float]) -> tuple[float, float]:
    low, high = max(0, min(values)), min(1, max(values))
    margin = max(0.005, 0.05 * (high - low))
    return low - margin, high + margin


def colours_of(methods: Iterable[str]) -> dict[str, str]:
    return {BASELINE: GREY} | dict(zip(dict.fromkeys(m for m in methods if m != BASELINE), itertools.cycle(_COLOURS)))


def method_colours(findings: Findings) -> dict[str, str]:
    """One for each method, in the order of their first runs."""
    return colours_of(
        method_of(findings, name) for name in [*(r.config for r in findings.record.where()), *findings.runs]
    )


def method_of(findings: Findings, config: str) -> str:
    run = next(iter(findings.runs.get(config) or findings.record.where(config=config)))
    return config if run.origin == "imported" else run.arm


def _method_and_additions(config: str) -> str:
    method = config.split()[0]
    added = [name for key, name in ((" augment=", "pairs"), (" mix=", "mix")) if key in config]
    return " + ".join([method] * (method != "none" or not added) + added)


def _told_apart(config: str, others: Iterable[str]) -> str:
    """With only so many of its settings as tell it from the others of that method."""
    short = _method_and_additions(config)
    rivals = [other.split() for other in others if other != config and _method_and_additions(other) == short]
    for word in config.split():
        if any(word not in rival for rival in rivals):
            short += " " + word.removeprefix("augment=").removeprefix("mix=")
            rivals = [rival for rival in rivals if word in rival]
    return short


def short_names(configs: Iterable[str], kept: Collection[str] = ()) -> dict[str, str]:
    """Those in `kept` stay whole. An interpolation is named after its second stage."""
    parts = {config: config.partition(" interpolate=") for config in configs}
    stages = {stage for config, (stage, _, _) in parts.items() if config not in kept}
    found = {
        config: config if config in kept else _told_apart(stage, stages) + f", t={share}" * bool(share)
        for config, (stage, _, share) in parts.items()
    }
    counts = Counter(found.values())
    return {config: short if counts[short] == 1 else config for config, short in found.items()}


def scene_from(view: View, colours: Mapping[str, str], names: Mapping[str, str], caption: str) -> Scene:
    """`names` has the points to mark, with their short names. Their order fixes their shapes in every view."""
    shapes = dict(zip(names, itertools.cycle(SHAPES)))
    marks = [
        Mark(point, short, colours[name], shapes[name]) for name, short in names.items() if (point := view.point(name))
    ]
    several = any(point.n > 1 for point in view.points)
    key = [
        "Means over runs, with 95% intervals over seeds, which stop at 0 and 100." if several else "Single runs.",
        "Filled marks lie on the frontier of means. The dotted line is chance.",
        *["The dashed curve is the baseline with its threshold shifted."] * (view.curve is not None),
        *filter(None, (each.definition() for each in (view.across, view.up))),
        caption,
    ]
    if shortened := [f"“{mark.short}” is {mark.point.name}" for mark in marks if mark.short != mark.point.name]:
        key.append(f"In full, {'; '.join(shortened)}.")
    return Scene(view, marks, [point for point in view.points if point.name not in names], " ".join(key))


def scene_of(findings: Findings, view: View) -> Scene:
    """Only the view's own scores are drawn, so a confirmed frontier has none of the search's."""
    points = sorted(findings.main.points, key=lambda point: (point.name != findings.baseline, not point.on_frontier))
    named = [p.name for p in points if findings.confirmed or p.on_frontier or p is points[0]][:_MOST_MARKED]
    named = [name for name in findings.runs if name in named]
    outside = [name for name in named if findings.runs[name][0].origin == "imported"]
    names = short_names(named, [*outside, *findings.record.names.values()])
    names |= {name: f"{name} (imported)" for name in outside}
    palette = method_colours(findings)
    caption = data_label(findings.record) + " Unconfirmed, and on the selection sets." * (not findings.confirmed)
    colours = {name: palette[method_of(findings, name)] for name in named}
    return scene_from(view, colours, names, caption + set_notes(findings, view.sets))
