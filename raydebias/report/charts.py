"""The page's interactive charts, as Plotly's JSON. Plotly reads tags in its text, so every name is escaped."""

import html
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.analysis.findings import Findings
from raydebias.analysis.frontier import Point
from raydebias.files import read_json
from raydebias.record.values import Stage, Status
from raydebias.report.plot import GREY, SHAPES, FrontierPlot, method_colours
from raydebias.report.tables import percent

Chart = dict[str, Any]
_MOST_HEAT_MAP_LEVELS = 12


def escaped(name: object) -> str:
    return html.escape(str(name), quote=False)


def _percent(values: Any) -> list[Any]:
    return np.round(100 * np.array(values, float), 2).tolist()


def _axis(title: str, **options: Any) -> dict[str, Any]:
    return {"title": {"text": escaped(title)}, "zeroline": False, "automargin": True, **options}


def chart_of(traces: list[dict[str, Any]], height: int, **layout: Any) -> Chart:
    return {
        "data": traces,
        "layout": {"height": height, "margin": {"t": 24, "r": 16}, "hovermode": "closest", **layout},
    }


def _line(name: str, pairs: Any, **style: Any) -> dict[str, Any]:
    x, y = np.reshape(pairs, (-1, 2)).T
    return {"name": name, "x": _percent(x), "y": _percent(y), "mode": "lines", "line": style, "hoverinfo": "skip"}


def _error_bars(mean: float, interval: tuple[float, float] | None, colour: str) -> dict[str, Any]:
    low, high = np.clip(interval or (mean, mean), 0, 1)
    sides = {"array": _percent([high - mean]), "arrayminus": _percent([mean - low])}
    return {**sides, "symmetric": False, "thickness": 1, "width": 2, "color": colour, "visible": interval is not None}


def _tooltips(plot: FrontierPlot) -> dict[str, str]:
    """Each names every point at that place, since one may hide the others."""
    (x, y), at_place = plot.axes, dict[tuple[float, ...], list[Point]]()
    for point in plot.view.points:
        at_place.setdefault(tuple(_percent([point.x, point.y])), []).append(point)
    found: dict[str, str] = {}
    for tied in at_place.values():
        lines = [plot.names.config(point.name) for point in tied]
        lines += [f"{x.name}: {percent(tied[0].x)}", f"{y.name}: {percent(tied[0].y)}"]
        found |= dict.fromkeys((point.name for point in tied), "<br>".join(map(escaped, lines)))
    return found


def frontier(plot: FrontierPlot) -> Chart:
    view, (x_limits, y_limits) = plot.view, plot.limits
    tooltips = _tooltips(plot)

    def dots(name: str, points: list[Point], **marker: Any) -> dict[str, Any]:
        tips = {"hoverinfo": "text", "text": [tooltips[point.name] for point in points]}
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
        bars = _error_bars(point.x, point.x_interval, colour), _error_bars(point.y, point.y_interval, colour)
        traces.append(trace | {"error_x": bars[0], "error_y": bars[1]})
    axes = {
        "xaxis": _axis(plot.axes[0].axis_title, range=_percent(x_limits)),
        "yaxis": _axis(plot.axes[1].axis_title, range=_percent(y_limits)),
    }
    return chart_of(traces, 460, **axes)


@dataclass(frozen=True)
class _Scored:
    name: str
    arm: str
    setting: dict[str, Any]
    scores: tuple[float, float]


def _evidence(findings: Findings) -> tuple[list[_Scored], tuple[str, str], str]:
    """Confirmed means where every configuration has them, as in a grid. Otherwise the search's single runs."""
    record, view, results = findings.record, findings.main, findings.results
    searched = record.by_config(Stage.SEARCH)
    if results.confirmed and set(searched) <= set(results.configs):
        scores = {point.name: (point.x, point.y) for point in view.points if point.name in searched}
        (x, y), kind = (view.across, view.up), "Each mark is a mean over fresh seeds."
    else:
        x, y = record.spec.data.objectives
        scores = {name: (runs[0].score(x), runs[0].score(y)) for name, runs in searched.items()}
        kind = "Each mark is one search run on the selection sets, and its other settings vary too."
    settings = {name: runs[0].recipe | runs[0].setting.values() for name, runs in searched.items()}
    varied = {key for runs in searched.values() for key in runs[0].setting.values()}
    settings = {name: {k: v for k, v in values.items() if k in varied} for name, values in settings.items()}
    names = results.names
    found = [_Scored(names.config(key), searched[key][0].arm, settings[key], pair) for key, pair in scores.items()]
    return found, (names.measure(x), names.measure(y)), kind


def _levels(scored: list[_Scored], factor: str) -> list[Any]:
    return sorted({mark.setting[factor] for mark in scored if factor in mark.setting})


def _effect(scored: list[_Scored], factor: str, sets: tuple[str, str], colours: dict[str, str]) -> Chart:
    levels = _levels(scored, factor)
    # Capacities span 0 to thousands, so they stand in order and not to scale.
    ordered = factor == "bias_capacity" or isinstance(levels[0], str)
    scale = {"type": "category", "categoryarray": list(map(escaped, levels))} if ordered else {}
    scale |= {"type": "log"} if factor == "lr" else {}
    traces = []
    for method, colour in colours.items():
        own = [mark for mark in scored if mark.arm == method and factor in mark.setting]
        for side, suffix in enumerate(("", "2") if own else ()):
            traces.append(
                {
                    "name": escaped(method), "legendgroup": escaped(method), "showlegend": not side, "mode": "markers",
                    "x": [(escaped if ordered else float)(mark.setting[factor]) for mark in own],
                    "y": _percent([mark.scores[side] for mark in own]),
                    "text": [escaped(mark.name) for mark in own], "hoverinfo": "text+y",
                    "marker": {"color": colour, "size": 8}, "xaxis": f"x{suffix}", "yaxis": f"y{suffix}",
                }
            )  # fmt: skip
    axes = {
        "xaxis": _axis(factor, domain=[0, 0.44], **scale),
        "xaxis2": _axis(factor, domain=[0.56, 1], anchor="y2", **scale),
        "yaxis": _axis(f"{sets[0]} (%)"),
        "yaxis2": _axis(f"{sets[1]} (%)", anchor="x2"),
    }
    return chart_of(traces, 290, showlegend=True, **axes)


