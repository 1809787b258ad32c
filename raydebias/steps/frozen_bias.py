"""A bias model that is trained alone, before the main model. Its result is its logits for every row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from raydebias.models.bias import find_bias_model, weak
from raydebias.models.classifier import classifier_for
from raydebias.models.tokens import Ragged
from raydebias.steps.graph import Step, Work, Workbench
from raydebias.train.batches import Batches
from raydebias.train.bias_rows import BiasRows, standardise
from raydebias.train.converged_bias import out_of_fold_logits
from raydebias.train.fit import Arrays, Fitter, Supplied
from raydebias.train.learner import BiasLearner, FeatureBias
from raydebias.train.loop import optimise
from raydebias.train.predict import evaluating, map_rows
from raydebias.train.recipe import TrainConfig
from raydebias.train.rows import Rows, Sizes
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers


@dataclass(frozen=True)
class FrozenBiasLogits(Step):
    name: str
    capacity: int
    rows: Rows
    learns_added: bool  # Whether it learns from the added pairs too.
    seed: int

    def make(self, bench: Workbench) -> Arrays:
        is_weak = find_bias_model(self.name).reads == "pair"
        fitter = bench.fitter(self.rows, self.seed, weak.EPOCHS if is_weak else None)
        inputs = fitter.inputs
        training_rows = inputs.bias_training_rows(self.learns_added)
        if is_weak:
            return {"logits": self._of_weak_model(fitter, training_rows)}
        whole_set = inputs.whole_set
        if whole_set and self.name in whole_set.features and fitter.recipe.bias_epochs is None:
            added_places = whole_set.places[inputs.bias_training_rows(with_added=False) : training_rows]
            logits = converged_logits(
                self.name, self.capacity, whole_set, inputs.label_names, self.seed, fitter.workers, added_places
            )
            return {"logits": logits}
        return {"logits": self._fitted_on_runs_rows(fitter, training_rows)}

    def _of_weak_model(self, fitter: Fitter, training_rows: int) -> np.ndarray:
        """The logits of the main model after training on only `capacity` rows."""
        few_rows = np.random.RandomState(self.seed).permutation(training_rows)[: self.capacity]
        return fitter.fit(Setting(), Supplied(fitter.inputs.start), few_rows).logits(fitter.inputs.tokens)

    def _fitted_on_runs_rows(self, fitter: Fitter, training_rows: int) -> np.ndarray:
        """The logits of a model over features that learns from this run's rows, and not from the whole set."""
        inputs = fitter.inputs
        recipe = fitter.recipe
        model = find_bias_model(self.name)
        torch.manual_seed(self.seed)
        features = inputs.features[self.name]
        if model.reads == "encoder" and isinstance(features, Ragged):
            features = standardise(self.name, _encoded(features, fitter), training_rows)
        one_worker = Workers(fitter.workers.device)  # The model is small, so each worker trains its own identical copy.

        def new_bias() -> FeatureBias:
            return FeatureBias(model, self.capacity, features, inputs.label_names, one_worker).to(one_worker.device)

        if recipe.bias_epochs is None:
            return out_of_fold_logits(new_bias, inputs.labels, training_rows, self.seed)
        bias = new_bias()
        batches = Batches(np.arange(training_rows), recipe.batch_size, recipe.bias_epochs, self.seed)
        optimise(BiasLearner(bias, inputs.labels), nn.Module(), batches, replace(recipe, precision="fp32"), one_worker)
        with evaluating(bias):
            return map_rows(bias, inputs.tokens.lengths, one_worker)

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        reads = find_bias_model(self.name).reads
        tokens = sizes.tokens(self.rows)
        share = sizes.share(recipe.top_layers)
        if reads != "pair":  # One sentence is about half of a pair.
            return Work(scored_tokens=tokens / 2 if reads == "encoder" else 0, share=share)
        trained_rows = min(self.capacity, sizes.count(self.rows))
        return Work(
            optimiser_steps=recipe.steps(trained_rows, weak.EPOCHS),
            trained_tokens=weak.EPOCHS * trained_rows * sizes.row_tokens,
            scored_tokens=tokens,
            share=share,
        )


def _encoded(sentences: Ragged, fitter: Fitter) -> np.ndarray:
    """The starting model's vector for each sentence."""
    model = fitter.inputs.start.with_top(fitter.recipe.top_layers).build()
    encoder = classifier_for(model).to(fitter.workers.device)
    with evaluating(encoder):
        return map_rows(lambda rows: encoder.encode_alone(sentences.take(rows)), sentences.lengths, fitter.workers)


def converged_logits(
    name: str,
    capacity: int,
    rows: BiasRows,
    labels: tuple[str, ...],
    seed: int,
    workers: Workers,
    also_learnt: Sequence[int] | np.ndarray = (),
) -> np.ndarray:
    """A bias model's out-of-fold logits for the rows at `rows.places`.

    It learns from the training rows, and from the rows at the places in `also_learnt`.
    """
    learnt = np.union1d(np.arange(rows.training_rows), np.array(also_learnt, int))
    learnt_first = np.r_[learnt, np.setdiff1d(rows.places, learnt)]
    features = rows.features[name]
    features = features.take(learnt_first) if isinstance(features, Ragged) else features[learnt_first]
    one_worker = Workers(workers.device)

    def new_bias() -> FeatureBias:
        return FeatureBias(find_bias_model(name), capacity, features, labels, one_worker).to(one_worker.device)

    torch.manual_seed(seed)
    logits = out_of_fold_logits(new_bias, rows.labels[learnt_first], len(learnt), seed)
    row_in_logits = np.zeros(len(rows.labels), int)
    row_in_logits[learnt_first] = np.arange(len(learnt_first))
    return logits[row_in_logits[rows.places]]
