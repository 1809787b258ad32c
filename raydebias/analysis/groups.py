"""Each group's accuracy, with the uncertainty from seeds and from its own few rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from raydebias.analysis import statistics
from raydebias.analysis.results import Results
from raydebias.data.groups import GROUP


@dataclass(frozen=True)
class GroupScore:
    group: str
    rows: int
    training_share: float | None  # unknown where the training rows have no groups
    accuracy: float
    low: float
    high: float
    is_worst: bool


def interval(right: np.ndarray) -> tuple[float, float]:
    """For [runs, rows]: Wilson's 95% interval for the rows, each side widened by Student's for the seeds."""
    mean, weight = right.mean(), special.ndtri(1 - statistics.ALPHA / 2) ** 2 / right.shape[1]
    centre, half = (
        (mean + weight / 2) / (1 + weight),
        np.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight),
    )
    seeds = (statistics.interval(right.mean(axis=1)) or (mean, mean))[1] - mean
    below, above = np.hypot(seeds, [mean - centre + half, centre + half - mean])
    return max(0.0, float(mean - below)), min(1.0, float(mean + above))


def grouped_sets(results: Results) -> list[str]:
    return [name for name, scored in results.sets.items() if GROUP in scored.by]


def group_scores(results: Results, config: str, name: str) -> list[GroupScore]:
    record = results.findings and results.findings.record
    trained = record.manifest.splits[record.spec.data.train].groups if record else None
    groups, right = np.array(results.sets[name].pairs.extra[GROUP]), results.right(config, name)
    each = {str(group): right[:, groups == group] for group in np.unique(groups)}
    lowest = min(own.mean() for own in each.values())
    return [
        GroupScore(
            group,
            own.shape[1],
            trained.get(group, 0) / sum(trained.values()) if trained else None,
            float(own.mean()),
            *interval(own),
            bool(own.mean() == lowest),
        )
        for group, own in each.items()
    ]
