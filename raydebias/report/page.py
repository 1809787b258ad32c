"""The report's page: its first screen, and then its sections. It is one file, and asks for nothing from any host."""

import base64
import functools
import re
from collections.abc import Mapping
from typing import Any

import jinja2
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from raydebias.analysis.findings import Findings
from raydebias.report.charts.draw_for_page import plotly_figure
from raydebias.report.charts.trade_off import frontier_chart
from raydebias.report.config_wording import method_of
from raydebias.report.formatting import sentences
from raydebias.report.prose.answer import further, lead
from raydebias.report.prose.headline import export_command
from raydebias.report.prose.terms import first_screen_terms
from raydebias.report.row_choice import drawn_views
from raydebias.report.sections import all_sections
from raydebias.report.sections.blocks import PairPicker
from raydebias.report.sections.methods_compared import shared_notes
from raydebias.report.tables.cells import ReportTable
from raydebias.report.tables.formats import SUFFIXES, marked_up

_QUOTED_COMMAND = re.compile(r"`((?:python -m )?raydebias[^`]*)`")


def _with_commands(text: str) -> Markup:
    """Shows as code each of our commands that a sentence has in backticks. All other text stays as it is."""
    return Markup(_QUOTED_COMMAND.sub(r"<code>\1</code>", str(escape(text))))


def _downloads(table: ReportTable) -> dict[str, str]:
    """Returns the table in each format, by its file's extension."""
    return {suffix.removeprefix("."): marked_up(table, form) for form, suffix in SUFFIXES.items()}


def _tables_for_script(picker: PairPicker) -> dict[str, Any]:
    return {
        f"{first} {second}": {
            "header": table.header,
            "rows": table.rows,
            "caption": table.caption,
            "files": _downloads(table),
        }
        for (first, second), table in picker.tables.items()
    }


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "templates"), autoescape=True)
    environment.filters |= {
        "with_commands": _with_commands,
        "downloads": _downloads,
        "tables_for_script": _tables_for_script,
        "plotly_figure": plotly_figure,
        "kind": lambda block: type(block).__name__,
    }
    return environment.get_template(name)


def page(findings: Findings, figure_files: Mapping[str, bytes], links: Mapping[str, str]) -> str:
    """`figure_files` has the frontier's files by name. In a study over several models, `links` has each one's page."""
    results = findings.results
    views = drawn_views(findings)
    return template("report.html").render(
        title=results.names.other(results.title),
        lead=lead(findings),
        export=export_command(findings),
        further=further(findings),
        terms=sentences(*first_screen_terms(findings)) if views else "",
        links=links,
        frontiers=[(results.names.measure(view.up), frontier_chart(findings, view)) for view in views],
        methods=list(dict.fromkeys(method_of(results, config) for config in results.configs)),
        has_controls=bool(results.controls),
        figure_files={name: base64.b64encode(content).decode() for name, content in figure_files.items()},
        sections=all_sections(findings),
        shared_notes=shared_notes(findings),
        plotly=get_plotlyjs() if views else "",
    )
