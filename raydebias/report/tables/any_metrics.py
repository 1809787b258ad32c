"""A table of any of the runs' metrics, with a column for each configuration."""

from collections.abc import Iterable, Sequence

from raydebias.analysis.findings import Findings
from raydebias.analysis.results import Configuration, Results
from raydebias.report.row_choice import side_by_side
from raydebias.report.tables.cells import Cell, ReportTable, amount, score


def recorded_metrics(results: Results) -> list[str]:
    return list(dict.fromkeys(metric for config in results.configs.values() for metric in config.rows[0].metrics))


def _cell(config: Configuration, metric: str) -> Cell:
    mean = config.mean(metric)
    is_count = metric.endswith("/n")
    return amount(mean) if is_count and mean is not None else score(mean)


def metrics_table(
    findings: Findings, metrics: Iterable[str], key: str, notes: Sequence[str] = (), hidden_prefix: str = ""
) -> ReportTable:
    results = findings.results
    configs = side_by_side(findings)
    rows: list[list[Cell]] = [
        [metric.removeprefix(hidden_prefix), *(_cell(results.configs[config], metric) for config in configs)]
        for metric in metrics
    ]
    return ReportTable(["", *map(results.marked, configs)], rows, key, notes)
