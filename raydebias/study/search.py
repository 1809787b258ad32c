"""Chooses the search's runs: the baseline, the grid and each method's default, then Optuna's draws."""

import contextlib
import functools
import logging
import warnings
from collections import deque
from typing import Any

import optuna
from optuna.trial import TrialState
from ray.tune.search.optuna import OptunaSearch

from raydebias.analysis.record import Run
from raydebias.data.augment import Augmentation
from raydebias.files import sqlite_uri, write_json
from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.spec.fields import SearchSpec, StudySpec
from raydebias.study.ledger import Ledger
from raydebias.train.config import Setting

_REPEATS_TO_GIVE_UP = 100
_RUNS_FOR_IMPORTANCE = 10


def draw(search: SearchSpec, trial: Any) -> dict[str, Any]:
    """A setting's values, with each parameter drawn only where the method uses it."""
    method = trial.suggest_categorical("method", search.searched)
    values = {"method": method}
    for name, span in search.ranges_of(method).items():
        drawn = trial.suggest_float(f"{method}.{name}", span.low, span.high, log=span.log)
        # Three figures keep a configuration's name short, and still exact.
        values[name] = min(max(float(f"{drawn:.3g}"), span.low), span.high)
    if find_method(method).uses_bias:
        bias = values["bias_model"] = trial.suggest_categorical("bias_model", search.bias_models)
        span = search.capacity_range(bias)
        can_be_linear = find_bias_model(bias.split("+")[0].strip()).reads != "pair"
        if can_be_linear and trial.suggest_float("linear", 0, 1, step=0.25) == 1:
            values["bias_capacity"] = 0
        else:
            values["bias_capacity"] = trial.suggest_int(
                "bias_capacity", round(span.low), round(span.high), log=span.log
            )
    if search.augment:
        values["augment"] = trial.suggest_categorical("augment", search.augment)
    if values.get("augment", "none") != "none":
        span = search.pairs_range
        values["augment_pairs"] = trial.suggest_int("augment_pairs", round(span.low), round(span.high), log=span.log)
    return {"values": values}


def _as_drawn(search: SearchSpec, setting: Setting) -> optuna.trial.FixedTrial | None:
    """The draws that give this setting, or None if it lies outside the search's space."""
    added = setting.augmentation
    spelt = {Augmentation.of(kinds, 0).kinds: kinds for kinds in search.augmenting}
    given = {
        "augment": spelt.get(added.kinds) if added else "none",
        "augment_pairs": added and added.pairs,
        "method": setting.method,
        "bias_model": setting.bias_model,
        "bias_capacity": setting.bias_capacity,
        "linear": float(setting.bias_capacity == 0),
        **{f"{setting.method}.{name}": value for name, value in setting.parameters.items()},
    }
    fixed = optuna.trial.FixedTrial(given)
    with warnings.catch_warnings(action="error"), contextlib.suppress(ValueError, UserWarning):
        return fixed if Setting.of(draw(search, fixed)["values"]) == setting else None
    return None


class Search:
    """Optuna's database is rebuilt from the record at every start, so the two cannot disagree."""

    def __init__(self, spec: StudySpec, ledger: Ledger) -> None:
        self.spec, self.ledger, self.record = spec, ledger, ledger.record
        optuna.logging.set_verbosity(logging.ERROR)
        path = self.record.folder / "optuna.db"
        for stale in path.parent.glob("optuna.db*"):
            stale.unlink()
        self.storage = optuna.storages.RDBStorage(sqlite_uri(path))
        earlier = self.record.where(stage="search")
        # A seed offset by the runs so far, or a resumed search would replay its first draws.
        sampler = optuna.samplers.TPESampler(seed=spec.search.seed + len(earlier))
        self.optuna = OptunaSearch(
            functools.partial(draw, spec.search),
            metric=["x", "y"],
            mode=["max", "max"],
            sampler=sampler,
            storage=self.storage,
            study_name=spec.name,
        )
        self.study = optuna.load_study(study_name=spec.name, storage=self.storage)
        self._drawn: dict[str, str] = {}  # run id -> OptunaSearch's key
        self._draws = 0
        for run in earlier:
            if run.status != "unfinished":
                self.finished(run)
        self._unfinished = deque(run for run in earlier if run.status == "unfinished")
        self._fixed = deque([(Setting(), "baseline"), *((setting, "grid") for setting in spec.grid_settings)])
        self._fixed += [(setting, "default") for setting in spec.search.defaults()]

    def _has_budget(self) -> bool:
        spent = len(self.record.where(origin="default")) + len(self.record.where(origin="sampled"))
        return spent < self.spec.search.trials

    def next_run(self) -> Run | None:
        seed = self.spec.search.seed
        if self._unfinished:
            return self._unfinished.popleft()
        while self._fixed:
            setting, origin = self._fixed.popleft()
            if not self.ledger.find(setting, seed) and (origin != "default" or self._has_budget()):
                return self.ledger.begin(setting, seed, origin)
        for _ in range(_REPEATS_TO_GIVE_UP if self._has_budget() else 0):
            self._draws += 1
            key = str(self._draws)
            setting = Setting.of(self.optuna.suggest(key)["values"])
            if self.ledger.find(setting, seed):
                self.optuna.on_trial_complete(key)  # recorded as pruned, which steers the sampler elsewhere
                continue
            run = self.ledger.begin(setting, seed, "sampled")
            self._drawn[run.run_id] = key
            self.optuna._ot_trials[key].set_user_attr("run_id", run.run_id)
            return run
        return None

    def finished(self, run: Run) -> None:
        scores = [run.accuracy(name) for name in self.record.axes("select")] if run.status == "complete" else None
        if run.run_id in self._drawn:
            result = scores and dict(zip("xy", scores, strict=True))
            self.optuna.on_trial_complete(self._drawn.pop(run.run_id), result, error=not scores)
        elif self.spec.search.searched and (fixed := _as_drawn(self.spec.search, Setting.of(run.setting))):
            self.study.add_trial(
                optuna.trial.create_trial(
                    state=TrialState.COMPLETE if scores else TrialState.FAIL,
                    values=scores,
                    params=fixed.params,
                    distributions=fixed.distributions,
                    user_attrs={"run_id": run.run_id},
                )
            )

    def save_importances(self) -> None:
        """As a table, since the report imports no Optuna."""
        if len(self.study.get_trials(states=[TrialState.COMPLETE], deepcopy=False)) < _RUNS_FOR_IMPORTANCE:
            return
        found = {}
        for axis, name in enumerate(self.record.axes("select")):
            # With a target of its own, Optuna asks what makes it low, hence the minus.
            target = functools.partial(lambda trial, axis: -trial.values[axis], axis=axis)
            with warnings.catch_warnings(action="ignore"):
                found[name] = optuna.importance.get_param_importances(self.study, target=target)
            if "bias_capacity" in found[name]:  # one dial, drawn in two steps
                found[name]["bias_capacity"] += found[name].pop("linear", 0)
        write_json(self.record.folder / "importances.json", found)