def _heat_maps(scored: list[_Scored], factors: list[str], sets: tuple[str, str]) -> list[tuple[str, Chart]]:
    """One for each pair of settings that a method has on a full grid."""
    found = []
    for method, (across, up) in itertools.product(
        dict.fromkeys(mark.setting["method"] for mark in scored), itertools.combinations(factors, 2)
    ):
        own = [mark for mark in scored if mark.setting["method"] == method and {across, up} <= set(mark.setting)]
        xs, ys = _levels(own, across), _levels(own, up)
        cells = {(mark.setting[across], mark.setting[up]): mark.scores for mark in own}
        if not (
            len(own) == len(cells) == len(xs) * len(ys) and all(1 < len(s) <= _MOST_HEAT_MAP_LEVELS for s in (xs, ys))
        ):
            continue
        for side, name in enumerate(sets):
            trace: Chart = {
                "type": "heatmap",
                "x": list(map(escaped, xs)),
                "y": list(map(escaped, ys)),
                "colorscale": "Viridis",
            }
            trace |= {"z": [[float(percent(cells[x, y][side])) for x in xs] for y in ys], "texttemplate": "%{z:.1f}"}
            axes = {"xaxis": _axis(across, type="category"), "yaxis": _axis(up, type="category")}
            found.append((f"{method}: {name} (%) by {across} and {up}", chart_of([trace], 300, **axes)))
    return found


def expected_best(findings: Findings) -> Chart | None:
    """Each method's expected best selection score against its number of trials."""
    if all(effort.trials < 2 for effort in findings.efforts.values()):
        return None
    sets = [axis.name.removeprefix("the ") for axis in findings.record.spec.data.objectives]
    traces = [
        {
            "name": escaped(arm), "legendgroup": escaped(arm), "showlegend": not suffix, "mode": "lines+markers",
            "x": list(range(1, len(curve) + 1)), "y": _percent(curve), "line": {"color": colour},
            "xaxis": f"x{suffix}", "yaxis": f"y{suffix}",
        }
        for arm, colour in method_colours(findings.results).items() if arm in findings.efforts
        for suffix, curve in zip(("", "2"), findings.efforts[arm].expected_best.values(), strict=True)
    ]  # fmt: skip
    step = 1 + max(effort.trials for effort in findings.efforts.values()) // 10
    axes = {
        "xaxis": _axis("trials", domain=[0, 0.44], dtick=step),
        "xaxis2": _axis("trials", domain=[0.56, 1], anchor="y2", dtick=step),
        "yaxis": _axis(f"expected best {sets[0]} (%)"),
        "yaxis2": _axis(f"expected best {sets[1]} (%)", anchor="x2"),
    }
    return chart_of(traces, 360, **axes)


def _importances(findings: Findings) -> list[tuple[str, Chart | str]]:
    """Without those that mean nothing: of a setting with one value, or for scores that do not differ."""
    record, title = findings.record, "Optuna's importances"
    if not record.paths.importances.exists():
        return []
    runs, bars, left_out = [run for run in record.searched() if run.status == Status.COMPLETE], [], []
    for objective, shares in zip(
        record.spec.data.objectives, read_json(record.paths.importances).values(), strict=True
    ):
        rows = min(record.manifest.splits[name].rows for name in objective.sets)
        if np.ptp([run.score(objective) for run in runs]) < 4 * (0.25 / rows) ** 0.5:
            left_out.append(f"The runs differ on {objective.name} by no more than its sampling error.")
            continue
        tried = {
            name: {(r.recipe | r.setting.values()).get(name.rpartition(".")[2]) for r in runs} - {None}
            for name in shares
        }
        left_out += [f"{name} was tried at one value." for name, values in tried.items() if len(values) == 1]
        kept = {escaped(name): share for name, share in shares.items() if len(tried[name]) > 1}
        bars.append(
            {"type": "bar", "name": escaped(objective.name), "x": list(kept), "y": _percent(list(kept.values()))}
        )
    chart = chart_of(bars, 290, yaxis=_axis("importance (%)"), xaxis=_axis(""), showlegend=True)
    found: list[tuple[str, Chart | str]] = [(title, chart)] if bars else []
    if left_out:
        found.append(("Left out of the importances", " ".join(dict.fromkeys(left_out))))
    return found


def ablations(findings: Findings) -> tuple[str, list[tuple[str, Chart | str]]]:
    scored, sets, kind = _evidence(findings)
    factors = [name for name in dict.fromkeys(key for mark in scored for key in mark.setting) if name != "method"]
    factors = [name for name in factors if len(_levels(scored, name)) > 1]
    colours = method_colours(findings.results)
    effects = [(f"Effect of {factor}", _effect(scored, factor, sets, colours)) for factor in factors]
    return kind, [*_heat_maps(scored, factors, sets), *effects, *_importances(findings)]
