"""The figure that a user asks for: a frontier, or what a setting does."""

from pathlib import Path
from typing import Any

from raydebias.analysis.findings import Findings
from raydebias.analysis.loading import results_of
from raydebias.errors import require
from raydebias.report import effects, print_charts
from raydebias.report.chart import plot_on


def figure_and_caption(folder: Path, width: str, on: str | None, effect: str | None) -> tuple[Any, str]:

    require(not (on and effect), "An effect is drawn on both of the study's sets, so leave out --on.")
    results = results_of(folder)
    if effect:
        return effects.figure_of(findings := Findings(results), effects.named(findings, effect), width)
    return print_charts.frontier_figure(plot := plot_on(results, on), width), plot.caption
