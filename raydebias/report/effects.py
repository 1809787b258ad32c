"""What each setting does: in words, as charts on the page, and as figures for a paper."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.analysis.effects import MATTERS, NO_EFFECT, Effect, HeatMap
from raydebias.analysis.findings import Findings
from raydebias.analysis.naming import number
from raydebias.analysis.verdict import BETTER, WORSE, Difference
from raydebias.definitions.setting_keys import meaning_of
from raydebias.errors import require, unknown
from raydebias.report.labels import in_words
from raydebias.report.notes import origin
from raydebias.report.page_charts import Chart, axis_of, chart_of, error_bars, escaped, in_percent
from raydebias.report.print_charts import drawing, inches, sides, wrapped
from raydebias.report.tables import percent, points, sentences

_COLOUR = "#0072b2"
_LEAST_SHARE_KEPT = 0.75  # of the largest change, by the last value, in a curve that does not turn back


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    charts: list[Chart]
    note: str


def definition(findings: Findings, method: str, parameter: str) -> str:
    study = findings.results.study
    own = study.manifest.meanings.get(f"{method}.{parameter}") if study else None
    return f"{parameter} is {own or meaning_of(parameter) or f'a number that the method {method} takes'}."


def _is_amount(values: list[Any]) -> bool:
    return not isinstance(values[0], str | bool)


def _change(change: Difference, name: str) -> str:
    assert change.low is not None and change.high is not None
    low, high = sorted((abs(change.low), abs(change.high)))
    way = "raises" if change.difference > 0 else "lowers"
    return f"{way} {name} by {percent(abs(change.difference))} points (95% interval {percent(low)} to {percent(high)})"


def finding(findings: Findings, effect: Effect) -> str:
    name, (first, *others) = effect.parameter, map(number, effect.values)
    across = f"From {first} to {others[-1]}" if _is_amount(effect.values) else f"Among {', '.join([first, *others])}"
    if effect.verdict == NO_EFFECT:
        return f"{across}, {name} has no effect larger than {percent(effect.bound)} points on either set."
    if effect.verdict != MATTERS:
        why = "each value has only one run"
        if effect.bound is not None:
            why = f"no change is clear of noise, and one of up to {percent(effect.bound)} points is still possible"
        first_mean, *_, last_mean = effect.means[1]
        shown = findings.results.names.measure(effect.axes[1])
        trend = f"{across}, {shown} goes from {percent(first_mean)} to {percent(last_mean)}."
        return sentences(
            f"The study cannot tell what {name} does: {why}.", trend if _is_amount(effect.values) else None
        )
    said, verb = [], "Raising" if _is_amount(effect.values) else "Changing"
    for axis, changes in zip(effect.axes[::-1], effect.changes[::-1], strict=True):
        shown = findings.results.names.measure(axis)
        for verdict in (BETTER, WORSE):
            clear = {value: own for value, own in zip(others, changes, strict=True) if own.verdict == verdict}
            if clear:
                value = max(clear, key=lambda value: abs(clear[value].difference))
                said.append(f"{verb} {name} from {first} to {value} {_change(clear[value], shown)}.")
                turns_back = changes[-1].difference / clear[value].difference < _LEAST_SHARE_KEPT
                if turns_back and _is_amount(effect.values):
                    said.append(
                        f"It then turns back, and at {others[-1]} the change is {points(changes[-1].difference)}."
                    )
        if not any(own.verdict in (BETTER, WORSE) for own in changes):
            said.append(f"It makes no clear change on {shown}.")
    return sentences(*said)


def _title(findings: Findings, found: Effect | HeatMap) -> str:
    what = found.parameter if isinstance(found, Effect) else " and ".join(found.parameters)
    return f"Effect of {what} ({findings.results.names.method(found.method)})"


def _text(findings: Findings, found: Effect | HeatMap) -> str:
    if isinstance(found, Effect):
        return f"{definition(findings, found.method, found.parameter)} {finding(findings, found)}"
    return sentences(*(definition(findings, found.method, name) for name in found.parameters))


def _note(found: Effect | HeatMap) -> str:
    runs = "Each value is a single run."
    if found.seeds > 1:
        bars = ", and bars are 95% intervals over them" if isinstance(found, Effect) else ""
        runs = f"Each value is a mean over the same {found.seeds} seeds{bars}."
    return sentences(
        runs, "The runs differ in nothing else.", f"All have: {in_words(found.held)}." if found.held else None
    )


def _sets(findings: Findings, found: Effect | HeatMap) -> list[str]:
    return [findings.results.names.shown(axis).axis_title for axis in found.axes]


def _curve(effect: Effect, side: int, title: str) -> Chart:
    """The values stand in order and not to scale, since many ranges are logarithmic."""
    means, ticks = effect.means[side], [escaped(number(value)) for value in effect.values]
    trace = {"x": ticks, "y": in_percent(means), "line": {"color": _COLOUR}, "hoverinfo": "x+y"}
    trace |= {"mode": "lines+markers" if _is_amount(effect.values) else "markers"}
    trace |= {"error_y": error_bars(means, effect.intervals[side], _COLOUR)}
    return chart_of([trace], 280, xaxis=axis_of(effect.parameter, type="category"), yaxis=axis_of(title, 28))


def _cells(found: HeatMap, side: int, title: str) -> Chart:
    across, up = ([escaped(number(value)) for value in own] for own in found.values)
    trace = {"type": "heatmap", "x": across, "y": up, "z": in_percent(found.means[side]), "colorscale": "Viridis"}
    axes = {f"{key}axis": axis_of(name, type="category") for key, name in zip("xy", found.parameters, strict=True)}
    heading = {"title": {"text": escaped(title), "font": {"size": 13}}, "margin": {"t": 40, "r": 16}}
    return chart_of([trace | {"texttemplate": "%{z:.1f}", "showscale": False}], 300, **axes, **heading)


def sections(findings: Findings) -> list[Section]:
    def charts(found: Effect | HeatMap) -> list[Chart]:
        titles = enumerate(_sets(findings, found))
        return [_curve(found, *own) if isinstance(found, Effect) else _cells(found, *own) for own in titles]

    everything: list[Effect | HeatMap] = [*findings.effects, *findings.heat_maps]
    return [
        Section(_title(findings, found), _text(findings, found), charts(found), _note(found)) for found in everything
    ]


def named(findings: Findings, given: str) -> Effect | HeatMap:
    """By NAME or METHOD.NAME, or for a heat map by two names with a comma between them."""
    known: dict[str, Effect | HeatMap] = {f"{one.method}.{one.parameter}": one for one in findings.effects}
    known |= {f"{one.method}.{','.join(sorted(one.parameters))}": one for one in findings.heat_maps}
    require(known, "This study has no runs that differ in one setting alone. Give it search.ablate, or a grid.")
    method, _, names = given.replace(" ", "").rpartition(".")
    wanted = ",".join(sorted(names.split(",")))
    fitting = [key for key, one in known.items() if key.rpartition(".")[2] == wanted and method in ("", one.method)]
    if not fitting:
        raise unknown("effect", given, known)
    require(len(fitting) == 1, f"{given!r} could be any of: {', '.join(fitting)}. Name one.")
    return known[fitting[0]]


def figure_of(findings: Findings, found: Effect | HeatMap, width: str) -> tuple[Any, str]:
    """With its caption."""
    is_wide = width == "two"
    with drawing((inches(width), 2.4 if is_wide else 4.2)) as figure:
        panels = figure.subplots(*((1, 2) if is_wide else (2, 1)))
        for side, (axes, title) in enumerate(zip(panels, _sets(findings, found), strict=True)):
            if isinstance(found, Effect):
                _draw_curve(axes, found, side, title)
            else:
                _draw_cells(axes, found, side, title)
    return figure, sentences(
        f"{_title(findings, found)}.", _text(findings, found), _note(found), origin(findings.results)
    )


def _draw_curve(axes: Any, effect: Effect, side: int, title: str) -> None:
    means = 100 * np.array(effect.means[side])
    axes.plot(means, "o-" if _is_amount(effect.values) else "o", color=_COLOUR, ms=4, lw=1)
    for place, (mean, interval) in enumerate(zip(effect.means[side], effect.intervals[side], strict=True)):
        axes.errorbar(place, 100 * mean, sides(mean, interval), fmt="none", color=_COLOUR, elinewidth=0.7, capsize=2)
    axes.set_xticks(range(len(means)), [wrapped(number(value), 10) for value in effect.values])
    axes.set(xlabel=effect.parameter, ylabel=wrapped(title))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_cells(axes: Any, found: HeatMap, side: int, title: str) -> None:
    means = found.means[side]
    axes.imshow(means, cmap="viridis", origin="lower", aspect="auto")
    for (row, column), mean in np.ndenumerate(means):
        ink = "black" if mean > (means.min() + means.max()) / 2 else "white"
        axes.text(column, row, percent(mean), ha="center", va="center", color=ink)
    axes.set_xticks(range(means.shape[1]), list(map(number, found.values[0])))
    axes.set_yticks(range(means.shape[0]), list(map(number, found.values[1])))
    axes.set(xlabel=found.parameters[0], ylabel=found.parameters[1])
    axes.set_title(wrapped(title, 44), fontsize="medium")
