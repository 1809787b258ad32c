"""The frontier as a figure for a paper."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.errors import unknown
from raydebias.io.ownership import write_outputs
from raydebias.report.chart import GREY, FrontierPlot, Panel

WIDTHS = {"one": 3.05, "two": 6.3}  # inches, as ACL's columns have them
KINDS = ("pdf", "svg", "png")
_DASHES = {"solid": "-", "dot": ":", "dash": "--", "dashdot": "-."}
_POINTS, _LEGEND_LINE = 8, 0.145  # the size of all type, and the inches that a line of it takes


@contextlib.contextmanager
def _style() -> Iterator[None]:
    """A $ in a name is not mathematics, and type stays text."""
    import matplotlib

    style: Any = {"text.parse_math": False, "pdf.fonttype": 42, "svg.fonttype": "none", "font.size": _POINTS}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def rendered(figure: Any, kind: str) -> bytes:
    with _style():
        figure.savefig(content := io.BytesIO(), format=kind, dpi=300 if figure.get_figwidth() < 7 else 150)
    return content.getvalue()


@contextlib.contextmanager
def drawing(size: tuple[float, float]) -> Iterator[Any]:
    from matplotlib.figure import Figure

    class Shown(Figure):
        def _repr_png_(self) -> bytes:  # a notebook shows a plain one only once pyplot is in use
            return rendered(self, "png")

    with _style():
        yield Shown(figsize=size, layout="constrained")


def files_of(figure: Any, stem: Path, caption: str) -> dict[Path, bytes]:
    stem = stem.with_suffix("") if stem.suffix.lower()[1:] in KINDS else stem
    files = {kind: rendered(figure, kind) for kind in KINDS} | {"txt": f"{caption}\n".encode()}
    return {stem.with_name(f"{stem.name}.{kind}"): content for kind, content in files.items()}


def save(figure: Any, stem: Path, caption: str) -> list[Path]:
    write_outputs(files := files_of(figure, stem, caption))
    return list(files)


def wrapped(name: str, width: int = 30) -> str:
    """Not cut, since names often differ only at the end."""
    return textwrap.fill(name, width)


def sides(mean: float, interval: tuple[float, float] | None) -> Any:
    return interval and 100 * np.abs(np.clip(interval, 0, 1)[:, None] - mean)


def inches(width: str) -> float:
    if width not in WIDTHS:
        raise unknown("width", width, WIDTHS)
    return WIDTHS[width]


def _label(axes: Any, panel: Panel, text: str, x: float, y: float, colour: str, weight: str) -> None:
    """It has a pointer, since it may come to lie nearer to another mark than to its own."""
    right, up = panel.label_side(x, y)
    axes.annotate(
        text,
        (100 * x, 100 * y),
        (10 * right, 10 * up),
        textcoords="offset points",
        ha="left" if right > 0 else "right",
        va="bottom" if up > 0 else "top",
        color=colour,
        weight=weight,
        arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.6, "shrinkA": 0, "shrinkB": 3},
        zorder=5,
    )


def _draw_panel(axes: Any, panel: Panel) -> None:
    """Without the controls and twins, which the page too shows only on request."""
    for line in panel.lines:
        style = {"lw": 1.5, "marker": ".", "zorder": 4} if line.label else {"lw": 0.8}
        axes.plot(*100 * line.places.T, color=line.colour, ls=_DASHES[line.dash], **style)
        if line.label:
            last_x, last_y = line.places[-1]
            _label(axes, panel, line.label, last_x, last_y, line.colour, "normal")
    for series in panel.series:
        for dot in (dot for dot in series.dots if not dot.tags.get("on_request")):
            point, place = dot.point, (100 * dot.point.x, 100 * dot.point.y)
            bars = {"xerr": sides(point.x, point.x_interval), "yerr": sides(point.y, point.y_interval)}
            axes.errorbar(*place, **bars, fmt="none", color=series.colour, elinewidth=0.5, alpha=0.6)
            face = series.colour if point.on_frontier else "none"
            size = {"ms": 3, "alpha": 0.5, "mew": 0} if panel.is_crowded else {"ms": 7.5 if dot.label else 5}
            axes.plot(*place, series.shape, color=series.colour, mfc=face, zorder=4 if dot.label else 3, **size)
    for dot in panel.marked:
        _label(axes, panel, dot.label, dot.point.x, dot.point.y, "black", "bold")
    x_limits, y_limits = 100 * np.array(panel.limits)
    titles = [wrapped(axis.axis_title, 44) for axis in panel.axes]
    axes.set(xlabel=titles[0], ylabel=titles[1], xlim=x_limits, ylim=y_limits)
    axes.spines[["top", "right"]].set_visible(False)


def frontier_figure(plot: FrontierPlot, width: str = "two") -> Any:
    from matplotlib.lines import Line2D

    is_wide, count = width == "two", len(plot.panels)
    methods = {series.name: series for panel in plot.panels for series in panel.series}
    names, columns = [wrapped(name, 24) for name in methods], 4 if is_wide else 2
    legend_lines = -(-len(names) // columns) * (max(name.count("\n") for name in names) + 1.3)
    height = (2.9 if is_wide else 2.5 * count) + _LEGEND_LINE * legend_lines
    with drawing((inches(width), height)) as figure:
        grid = figure.subplots(*((1, count) if is_wide else (count, 1)), squeeze=False)
        for axes, panel in zip(grid.flat, plot.panels, strict=True):
            _draw_panel(axes, panel)
            if plot.search:
                axes.set_title(panel.title, fontsize="medium")
        handles = [Line2D([], [], color=series.colour, marker=series.shape, ls="", ms=5) for series in methods.values()]
        spacing = {"handletextpad": 0.1, "columnspacing": 0.6, "handlelength": 1.4}
        # Set afterwards, since a legend leaves out any label that starts with an underscore.
        legend = figure.legend(
            handles, ["x"] * len(names), frameon=False, loc="outside lower center", ncols=columns, **spacing
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)
    return figure


def frontier_files(plot: FrontierPlot, stem: Path, width: str = "two") -> dict[Path, bytes]:
    return files_of(frontier_figure(plot, width), stem, plot.caption)
