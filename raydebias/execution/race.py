"""Successive halving: a run is scored part of the way through, and stops if it is in the worse half of its rivals."""

from collections.abc import Callable, Sequence

import numpy as np

from raydebias.analysis.frontier import undominated
from raydebias.record.values import Run
from raydebias.train.loop import History

RUNGS = (0.25, 0.5)  # the shares of its steps after which a run is judged
Scores = Sequence[float]  # in domain, and out of domain


class Outraced(Exception):
    def __init__(self, history: History) -> None:
        self.history = history


def in_worse_half(scores: Scores, rivals: Sequence[Scores]) -> bool:
    """Peels off one frontier after another, until half of the runs have gone. A frontier is never split."""
    points = np.array([scores, *rivals])
    remaining = np.ones(len(points), bool)
    while 2 * remaining.sum() > len(points):
        remaining[remaining] = ~undominated(points[remaining])
    return bool(remaining[0])


def judge(history: History, rivals: Sequence[Run], score: Callable[[], list[float]]) -> None:
    """Scores the run at each rung that it has newly reached, and raises `Outraced` if it loses there.

    A checkpoint holds the history, so a resumed run is not judged twice.
    """
    for rung in range(len(history.rungs), len(RUNGS)):
        if not RUNGS[rung] * history.steps <= history.step < history.steps:
            return
        history.rungs.append(score())
        rivals_scores = [run.rungs[rung] for run in rivals if len(run.rungs) > rung]
        if in_worse_half(history.rungs[-1], rivals_scores):
            raise Outraced(history)
