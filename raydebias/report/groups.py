"""The report's tables of groups, and what it says of them."""

from raydebias.analysis.findings import Findings
from raydebias.analysis.groups import GroupScore
from raydebias.data.groups import FEW_ROWS, WORST_GROUP
from raydebias.report.breakdowns import shown_configs
from raydebias.report.tables import NOTHING, Table, percent

_KEY = (
    "Mean accuracy in per cent, with its 95% interval from seeds and rows together. Bold is a group that is the worst "
    "in some run. The worst-group score is the mean of each run's own worst, so it can be lower than any group's mean."
)
_MOST_NAMED = 3


def _cell(score: GroupScore) -> str:
    return f"{percent(score.accuracy)} ({percent(score.low)} to {percent(score.high)})"


def _worst_score(findings: Findings, config: str, name: str) -> str:
    return percent(findings.results.configs[config].mean(f"{name}/{WORST_GROUP}"))


def group_tables(findings: Findings) -> list[tuple[str, Table]]:
    results, found = findings.results, []
    for name, scores in findings.groups.items():
        if not (configs := shown_configs(findings, name)):
            continue
        by_group = list(zip(*(scores[config] for config in configs), strict=True))
        rows = [
            [
                f"{own[0].group} (too small to judge)" if own[0].rows < FEW_ROWS else own[0].group,
                f"{own[0].rows:,}",
                percent(own[0].training_share),
                *map(_cell, own),
            ]
            for own in by_group
        ]
        rows.append(["worst-group score", NOTHING, NOTHING, *(_worst_score(findings, one, name) for one in configs)])
        worst = frozenset((i, j + 3) for i, own in enumerate(by_group) for j, score in enumerate(own) if score.is_worst)
        header = ["group", "rows", "% of training rows", *map(results.marked, configs)]
        found.append((results.names.other(name), Table(header, rows, _KEY, bold=worst)))
    return found


def worst_groups(findings: Findings) -> list[str]:
    """The reference's and the pick's, on the out-of-domain set."""
    name, found = str(findings.main.up.only_set), []
    for config, scores in findings.groups.get(name, {}).items():
        if config in (findings.results.reference, findings.results.pick):
            worst = sorted((score for score in scores if score.is_worst), key=lambda score: score.accuracy)
            listed = [
                f"{score.group} ({score.rows:,} rows{', too few to judge' if score.rows < FEW_ROWS else ''})"
                for score in worst[:_MOST_NAMED]
            ]
            which = " or ".join(listed if len(worst) <= _MOST_NAMED else [*listed, "another"])
            found.append(
                f"The worst group of “{findings.results.label(config)}” is {which}"
                f"{', depending on the run' if worst[1:] else ''}, and scores {_worst_score(findings, config, name)}%."
            )
    return found
