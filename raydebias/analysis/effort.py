"""How much tuning each method had, and what more of it would be likely to buy (Dodge et al. 2019)."""

from dataclasses import dataclass

import numpy as np

from raydebias.record.folder import Record
from raydebias.record.values import Status
from raydebias.train.setting import BASELINE


@dataclass(frozen=True)
class Effort:
    trials: int  # its share of the search, with those that failed
    failed: int
    stopped: int  # early, in a race
    grid: int  # runs that the user listed, which no share counts
    expected_best: dict[str, list[float]]  # for each objective: after 1, 2, ... of its complete trials


def expected_best(scores: list[float]) -> list[float]:
    """The mean of the best of n draws, with replacement, from these scores, for n from 1 to their number."""
    at_most = np.linspace(0, 1, len(scores) + 1)
    return [float(np.sort(scores) @ np.diff(at_most**n)) for n in range(1, len(scores) + 1)]


def efforts(record: Record) -> dict[str, Effort]:
    runs = [run for run in record.searched() if run.finished]
    methods = [method for method in record.spec.search.methods if method != "none"]
    found = {}
    for arm in dict.fromkeys([BASELINE, *(run.arm for run in runs), *methods]):
        own = [run for run in runs if run.arm == arm]
        trials = [run for run in own if run.is_trial]
        scored = [run for run in trials if run.status == Status.COMPLETE]
        curves = {axis.name: expected_best([run.score(axis) for run in scored]) for axis in record.spec.data.objectives}
        failed, stopped = (sum(run.status == status for run in trials) for status in (Status.FAILED, Status.STOPPED))
        found[arm] = Effort(len(trials), failed, stopped, len(own) - len(trials), curves)
    return found
