"""Writes a report's files into the folder whose results they show."""

import urllib.parse
from pathlib import Path

from raydebias.analysis.findings import Findings
from raydebias.io.files import to_json
from raydebias.io.ownership import Content
from raydebias.record.paths import Paths
from raydebias.record.report_files import replace_report
from raydebias.record.trials_table import trials_csv
from raydebias.report import print_charts, tables
from raydebias.report.build import headline_table, summary
from raydebias.report.chart import plot_of
from raydebias.report.checklist import checklist
from raydebias.report.latex import latex
from raydebias.report.page import page
from raydebias.report.transfer import transfer_files


def _links_to_models(findings: Findings) -> dict[str, str]:
    """In a study over several models, the relative address of each model's own page."""
    pages = {model: Paths(results.folder).page for model, results in (findings.members or {}).items() if results}
    folder = findings.results.folder
    return {model: urllib.parse.quote(path.relative_to(folder).as_posix()) for model, path in pages.items()}


def write_report(findings: Findings) -> list[Path]:
    """Replaces the folder's report, and returns the paths of the new files."""
    results = findings.results
    paths = Paths(results.folder)
    files: dict[Path, Content] = {paths.summary: to_json(summary(findings))}
    if results.study:
        files[paths.trials] = trials_csv(results.study.runs)
        files[paths.checklist] = checklist(findings) + "\n"
    if findings.transfer:
        files |= transfer_files(findings, findings.transfer, paths.transfer[0])
    table = headline_table(findings)
    if table.rows:
        files |= dict(zip(paths.tables, (tables.markdown(table), latex(table)), strict=True))
    plots = [plot_of(findings, view) for view in findings.views if view.points]
    figures = print_charts.frontier_files(plots[0], paths.figures[0]) if plots else {}
    figures_by_name = {path.name: content for path, content in figures.items()}
    files = {paths.page: page(findings, plots, figures_by_name, _links_to_models(findings)), **files, **figures}
    replace_report(results.folder, files)
    return list(files)
