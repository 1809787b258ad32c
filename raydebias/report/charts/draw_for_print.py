"""Draws any chart as a Matplotlib figure for a paper, and saves figures. Matplotlib is imported only when needed."""

import contextlib
import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.errors import unknown
from raydebias.io.ownership import write_outputs
from raydebias.report.charts.description import GREY, SHAPES, Axis, Chart, Grid, Interval, Mark, Plot, Series
from raydebias.report.charts.label_placement import place_labels

WIDTHS = {"one": 3.05, "two": 6.3}  # in inches, by the number of ACL's columns
IMAGE_KINDS = ("pdf", "svg", "png")
_DASHES = {"solid": "-", "dot": ":", "dash": "--", "dashdot": "-."}
_TYPE_SIZE = 8  # in points
_EMS_AN_INCH = 72 / _TYPE_SIZE
_LEGEND_LINE_HEIGHT = 0.145  # in inches
_LETTERS_AN_INCH = 15


@contextlib.contextmanager
def _style() -> Iterator[None]:
    """In this style a $ in a name is not mathematics, and type is saved as text."""
    import matplotlib

    style: Any = {"text.parse_math": False, "pdf.fonttype": 42, "svg.fonttype": "none", "font.size": _TYPE_SIZE}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def _image(figure: Any, kind: str) -> bytes:
    content = io.BytesIO()
    with _style():
        figure.savefig(content, format=kind, dpi=300 if figure.get_figwidth() < 7 else 150)
    return content.getvalue()


@contextlib.contextmanager
def drawing(size: tuple[float, float]) -> Iterator[Any]:
    """Gives an empty figure of this size in inches, to be drawn on in the report's style."""
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        def _repr_png_(self) -> bytes:  # a notebook shows a plain Figure only once pyplot is in use
            return _image(self, "png")

    with _style():
        yield NotebookFigure(figsize=size, layout="constrained")


def figure_files(figure: Any, caption: str) -> dict[str, bytes]:
    """Returns the images and the caption, each by its file's extension."""
    layout = figure.get_layout_engine()
    with _style():
        layout.execute(figure)
    figure.set_layout_engine(None)  # otherwise each image is laid out again, and drawn twice
    images = {kind: _image(figure, kind) for kind in IMAGE_KINDS}
    figure.set_layout_engine(layout)
    return images | {"txt": f"{caption}\n".encode()}


def save(figure: Any, stem: Path, caption: str) -> list[Path]:
    if stem.suffix.lower()[1:] in IMAGE_KINDS:
        stem = stem.with_suffix("")
    files = {stem.with_name(f"{stem.name}.{kind}"): content for kind, content in figure_files(figure, caption).items()}
    write_outputs(files)
    return list(files)


def _bar_lengths(value: float, interval: Interval | None) -> np.ndarray | None:
    return None if interval is None else np.abs(np.array(interval)[:, None] - value)


def _mark_style(plot: Plot, series: Series, mark: Mark) -> dict[str, Any]:
    if plot.is_crowded:
        return {"ms": 3, "alpha": 0.5, "mew": 0, "zorder": 3}
    if mark.label:
        return {"ms": 7.5, "zorder": 4}
    return {"ms": 4 if series.is_joined else 5, "zorder": 3}


def _draw_plot(axes: Any, plot: Plot) -> None:
    for line in plot.lines:
        style = {"lw": 1.5, "marker": ".", "zorder": 4} if line.label else {"lw": 0.8}
        axes.plot(*line.places.T, color=line.colour, ls=_DASHES[line.dash], **style)
    for series in plot.series:
        marks = [mark for mark in series.marks if not mark.is_on_request]
        if series.is_joined:
            axes.plot([mark.x for mark in marks], [mark.y for mark in marks], color=series.colour, lw=1)
        for mark in marks:
            bars = {"xerr": _bar_lengths(mark.x, mark.x_interval), "yerr": _bar_lengths(mark.y, mark.y_interval)}
            axes.errorbar(mark.x, mark.y, **bars, fmt="none", color=series.colour, elinewidth=0.5, alpha=0.6)
            face = series.colour if mark.is_filled else "none"
            style = _mark_style(plot, series, mark)
            axes.plot(mark.x, mark.y, SHAPES[series.shape], color=series.colour, mfc=face, **style)
    axes.set(xlim=plot.x.limits, ylim=plot.y.limits)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_labels(axes: Any, plot: Plot) -> None:
    """A label has a pointer, since it may lie nearer to another mark than to its own."""
    width, height = axes.get_position().size * axes.figure.get_size_inches() * _EMS_AN_INCH
    for label in place_labels(plot, width, height):
        annotation = axes.annotate(
            label.text,
            label.target,
            label.centre,
            ha="center",
            va="center",
            color=label.colour or "black",
            weight="normal" if label.colour else "bold",
            arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.6, "shrinkA": 0, "shrinkB": 3},
            zorder=5,
        )
        annotation.set_in_layout(False)


