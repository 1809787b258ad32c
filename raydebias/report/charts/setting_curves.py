"""The chart of what one setting does, which is a curve, or of what two do, which is a heat map."""

import textwrap
from collections.abc import Sequence
from typing import Any

from raydebias.analysis.effects import Effect, HeatMap
from raydebias.analysis.findings import Findings
from raydebias.analysis.naming import number
from raydebias.report.charts.description import Axis, Chart, Grid, Mark, Plot, Series, in_percent
from raydebias.report.config_wording import in_words
from raydebias.report.formatting import percent, sentences
from raydebias.report.prose.origins import origin_notes
from raydebias.report.prose.setting_effects import is_amount


def _setting_axis(name: str, values: Sequence[Any]) -> Axis:
    """The values stand in order and not to scale, since many ranges are logarithmic."""
    return Axis(name, categories=[textwrap.fill(number(value), 10) for value in values])


def _curve(effect: Effect, side: int, score_axis: Axis) -> Plot:
    scores = zip(effect.means[side], effect.intervals[side], strict=True)
    marks = [Mark(place, 100 * mean, y_interval=in_percent(interval)) for place, (mean, interval) in enumerate(scores)]
    return Plot(
        _setting_axis(effect.parameter, effect.values), score_axis, [Series(marks, is_joined=is_amount(effect))]
    )


def _heat_map(heat_map: HeatMap, side: int, score_axis: Axis) -> Grid:
    means = heat_map.means[side][::-1]  # the highest value is at the top
    across = _setting_axis(heat_map.parameters[0], heat_map.values[0])
    up = _setting_axis(heat_map.parameters[1], heat_map.values[1][::-1])
    return Grid(across, up, 100 * means, [[percent(mean) for mean in row] for row in means], score_axis.title)


def _key(effect: Effect | HeatMap) -> str:
    runs = "Each value is a single run."
    if effect.seeds > 1:
        bars = ", and bars are 95% intervals over them" if isinstance(effect, Effect) else ""
        runs = f"Each value is a mean over the same {effect.seeds} seeds{bars}."
    held = f"All have: {in_words(effect.held)}." if effect.held else None
    return sentences(runs, "The runs differ in nothing else.", held)


def effect_chart(findings: Findings, effect: Effect | HeatMap) -> Chart:
    """Returns one panel for the score in domain, and one for the score out of domain."""
    panels: list[Plot | Grid] = []
    for side, measure in enumerate(map(findings.results.names.shown, effect.axes)):
        score_axis = Axis(measure.axis_title, measure.name)
        if isinstance(effect, Effect):
            panels.append(_curve(effect, side, score_axis))
        else:
            panels.append(_heat_map(effect, side, score_axis))
    return Chart(panels, _key(effect), origin_notes(findings.results))
