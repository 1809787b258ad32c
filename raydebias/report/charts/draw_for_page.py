"""Draws any chart's panel as Plotly's JSON. Plotly reads tags in its text, so every name is escaped."""

import html
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from raydebias.report.charts.description import GREY, Axis, Grid, Interval, Line, Mark, Plot, Series
from raydebias.report.charts.label_placement import Label, place_labels

Json = dict[str, Any]
_TOOLTIP_COLUMNS = 32  # fits a phone
_PIXELS_A_LETTER = 9  # along an upright axis, with room for the margins
_SMALLEST_PLOT = (23, 24)  # a phone's, in ems. Labels that are clear of the marks there are clear on any screen
_RED_TO_BLUE = [[0, "#ef8a62"], [0.5, "#f7f7f7"], [1, "#67a9cf"]]


def _escaped(text: str) -> str:
    return html.escape(text, quote=False).replace("\n", "<br>")


def _rounded(values: Any) -> list[Any]:
    return np.round(np.array(values, float), 2).tolist()


def _axis(axis: Axis, title_columns: int = 80) -> Json:
    title = _escaped(textwrap.fill(axis.title, title_columns))
    layout: Json = {"title": {"text": title}, "zeroline": False, "automargin": True}
    if axis.limits:
        layout["range"] = _rounded(axis.limits)
    if axis.step:
        layout["dtick"] = axis.step
    if axis.categories:
        layout["tickvals"] = list(range(len(axis.categories)))
        layout["ticktext"] = [_escaped(category) for category in axis.categories]
    return layout


def _error_bars(values: Sequence[float], intervals: Sequence[Interval | None], colour: str) -> Json:
    lows, highs = np.array([interval or (value, value) for value, interval in zip(values, intervals, strict=True)]).T
    style = {"symmetric": False, "thickness": 1, "width": 2, "color": colour, "visible": any(intervals)}
    return {"array": _rounded(highs - values), "arrayminus": _rounded(values - lows), **style}


def _reading(axis: Axis, value: float) -> str:
    decimals = 0 if axis.step else 1
    shown = axis.categories[int(value)] if axis.categories else f"{value:.{decimals}f}"
    return f"{axis.name or axis.title}: {shown}"


def _place_of(mark: Mark) -> tuple[float, float]:
    return round(mark.x, 2), round(mark.y, 2)


def _tooltips(plot: Plot) -> dict[tuple[float, float], str]:
    """A place's tooltip names every mark there, since one may hide the others."""
    marks_by_place = defaultdict(list)
    for mark in plot.marks:
        marks_by_place[_place_of(mark)].append(mark)
    tooltips = {}
    for place, marks in marks_by_place.items():
        lines = [mark.name for mark in marks if mark.name]
        lines += [_reading(plot.x, marks[0].x), _reading(plot.y, marks[0].y)]
        tooltips[place] = _escaped("\n".join(textwrap.fill(line, _TOOLTIP_COLUMNS) for line in lines))
    return tooltips


def _line_trace(line: Line) -> Json:
    return {
        "x": _rounded(line.places[:, 0]),
        "y": _rounded(line.places[:, 1]),
        "mode": "lines+markers" if line.label else "lines",
        "line": {"color": line.colour, "dash": line.dash, "width": 2.5 if line.label else 1},
        "marker": {"size": 5},
        "hoverinfo": "skip",
        "showlegend": False,
    }


def _mark_size(plot: Plot, series: Series, mark: Mark) -> int:
    if plot.is_crowded or series.is_joined:
        return 6
    return 15 if mark.label else 10


def _marks_trace(plot: Plot, series: Series, marks: Sequence[Mark], tooltips: Iterable[str]) -> Json:
    xs = [mark.x for mark in marks]
    ys = [mark.y for mark in marks]
    return {
        "name": _escaped(series.name),
        "legendgroup": _escaped(series.name),
        "showlegend": bool(series.name),
        "x": _rounded(xs),
        "y": _rounded(ys),
        "mode": "lines+markers" if series.is_joined else "markers",
        "line": {"color": series.colour},
        "marker": {
            "color": series.colour,
            "opacity": 0.55 if plot.is_crowded else 1,
            "size": [_mark_size(plot, series, mark) for mark in marks],
            "symbol": [series.shape if mark.is_filled else f"{series.shape}-open" for mark in marks],
            "line": {"width": [0 if mark.is_filled else 2 for mark in marks]},
        },
        "error_x": _error_bars(xs, [mark.x_interval for mark in marks], series.colour),
        "error_y": _error_bars(ys, [mark.y_interval for mark in marks], series.colour),
        "hoverinfo": "text",
        "text": list(tooltips),
        "meta": dict(marks[0].tags),
        "zorder": int(any(mark.label for mark in marks)),  # no other mark may hide the pick or the reference
    }


def _annotation(label: Label) -> Json:
    x, y = label.target
    text_x, text_y = label.centre
    place = {"x": x, "y": y, "ax": text_x, "ay": text_y, "axref": "x", "ayref": "y"}
    arrow = {"standoff": 5, "arrowwidth": 1, "arrowcolor": label.colour or GREY}
    if label.colour:
        return {"text": _escaped(label.text), "font": {"color": label.colour}, **place, **arrow}
    return {"text": f"<b>{_escaped(label.text)}</b>", **place, **arrow}


def _draw_plot(plot: Plot) -> tuple[list[Json], Json]:
    tooltips = _tooltips(plot)
    traces = [_line_trace(line) for line in plot.lines]
    for series in plot.series:
        # The page's filters drop whole traces, so a mark that they can drop needs a trace of its own.
        is_filtered = any(mark.tags for mark in series.marks)
        groups = [[mark] for mark in series.marks] if is_filtered else [series.marks]
        traces += [_marks_trace(plot, series, marks, (tooltips[_place_of(mark)] for mark in marks)) for marks in groups]
    layout = {
        "annotations": [_annotation(label) for label in place_labels(plot, *_SMALLEST_PLOT)],
        "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
        "uirevision": "kept",  # so that a reader's zoom outlasts a change of filter
    }
    return traces, layout


def _draw_grid(grid: Grid) -> tuple[list[Json], Json]:
    trace = {
        "type": "heatmap",
        "z": _rounded(grid.values),
        "text": grid.texts,
        "texttemplate": "%{text}",
        "hoverinfo": "skip",
        "colorscale": "Viridis",
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    layout = {"yaxis": _axis(grid.y) | {"autorange": "reversed"}}
    if grid.gain_at_full_colour:
        trace |= {"colorscale": _RED_TO_BLUE, "zmin": -grid.gain_at_full_colour, "zmax": grid.gain_at_full_colour}
    if grid.column_groups:
        trace["x"] = [[_escaped(name) for name in names] for names in (grid.column_groups, grid.x.categories)]
        layout["xaxis"] = {"automargin": True}
    return [trace], layout


def plotly_figure(panel: Plot | Grid, height: int) -> Json:
    traces, layout = _draw_plot(panel) if isinstance(panel, Plot) else _draw_grid(panel)
    common_layout = {
        "height": height,
        "margin": {"t": 40 if panel.title else 24, "r": 16},
        "title": {"text": _escaped(panel.title), "font": {"size": 13}},
        "hovermode": "closest",
        "xaxis": _axis(panel.x),
        "yaxis": _axis(panel.y, title_columns=height // _PIXELS_A_LETTER),
    }
    return {"data": traces, "layout": common_layout | layout}
