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
from optuna.trial import FrozenTrial

from raydebias.analysis.frontier import undominated
from raydebias.data.augment import Augmentation
from raydebias.definitions.ranges import Range
from raydebias.definitions.setting_keys import SETTING_KEYS
from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Run, Stage, Status
from raydebias.spec.space import Space
from raydebias.train.recipe import BIAS_LR, RANK
from raydebias.train.setting import BASELINE, Setting

OBJECTIVES = [optuna.study.StudyDirection.MAXIMIZE] * 2  # in domain, and out of domain
_RANDOM_TRIALS = 5  # an arm's first ones, before TPE has anything to go on
_REPEATS_TO_GIVE_UP = 100
_RECENT_TRIALS = 64


def _number(trial: Any, name: str, span: Range, kind: type = float) -> float:
    if kind is int:
        return trial.suggest_int(name, round(span.low), round(span.high), log=span.log)
    # Three figures keep a configuration's name short, and still exact.
    return min(max(float(f"{trial.suggest_float(name, span.low, span.high, log=span.log):.3g}"), span.low), span.high)


def draw(space: Space, arm: str, trial: Any) -> Setting:
    """Each parameter is drawn only where the arm uses it."""
    values: dict[str, Any] = {
        k: _number(trial, k, span, SETTING_KEYS[k].kind) for k, span in space.recipe_ranges.items()
    }
    if arm == BASELINE:
        return space.setting(values)
    if arm == "none" and space.edits:
        edit = trial.suggest_categorical("edit", (*space.edits, *(["none"] if space.adding else [])))
        if edit != "none":
            return space.setting(values | {"augment": edit})
    values |= {name: _number(trial, f"{arm}.{name}", span) for name, span in space.method_ranges(arm).items()}
    if find_method(arm).uses_bias:
        bias = values["bias_model"] = trial.suggest_categorical("bias_model", space.search.bias_models)
        can_be_linear = find_bias_model(bias.split("+")[0].strip()).reads != "pair"
        linear = can_be_linear and trial.suggest_float("linear", 0, 1, step=0.25) == 1
        values["bias_capacity"] = 0 if linear else _number(trial, "bias_capacity", space.capacity_range(bias), int)
        if (rates := space.search.ranges.get(BIAS_LR)) and can_be_linear and find_method(arm).bias != "frozen":
            values[BIAS_LR] = _number(trial, BIAS_LR, rates)
    for key, choices in space.choices.items():
        values[key] = trial.suggest_categorical(key, choices)
        if values[key] != "none":
            values[f"{key}_pairs"] = _number(trial, f"{key}_pairs", space.pairs_range(key), int)
    if (anchors := space.search.ranges.get("anchor")) and any(values[key] != "none" for key in space.choices):
        values["anchor"] = _number(trial, "anchor", anchors)
    return space.trial(values | {"method": arm})


def as_drawn(space: Space, setting: Setting) -> optuna.trial.FixedTrial | None:
    """The draws that give this setting, or None if it lies outside the search's space."""
    arm = setting.arm
    spelt = {Augmentation.of(kinds, 0).kinds: kinds for choices in space.adding.values() for kinds in choices}
    given = {
        **vars(space.spec.train),
        RANK: space.spec.model.lora and space.spec.model.lora.rank,
        **setting.recipe,
        **{f"{arm}.{name}": value for name, value in setting.parameters.items()},
        **dict.fromkeys(space.choices, "none"),
        **{part.key: spelt.get(part.kinds) for part in setting.added},
        **{f"{part.key}_pairs": part.pairs for part in setting.added},
        "method": arm,
        "edit": setting.edit or "none",
        "anchor": setting.anchor,
        "bias_model": setting.bias_model,
        "bias_capacity": setting.bias_capacity,
        "linear": float(setting.bias_capacity == 0),
    }
    fixed = optuna.trial.FixedTrial(given)
    with warnings.catch_warnings(action="error"), contextlib.suppress(ValueError, TypeError, UserWarning):
        fixed.suggest_categorical("method", space.arms)
        return fixed if draw(space, arm, fixed) == setting else None
    return None


def _worth_telling(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    """The recent ones and the frontier's, so that a draw takes no longer as the search grows."""
    if len(trials) <= _RECENT_TRIALS:
        return trials
    kept = undominated(np.array([trial.values for trial in trials]))
    kept[-_RECENT_TRIALS:] = True
    return list(itertools.compress(trials, kept))


class SearchPlanner:
    """A draw depends on the seed and its own arm's runs alone, so neither a pause nor another method changes it."""

    def __init__(self, space: Space, record: Record) -> None:
        optuna.logging.set_verbosity(logging.ERROR)
        self.space, self.record = space, record
        self._told: dict[tuple[str, str], FrozenTrial | None] = {}

    def settings(self) -> Iterator[tuple[Setting, Origin]]:
        """Each with its origin. The caller notes a run in the record before it asks for the next."""
        taken = {run.setting for run in self.record.where(stage=Stage.SEARCH)}
        if self.record.manifest.has_original and Setting(untouched=True) not in taken:
            yield Setting(untouched=True), Origin.ORIGINAL
        for setting, origin in [(Setting(), Origin.BASELINE), *((listed, Origin.GRID) for listed in self.space.grid)]:
            if setting not in taken:
                yield setting, origin
        arms = list(self.space.arms)
        while arms:
            runs = self.record.searched()
            trials = [run.arm for run in runs if run.is_trial]
            if len(trials) > self.space.search.trials:  # the baseline's first run is on top of `trials`
                return
            arm = min(arms, key=trials.count)
            if chosen := self._next_of(arm, runs):
                yield chosen
            else:
                arms.remove(arm)

    def _next_of(self, arm: str, runs: list[Run]) -> tuple[Setting, Origin] | None:
        taken, own = {run.setting for run in runs}, [run for run in runs if run.arm == arm]
        if default := next((setting for setting in self.space.defaults(arm) if setting not in taken), None):
            return default, Origin.DEFAULT
        seed = zlib.crc32(f"{self.space.search.seed} {arm} {len(own)}".encode())
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(directions=OBJECTIVES, sampler=sampler)
        study.add_trials(_worth_telling(list(filter(None, (self.as_trial(run) for run in own if run.finished)))))
        for repeat in range(_REPEATS_TO_GIVE_UP):
            setting = draw(self.space, arm, study.ask())
            if setting not in taken and setting.arm == arm:
                return setting, Origin.SAMPLED
            study.sampler = optuna.samplers.RandomSampler(seed ^ (repeat + 1))  # TPE would go back to the same place
        return None

    def as_trial(self, run: Run) -> FrozenTrial | None:
        """A failed run scores nothing, so that the sampler keeps away from a rate that diverges.

        One that was stopped has its last rung's scores.
        """
        if (key := (run.run_id, run.status)) not in self._told:
            fixed = as_drawn(self.space, run.setting)
            scores = [
                run.score(axis) if run.status == Status.COMPLETE else 0 for axis in self.record.spec.data.objectives
            ]
            scores = run.rungs[-1] if run.status == Status.STOPPED else scores
            self._told[key] = (
                None
                if fixed is None
                else optuna.trial.create_trial(
                    values=scores,
                    params=fixed.params,
                    distributions=fixed.distributions,
                    user_attrs={"run_id": run.run_id},
                )
            )
        return self._told[key]
