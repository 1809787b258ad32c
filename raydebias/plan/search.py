"""Chooses the search's runs: the baseline, the grid, and then a trial for whichever arm has had fewest."""

import contextlib
import itertools
import logging
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import optuna
from optuna.trial import FixedTrial, FrozenTrial

from raydebias.analysis.frontier import undominated
from raydebias.data.augment import Augmentation
from raydebias.definitions.ranges import Range
from raydebias.definitions.setting_keys import SETTING_KEYS
from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Run, Stage, Status
from raydebias.spec.space import Space
from raydebias.train.recipe import BIAS_LR
from raydebias.train.setting import BASELINE, Setting, bias_model_names, usual_values

OBJECTIVES = [optuna.study.StudyDirection.MAXIMIZE] * 2  # in domain, and out of domain
_RANDOM_TRIALS = 5  # each arm starts with these, before TPE has anything to go on
_REPEATS_TO_GIVE_UP = 100
_RECENT_TRIALS = 64


def draw(space: Space, arm: str, trial: Any) -> Setting:
    """Draws one of an arm's settings from an Optuna trial. A parameter is drawn only where the arm uses it.

    A study's seed fixes its trials only while the order of these draws stays the same.
    """
    values: dict[str, Any] = {name: _draw_number(trial, name, span) for name, span in space.recipe_ranges.items()}
    if arm == BASELINE:
        return space.setting(values)
    if arm == "none" and space.edits:
        edit = trial.suggest_categorical("edit", (*space.edits, "none") if space.adding else space.edits)
        if edit != "none":
            return space.setting(values | {"augment": edit})
    values["method"] = arm
    for name, span in space.method_ranges(arm).items():
        values[name] = _draw_number(trial, f"{arm}.{name}", span)
    if find_method(arm).uses_bias:
        values |= _draw_bias_model(space, arm, trial)
    values |= _draw_added_rows(space, trial)
    return space.trial(values)


def _draw_number(trial: Any, name: str, span: Range) -> float:
    if name in SETTING_KEYS and SETTING_KEYS[name].kind is int:
        return trial.suggest_int(name, round(span.low), round(span.high), log=span.log)
    return span.rounded(trial.suggest_float(name, span.low, span.high, log=span.log))


def _draw_bias_model(space: Space, method: str, trial: Any) -> dict[str, Any]:
    bias_model = trial.suggest_categorical("bias_model", space.search.bias_models)
    is_weak = find_bias_model(bias_model_names(bias_model)[0]).reads == "pair"
    # A logarithmic range cannot hold a capacity of 0, so one draw in five is linear instead.
    is_linear = not is_weak and trial.suggest_float("linear", 0, 1, step=0.25) == 1
    capacity = 0 if is_linear else _draw_number(trial, "bias_capacity", space.capacity_range(bias_model))
    values = {"bias_model": bias_model, "bias_capacity": capacity}
    is_frozen = is_weak or find_method(method).bias == "frozen"
    if BIAS_LR in space.search.ranges and not is_frozen:
        values[BIAS_LR] = _draw_number(trial, BIAS_LR, space.search.ranges[BIAS_LR])
    return values


def _draw_added_rows(space: Space, trial: Any) -> dict[str, Any]:
    values = {}
    for key, choices in space.choices.items():
        values[key] = trial.suggest_categorical(key, choices)
        if values[key] != "none":
            values[f"{key}_pairs"] = _draw_number(trial, f"{key}_pairs", space.pairs_range(key))
    adds_rows = any(values[key] != "none" for key in space.choices)
    if adds_rows and "anchor" in space.search.ranges:
        values["anchor"] = _draw_number(trial, "anchor", space.search.ranges["anchor"])
    return values


def as_drawn(space: Space, setting: Setting) -> FixedTrial | None:
    """The draws that give this setting, or None if it lies outside the search's space."""
    arm = setting.arm
    # The study file may spell a choice otherwise than a setting does, such as with its kinds in another order.
    spellings = {Augmentation.of(kinds, 0).kinds: kinds for choices in space.adding.values() for kinds in choices}
    draws = {
        **usual_values(space.spec.train, space.spec.model),
        **setting.values(),
        **{f"{arm}.{name}": value for name, value in setting.parameters.items()},
        **dict.fromkeys(space.choices, "none"),
        **{part.key: spellings.get(part.kinds) for part in setting.added},
        "method": arm,
        "edit": setting.edit or "none",
        "linear": float(setting.bias_capacity == 0),
    }
    trial = FixedTrial(draws)
    # Optuna raises for a draw that is missing, and only warns of one that is out of its range.
    with warnings.catch_warnings(action="error"), contextlib.suppress(ValueError, TypeError, UserWarning):
        trial.suggest_categorical("method", space.arms)
        if draw(space, arm, trial) == setting:
            return trial
    return None


