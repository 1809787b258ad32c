"""The report's tables of groups, and what it says of them."""

from dataclasses import asdict
from typing import Any

from raydebias.analysis.groups import GroupScore, group_scores, grouped_sets
from raydebias.analysis.results import Results
from raydebias.data.groups import FEW_ROWS
from raydebias.report.breakdowns import shown_configs
from raydebias.report.tables import Table, percent

_KEY = (
    "Mean accuracy in per cent, with its 95% interval from seeds and rows together. Bold is a configuration's worst "
    "group. A worst-group score takes each run's own worst, so it can be lower than any here."
)


def _scores(results: Results, name: str, configs: list[str]) -> dict[str, list[GroupScore]]:
    return {config: group_scores(results, config, name) for config in configs if name in results.configs[config]}


def _cell(score: GroupScore) -> str:
    return f"{percent(score.accuracy)} ({percent(score.low)} to {percent(score.high)})"


def group_tables(results: Results) -> list[tuple[str, Table]]:
    found = []
    for name in grouped_sets(results):
        if not (scores := _scores(results, name, shown_configs(results))):
            continue
        by_group = list(zip(*scores.values(), strict=True))
        rows = [
            [
                own[0].group + " (too small to judge)" * (own[0].rows < FEW_ROWS),
                f"{own[0].rows:,}",
                percent(own[0].training_share),
                *map(_cell, own),
            ]
            for own in by_group
        ]
        worst = frozenset((i, j + 3) for i, own in enumerate(by_group) for j, each in enumerate(own) if each.is_worst)
        header = ["group", "rows", "% of training rows", *map(results.label, scores)]
        found.append((results.shown(name), Table(header, rows, _KEY, bold=worst)))
    return found


def as_json(results: Results) -> dict[str, Any]:
    """By set, and then by configuration."""
    return {
        name: {config: list(map(asdict, own)) for config, own in _scores(results, name, [*results.configs]).items()}
        for name in grouped_sets(results)
    }
