"""How long a study has left on this machine: the work to come, at the speed of the runs so far."""

import statistics
from collections.abc import Iterable, Mapping
from typing import Any

from raydebias.data.pairs import Pairs
from raydebias.data.task import Task
from raydebias.plan.jobs import confirmations, confirmed_settings, lacking, owed, sets_of
from raydebias.record.folder import Record
from raydebias.record.values import Run
from raydebias.spec.fields import BASELINE
from raydebias.spec.space import Space
from raydebias.train.config import Setting

Progress = Mapping[str, Mapping[str, Any]]  # of the runs in flight, by id

_SCORING = 0.3  # of the time that training on the same pair takes
_SECONDS_TO_JUDGE = 15  # of training, before any run has finished
_CHARACTERS_A_TOKEN, _SPECIAL_TOKENS, _ROWS_MEASURED = 4.5, 3, 2000


def _length(pairs: Pairs | None) -> float:
    """A pair's tokens, roughly. Only the ratios between sets matter."""
    if not pairs:
        return 0.0
    rows = range(0, len(pairs), 1 + len(pairs) // _ROWS_MEASURED)
    characters = statistics.mean(len(pairs.premise[row]) + len(pairs.hypothesis[row]) for row in rows)
    return characters / _CHARACTERS_A_TOKEN + _SPECIAL_TOKENS


class Clock:
    """Work is counted in tokens trained on."""

    def __init__(self, record: Record, task: Task, generated: Pairs | None, at_once: int) -> None:
        self.record, self.spec, self.space, self.at_once = record, record.spec, Space(record.spec), at_once
        self._rows, self._row, self._generated_row = len(task.train), _length(task.train), _length(generated)
        self._sets = {name: _SCORING * len(each.pairs) * _length(each.pairs) for name, each in task.sets.items()}
        self._earlier = {run.run_id for run in record.where() if run.finished}  # perhaps on another machine
        self._owing = {run.run_id for run in owed(self.spec, record, record.where())}
        self._trainings: dict[str, float] = {}

    def seconds_left(self, progress: Progress) -> float | None:
        runs = self.record.runs
        flying = {run_id: each for run_id, each in progress.items() if each and not runs[run_id].finished}
        underway = sum(self._trained(runs[run_id]) * each["step"] / each["steps"] for run_id, each in flying.items())
        timed = [run for run in self.record.where(status="complete") if run.run_id not in self._earlier]
        seconds = sum(run.seconds for run in timed) + sum(each["seconds"] for each in flying.values())
        if not timed and seconds < _SECONDS_TO_JUDGE:
            return None
        done = underway + sum(self._trained(run) + self._scoring(sets_of(self.spec, run.stage)) for run in timed)
        return max(0.0, self._owed() + self._not_begun() - underway) * seconds / done / self.at_once

    def _training(self, setting: Setting) -> float:
        rows = self._rows * (not setting.replaces_rows) + setting.further_rows
        added = setting.augmentation.pairs * self._generated_row if setting.augmentation else 0
        return (setting.interpolate == 1) * setting.training(self.spec.train).epochs * (rows * self._row + added)

    def _trained(self, run: Run) -> float:
        if run.config not in self._trainings:
            self._trainings[run.config] = self._training(Setting.of(run.setting))
        return self._trainings[run.config]

    def _scoring(self, sets: Iterable[str]) -> float:
        return sum(self._sets.get(name, 0) for name in sets)

    def _owed(self) -> float:
        """The runs that have begun, and the older ones that lack a set."""
        runs = [run for run in self.record.where() if not run.finished or run.run_id in self._owing]
        return sum(
            self._trained(run) * (not self.record.weights(run)) + self._scoring(lacking(self.spec, self.record, run))
            for run in owed(self.spec, self.record, runs)
        )

    def _not_begun(self) -> float:
        spec, record, searched = self.spec, self.record, self.record.searched()
        selecting, testing = (self._scoring(sets_of(spec, stage)) for stage in ("search", "confirm"))
        known = sum(self._training(setting) + testing for setting, _ in confirmations(spec, record))
        if sum(bool(run.finished) for run in searched) >= record.manifest.search_runs:
            return known
        begun = {run.config for run in searched}
        grid = [self._training(setting) + selecting for setting in self.space.grid if setting.name not in begun]
        trials = max(0, record.manifest.search_runs - len(searched) - len(grid))
        trial = statistics.mean(map(self._typical, self.space.arms))
        return sum(grid) + trials * (trial + selecting) + known + len(spec.fresh_seeds) * self._to_be_chosen(testing)

    def _typical(self, arm: str) -> float:
        """The mean training of an arm's trials: its default's, and that of those drawn so far."""
        drawn = [self._trained(run) for run in self.record.where(arm=arm, origin="sampled")]
        return statistics.mean([self._training(self.space.default(arm)), *drawn])

    def _to_be_chosen(self, testing: float) -> float:
        """A seed's work for what the search has yet to put forward. About half of the places that are left fill."""
        spec, space = self.spec, self.space
        plain = self._typical(BASELINE) + testing
        method = statistics.mean([self._typical(arm) + testing for arm in space.methods] or [plain])
        each = len(space.methods) * spec.confirm.each_method
        chosen = min(spec.search.trials, each + (2 + spec.confirm.pareto) / 2)
        longer = [setting for setting in space.reachable() if setting.from_baseline or setting.augmentation]
        companions = spec.confirm.controls * (bool(longer) + 2 * bool(space.augmenting))
        likely = plain * (1 + bool(space.recipe_ranges and spec.search.trials)) + method * (chosen + companions)
        likely += sum(self._training(setting) + testing for setting in space.grid)
        likely += 2 * len(spec.search.interpolate) * testing * bool(longer)
        return max(0.0, likely - sum(self._training(each) + testing for each in confirmed_settings(spec, self.record)))
