"""optuna.db and Optuna's importances. The database is rebuilt from the record wherever the two disagree."""

import functools
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from raydebias.io.files import sqlite_uri, write_json
from raydebias.plan.search import OBJECTIVES, SearchPlanner
from raydebias.record.values import Run, Stage

_RUNS_FOR_IMPORTANCE = 10


def _facts(trial: FrozenTrial) -> tuple[Any, ...]:
    return trial.state, trial.values, trial.params, trial.distributions


class SearchDatabase:
    def __init__(self, search: SearchPlanner) -> None:
        self.search, self.record = search, search.record
        runs, path = self.record.where(), self.record.paths.optuna
        self._is_as_found, self._added = True, set[tuple[str, str]]()
        if not self._open_if_true(runs):
            for suffix in ("", "-journal", "-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            name = self.record.spec.name
            self.study = optuna.create_study(storage=sqlite_uri(path), study_name=name, directions=OBJECTIVES)
        for run in runs:
            self.add(run)

    def _open_if_true(self, runs: list[Run]) -> bool:
        """Whether the folder has a database that says nothing but what the record does."""
        told = {run.run_id: (run, trial) for run in runs if (trial := self._trial_of(run))}
        if not self.record.paths.optuna.exists():
            return False
        try:
            self.study = optuna.load_study(
                study_name=self.record.spec.name, storage=sqlite_uri(self.record.paths.optuna)
            )
            held = {trial.user_attrs["run_id"]: trial for trial in self.study.get_trials(deepcopy=False)}
        except Exception:  # a damaged file raises the errors of three libraries
            return False
        if len(held) < len(self.study.get_trials(deepcopy=False)) or not held.keys() <= told.keys():
            return False
        if any(_facts(trial) != _facts(told[run_id][1]) for run_id, trial in held.items()):
            return False
        self._added = {(run_id, told[run_id][0].status) for run_id in held}
        return True

    def _trial_of(self, run: Run) -> FrozenTrial | None:
        told = self.search.as_trial(run) if run.stage == Stage.SEARCH and run.finished else None
        if told and (state := {"failed": TrialState.FAIL, "stopped": TrialState.PRUNED}.get(run.status)):
            about: dict[str, Any] = {name: getattr(told, name) for name in ("params", "distributions", "user_attrs")}
            return optuna.create_trial(state=state, **about)
        return told

    def add(self, run: Run) -> None:
        if (run.run_id, run.status) not in self._added and (trial := self._trial_of(run)):
            self._added.add((run.run_id, run.status))
            self._is_as_found = False
            self.study.add_trial(trial)

    def save_importances(self) -> None:
        """As a table, since the report imports no Optuna."""
        if self._is_as_found and self.record.paths.importances.exists():
            return
        if len(self.study.get_trials(states=[TrialState.COMPLETE], deepcopy=False)) < _RUNS_FOR_IMPORTANCE:
            return
        found = {}
        for axis, name in enumerate(objective.name for objective in self.record.spec.data.objectives):
            # With a target of its own, Optuna asks what makes it low, hence the minus.
            target = functools.partial(lambda trial, axis: -trial.values[axis], axis=axis)
            with warnings.catch_warnings(action="ignore"):
                found[name] = optuna.importance.get_param_importances(self.study, target=target)
            if "bias_capacity" in found[name]:  # one dial, drawn in two steps
                found[name]["bias_capacity"] += found[name].pop("linear", 0)
        write_json(self.record.paths.importances, found)
