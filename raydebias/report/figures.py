"""The frontier as a picture: what it shows, and its print form."""

import contextlib
import io
import itertools
import re
import textwrap
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.analysis import selection
from raydebias.analysis.findings import Findings, View
from raydebias.analysis.frontier import Point
from raydebias.files import write_atomically
from raydebias.report.tables import data_label
from raydebias.spec.fields import BASELINE

GREY = "#777777"
_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933", "#332288", "#44aa99",
    "#aa4499", "#8c564b", "#117733", "#ee6677",
)  # fmt: skip
_MOST_NAMED = 24


@dataclass(frozen=True)
class Scene:
    marked: list[tuple[Point, str]]  # with its colour
    search: dict[str, tuple[float, float]]
    frontier: list[tuple[float, float]]
    x_limits: tuple[float, float]
    y_limits: tuple[float, float]


def colours_of(names: Iterable[str], black: Collection[str | None] = (BASELINE, "none")) -> dict[str, str]:
    palette = itertools.cycle(_COLOURS)
    return {name: "#000000" if name in black else next(palette) for name in dict.fromkeys(names)}


def _limits(values: list[float]) -> tuple[float, float]:
    margin = max(0.005, 0.06 * (max(values) - min(values)))
    return min(values) - margin, max(values) + margin


def scene_of(findings: Findings, view: View) -> Scene:
    named = [point for point in view.points if findings.confirmed or point.on_frontier or point is view.points[0]]
    named = sorted(named, key=lambda point: (point.name != findings.baseline, not point.on_frontier))
    colours = colours_of((point.name for point in named), black=[findings.baseline])
    # The search scored no set but its own, and a mean of other sets is on another scale.
    alike = view is findings.main and (view.up.only_set or not findings.confirmed)
    search = selection.selection_scores(findings.record) if alike else {}
    seen = [*((point.x, point.y) for point in view.points), *search.values()]
    # Two seeds can give an interval that would squeeze every point into one spot.
    reach = np.maximum(0.04, np.ptp(seen, axis=0) / 2)
    for point in view.points:
        ends = np.transpose([point.x_interval or [point.x] * 2, point.y_interval or [point.y] * 2])
        seen += np.clip(ends, (point.x, point.y) - reach, (point.x, point.y) + reach).tolist()
    return Scene(
        [(point, colours[point.name]) for point in named],
        search,
        sorted((point.x, point.y) for point in view.points if point.on_frontier),
        _limits([x for x, _ in seen]),
        _limits([view.chance] * (min(y for _, y in seen) - view.chance < 0.1) + [y for _, y in seen]),
    )


@contextlib.contextmanager
def printed(stem: Path, size: tuple[float, float]) -> Iterator[Any]:
    """A figure that is saved as PDF and PNG. A $ in a name is not mathematics."""
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        figure = Figure(figsize=size, layout="constrained")
        yield figure
        for kind in ("pdf", "png"):
            figure.savefig(content := io.BytesIO(), format=kind, dpi=150)
            write_atomically(stem.with_suffix(f".{kind}"), content.getvalue())


def _sides(mean: float, interval: tuple[float, float] | None) -> Any:
    return interval and 100 * np.abs(np.array(interval)[:, None] - mean)


def in_a_legend(name: str) -> str:
    """Wrapped and not cut, since an interpolation differs from its second stage only at the end."""
    return textwrap.fill(re.sub(r" from_baseline further_rows=(\d+)", r" stage 2 (\1 rows)", name), 52, max_lines=3)


def print_frontier(findings: Findings, stem: Path) -> None:
    view = findings.main
    scene = scene_of(findings, view)
    lines = sum(in_a_legend(point.name).count("\n") + 1.5 for point, _ in scene.marked[:_MOST_NAMED])
    with printed(stem, (9.2, max(4.6, 1.6 + 0.13 * lines))) as figure:
        axes = figure.subplots()
        search = 100 * np.reshape(list(scene.search.values()), (-1, 2)).T
        entries = [(axes.scatter(*search, s=12, c="#c4c8ce"), "search runs (selection sets)")] * bool(scene.search)
        entries.append((axes.axhline(100 * view.chance, color=GREY, ls=":", lw=1), "chance"))
        if view.curve is not None:
            (curve,) = axes.plot(*100 * view.curve.T, color=GREY, ls="--", lw=1.2)
            entries.append((curve, "baseline, threshold shifted"))
        entries.append((axes.plot(*100 * np.reshape(scene.frontier, (-1, 2)).T, color="#222", lw=0.8)[0], "frontier"))
        for point, colour in scene.marked:
            sides = {"xerr": _sides(point.x, point.x_interval), "yerr": _sides(point.y, point.y_interval)}
            face = colour if point.on_frontier else "white"
            mark = axes.errorbar(100 * point.x, 100 * point.y, **sides, fmt="o", color=colour, mfc=face, elinewidth=0.7)
            entries.append((mark, in_a_legend(point.name)))
        axes.set(xlabel=view.across.axis_title, ylabel=view.up.axis_title)
        axes.set(xlim=100 * np.array(scene.x_limits), ylim=100 * np.array(scene.y_limits))
        axes.spines[["top", "right"]].set_visible(False)
        status = "Means over fresh seeds, with 95% intervals." if findings.confirmed else "Unconfirmed single runs."
        status += "".join(f" {each.definition()}" for each in (view.across, view.up) if not each.only_set)
        figure.suptitle(textwrap.fill(f"{data_label(findings.record)} {status}", 130), fontsize=8, x=0.01, ha="left")
        figure.legend(*zip(*entries[:_MOST_NAMED], strict=True), loc="outside right center", frameon=False, fontsize=8)
