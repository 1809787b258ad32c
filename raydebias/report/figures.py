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
from raydebias.ownership import write_outputs
from raydebias.report.plot import GREY, FrontierPlot

WIDTHS = {"one": 3.05, "two": 6.3}  # inches, as ACL's columns have them
KINDS = ("pdf", "svg", "png")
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


def frontier_figure(plot: FrontierPlot, width: str = "two") -> Any:
    view, wide = plot.view, width == "two"
    names = [wrapped(mark.short, 30 if wide else 40) for mark in plot.marks]
    lines = _LEGEND_LINE * (sum(name.count("\n") + 1.3 for name in names) + 1)
    with drawing((inches(width), max(3.1, lines) if wide else 2.6 + lines)) as figure:
        axes = figure.subplots()
        axes.axhline(100 * view.chance, color=GREY, ls=":", lw=0.9)
        if view.curve is not None:
            axes.plot(*100 * view.curve.T, color=GREY, ls="--", lw=0.9)
        if view.less_bias is not None:
            axes.plot(*100 * view.less_bias.T, color=GREY, ls="-.", lw=0.9)
        axes.plot(*100 * np.reshape(plot.frontier, (-1, 2)).T, color="black", lw=0.7)
        axes.scatter([100 * p.x for p in plot.others], [100 * p.y for p in plot.others], s=8, c="#b8bcc2")
        handles = []
        for mark in plot.marks:
            point, place = mark.point, (100 * mark.point.x, 100 * mark.point.y)
            bars = {"xerr": sides(point.x, point.x_interval), "yerr": sides(point.y, point.y_interval)}
            axes.errorbar(*place, **bars, fmt="none", color=mark.colour, elinewidth=0.6, capsize=1.5, capthick=0.6)
            face = mark.colour if point.on_frontier else "none"
            if mark.role:
                right, up = plot.label_side(point)
                anchor = {"ha": "left" if right > 0 else "right", "va": "bottom" if up > 0 else "top"}
                axes.annotate(
                    mark.role, place, (7 * right, 7 * up), textcoords="offset points", weight="bold", **anchor
                )
            handles += axes.plot(*place, mark.shape, color=mark.colour, mfc=face, ms=5.5, zorder=4 if mark.role else 3)
        x_limits, y_limits = 100 * np.array(plot.limits)
        titles = [wrapped(axis.axis_title, 44) for axis in plot.axes]
        axes.set(xlabel=titles[0], ylabel=titles[1], xlim=x_limits, ylim=y_limits)
        axes.spines[["top", "right"]].set_visible(False)
        where = {"loc": "outside right center"} if wide else {"loc": "outside lower left"}
        # Set afterwards, since a legend leaves out any label that starts with an underscore.
        legend = figure.legend(
            handles, ["x"] * len(names), frameon=False, handletextpad=0.2, columnspacing=0.8, **where
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)
    return figure


def frontier_files(plot: FrontierPlot, stem: Path, width: str = "two") -> dict[Path, bytes]:
    return files_of(frontier_figure(plot, width), stem, plot.caption)
