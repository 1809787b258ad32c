"""The report's page: one file, which asks for nothing from any host."""

import base64
import functools
import itertools
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from raydebias.analysis.comparison import HeadToHead, Side
from raydebias.analysis.findings import Findings
from raydebias.analysis.recommendation import recommended
from raydebias.report import across_models, details, effects, page_charts, transfer
from raydebias.report.answer import further, lead, picks
from raydebias.report.appendix import appendix
from raydebias.report.before_after import before_and_after
from raydebias.report.breakdowns import breakdowns, left_out, shown_configs
from raydebias.report.cautions import cautions
from raydebias.report.chart import FrontierPlot
from raydebias.report.checklist import checklist
from raydebias.report.comparison import overall_table, rivals_table
from raydebias.report.groups import group_tables
from raydebias.report.headline import export_command
from raydebias.report.labels import described, key_table, method_of
from raydebias.report.losses import losses_table
from raydebias.report.main_table import full_table, main_table
from raydebias.report.notes import data_label
from raydebias.report.paper_table import FORMATS, marked_up, paper_table
from raydebias.report.tables import Table


def _downloads(table: Table) -> dict[str, str]:
    return {suffix[1:]: marked_up(table, form) for form, suffix in FORMATS.items()} if table.header else {}


def _comparisons(findings: Findings) -> dict[str, Any]:
    """Every ordered pair's table, for the page's script to show."""
    sides, found = [Side(findings.differences, config) for config in shown_configs(findings)], {}
    for (i, a), (j, b) in itertools.permutations(enumerate(sides), 2):
        if (comparison := HeadToHead(a, b)).sets:
            table = overall_table(comparison)
            found[f"{i} {j}"] = {
                "header": table.header,
                "rows": table.rows,
                "caption": table.caption,
                "files": _downloads(table),
            }
    return {"names": [findings.results.marked(side.key) for side in sides], "tables": found}


def _of_scores(findings: Findings, plots: list[FrontierPlot]) -> dict[str, Any]:
    views = [
        {
            "name": plot.frontier.axes[1].name,
            "chart": page_charts.frontier(plot.frontier),
            "caption": plot.frontier.caption,
            "full_table": full_table(findings, plot.view),
            "table": main_table(findings, plot.view),
            "losses": losses_table(findings, plot.view),
        }
        for plot in plots
    ]
    found, search = findings.transfer, plots[0].search if plots else None
    return {
        "views": views,
        "transfer": found and (transfer.chart(findings, found), transfer.caption(findings, found)),
        "before_and_after": before_and_after(findings, findings.results.pick),
        "the_reference": findings.results.the_reference,
        "causes": details.causes(findings),
        "scores": paper_table([findings.differences]).table() if findings.results.configs else None,
        "comparisons": _comparisons(findings),
        "groups": group_tables(findings),
        "breakdowns": breakdowns(findings),
        "left_out": left_out(findings),
        "methods": list(dict.fromkeys(method_of(findings.results, config) for config in findings.results.configs)),
        "has_controls": bool(findings.results.controls),
        "search": search and (page_charts.frontier(search), search.caption),
    }


def _of_training(findings: Findings) -> dict[str, Any]:
    study, results, use = findings.study, findings.results, recommended(findings)
    has_rivals = results.confirmed and results.pick in results.configs and len(results.configs) > 2
    return {
        "description": f"{study.spec.description} {data_label(study)}",
        "objectives": study.spec.data.objectives,
        "shifted": "entailment" if "entailment" in study.manifest.labels else study.manifest.labels[0],
        "recipe": use and described(results, use),
        "export": export_command(findings),
        "picks": picks(findings),
        "cautions": cautions(findings),
        "key": key_table(results, study.reasons if results.confirmed else {}),
        "rivals": rivals_table(findings.differences, str(results.pick)) if has_rivals else None,
        "appendix": appendix(findings),
        "every_set": details.every_set(findings),
        "effort": details.effort(findings),
        "expected_best": page_charts.expected_best(findings),
        "published": details.published(findings),
        "resemblance": details.resemblance(findings),
        "reliance": details.reliance(findings),
        "effects": effects.sections(findings),
        "examples": details.examples(findings),
        "failures": details.failures(findings),
        "sources": details.sources(study),
        "provenance": details.provenance(findings),
        "checklist": checklist(findings),
    }


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "templates"), autoescape=True)
    return environment.get_template(name)


def page(findings: Findings, plots: list[FrontierPlot], figures: dict[str, bytes], links: dict[str, str]) -> str:
    """`figures` are the main figure's files, by name, and `links` lead to each model's own page."""
    results = findings.results
    parts: dict[str, Any] = {"title": results.names.other(results.title), "lead": lead(findings)}
    parts["further"] = further(findings)
    if findings.across_models:
        parts |= {"across_models": across_models.table(findings, findings.across_models), "links": links}
    else:
        parts |= _of_scores(findings, plots)
    if results.study:
        parts |= _of_training(findings)
    encoded = {name: base64.b64encode(content).decode() for name, content in figures.items()}
    return template("report.html").render(
        parts, figures=encoded, plotly=get_plotlyjs() if plots else "", downloads=_downloads
    )
