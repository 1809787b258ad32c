"""Trains the main model with one setting and seed."""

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
    only_rows: tuple[int, ...] | None = None  # A timed trial trains on these rows alone.

    @cached_property
    def needs(self) -> tuple[Step, ...]:
        starts = filter(None, [self.first_stage, self._start_logits])
        return *starts, *self._frozen_biases, *self._bias_starts, *self._row_values.values()

    def model(self, bench: Workbench) -> Fitted:
        start = bench.inputs.start.with_rank(self.setting.recipe.get(RANK))
        if self.first_stage:
            start = start.after(bench.result_of(self.first_stage))
        row_values = {function: bench.result_of(step)["values"] for function, step in self._row_values.items()}
        bias_logits = {step.name: bench.result_of(step)["logits"] for step in self._frozen_biases}
        fitter = bench.fitter(self.setting.rows, self.seed)
        start_logits = None
        if self._start_logits:
            start_logits = bench.result_of(self._start_logits)["logits"][fitter.inputs.source_rows]
        supplied = Supplied(
            start=start,
            bias_logits=bias_logits,
            prepared=row_values.get("prepare"),
            draws=row_values.get("sample"),
            start_logits=start_logits,
            bias_weights={step.name: bench.result_of(step) for step in self._bias_starts},
        )
        return fitter.fit(self.setting, supplied, None if self.only_rows is None else np.array(self.only_rows))

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        recipe = self.setting.training(recipe)
        rows = self.setting.rows
        tokens = sizes.tokens(rows)
        held_out_share = 1 / HELD_OUT_OF if find_method(self.setting.method).refit else 0
        return Work(
            optimiser_steps=recipe.steps(int(sizes.count(rows) * (1 - held_out_share))),
            trained_tokens=recipe.epochs * tokens * (1 - held_out_share),
            scored_tokens=tokens * held_out_share,
            share=sizes.share(recipe.top_layers),
        )

    @property
    def first_stage(self) -> "Training | None":
        """The baseline's training with the same seed, if this one goes on from it."""
        return Training(Setting(), self.seed) if self.setting.from_baseline else None

    @property
    def _start_logits(self) -> StartLogits | None:
        return StartLogits(self.first_stage) if self.setting.needs_start_logits else None

    @property
    def _frozen_biases(self) -> list[FrozenBiasLogits]:
        setting = self.setting
        if not setting.frozen:
            return []
        return [
            FrozenBiasLogits(name, setting.bias_capacity or 0, setting.rows, setting.bias_augmented, self.seed)
            for name in setting.bias_models
        ]

    @property
    def _bias_starts(self) -> list[BiasStart]:
        setting = self.setting
        if setting.frozen or BIAS_LR in setting.recipe:
            return []
        names = [name for name in setting.bias_models if find_bias_model(name).reads == "features"]
        return [BiasStart(name, setting.bias_capacity or 0, self.seed) for name in names]

    @property
    def _row_values(self) -> dict[str, RowValues]:
        """A step for each of `prepare` and `sample` that the method has, under that name."""
        setting = self.setting
        method = find_method(setting.method)
        parameters = tuple(setting.parameters.items())
        teachers_start = None if setting.rows.with_sample else self.first_stage
        return {
            function: RowValues(function, setting.method, parameters, setting.rows, teachers_start, self.seed)
            for function in ("prepare", "sample")
            if getattr(method, function)
        }
