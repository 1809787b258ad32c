"""Writes a report's files into the folder whose results they show."""

import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from raydebias.analysis.findings import Findings
from raydebias.io.files import to_json
from raydebias.io.ownership import Content
from raydebias.record.paths import Paths
from raydebias.record.report_files import replace_report
from raydebias.record.trials_table import trials_csv
from raydebias.report.charts.description import Chart
from raydebias.report.charts.draw_for_print import chart_files
from raydebias.report.charts.gain_grid import transfer_chart
from raydebias.report.charts.trade_off import paper_chart
from raydebias.report.page import page
from raydebias.report.prose.checklist import checklist
from raydebias.report.row_choice import drawn_views
from raydebias.report.summary import summary
from raydebias.report.tables.formats import markdown
from raydebias.report.tables.latex import latex
from raydebias.report.tables.standings import headline_table


def _links_to_models(findings: Findings) -> dict[str, str]:
    """In a study over several models, the relative address of each model's own page."""
    pages = {model: Paths(results.folder).page for model, results in (findings.members or {}).items() if results}
    folder = findings.results.folder
    return {model: urllib.parse.quote(path.relative_to(folder).as_posix()) for model, path in pages.items()}


def _files_of_chart(chart: Chart, paths: Sequence[Path]) -> dict[Path, bytes]:
    files_by_extension = chart_files(chart)
    return {path: files_by_extension[path.suffix.removeprefix(".")] for path in paths}


def frontier_files(findings: Findings, paths: Sequence[Path]) -> dict[Path, bytes]:
    views = drawn_views(findings)
    return _files_of_chart(paper_chart(findings, views[0]), paths) if views else {}


def write_report(findings: Findings) -> list[Path]:
    """Replaces the folder's report, and returns the paths of the new files."""
    results = findings.results
    paths = Paths(results.folder)
    files: dict[Path, Content] = {paths.summary: to_json(summary(findings))}
    if results.study:
        files[paths.trials] = trials_csv(results.study.runs)
        files[paths.checklist] = checklist(findings) + "\n"
    if findings.transfer:
        files |= _files_of_chart(transfer_chart(findings, findings.transfer), paths.transfer)
    table = headline_table(findings)
    if table.rows:
        files |= dict(zip(paths.tables, (markdown(table), latex(table)), strict=True))
    figures = frontier_files(findings, paths.figures)
    figures_by_name = {path.name: content for path, content in figures.items()}
    files = {paths.page: page(findings, figures_by_name, _links_to_models(findings)), **files, **figures}
    replace_report(results.folder, files)
    return list(files)
