"""Trains one model outside a study, and writes it as a Hugging Face folder."""

import functools
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raydebias.data.pairs import Pairs
from raydebias.data.seen_rows import SeenRows
from raydebias.io.storage import Store
from raydebias.models.checked_export import Expected, deliver, rows_to_check
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.memory_needs import memory_bytes, model_size
from raydebias.models.tokens import tokenise
from raydebias.plan.layer_storage import can_store, plan_for_texts, texts_of_bias_models
from raydebias.steps.graph import Step, Workbench
from raydebias.steps.results import StepResults
from raydebias.steps.runs import LocalFitter
from raydebias.steps.stored_layers import TRAINING, texts_in
from raydebias.train.fit import Fitted, OnProgress
from raydebias.train.hardware import best_precision, in_pieces_that_fit, local_device
from raydebias.train.inputs import Inputs, converging_bias_models, prepare_inputs
from raydebias.train.model_preparation import Hardware, Ready, get_ready
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers


@dataclass(frozen=True)
class OneModel:
    labels: tuple[str, ...]
    train: Pairs
    for_bias: Pairs  # a frozen one is fitted on these
    further: Pairs
    added: Pairs | None
    validation: Pairs

    def ready(self, model: ModelConfig, recipe: TrainConfig, setting: Setting) -> Ready:
        device = local_device()
        precision = best_precision(device) if recipe.precision == "auto" else recipe.precision
        hardware = Hardware(memory_bytes(device), precision, lambda trial: trial(device))
        return get_ready(model, recipe, self.labels, self.train, [self.validation], hardware, [setting])

    def train_into(self, folder: Path, ready: Ready, setting: Setting, seed: int, watch: OnProgress) -> Fitted:
        about = self.labels, self.train, self.validation, setting.bias_models, self.added, self.further
        inputs = prepare_inputs(
            ready.start, ready.tokenizer, *about, converging_bias_models(self.for_bias, [setting], ready.recipe)
        )
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            inputs = _with_stored_layers(inputs, ready, setting, Path(scratch))
            fitted = in_pieces_that_fit(lambda here: LocalFitter(inputs, ready.recipe, seed, here).fit(setting, watch))
        checked = self.train.take(rows_to_check(self.train))
        expected = Expected(checked, logits_on(checked, fitted, ready), fitted.precision)
        deliver(ready.start, weights_of(fitted.classifier.model), folder, expected)
        trained_on = filter(None, [self.train, self.further, self.added])
        SeenRows.of(ready.model.name).after(trained_on, has_new_head=not ready.start.outputs).save(folder)
        return fitted


def _with_stored_layers(inputs: Inputs, ready: Ready, setting: Setting, scratch: Path) -> Inputs:
    """As in a study, frozen layers run once for each text, if the disk has room for what they give."""
    tops = tuple(sorted(filter(None, {setting.training_layers(ready.recipe), ready.recipe.top_layers})))
    model = model_size(ready.model) if tops else None
    if not (model and can_store(ready.model, model)):
        return inputs
    texts = texts_in(inputs)
    tokens = {name: len(texts[name].values) for name in (TRAINING, *texts_of_bias_models([setting]))}
    plan = plan_for_texts(tops, tokens, model, scratch, slots=1)[0].for_texts(texts)
    results = StepResults(Store.at(str(scratch)), basis="")
    # Only training reads these states, so they need no more than its precision.
    recipe = replace(ready.recipe, score_in_fp32=False)

    def store(step: Step, workers: Workers) -> None:
        results.write(step, step.make(Workbench(inputs, recipe, results.read, workers, texts=texts)))

    for step in plan.steps(tokens):
        in_pieces_that_fit(functools.partial(store, step))
    return plan.attached_to(inputs, results.mapped, str(scratch))


def logits_on(pairs: Pairs, fitted: Fitted, ready: Ready) -> np.ndarray:
    return fitted.logits(tokenise(ready.tokenizer, pairs.premise, pairs.hypothesis))
