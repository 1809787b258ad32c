"""The work that a study has still to do, in any unit that adds up: seconds, tokens, optimiser steps or runs.

It walks the graph of the runs that are known, and guesses at those that the search has yet to draw or put forward.
"""

import functools
import math
import statistics
from collections.abc import Callable, Container, Iterable
from dataclasses import replace

from raydebias.plan.estimate.confirmation import LIKELY, confirmed_counts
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

SetNames = tuple[str, ...]
DueRun = tuple[ModelStep, SetNames]  # the step that gives a run's model, and the sets that it must score


def steps_of(runs: Iterable[Run]) -> list[ModelStep]:
    return [step_of(run.setting, run.seed) for run in runs]


class Forecast:
    """Adds up a study's remaining work.

    `making` gives the cost of a step, and `scoring` that of scoring some sets with a setting's model. Without a record,
    nothing has been done yet.
    """

    def __init__(
        self,
        spec: StudySpec,
        record: Record | None,
        making: Callable[[Step], float] = lambda _: 0,
        scoring: Callable[[SetNames, Setting], float] = lambda *_: 0,
        layers: LayerPlan | None = None,
    ) -> None:
        self.making = functools.cache(making)
        self.scoring = scoring
        self._spec = spec
        self._record = record
        self._space = Space(spec)
        self._layers = layers or LayerPlan()
        self._selection_sets = sets_of(spec, Stage.SEARCH)
        self._all_sets = sets_of(spec, Stage.CONFIRM)
        self._confirmed = confirmed_counts(spec, LIKELY)
        self._ablation_runs = len(Ablations(self._space).wanted()) * ABLATION_VALUES * ABLATION_SEEDS
        # These two describe the record as it was when this command began.
        self._finished_before = {run.run_id for run in self._runs() if run.finished}
        self._incomplete_before = {run.run_id for run in incomplete(spec, record, self._runs())} if record else set()

    def left(self, search_runs: int) -> float:
        """Returns the cost of all that is left, if the search ends after that many runs."""
        record = self._record
        searched = record.searched() if record else []
        due = self._begun_or_chosen(record) if record else []
        if record and sum(bool(run.finished) for run in searched) >= search_runs:
            settings = [setting for follow_up in FOLLOW_UPS.values() for setting in follow_up(record)]
            ablations = ablation_runs(self._spec, record)
            due += [(step_of(setting, seed), self._selection_sets) for setting, seed in ablations]
            is_deepening = deeper_tries(record) or not all(run.finished for run in self._runs(origin=Origin.DEEPER))
            guessed = self._confirming_deeper_try() if is_deepening else 0.0
        else:
            settings = self._fixed_settings_to_come(searched, search_runs)
            trials_to_draw = max(0, search_runs - len(searched) - len(settings))
            guessed = self._all_that_is_undecided(search_runs, trials_to_draw)
        due += [(step_of(setting, self._spec.search.seed), self._selection_sets) for setting in settings]

        steps: list[Step] = [step for step, _ in due]
        if due or guessed:
            stored = self.stored_so_far()
            steps += [step for step in self._stored_layers(bool(self._spec.fresh_seeds)) if step not in stored]
        done = set(in_order(steps_of(self._runs(status=Status.COMPLETE))))
        return guessed + self.of_steps(steps, done) + sum(self.scoring(sets, step.setting) for step, sets in due)

    def of_steps(self, steps: Iterable[Step], done: Container[Step]) -> float:
        """Returns the cost of these steps, and of those of their needs that are not `done`."""
        return sum(map(self.making, in_order(steps, done)))

    def stored_so_far(self) -> tuple[Step, ...]:
        """Returns the stored layers that the runs which this command has finished have used."""
        new_runs = [run for run in self._runs(status=Status.COMPLETE) if run.run_id not in self._finished_before]
        trained = [run for run in new_runs if not run.setting.untouched]
        if not trained:
            return ()
        return self._stored_layers(with_tests=any(run.stage == Stage.CONFIRM for run in trained))

    def _runs(self, **wanted: object) -> list[Run]:
        return self._record.where(**wanted) if self._record else []

    def _stored_layers(self, with_tests: bool) -> tuple[Step, ...]:
        texts = [TRAINING, *self._layers.bias_texts, SELECTION]
        return self._layers.steps([*texts, TESTS] if with_tests else texts)

    def _begun_or_chosen(self, record: Record) -> list[DueRun]:
        """Returns the unfinished runs, the finished ones that lack a set, and the confirmations that are due so far."""
        spec = self._spec
        open_runs = [run for run in record.where() if not run.finished or run.run_id in self._incomplete_before]
        begun = [remaining_work(spec, record, run) for run in incomplete(spec, record, open_runs)]
        chosen = [(step_of(setting, seed), self._all_sets) for setting, seed in confirmations(spec, record)]
        return begun + chosen

    def _fixed_settings_to_come(self, searched: list[Run], search_runs: int) -> list[Setting]:
        """Returns the baseline, the grid and the methods' defaults, where they have not begun and there is room."""
        begun = {run.setting for run in searched}
        listed = [setting for setting in (Setting(), *self._space.grid) if setting not in begun]
        defaults = dict.fromkeys(map(self._space.default, self._space.methods))
        new_defaults = [setting for setting in defaults if setting not in begun and setting not in listed]
        room = max(0, search_runs - len(searched) - len(listed))
        return listed + new_defaults[:room]

    def _all_that_is_undecided(self, search_runs: int, trials_to_draw: int) -> float:
        """Guesses the cost of the trials to be drawn, and of the runs that the search's results will decide."""
        training = statistics.mean(self._typical(arm, self._training_alone) for arm in self._space.arms)
        trial = training + self.scoring(self._selection_sets, Setting())
        cost = (trials_to_draw + self._ablation_runs) * trial
        # About the square root of the second stages are on the frontier, and so are interpolated.
        blends = math.isqrt(search_runs) * len(self._spec.search.interpolate)
        cost += blends * self._blend(self._selection_sets)
        cost += len(self._spec.fresh_seeds) * self._confirming_one_seed()
        if self._spec.search.deeper:
            cost += self._spec.search.deeper.best * self._deeper_try(self._selection_sets)
            cost += self._confirming_deeper_try()
        return cost

    def _confirming_one_seed(self) -> float:
        """Guesses the cost of confirming, on one seed, what the search has yet to put forward."""
        scoring = self.scoring(self._all_sets, Setting())

        def confirming(setting: Setting) -> float:
            return self._training_with_needs(setting) + scoring

        baseline = self._typical(BASELINE, confirming)
        method = statistics.mean([self._typical(arm, confirming) for arm in self._space.methods] or [baseline])
        counts = self._confirmed
        likely = counts.baselines * baseline + counts.searched * method + counts.blends * self._blend(self._all_sets)
        likely += sum(map(confirming, counts.listed))
        already_chosen = confirmed_settings(self._spec, self._record) if self._record else []
        return max(0.0, likely - sum(map(confirming, already_chosen)))

    def _confirming_deeper_try(self) -> float:
        return self._confirmed.deeper * len(self._spec.fresh_seeds) * self._deeper_try(self._all_sets)

    def _deeper_try(self, sets: SetNames) -> float:
        """Returns the cost of one run with more layers. The first method stands for whichever gets it."""
        if not self._space.methods:
            return 0
        setting = self._space.deepened(self._space.default(self._space.methods[0]))
        return self._training_alone(setting) + self.scoring(sets, setting)

    def _blend(self, sets: SetNames) -> float:
        """Returns the cost of one interpolation. The first method stands for whichever gets it."""
        shares = self._spec.search.interpolate
        if not (shares and self._space.methods):
            return 0
        setting = self._space.default(self._space.methods[0])
        return self._training_alone(replace(setting, interpolate=shares[0])) + self.scoring(sets, setting)

    def _training_alone(self, setting: Setting) -> float:
        """Returns the cost of one trial's training, without the steps that it shares with other trials."""
        return self.making(step_of(setting, 0))

    def _training_with_needs(self, setting: Setting) -> float:
        """Returns the cost of training on a fresh seed, with all that this needs apart from other runs."""
        step = step_of(setting, 0)
        other_runs = {need for need in step.needs if isinstance(need, ModelStep)}
        return self.of_steps([step], other_runs)

    def _typical(self, arm: str, cost: Callable[[Setting], float]) -> float:
        """Returns the mean cost over an arm's default and the trials that have been drawn so far."""
        drawn = [run.setting for run in self._runs(arm=arm, origin=Origin.SAMPLED)]
        return statistics.mean(map(cost, [self._space.default(arm), *drawn]))
