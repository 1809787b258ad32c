"""Writes everything that is derived from a study's record."""

from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from raydebias.analysis.contributions import contributions
from raydebias.analysis.findings import Findings
from raydebias.analysis.recommendation import objection, recommended
from raydebias.analysis.resemblance import by_resemblance
from raydebias.analysis.transfer import transfer
from raydebias.files import write_atomically, write_json
from raydebias.report import charts, details, figures, tables
from raydebias.report.answer import answer, cautions, picks, selection_rule
from raydebias.report.transfer import caption, chart, print_transfer


def summary(findings: Findings) -> dict[str, Any]:
    """frontier.json."""
    record, view = findings.record, findings.main
    return {
        "x": view.across.key,
        "y": view.up.key,
        "x_is_mean_of": [part.key for part in view.across.parts],
        "y_is_mean_of": [part.key for part in view.up.parts],
        "confirmed": findings.confirmed,
        "generated": record.manifest.generated,
        "answer": answer(findings),
        "selection_rule": selection_rule(record),
        "baseline": findings.baseline,
        "baseline_tuned": findings.baseline_trials > 1,
        "search": {arm: asdict(each) for arm, each in findings.efforts.items()},
        "recommended": recommended(findings),
        "not_recommended_because": objection(findings),
        "search_pick": findings.search_pick,
        "overlap": {name: asdict(each) for name, each in findings.overlaps.items()},
        "in_domain_pick": findings.in_domain_pick,
        "collapse": record.spec.data.collapse,
        "chance": view.chance,
        "missing": findings.missing,
        "configs": view.configs(),
        "contributions": [asdict(each) for each in contributions(findings)],
        "by_resemblance": by_resemblance(findings),
        "transfer": asdict(carried) if (carried := transfer(findings)) else None,
        "other_sets": {other.y: other.configs() for other in findings.views[1:]},
    }


def write_report(findings: Findings) -> list[Path]:
    paths = findings.record.paths
    tables.write_trials(findings.record)
    write_json(paths.summary, summary(findings))
    write_atomically(paths.page, _page(findings))
    written = [paths.page, paths.summary, paths.trials]
    if findings.main.points:
        table = tables.main_table(findings, findings.main)
        for path, form in zip(paths.tables, (tables.markdown, tables.latex), strict=True):
            write_atomically(path, form(table))
        figures.print_frontier(findings, paths.figures[0])
        written += [*paths.tables, *paths.figures]
    if carried := transfer(findings):
        print_transfer(findings, carried, paths.transfer[0])
        written += paths.transfer
    return written


def _page(findings: Findings) -> str:
    record = findings.record
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    views = [view for view in findings.views if view.points]
    (evidence, ablations), carried = charts.ablations(findings), transfer(findings)
    return environment.get_template("report.html").render(
        spec=record.spec,
        objectives=record.spec.data.objectives,
        confirmed=findings.confirmed,
        answer=answer(findings),
        origin=tables.data_label(record),
        picks=picks(findings),
        cautions=cautions(findings),
        views=[(view.y, charts.frontier(findings, view), tables.main_table(findings, view)) for view in views],
        reasons=findings.reasons if findings.confirmed else {},
        transfer=carried and (chart(findings, carried), caption(findings, carried)),
        every_set=details.every_set(findings),
        effort=details.effort(findings),
        expected_best=charts.expected_best(findings),
        published=details.published(findings),
        causes=details.causes(findings),
        resemblance=details.resemblance(findings),
        reliance=details.reliance(findings),
        evidence=evidence,
        ablations=ablations,
        breakdowns=details.breakdowns(findings),
        examples=details.examples(findings),
        failures=details.failures(record),
        sources=details.sources(record),
        provenance=details.provenance(record),
        plotly=(resources.files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    )