def _draw_column_groups(axes: Any, headings: Sequence[str]) -> None:
    left = -0.5
    for heading, columns in itertools.groupby(headings):
        width = len(list(columns))
        axes.text(left + width / 2, 1.01, heading, ha="center", va="bottom", transform=axes.get_xaxis_transform())
        if left > 0:
            axes.axvline(left, color="white", lw=5)
        left += width


def _draw_grid(axes: Any, grid: Grid) -> None:
    if limit := grid.gain_at_full_colour:
        # Twice the range keeps the colours pale enough for black text.
        axes.imshow(np.clip(grid.values, -limit, limit), cmap="RdBu", vmin=-2 * limit, vmax=2 * limit, aspect="auto")
        is_dark = np.zeros_like(grid.values, bool)
    else:
        axes.imshow(grid.values, cmap="viridis", aspect="auto")
        is_dark = grid.values <= (grid.values.min() + grid.values.max()) / 2
    for row, texts in enumerate(grid.texts):
        for column, text in enumerate(texts):
            axes.text(column, row, text, ha="center", va="center", color="white" if is_dark[row, column] else "black")
    _draw_column_groups(axes, grid.column_groups)


def _draw_axis(drawn_axis: Any, axis: Axis, length: float, **tick_style: Any) -> None:
    """`length` is the axis's in inches. A long title is wrapped and not cut, since names often differ at the end."""
    drawn_axis.set_label_text(textwrap.fill(axis.title, int(_LETTERS_AN_INCH * length)))
    if axis.categories:
        drawn_axis.set_ticks(range(len(axis.categories)), axis.categories, **tick_style)


def _draw_panel(axes: Any, panel: Plot | Grid, height: float) -> None:
    if isinstance(panel, Plot):
        _draw_plot(axes, panel)
    else:
        _draw_grid(axes, panel)
    has_long_ticks = isinstance(panel, Grid) and panel.column_groups
    tick_style = {"rotation": 35, "ha": "right"} if has_long_ticks else {}
    _draw_axis(axes.xaxis, panel.x, WIDTHS["one"], **tick_style)
    _draw_axis(axes.yaxis, panel.y, height)
    axes.set_title(textwrap.fill(panel.title, int(_LETTERS_AN_INCH * WIDTHS["one"])), fontsize="medium")


def _legend_entries(chart: Chart) -> dict[str, Series]:
    """Returns each series that has a name and a mark to show, by its wrapped name."""
    plots = [panel for panel in chart.panels if isinstance(panel, Plot)]
    return {
        textwrap.fill(series.name, 24): series
        for plot in plots
        for series in plot.series
        if series.name and not all(mark.is_on_request for mark in series.marks)
    }


def _legend_height(names: Sequence[str], columns: int) -> float:
    lines_an_entry = max((name.count("\n") for name in names), default=0) + 1.3
    return _LEGEND_LINE_HEIGHT * lines_an_entry * math.ceil(len(names) / columns)


def _draw_legend(figure: Any, entries: dict[str, Series], columns: int) -> None:
    from matplotlib.lines import Line2D

    handles = [
        Line2D([], [], color=series.colour, marker=SHAPES[series.shape], ls="", ms=5) for series in entries.values()
    ]
    spacing = {"handletextpad": 0.1, "columnspacing": 0.6, "handlelength": 1.4}
    # The names are set afterwards, since a legend leaves out any that starts with an underscore.
    legend = figure.legend(
        handles, ["x"] * len(handles), frameon=False, loc="outside lower center", ncols=columns, **spacing
    )
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)


def print_figure(chart: Chart, width: str = "two") -> Any:
    """Draws the panels side by side across two columns, or one above the other in one."""
    if width not in WIDTHS:
        raise unknown("width", width, WIDTHS)
    is_wide = width == "two"
    rows, columns = (1, len(chart.panels)) if is_wide else (len(chart.panels), 1)
    legend_entries = _legend_entries(chart)
    legend_columns = 4 if is_wide else 2
    height = rows * chart.print_height + _legend_height(list(legend_entries), legend_columns)
    with drawing((chart.print_width or WIDTHS[width], height)) as figure:
        drawn_panels = list(zip(figure.subplots(rows, columns, squeeze=False).flat, chart.panels, strict=True))
        for axes, panel in drawn_panels:
            _draw_panel(axes, panel, chart.print_height)
        if legend_entries:
            _draw_legend(figure, legend_entries, legend_columns)
        figure.get_layout_engine().execute(figure)  # the labels' places depend on the size of the axes
        for axes, panel in drawn_panels:
            if isinstance(panel, Plot):
                _draw_labels(axes, panel)
    return figure


def chart_files(chart: Chart) -> dict[str, bytes]:
    return figure_files(print_figure(chart), chart.caption)
