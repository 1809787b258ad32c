"""The work that a study has still to do, in any unit that adds up: tokens, optimiser steps or runs."""

import functools
import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from raydebias.data.pairs import Pairs
from raydebias.data.spec import likely_rows
from raydebias.data.task import Task
from raydebias.plan.jobs import confirmations, confirmed_settings, interpolations, lacking, owed, sets_of
from raydebias.record.folder import Record
from raydebias.record.values import Run
from raydebias.spec.fields import BASELINE, StudySpec
from raydebias.spec.space import Space
from raydebias.train.config import Setting

_CHARACTERS_A_TOKEN, _SPECIAL_TOKENS, _ROWS_MEASURED = 4.5, 3, 2000
ASSUMED_TOKENS, ASSUMED_ROWS = 30, 10_000  # of a pair, and of a set of unknown size
_GENERATED_TOKENS = 18  # before any pair has been made


def pair_length(pairs: Pairs) -> float:
    """A pair's tokens, roughly, with no tokenizer."""
    rows = range(0, len(pairs), 1 + len(pairs) // _ROWS_MEASURED)
    characters = statistics.mean(len(pairs.premise[row]) + len(pairs.hypothesis[row]) for row in rows)
    return characters / _CHARACTERS_A_TOKEN + _SPECIAL_TOKENS


@dataclass(frozen=True)
class Sizes:
    rows: int  # to train on
    row_tokens: float
    generated_tokens: float
    set_tokens: dict[str, float]

    @staticmethod
    def of(task: Task, generated: Pairs | None = None) -> "Sizes":
        sets = {name: len(each.pairs) * pair_length(each.pairs) for name, each in task.sets.items()}
        added = pair_length(generated) if generated else _GENERATED_TOKENS
        return Sizes(len(task.train), pair_length(task.train), added, sets)

    @staticmethod
    def published(spec: StudySpec) -> "Sizes":
        """For data that is not at hand."""

        rows = functools.partial(likely_rows, own=spec.data.sets, if_unknown=ASSUMED_ROWS)

        data, whole = spec.data, rows(spec.data.train)
        sets = {name: float(ASSUMED_TOKENS * rows(name)) for name in (*data.selection, *data.tests)}
        return Sizes(min(whole, data.train_rows or whole), ASSUMED_TOKENS, _GENERATED_TOKENS, sets)

    def _rows(self, setting: Setting) -> tuple[int, int]:
        """An epoch's ordinary and generated ones."""
        if setting.interpolate < 1:
            return 0, 0
        return self.rows * (not setting.replaces_rows) + setting.further_rows, setting.added_pairs

    def tokens(self, spec: StudySpec, setting: Setting) -> float:
        ordinary, generated = self._rows(setting)
        return setting.training(spec.train).epochs * (ordinary * self.row_tokens + generated * self.generated_tokens)

    def steps(self, spec: StudySpec, setting: Setting) -> int:
        recipe = setting.training(spec.train)
        return recipe.epochs * -(-sum(self._rows(setting)) // recipe.batch_size)


class Forecast:
    """`training` prices a run's training, and `scoring` one set. Without a record, nothing has been done."""

    def __init__(
        self,
        spec: StudySpec,
        record: Record | None,
        training: Callable[[Setting], float],
        scoring: Callable[[str], float] = lambda _: 0,
    ) -> None:
        self.spec, self.record, self.space, self.training = spec, record, Space(spec), training
        self._scoring = scoring
        self._longer = [each for each in self.space.reachable() if each.from_baseline or each.added]
        self._owing = {run.run_id for run in owed(spec, record, record.where())} if record else set()
        self._trainings: dict[str, float] = {}

    def trained(self, run: Run) -> float:
        if run.config not in self._trainings:
            self._trainings[run.config] = self.training(Setting.of(run.setting))
        return self._trainings[run.config]

    def scored(self, sets: Iterable[str]) -> float:
        return sum(map(self._scoring, sets))

    def left(self, search_runs: int) -> float:
        """With the search ending at that many runs."""
        spec, record = self.spec, self.record
        searched = record.searched() if record else []
        selecting, testing = (self.scored(sets_of(spec, stage)) for stage in ("search", "confirm"))
        known = self._begun(record) if record else 0
        known += sum(self.training(setting) + testing for setting, _ in (confirmations(spec, record) if record else []))
        if sum(bool(run.finished) for run in searched) >= search_runs:
            return known + sum(self.training(each) + selecting for each in (interpolations(record) if record else []))
        begun = {run.config for run in searched}
        fixed = [self.training(each) + selecting for each in (Setting(), *self.space.grid) if each.name not in begun]
        trials = max(0, search_runs - len(searched) - len(fixed))
        trial = statistics.mean(map(self._typical, self.space.arms))
        # About the square root of the second stages are on the frontier, and so are interpolated.
        known += math.isqrt(search_runs) * self._interpolated(selecting)
        return sum(fixed) + trials * (trial + selecting) + known + len(spec.fresh_seeds) * self._to_be_chosen(testing)

    def _interpolated(self, scoring: float) -> float:
        """The work of one second stage's interpolations."""
        end = next((setting for setting in self._longer if setting.from_baseline), None)
        shares = self.spec.search.interpolate
        return sum(self.training(replace(end, interpolate=share)) + scoring for share in shares) if end else 0

    def _begun(self, record: Record) -> float:
        """The runs that have begun, and the older ones that lack a set."""
        runs = [run for run in record.where() if not run.finished or run.run_id in self._owing]
        return sum(
            self.trained(run) * (not record.weights(run)) + self.scored(lacking(self.spec, record, run))
            for run in owed(self.spec, record, runs)
        )

    def _typical(self, arm: str) -> float:
        """The mean training of an arm's trials: its default's, and that of those drawn so far."""
        drawn = self.record.where(arm=arm, origin="sampled") if self.record else []
        return statistics.mean([self.training(self.space.default(arm)), *map(self.trained, drawn)])

    def _to_be_chosen(self, testing: float) -> float:
        """A seed's work for what the search has yet to put forward. About half of the places that are left fill."""
        spec, space = self.spec, self.space
        plain = self._typical(BASELINE) + testing
        method = statistics.mean([self._typical(arm) + testing for arm in space.methods] or [plain])
        each = len(space.methods) * spec.confirm.each_method
        chosen = min(spec.search.trials, each + (2 + spec.confirm.pareto) / 2)
        companions = spec.confirm.controls * (bool(self._longer) + 2 * bool(space.adding))
        likely = plain * (1 + bool(space.recipe_ranges and spec.search.trials)) + method * (chosen + companions)
        likely += sum(self.training(setting) + testing for setting in space.grid)
        likely += self._interpolated(testing)
        settled = confirmed_settings(spec, self.record) if self.record else []
        return max(0.0, likely - sum(self.training(each) + testing for each in settled))
