"""Successive halving: a run is scored part of the way through, and stops if it is in the worse half of its rivals."""

from collections.abc import Callable, Sequence

import numpy as np

from raydebias.analysis.frontier import undominated
from raydebias.record.values import Run
from raydebias.train.loop import History

RUNGS = (0.25, 0.5)  # of the steps
Scores = Sequence[float]  # in domain, and out of domain


class Outraced(Exception):
    def __init__(self, history: History) -> None:
        self.history = history


def in_worse_half(own: Scores, rivals: Sequence[Scores]) -> bool:
    """Peels off one frontier after another, until half of the runs have gone. A frontier is never split."""
    points = np.array([own, *rivals])
    left = np.ones(len(points), bool)
    while 2 * left.sum() > len(points):
        left[left] = ~undominated(points[left])
    return bool(left[0])


def judge(history: History, rivals: Sequence[Run], score: Callable[[], list[float]]) -> None:
    """A checkpoint holds the history, so a resumed run is not judged twice."""
    while (rung := len(history.rungs)) < len(RUNGS) and RUNGS[rung] * history.steps <= history.step < history.steps:
        history.rungs.append(score())
        if in_worse_half(history.rungs[-1], [run.rungs[rung] for run in rivals if len(run.rungs) > rung]):
            raise Outraced(history)
