"""The number of rows behind each of one model's scores, and each score's interval."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from raydebias.analysis import groups
from raydebias.analysis.scores import CALIBRATION_ERROR, Scorer
from raydebias.analysis.verdict import Score, estimate
from raydebias.data.groups import GROUP, WORST_GROUP

NOT_SCORES = ("degenerate", CALIBRATION_ERROR)  # these metrics have no interval, and can have no floor


@dataclass(frozen=True)
class ScoreInterval:
    """The 95% interval that comes from the choice of rows."""

    n: int
    low: float
    high: float


def score_intervals(scorer: Scorer, logits: np.ndarray, scores: Mapping[str, float]) -> dict[str, ScoreInterval]:
    predicted = scorer.predictions(logits)
    right = scorer.is_right(predicted)
    intervals = {"accuracy": _of_accuracy(right)}
    for metric, rows in (*scorer.subsets(), *scorer.precision_rows(predicted)):
        intervals[metric] = _of_accuracy(right[rows])
    for metric, value in scores.items():
        if metric not in intervals and metric not in NOT_SCORES:
            score = Score(np.array([value]), noise=scorer.noise([logits], metric), fixed=True)
            above_zero = estimate(Score(np.zeros(1), fixed=True), score).uncorrected
            low, high = np.clip(np.array([above_zero.low, above_zero.high]), 0, 1).tolist()
            intervals[metric] = ScoreInterval(len(right), low, high)
    if WORST_GROUP in intervals:
        intervals[WORST_GROUP] = _widened_to_groups(intervals[WORST_GROUP], scorer, right)
    return intervals


def _of_accuracy(right: np.ndarray) -> ScoreInterval:
    return ScoreInterval(len(right), *groups.interval(right[None])) if len(right) else ScoreInterval(0, 0.0, 1.0)


def _widened_to_groups(interval: ScoreInterval, scorer: Scorer, right: np.ndarray) -> ScoreInterval:
    """The true accuracy of the worst group can be as low as that of any group can."""
    group_names, group_of_row = scorer.by[GROUP]
    right_by_group = [right[group_of_row == group] for group in range(len(group_names))]
    low = min(interval.low, *(_of_accuracy(in_group).low for in_group in right_by_group))
    worst = _of_accuracy(min(right_by_group, key=np.mean))
    return ScoreInterval(worst.n, low, max(interval.high, worst.high))
