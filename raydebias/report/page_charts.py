"""The page's interactive charts, as Plotly's JSON. Plotly reads tags in its text, so every name is escaped."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from raydebias.analysis.findings import Findings
from raydebias.report.chart import GREY, SHAPES, Dot, Line, Panel, Series, method_colours
from raydebias.report.tables import percent

Chart = dict[str, Any]
_TOOLTIP_COLUMNS = 32  # fits a phone


def escaped(name: object) -> str:
    return html.escape(str(name), quote=False)


def in_percent(values: Any) -> list[Any]:
    return np.round(100 * np.array(values, float), 2).tolist()


def axis_of(title: str, width: int = 80, **options: Any) -> dict[str, Any]:
    return {
        "title": {"text": "<br>".join(map(escaped, textwrap.wrap(title, width)))},
        "zeroline": False,
        "automargin": True,
        **options,
    }


def chart_of(traces: list[dict[str, Any]], height: int, **layout: Any) -> Chart:
    return {
        "data": traces,
        "layout": {"height": height, "margin": {"t": 24, "r": 16}, "hovermode": "closest", **layout},
    }


def error_bars(means: Sequence[float], intervals: Sequence[tuple[float, float] | None], colour: str) -> dict[str, Any]:
    low, high = np.clip([own or (mean, mean) for mean, own in zip(means, intervals, strict=True)], 0, 1).T
    sides = {"array": in_percent(high - means), "arrayminus": in_percent(means - low)}
    return {**sides, "symmetric": False, "thickness": 1, "width": 2, "color": colour, "visible": any(intervals)}


def _tooltips(panel: Panel) -> dict[str, str]:
    """Each names every dot at that place, since one may hide the others."""
    at_place: dict[tuple[float, ...], list[Dot]] = {}
    for dot in (dot for series in panel.series for dot in series.dots):
        at_place.setdefault(tuple(in_percent([dot.point.x, dot.point.y])), []).append(dot)
    tooltips: dict[str, str] = {}
    for tied in at_place.values():
        lines = [dot.name for dot in tied]
        lines += [
            f"{panel.axes[0].name}: {percent(tied[0].point.x)}",
            f"{panel.axes[1].name}: {percent(tied[0].point.y)}",
        ]
        lines = [part for line in lines for part in textwrap.wrap(line, _TOOLTIP_COLUMNS)]
        tooltips |= dict.fromkeys((dot.point.name for dot in tied), "<br>".join(map(escaped, lines)))
    return tooltips


def _line_trace(line: Line) -> dict[str, Any]:
    x, y = line.places.T
    style = {"color": line.colour, "dash": line.dash, "width": 2.5 if line.label else 1}
    trace = {"x": in_percent(x), "y": in_percent(y), "line": style, "hoverinfo": "skip", "showlegend": False}
    return trace | {"mode": "lines+markers" if line.label else "lines", "marker": {"size": 5}}


def _dot_trace(panel: Panel, series: Series, dot: Dot, tooltip: str) -> dict[str, Any]:
    """A trace for each dot, so that the page's filters can drop any. The page lists a method's first in the legend."""
    point, colour = dot.point, series.colour
    marker: Chart = {"color": colour, "size": 6 if panel.is_crowded else 15 if dot.label else 10}
    marker |= {"symbol": SHAPES[series.shape] + ("" if point.on_frontier else "-open"), "line": {"width": 2}}
    if point.on_frontier:
        marker["line"] = {"width": 0}
    trace: Chart = {
        "name": escaped(series.name),
        "legendgroup": escaped(series.name),
        "mode": "markers",
        "marker": marker,
    }
    trace |= {"x": in_percent([point.x]), "y": in_percent([point.y]), "opacity": 0.55 if panel.is_crowded else 1}
    trace |= {"hoverinfo": "text", "text": [tooltip], "meta": dot.tags}
    bars = error_bars([point.x], [point.x_interval], colour), error_bars([point.y], [point.y_interval], colour)
    return trace | {"error_x": bars[0], "error_y": bars[1]}


def _label(panel: Panel, text: str, x: float, y: float, **style: Any) -> dict[str, Any]:
    right, up = panel.label_side(x, y)
    return {"x": 100 * x, "y": 100 * y, "text": text, "ax": 40 * right, "ay": -26 * up, "standoff": 5, **style}


def frontier(panel: Panel) -> Chart:
    tooltips = _tooltips(panel)
    traces = list(map(_line_trace, panel.lines))
    traces += [
        _dot_trace(panel, series, dot, tooltips[dot.point.name]) for series in panel.series for dot in series.dots
    ]
    labels = [
        _label(panel, f"<b>{escaped(dot.label)}</b>", dot.point.x, dot.point.y, arrowcolor=GREY) for dot in panel.marked
    ]
    labels += [
        _label(panel, escaped(line.label), *line.places[-1], font={"color": line.colour}, arrowcolor=line.colour)
        for line in panel.lines
        if line.label
    ]
    axes = {
        f"{letter}axis": axis_of(axis.axis_title, range=in_percent(limits))
        for letter, axis, limits in zip("xy", panel.axes, panel.limits, strict=True)
    }
    legend = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    return chart_of(traces, 480, annotations=labels, legend=legend, uirevision="kept", **axes)


def expected_best(findings: Findings) -> list[Chart]:
    """For each selection objective: every method's expected best score against its number of trials."""
    efforts, names = findings.efforts, findings.results.names
    if all(effort.trials < 2 for effort in efforts.values()):
        return []
    step, found = 1 + max(effort.trials for effort in efforts.values()) // 10, []
    for axis in findings.study.spec.data.objectives:
        traces = [
            {"name": escaped(names.method(arm)), "x": list(range(1, len(curve) + 1)), "y": in_percent(curve)}
            | {"mode": "lines+markers", "line": {"color": colour}}
            for arm, colour in method_colours(findings.results).items()
            if arm in efforts and (curve := efforts[arm].expected_best[axis.name])
        ]
        title = f"expected best {axis.name.removeprefix('the ')} (%)"
        found.append(chart_of(traces, 360, xaxis=axis_of("trials", dtick=step), yaxis=axis_of(title)))
    return found
