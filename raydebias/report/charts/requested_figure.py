"""Finds and draws the figure that a user asks for: a frontier, or what a setting does."""

from pathlib import Path
from typing import Any

from raydebias.analysis.effects import Effect, HeatMap
from raydebias.analysis.findings import Findings, FrontierView
from raydebias.analysis.loading import results_of
from raydebias.errors import require, unknown
from raydebias.report.charts.draw_for_print import print_figure
from raydebias.report.charts.setting_curves import effect_chart
from raydebias.report.charts.trade_off import paper_chart
from raydebias.report.formatting import sentences
from raydebias.report.prose.setting_effects import effect_in_words, effect_title
from raydebias.report.row_choice import drawn_views


def _view_named(findings: Findings, name: str | None) -> FrontierView:
    """Finds the view with that set or mean as its vertical axis, or else the folder's first."""
    results = findings.results
    views = drawn_views(findings)
    require(views, f"A frontier needs a configuration with scores on two sets, and {results.folder} has none.")
    if name is None:
        return views[0]
    views_by_name = {results.names.measure(view.up): view for view in views}
    views_by_name |= {alias: view for view in views for alias in (view.up.name, view.up.only_set) if alias}
    if name not in views_by_name:
        raise unknown("set", name, views_by_name)
    return views_by_name[name]


def effect_named(findings: Findings, name: str) -> Effect | HeatMap:
    """Finds an effect by SETTING or METHOD.SETTING. A heat map's two settings have a comma between them."""
    effects: dict[str, Effect | HeatMap] = {}
    for effect in findings.effects:
        effects[f"{effect.method}.{effect.parameter}"] = effect
    for heat_map in findings.heat_maps:
        effects[f"{heat_map.method}.{','.join(sorted(heat_map.parameters))}"] = heat_map
    require(effects, "This study has no runs that differ in one setting alone. Give it search.ablate, or a grid.")
    method, _, settings = name.replace(" ", "").rpartition(".")
    settings = ",".join(sorted(settings.split(",")))
    matches = [key for key in effects if key.rpartition(".")[2] == settings and method in ("", effects[key].method)]
    if not matches:
        raise unknown("effect", name, effects)
    require(len(matches) == 1, f"{name!r} could be any of: {', '.join(matches)}. Name one.")
    return effects[matches[0]]


def figure_and_caption(folder: Path, width: str, on: str | None, effect_name: str | None) -> tuple[Any, str]:
    require(not (on and effect_name), "An effect is drawn on both of the study's sets, so leave out --on.")
    findings = Findings(results_of(folder))
    if not effect_name:
        chart = paper_chart(findings, _view_named(findings, on))
        return print_figure(chart, width), chart.caption
    effect = effect_named(findings, effect_name)
    chart = effect_chart(findings, effect)
    caption = sentences(f"{effect_title(findings, effect)}.", effect_in_words(findings, effect), chart.caption)
    return print_figure(chart, width), caption
