"""The page's interactive charts, as Plotly's JSON. Plotly reads tags in its text, so every name is escaped."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from raydebias.analysis.findings import Findings
from raydebias.analysis.frontier import Point
from raydebias.report.plot import GREY, SHAPES, FrontierPlot, method_colours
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


def _line(name: str, pairs: Any, **style: Any) -> dict[str, Any]:
    x, y = np.reshape(pairs, (-1, 2)).T
    return {"name": name, "x": in_percent(x), "y": in_percent(y), "mode": "lines", "line": style, "hoverinfo": "skip"}


def error_bars(means: Sequence[float], intervals: Sequence[tuple[float, float] | None], colour: str) -> dict[str, Any]:
    low, high = np.clip([own or (mean, mean) for mean, own in zip(means, intervals, strict=True)], 0, 1).T
    sides = {"array": in_percent(high - means), "arrayminus": in_percent(means - low)}
    return {**sides, "symmetric": False, "thickness": 1, "width": 2, "color": colour, "visible": any(intervals)}


def _tooltips(plot: FrontierPlot) -> dict[str, str]:
    """Each names every point at that place, since one may hide the others."""
    (x, y), at_place = plot.axes, dict[tuple[float, ...], list[Point]]()
    for point in plot.view.points:
        at_place.setdefault(tuple(in_percent([point.x, point.y])), []).append(point)
    found: dict[str, str] = {}
    for tied in at_place.values():
        lines = [plot.names.config(point.name) for point in tied]
        lines += [f"{x.name}: {percent(tied[0].x)}", f"{y.name}: {percent(tied[0].y)}"]
        lines = [part for line in lines for part in textwrap.wrap(line, _TOOLTIP_COLUMNS)]
        found |= dict.fromkeys((point.name for point in tied), "<br>".join(map(escaped, lines)))
    return found


def frontier(plot: FrontierPlot) -> Chart:
    view, (x_limits, y_limits) = plot.view, plot.limits
    tooltips = _tooltips(plot)

    def dots(name: str, points: list[Point], **marker: Any) -> dict[str, Any]:
        tips: Chart = {"hoverinfo": "text", "text": [tooltips[point.name] for point in points]}
        tips |= {"customdata": [plot.tags[point.name] for point in points]}
        return _line(escaped(name), [(p.x, p.y) for p in points]) | tips | {"mode": "markers", "marker": marker}

    traces = [_line("chance", [(x, view.chance) for x in x_limits], color=GREY, dash="dot", width=1)]
    if view.curve is not None:
        traces.append(_line("threshold shifted", view.curve, color=GREY, dash="dash", width=1.5))
    if view.less_bias is not None:
        traces.append(_line("bias model taken off", view.less_bias, color=GREY, dash="dashdot", width=1.5))
    traces.append(_line("frontier", plot.frontier, color=GREY, width=1))
    if plot.others:
        traces.append(dots("other runs", plot.others, color="#b8bcc2", size=6))
    for place, mark in enumerate(plot.marks):
        point, colour = mark.point, mark.colour
        # Of points that tie, each is larger than those drawn over it.
        over = sum(tooltips[later.point.name] == tooltips[point.name] for later in plot.marks[place + 1 :])
        symbol = SHAPES[mark.shape] + ("" if point.on_frontier else "-open")
        trace = dots(
            mark.short, [point], color=colour, size=11 + 6 * over, symbol=symbol, line={"width": 2, "color": colour}
        )
        bars = error_bars([point.x], [point.x_interval], colour), error_bars([point.y], [point.y_interval], colour)
        traces.append(trace | {"error_x": bars[0], "error_y": bars[1]})
    axes = {
        "xaxis": axis_of(plot.axes[0].axis_title, range=in_percent(x_limits)),
        "yaxis": axis_of(plot.axes[1].axis_title, range=in_percent(y_limits)),
    }
    notes = [
        {
            "x": 100 * mark.point.x,
            "y": 100 * mark.point.y,
            "text": f"<b>{mark.role}</b>",
            "ax": 36 * right,
            "ay": -24 * up,
        }
        for mark in plot.marks
        if mark.role
        for right, up in [plot.label_side(mark.point)]
    ]
    return chart_of(traces, max(460, 21 * len(traces) + 60), annotations=notes, **axes)


def expected_best(findings: Findings) -> list[Chart]:
    """For each selection objective: every method's expected best score against its number of trials."""
    efforts, names = findings.efforts, findings.results.names
    if all(effort.trials < 2 for effort in efforts.values()):
        return []
    step, found = 1 + max(effort.trials for effort in efforts.values()) // 10, []
    for axis in findings.record.spec.data.objectives:
        traces = [
            {"name": escaped(names.method(arm)), "x": list(range(1, len(curve) + 1)), "y": in_percent(curve)}
            | {"mode": "lines+markers", "line": {"color": colour}}
            for arm, colour in method_colours(findings.results).items()
            if arm in efforts and (curve := efforts[arm].expected_best[axis.name])
        ]
        title = f"expected best {axis.name.removeprefix('the ')} (%)"
        found.append(chart_of(traces, 360, xaxis=axis_of("trials", dtick=step), yaxis=axis_of(title)))
    return found
