"""How much tuning each method had, and what more of it would be likely to buy (Dodge et al. 2019)."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.analysis.selection import SearchOutcome
from raydebias.record.folder import Record
from raydebias.record.values import Run, Stage, Status
from raydebias.train.setting import BASELINE


@dataclass(frozen=True)
class Effort:
    """How many runs of the search one method had, and how its best score grows with their number."""

    trials: int  # its share of the search, with those that failed
    failed: int
    stopped: int  # early, in a race
    grid: int  # runs that the user listed, which no share counts
    expected_best: dict[str, list[float]]  # for each objective: after 1, 2, ... of its complete trials


@dataclass(frozen=True)
class Tuning:
    """What the search tried for one method, and what it chose."""

    tried: dict[str, set[Any]]  # the values of each setting that varied
    chosen: dict[str, Any]  # the values of the method's best configuration
    has_trials: bool  # otherwise the grid listed all of its runs
    minutes: float  # of one worker, with confirmation and ablations


def expected_best(scores: list[float]) -> list[float]:
    """The mean of the best of n draws, with replacement, from these scores, for n from 1 to their number."""
    share_at_most = np.linspace(0, 1, len(scores) + 1)
    return [float(np.sort(scores) @ np.diff(share_at_most**n)) for n in range(1, len(scores) + 1)]


def efforts(record: Record) -> dict[str, Effort]:
    """The effort of plain training, and of each method that the search has run or is to run."""
    finished = [run for run in record.searched() if run.finished]
    planned = [method for method in record.spec.search.methods if method != "none"]
    by_arm = {}
    for arm in dict.fromkeys([BASELINE, *(run.arm for run in finished), *planned]):
        runs = [run for run in finished if run.arm == arm]
        trials = [run for run in runs if run.is_trial]
        complete = [run for run in trials if run.status == Status.COMPLETE]
        by_arm[arm] = Effort(
            trials=len(trials),
            failed=sum(run.status == Status.FAILED for run in trials),
            stopped=sum(run.status == Status.STOPPED for run in trials),
            grid=len(runs) - len(trials),
            expected_best={
                axis.name: expected_best([run.score(axis) for run in complete]) for axis in record.spec.data.objectives
            },
        )
    return by_arm


def _values(run: Run) -> dict[str, Any]:
    return {key: value for key, value in (run.recipe | run.setting.values()).items() if key != "method"}


def _varied_values(runs: list[Run]) -> dict[str, set[Any]]:
    tried: dict[str, set[Any]] = defaultdict(set)
    for run in runs:
        for key, value in _values(run).items():
            tried[key].add(value)
    return {key: values for key, values in tried.items() if len(values) > 1}


def tunings(record: Record, search: SearchOutcome) -> dict[str, Tuning]:
    """The tuning of each method that has a finished run in the search."""
    finished = {run.config: run for run in record.searched() if run.finished}
    confirmed = record.by_config(Stage.CONFIRM)
    by_arm = {}
    for arm in dict.fromkeys(run.arm for run in finished.values()):
        runs = {config: run for config, run in finished.items() if run.arm == arm}
        tried = _varied_values(list(runs.values()))
        # The values must be those behind the scores, so a best that is yet to be confirmed gives way to one that is.
        best = runs.get(str(search.best_of(arm, confirmed) or search.best_of(arm)))
        chosen = {}
        if best:
            chosen = {
                key: value for key, value in _values(best).items() if key in tried or key in best.setting.values()
            }
        minutes = sum(run.seconds * run.workers for run in record.where(arm=arm)) / 60
        by_arm[arm] = Tuning(tried, chosen, any(run.is_trial for run in runs.values()), minutes)
    return by_arm
