"""Each group's accuracy, with the uncertainty from seeds and from its own few rows."""

import functools
from dataclasses import dataclass

import numpy as np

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
    is_worst: bool  # in some run: the worst-group score is the mean over runs of each run's own lowest


@functools.cache
def _wilson(hits: int, rows: int) -> tuple[float, float]:
    """How far its 95% interval reaches below and above."""
    from scipy.stats import binomtest  # takes a second to import

    low, high = binomtest(hits, rows).proportion_ci(1 - statistics.ALPHA, method="wilson")
    return hits / rows - low, high - hits / rows


def interval(right: np.ndarray) -> tuple[float, float]:
    """For [runs, rows]: Wilson's 95% interval for the rows, each side widened by Student's for the seeds."""
    mean, rows = float(right.mean()), right.shape[1]
    seeds = (statistics.interval(right.mean(axis=1)) or (mean, mean))[1] - mean
    below, above = np.hypot(seeds, _wilson(round(mean * rows), rows)).tolist()
    return max(0.0, mean - below), min(1.0, mean + above)


def grouped_sets(results: Results) -> list[str]:
    return [name for name, scorer in results.scorers.items() if GROUP in scorer.by]


def group_scores(results: Results, config: str, name: str) -> list[GroupScore]:
    study = results.study
    trained = study.manifest.splits[study.spec.data.train].groups if study and not study.spec.data.shortcut else None
    (groups, codes), right = results.scorers[name].by[GROUP], results.right(config, name)
    by_group = {str(group): right[:, codes == code] for code, group in enumerate(groups)}
    lowest = np.min([own.mean(axis=1) for own in by_group.values()], axis=0)
    return [
        GroupScore(
            group,
            own.shape[1],
            trained.get(group, 0) / sum(trained.values()) if trained else None,
            float(own.mean()),
            *interval(own),
            bool((own.mean(axis=1) == lowest).any()),
        )
        for group, own in by_group.items()
    ]
