"""The work that a study has still to do, in any unit that adds up: seconds, tokens, optimiser steps or runs.

It walks the graph of the runs that are known, and guesses at those that the search has yet to draw or put forward.
"""

import functools
import math
import statistics
from collections.abc import Callable, Container, Iterable
from dataclasses import replace

from raydebias.plan.jobs import (
    FOLLOW_UPS,
    ablation_runs,
    confirmations,
    confirmed_settings,
    deeper_tries,
    incomplete,
    remaining_work,
    sets_of,
)
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Run, Stage, Status
from raydebias.spec.ablation import Ablations
from raydebias.spec.fields import ABLATION_SEEDS, ABLATION_VALUES, StudySpec
from raydebias.spec.space import Space
from raydebias.steps.graph import Step, in_order
from raydebias.steps.model_step import ModelStep
from raydebias.steps.runs import step_of
from raydebias.steps.stored_layers import SELECTION, TESTS, TRAINING, LayerPlan
from raydebias.train.setting import BASELINE, Setting

Sets = tuple[str, ...]


def steps_of(runs: Iterable[Run]) -> list[ModelStep]:
    return [step_of(run.setting, run.seed) for run in runs]


class Forecast:
    """`making` prices a step, and `scoring` a run's sets. Without a record, nothing has been done."""

    def __init__(
        self,
        spec: StudySpec,
        record: Record | None,
        making: Callable[[Step], float] = lambda _: 0,
        scoring: Callable[[Sets, Setting], float] = lambda *_: 0,
        layers: LayerPlan | None = None,
    ) -> None:
        self.spec, self.record, self.space = spec, record, Space(spec)
        self.layers = layers or LayerPlan()
        self.making, self.scoring = functools.cache(making), scoring
        self._selection, self._all_sets = sets_of(spec, Stage.SEARCH), sets_of(spec, Stage.CONFIRM)
        self._longer = [setting for setting in self.space.reachable() if setting.from_baseline or setting.added_pairs]
        self._ablation_runs = len(Ablations(self.space).wanted()) * ABLATION_VALUES * ABLATION_SEEDS
        self._finished_before = {run.run_id for run in record.where() if run.finished} if record else set()
        self._incomplete = {run.run_id for run in incomplete(spec, record, record.where())} if record else set()

    def of_steps(self, steps: Iterable[Step], done: Container[Step]) -> float:
        return sum(map(self.making, in_order(steps, done)))

    def left(self, search_runs: int) -> float:
        """With the search ending at that many runs."""
        spec, record = self.spec, self.record
        searched = record.searched() if record else []
        known, guessed = self._under_way(record) if record else [], 0.0
        if sum(bool(run.finished) for run in searched) >= search_runs:
            deeper = deeper_tries(record) if record else []
            settings = [setting for due in FOLLOW_UPS.values() for setting in due(record)] if record else []
            known += [(step_of(*run), self._selection) for run in (ablation_runs(spec, record) if record else [])]
            if deeper or (record and not all(run.finished for run in record.where(origin=Origin.DEEPER))):
                guessed = self._deeper_tries(0)
        else:
            begun = {run.setting for run in searched}
            settings = [setting for setting in (Setting(), *self.space.grid) if setting not in begun]
            defaults = dict.fromkeys(map(self.space.default, self.space.methods))
            room = max(0, search_runs - len(searched) - len(settings))
            settings += [setting for setting in defaults if setting not in (*begun, *settings)][:room]
            guessed = self._undrawn(search_runs, max(0, search_runs - len(searched) - len(settings)))
        known += [(step_of(setting, spec.search.seed), self._selection) for setting in settings]
        done = set(in_order(steps_of(record.where(status=Status.COMPLETE) if record else [])))
        steps: list[Step] = [step for step, _ in known]
        if known or guessed:
            steps += [step for step in self.stored_for(spec.fresh_seeds) if step not in self.stored_so_far()]
        return guessed + self.of_steps(steps, done) + sum(self.scoring(sets, step.setting) for step, sets in known)

    def stored_for(self, tests: object) -> tuple[Step, ...]:
        return self.layers.steps([TRAINING, *self.layers.bias_texts, SELECTION, *([TESTS] if tests else [])])

    def stored_so_far(self) -> tuple[Step, ...]:
        """The stored layers that the runs which were finished here have used."""
        runs = [run for run in (self.record.where(status=Status.COMPLETE) if self.record else []) if self._is_new(run)]
        runs = [run for run in runs if not run.setting.untouched]
        return self.stored_for(any(run.stage == Stage.CONFIRM for run in runs)) if runs else ()

    def _is_new(self, run: Run) -> bool:
        return run.run_id not in self._finished_before

    def _under_way(self, record: Record) -> list[tuple[ModelStep, Sets]]:
        """The runs that have begun, the older ones that lack a set, and the confirmations that are due so far."""
        spec = self.spec
        runs = [run for run in record.where() if not run.finished or run.run_id in self._incomplete]
        due = [(step_of(setting, seed), self._all_sets) for setting, seed in confirmations(spec, record)]
        return [remaining_work(spec, record, run) for run in incomplete(spec, record, runs)] + due

    def _undrawn(self, search_runs: int, trials: int) -> float:
        trial = statistics.mean(self._typical(arm, self._own_step) for arm in self.space.arms)
        # About the square root of the second stages are on the frontier, and so are interpolated.
        mixes = math.isqrt(search_runs) * self._interpolated(self._selection)
        rest = mixes + len(self.spec.fresh_seeds) * self._unchosen()
        if deeper := self.spec.search.deeper:
            rest += self._deeper_tries(deeper.best)
        return (trials + self._ablation_runs) * (trial + self.scoring(self._selection, Setting())) + rest

    def _deeper_tries(self, count: int) -> float:
        """So many, and the confirmation of one with its twin and, if it has added rows, its control."""
        spec, space = self.spec, self.space
        if not space.methods:
            return 0
        setting = space.deepened(space.default(space.methods[0]))
        confirmed = 1 + spec.confirm.controls * (2 if space.adding else 1)
        searching, confirming = (
            self._own_step(setting) + self.scoring(sets, setting) for sets in (self._selection, self._all_sets)
        )
        return count * searching + confirmed * len(spec.fresh_seeds) * confirming

    def _own_step(self, setting: Setting) -> float:
        """A trial's, which shares the rest with its method's first."""
        return self.making(step_of(setting, 0))

    def _on_a_fresh_seed(self, setting: Setting) -> float:
        """With all that it needs, but for other runs."""
        step = step_of(setting, 0)
        return self.of_steps([step], {need for need in step.needs if isinstance(need, ModelStep)})

    def _typical(self, arm: str, price: Callable[[Setting], float]) -> float:
        """The mean over an arm's default and the trials drawn so far."""
        drawn = self.record.where(arm=arm, origin=Origin.SAMPLED) if self.record else []
        return statistics.mean(map(price, [self.space.default(arm), *(run.setting for run in drawn)]))

    def _interpolated(self, sets: Sets) -> float:
        """The work of one second stage's interpolations."""
        ends, shares = list(map(self.space.default, self.space.methods[:1])), self.spec.search.interpolate
        return sum(
            self._own_step(replace(end, interpolate=t)) + self.scoring(sets, end) for end in ends for t in shares
        )

    def _unchosen(self) -> float:
        """A seed's work for what the search has yet to put forward. About half of the places that are left fill."""
        spec, space, price, scoring = (
            self.spec,
            self.space,
            self._on_a_fresh_seed,
            self.scoring(self._all_sets, Setting()),
        )
        plain = self._typical(BASELINE, price) + scoring
        method = statistics.mean([self._typical(arm, price) + scoring for arm in space.methods] or [plain])
        bests = len(space.methods) if spec.confirm.each_method else 0
        chosen = min(spec.search.trials, bests + (2 + spec.confirm.pareto) / 2)
        if spec.confirm.controls and (space.adding or space.recipe_ranges):
            chosen = 2 * chosen + 1  # each has a twin of its own, and the pick may have a control
        elif spec.confirm.controls and self._longer:
            chosen += 1
        likely = plain * (2 if space.recipe_ranges and spec.search.trials else 1) + method * chosen
        likely += sum(price(setting) + scoring for setting in space.grid) + self._interpolated(self._all_sets)
        settled = confirmed_settings(spec, self.record) if self.record else []
        return max(0.0, likely - sum(price(setting) + scoring for setting in settled))