def _recent_and_undominated(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    """The trials that the sampler learns from. It gets only these, so a draw takes no longer as the search grows."""
    if len(trials) <= _RECENT_TRIALS:
        return trials
    is_kept = undominated(np.array([trial.values for trial in trials]))
    is_kept[-_RECENT_TRIALS:] = True
    return list(itertools.compress(trials, is_kept))


class SearchPlanner:
    """Proposes the search's next runs.

    A draw depends only on the seed and on its own arm's runs, so neither a pause nor another method changes it.
    """

    def __init__(self, space: Space, record: Record) -> None:
        optuna.logging.set_verbosity(logging.ERROR)
        self.space = space
        self.record = record
        self._trials: dict[tuple[str, str], FrozenTrial | None] = {}  # by a run's id and status

    def settings(self) -> Iterator[tuple[Setting, Origin]]:
        """Yields each setting to run, with its origin. The caller must note its run in the record before the next."""
        yield from self._fixed_settings()
        open_arms = list(self.space.arms)
        while open_arms:
            runs = self.record.searched()
            arms_of_trials = [run.arm for run in runs if run.is_trial]
            if len(arms_of_trials) > self.space.search.trials:  # the baseline's first run is on top of `trials`
                return
            arm = min(open_arms, key=arms_of_trials.count)
            proposal = self._next_trial_of(arm, runs)
            if proposal:
                yield proposal
            else:
                open_arms.remove(arm)

    def _fixed_settings(self) -> Iterator[tuple[Setting, Origin]]:
        begun = {run.setting for run in self.record.where(stage=Stage.SEARCH)}
        fixed = [(Setting(untouched=True), Origin.ORIGINAL)] if self.record.manifest.has_original else []
        fixed.append((Setting(), Origin.BASELINE))
        fixed += [(setting, Origin.GRID) for setting in self.space.grid]
        return ((setting, origin) for setting, origin in fixed if setting not in begun)

    def _next_trial_of(self, arm: str, runs: list[Run]) -> tuple[Setting, Origin] | None:
        """An arm's next default or else a new draw, or None if the arm has no untried setting left."""
        begun = {run.setting for run in runs}
        for default in self.space.defaults(arm):
            if default not in begun:
                return default, Origin.DEFAULT

        arm_runs = [run for run in runs if run.arm == arm]
        seed = zlib.crc32(f"{self.space.search.seed} {arm} {len(arm_runs)}".encode())
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(directions=OBJECTIVES, sampler=sampler)
        finished_trials = [self.as_trial(run) for run in arm_runs if run.finished]
        study.add_trials(_recent_and_undominated([trial for trial in finished_trials if trial]))
        for repeat in range(_REPEATS_TO_GIVE_UP):
            setting = draw(self.space, arm, study.ask())
            if setting not in begun and setting.arm == arm:
                return setting, Origin.SAMPLED
            study.sampler = optuna.samplers.RandomSampler(seed ^ (repeat + 1))  # TPE would go back to the same place
        return None

    def as_trial(self, run: Run) -> FrozenTrial | None:
        """A finished run as an Optuna trial, or None if its setting lies outside the search's space."""
        key = (run.run_id, run.status)
        if key not in self._trials:
            self._trials[key] = self._new_trial(run)
        return self._trials[key]

    def _new_trial(self, run: Run) -> FrozenTrial | None:
        draws = as_drawn(self.space, run.setting)
        if draws is None:
            return None
        return optuna.trial.create_trial(
            values=self._scores(run),
            params=draws.params,
            distributions=draws.distributions,
            user_attrs={"run_id": run.run_id},
        )

    def _scores(self, run: Run) -> list[float]:
        if run.status == Status.COMPLETE:
            return [run.score(axis) for axis in self.record.spec.data.objectives]
        if run.status == Status.STOPPED:
            return list(run.rungs[-1])
        # A failed run scores nothing, so that the sampler keeps away from a rate that diverges.
        return [0] * len(OBJECTIVES)
