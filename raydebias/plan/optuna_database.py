"""optuna.db and Optuna's importances. The database is rebuilt from the record wherever the two disagree."""

import functools
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from raydebias.io.files import sqlite_uri, write_json
from raydebias.plan.search import OBJECTIVES, SearchPlanner
from raydebias.record.values import Run, Stage, Status

_LEAST_RUNS_FOR_IMPORTANCES = 10
_STATES_WITHOUT_SCORES = {Status.FAILED: TrialState.FAIL, Status.STOPPED: TrialState.PRUNED}


def _compared_fields(trial: FrozenTrial) -> tuple[Any, ...]:
    return trial.state, trial.values, trial.params, trial.distributions


def _negated_score(trial: FrozenTrial, axis: int) -> float:
    """Given a target, Optuna asks what makes it low."""
    return -trial.values[axis]


class SearchDatabase:
    """A copy of the search's finished runs, for Optuna's own tools."""

    def __init__(self, search: SearchPlanner) -> None:
        self.search = search
        self.record = search.record
        self._has_new_trials = False
        self._added: set[tuple[str, str]] = set()  # the id and status of each run in the database
        runs = self.record.where()
        if not self._open_if_it_agrees(runs):
            self._start_afresh()
        for run in runs:
            self.add(run)

    def add(self, run: Run) -> None:
        trial = None if (run.run_id, run.status) in self._added else self._trial_of(run)
        if trial:
            self._added.add((run.run_id, run.status))
            self._has_new_trials = True
            self.study.add_trial(trial)

    def save_importances(self) -> None:
        """Writes each parameter's importance for each axis as JSON, since the report imports no Optuna."""
        path = self.record.paths.importances
        if path.exists() and not self._has_new_trials:
            return
        if len(self.study.get_trials(states=[TrialState.COMPLETE], deepcopy=False)) < _LEAST_RUNS_FOR_IMPORTANCES:
            return
        objectives = self.record.spec.data.objectives
        write_json(path, {objective.name: self._importances(axis) for axis, objective in enumerate(objectives)})

    def _importances(self, axis: int) -> dict[str, float]:
        target = functools.partial(_negated_score, axis=axis)
        with warnings.catch_warnings(action="ignore"):
            importances = optuna.importance.get_param_importances(self.study, target=target)
        if "bias_capacity" in importances:  # the search draws it in two steps, of which `linear` is the first
            importances["bias_capacity"] += importances.pop("linear", 0)
        return importances

    def _start_afresh(self) -> None:
        path = self.record.paths.optuna
        for suffix in ("", "-journal", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        name = self.record.spec.name
        self.study = optuna.create_study(storage=sqlite_uri(path), study_name=name, directions=OBJECTIVES)

    def _open_if_it_agrees(self, runs: list[Run]) -> bool:
        """Opens the folder's database, and returns whether it holds nothing but what the record does."""
        path = self.record.paths.optuna
        expected = {run.run_id: self._trial_of(run) for run in runs}
        if not path.exists():
            return False
        try:
            self.study = optuna.load_study(study_name=self.record.spec.name, storage=sqlite_uri(path))
            trials = self.study.get_trials(deepcopy=False)
            stored = {trial.user_attrs["run_id"]: trial for trial in trials}
        except Exception:  # a damaged file raises the errors of three libraries
            return False
        if len(stored) < len(trials):  # a run is there twice
            return False
        for run_id, trial in stored.items():
            expected_trial = expected.get(run_id)
            if not expected_trial or _compared_fields(trial) != _compared_fields(expected_trial):
                return False
        self._added = {(run.run_id, run.status) for run in runs if run.run_id in stored}
        return True

    def _trial_of(self, run: Run) -> FrozenTrial | None:
        trial = self.search.as_trial(run) if run.stage == Stage.SEARCH and run.finished else None
        if trial is None or run.status not in _STATES_WITHOUT_SCORES:
            return trial
        return optuna.create_trial(
            state=_STATES_WITHOUT_SCORES[run.status],
            params=trial.params,
            distributions=trial.distributions,
            user_attrs=trial.user_attrs,
        )
