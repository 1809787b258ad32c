"""The grid of each configuration's gain on each set, which shows whether a gain carries over."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raydebias.analysis.findings import Findings
from raydebias.analysis.transfer import Gains, Transfer
from raydebias.analysis.verdict import BETTER, WORSE, Difference
from raydebias.report.charts.description import Axis, Chart, Grid
from raydebias.report.formatting import NOTHING, percent, points, sentences
from raydebias.report.prose.origins import origin_notes
from raydebias.report.row_choice import MOST_SIDE_BY_SIDE, pick_first

_GAIN_AT_FULL_COLOUR = 10  # in points. A targeted set's gain would otherwise wash out the rest
_KEY = (
    "Points gained over the reference, whose own score is under each set's name. * is clear of the noise of seeds and "
    "test rows, with Holm's correction down that column. Only the untouched sets, which the study neither used nor "
    "imitated, are evidence that a gain carries over. The mean and the worst are of those."
)


class _GainColumn(NamedTuple):
    group: str
    heading: str
    gains: Sequence[Difference | None]


def _columns(findings: Findings, transfer: Transfer, rows: Sequence[Gains]) -> list[_GainColumn]:
    columns = []
    for group, set_names in (("Targeted", transfer.targeted), ("Untouched", transfer.untouched)):
        for name in set_names:
            heading = f"{findings.results.names.other(name)}\n{percent(transfer.baseline[name])}"
            columns.append(_GainColumn(group, heading, [row.sets[name] for row in rows]))
    columns += [
        _GainColumn("Together", "mean", [row.mean for row in rows]),
        _GainColumn("Together", "mean, from\nits control", [row.mean_from_control for row in rows]),
        _GainColumn("Together", "worst", [row.sets[row.worst] for row in rows]),
    ]
    return [column for column in columns if any(column.gains)]


def _cell_text(gain: Difference | None) -> str:
    if gain is None:
        return NOTHING
    return points(gain.difference) + ("*" if gain.verdict in (BETTER, WORSE) else "")


def _other_metrics(transfer: Transfer) -> list[str]:
    sets_by_metric = defaultdict(list)
    for set_name, metric in transfer.metrics.items():
        if metric != "accuracy":
            sets_by_metric[metric].append(set_name)
    return [f"By {metric}: {', '.join(set_names)}." for metric, set_names in sets_by_metric.items()]


def transfer_chart(findings: Findings, transfer: Transfer) -> Chart:
    results = findings.results
    configs = pick_first(results, transfer.configs)[:MOST_SIDE_BY_SIDE]
    columns = _columns(findings, transfer, [transfer.configs[config] for config in configs])
    rows = list(zip(*(column.gains for column in columns), strict=True))
    grid = Grid(
        Axis(categories=[column.heading for column in columns]),
        Axis(categories=[textwrap.fill(results.marked(config), 30) for config in configs]),
        np.array([[100 * gain.difference if gain else 0 for gain in row] for row in rows]),
        [[_cell_text(gain) for gain in row] for row in rows],
        column_groups=[column.group for column in columns],
        gain_at_full_colour=_GAIN_AT_FULL_COLOUR,
    )
    return Chart(
        [grid],
        sentences(_KEY, *_other_metrics(transfer)),
        origin_notes(results, transfer.metrics),
        page_height=240 + 48 * len(rows),
        print_height=1.9 + 0.32 * len(rows),
        print_width=2.2 + 0.62 * len(columns),
    )
