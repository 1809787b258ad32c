"""optuna.db and Optuna's importances. The database is rebuilt from the record at every start, so the two agree."""

import functools
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from raydebias.files import sqlite_uri, write_json
from raydebias.plan.search import OBJECTIVES, Search
from raydebias.record.values import Run, Stage

_RUNS_FOR_IMPORTANCE = 10


class SearchDatabase:
    def __init__(self, search: Search) -> None:
        self.search, self.record = search, search.record
        path = self.record.paths.optuna
        for suffix in ("", "-journal", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        name = self.record.spec.name
        self.study = optuna.create_study(storage=sqlite_uri(path), study_name=name, directions=OBJECTIVES)
        self._added: set[tuple[str, str]] = set()
        for run in self.record.where():
            self.add(run)

    def add(self, run: Run) -> None:
        if run.stage == Stage.SEARCH and run.finished and (run.run_id, run.status) not in self._added:
            self._added.add((run.run_id, run.status))
            if told := self.search.as_trial(run):
                about: dict[str, Any] = {
                    "params": told.params,
                    "distributions": told.distributions,
                    "user_attrs": told.user_attrs,
                }
                state = {"failed": TrialState.FAIL, "stopped": TrialState.PRUNED}.get(run.status)
                self.study.add_trial(told if state is None else optuna.create_trial(state=state, **about))

    def save_importances(self) -> None:
        """As a table, since the report imports no Optuna."""
        if len(self.study.get_trials(states=[TrialState.COMPLETE], deepcopy=False)) < _RUNS_FOR_IMPORTANCE:
            return
        found = {}
        for axis, name in enumerate(each.name for each in self.record.spec.data.objectives):
            # With a target of its own, Optuna asks what makes it low, hence the minus.
            target = functools.partial(lambda trial, axis: -trial.values[axis], axis=axis)
            with warnings.catch_warnings(action="ignore"):
                found[name] = optuna.importance.get_param_importances(self.study, target=target)
            if "bias_capacity" in found[name]:  # one dial, drawn in two steps
                found[name]["bias_capacity"] += found[name].pop("linear", 0)
        write_json(self.record.paths.importances, found)
