"""Each group's accuracy, with the uncertainty from seeds and from its own few rows."""

import math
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
    is_worst: bool  # in some run: the worst-group score is the mean over runs of each run's own lowest


def _wilson_reaches(hits: int, rows: int) -> tuple[float, float]:
    """How far Wilson's 95% interval reaches below the accuracy, and above it."""
    z = special.ndtri(1 - statistics.ALPHA / 2)  # scipy.stats has this interval, but takes a second to import
    centre = (hits + z**2 / 2) / (rows + z**2)
    half_width = z * math.sqrt(hits * (rows - hits) / rows + z**2 / 4) / (rows + z**2)
    return hits / rows - (centre - half_width), centre + half_width - hits / rows


def interval(right: np.ndarray) -> tuple[float, float]:
    """The 95% interval of the accuracy of [runs, rows]: Wilson's for the rows, widened by Student's for the seeds."""
    accuracy = float(right.mean())
    rows = right.shape[1]
    over_seeds = statistics.interval(right.mean(axis=1))
    seeds_reach = over_seeds[1] - accuracy if over_seeds else 0.0
    below, above = np.hypot(seeds_reach, _wilson_reaches(round(accuracy * rows), rows)).tolist()
    return max(0.0, accuracy - below), min(1.0, accuracy + above)


def grouped_sets(results: Results) -> list[str]:
    return [set_name for set_name, scorer in results.scorers.items() if GROUP in scorer.by]


def _training_counts(results: Results) -> dict[str, int] | None:
    """The number of training rows in each group, where the training rows have the test sets' groups."""
    study = results.study
    if not study or study.spec.data.shortcut:
        return None
    return study.manifest.splits[study.spec.data.train].groups


def group_scores(results: Results, config: str, set_name: str) -> list[GroupScore]:
    """A configuration's score on each group of a set."""
    training_counts = _training_counts(results)
    groups, codes = results.scorers[set_name].by[GROUP]
    all_right = results.right(config, set_name)
    right_by_group = {str(group): all_right[:, codes == code] for code, group in enumerate(groups)}
    lowest_by_run = np.min([right.mean(axis=1) for right in right_by_group.values()], axis=0)
    scores = []
    for group, right in right_by_group.items():
        share = training_counts.get(group, 0) / sum(training_counts.values()) if training_counts else None
        low, high = interval(right)
        is_worst = bool((right.mean(axis=1) == lowest_by_run).any())
        scores.append(GroupScore(group, right.shape[1], share, float(right.mean()), low, high, is_worst))
    return scores
