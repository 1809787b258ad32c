"""The report's page: one file, which asks for nothing from any host."""

import base64
import itertools
from importlib import resources
from typing import Any

import jinja2

from raydebias.analysis.comparison import Comparison, Side
from raydebias.analysis.findings import Findings, View
from raydebias.analysis.results import Results
from raydebias.analysis.transfer import transfer
from raydebias.files import to_csv
from raydebias.report import charts, details, outside, tables
from raydebias.report.answer import answer, cautions, picks
from raydebias.report.breakdowns import breakdowns, shown_configs
from raydebias.report.checklist import checklist
from raydebias.report.comparison import overall_table
from raydebias.report.groups import group_tables
from raydebias.report.paper_table import paper_table
from raydebias.report.scene import Scene, scene_of
from raydebias.report.tables import Table
from raydebias.report.transfer import caption, chart


def _downloads(table: Table) -> dict[str, str]:
    rows = to_csv([table.header, *table.rows])
    return {"tex": tables.latex(table), "md": tables.markdown(table), "csv": rows} if table.header else {}


def _comparisons(results: Results) -> dict[str, Any]:
    """Every ordered pair's table, for the page's script to show."""
    sides, found = [Side(results, config) for config in shown_configs(results)], {}
    for (i, a), (j, b) in itertools.permutations(enumerate(sides), 2):
        if (comparison := Comparison(a, b)).sets:
            table = overall_table(comparison)
            found[f"{i} {j}"] = {
                "header": table.header,
                "rows": table.rows,
                "caption": table.caption,
                "files": _downloads(table),
            }
    return {"names": [side.label for side in sides], "tables": found}


def _view(scene: Scene, table: Table) -> dict[str, Any]:
    return {"name": scene.view.y, "chart": charts.frontier(scene), "caption": scene.caption, "table": table}


def _of_study(findings: Findings) -> dict[str, Any]:
    record, carried = findings.record, transfer(findings)
    evidence, ablations = charts.ablations(findings)
    return {
        "description": f"{record.spec.description} {tables.data_label(record)}",
        "objectives": record.spec.data.objectives,
        "shifted": "entailment" if "entailment" in record.manifest.labels else record.manifest.labels[0],
        "answer": answer(findings),
        "picks": picks(findings),
        "cautions": cautions(findings),
        "views": [_view(scene_of(findings, v), tables.main_table(findings, v)) for v in findings.views if v.points],
        "reasons": findings.reasons if findings.confirmed else {},
        "transfer": carried and (chart(findings, carried), caption(findings, carried)),
        "every_set": details.every_set(findings),
        "effort": details.effort(findings),
        "expected_best": charts.expected_best(findings),
        "published": details.published(findings),
        "causes": details.causes(findings),
        "resemblance": details.resemblance(findings),
        "reliance": details.reliance(findings),
        "evidence": evidence,
        "ablations": ablations,
        "examples": details.examples(findings),
        "failures": details.failures(record),
        "sources": details.sources(record),
        "provenance": details.provenance(record),
        "checklist": checklist(findings),
    }


def _of_imports(results: Results) -> dict[str, Any]:
    def of(view: View) -> dict[str, Any]:
        return _view(outside.scene(results, view), tables.points_table(view.points, view.x, view.y))

    return {"answer": outside.answer(results), "views": list(map(of, outside.views(results)))}


def render(**parts: Any) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "templates"), autoescape=True)
    return environment.get_template("report.html").render(parts, downloads=_downloads)


def page(results: Results, shown: Findings | None, figures: dict[str, bytes]) -> str:
    """`shown` is the study under its display names, and `figures` the main figure's files, by name."""
    scores = paper_table([results]).table() if results.configs else None
    return render(
        **(_of_study(shown) if shown else _of_imports(results)),
        title=results.shown(results.title),
        scores=scores,
        comparisons=_comparisons(results),
        groups=group_tables(results),
        breakdowns=breakdowns(results),
        figures={name: base64.b64encode(content).decode() for name, content in figures.items()},
        plotly=(resources.files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    )
