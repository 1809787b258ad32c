"""Training the main model with one setting and seed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.steps.bias_start import BiasStart
from raydebias.steps.frozen_bias import FrozenBiasLogits
from raydebias.steps.graph import Step, Work, Workbench
from raydebias.steps.model_step import ModelStep
from raydebias.steps.row_values import RowValues
from raydebias.steps.untouched import StartLogits
from raydebias.train.fit import HELD_OUT_OF, Fitted, Supplied
from raydebias.train.recipe import BIAS_LR, RANK, TrainConfig
from raydebias.train.rows import Sizes
from raydebias.train.setting import Setting


@dataclass(frozen=True)
class Training(ModelStep):
    only_rows: tuple[int, ...] | None = None  # for a timed trial

    @property
    def _first_stage(self) -> "Training | None":
        return Training(Setting(), self.seed) if self.setting.from_baseline else None

    @property
    def _biases(self) -> list[FrozenBiasLogits]:
        setting = self.setting
        about = setting.bias_capacity or 0, setting.rows, setting.bias_augmented, self.seed
        return [FrozenBiasLogits(name, *about) for name in setting.bias_models if setting.frozen]

    @property
    def _bias_starts(self) -> list[BiasStart]:
        setting = self.setting
        if setting.frozen or BIAS_LR in setting.recipe:
            return []
        names = [name for name in setting.bias_models if find_bias_model(name).reads == "features"]
        return [BiasStart(name, setting.bias_capacity or 0, self.seed) for name in names]

    @property
    def _row_values(self) -> dict[str, RowValues]:
        """By the method's function that gives them."""
        setting, method = self.setting, find_method(self.setting.method)
        teachers_start = None if setting.rows.with_sample else self._first_stage
        about = setting.method, tuple(setting.parameters.items()), setting.rows, teachers_start, self.seed
        return {
            function: RowValues(function, *about) for function in ("prepare", "sample") if getattr(method, function)
        }

    @property
    def _start_logits(self) -> StartLogits | None:
        return StartLogits(self._first_stage) if self.setting.needs_start_logits else None

    @cached_property
    def needs(self) -> tuple[Step, ...]:
        starts = filter(None, [self._first_stage, self._start_logits])
        return *starts, *self._biases, *self._bias_starts, *self._row_values.values()

    def model(self, bench: Workbench) -> Fitted:
        start = bench.inputs.start.with_rank(self.setting.recipe.get(RANK))
        if self._first_stage:
            start = start.after(bench.result_of(self._first_stage))
        values = {function: bench.result_of(step)["values"] for function, step in self._row_values.items()}
        biases = {step.name: bench.result_of(step)["logits"] for step in self._biases}
        fitter, start_logits = bench.fitter(self.setting.rows, self.seed), None
        if self._start_logits:
            start_logits = bench.result_of(self._start_logits)["logits"][fitter.inputs.source_rows]
        bias_weights = {step.name: bench.result_of(step) for step in self._bias_starts}
        supplied = Supplied(start, biases, values.get("prepare"), values.get("sample"), start_logits, bias_weights)
        return fitter.fit(self.setting, supplied, None if self.only_rows is None else np.array(self.only_rows))

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        own, rows = self.setting.training(recipe), self.setting.rows
        held_out = 1 / HELD_OUT_OF if find_method(self.setting.method).refit else 0
        steps, tokens = own.steps(int(sizes.count(rows) * (1 - held_out))), sizes.tokens(rows)
        return Work(steps, own.epochs * tokens * (1 - held_out), tokens * held_out, sizes.share(own.top_layers))
