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
    learns_added: bool  # from the added pairs too
    seed: int

    def make(self, bench: Workbench) -> Arrays:
        is_weak = find_bias_model(self.name).reads == "pair"
        fitter = bench.fitter(self.rows, self.seed, weak.EPOCHS if is_weak else None)
        taught = fitter.inputs.bias_rows(self.learns_added)
        return {"logits": self._weak(fitter, taught) if is_weak else self._over_features(fitter, taught)}

    def _weak(self, fitter: Fitter, taught: int) -> np.ndarray:
        few = np.random.RandomState(self.seed).permutation(taught)[: self.capacity]
        return fitter.fit(Setting(), Supplied(fitter.inputs.start), few).logits(fitter.inputs.tokens)

    def _over_features(self, fitter: Fitter, taught: int) -> np.ndarray:
        inputs, recipe, model = fitter.inputs, fitter.config, find_bias_model(self.name)
        whole = inputs.whole_set
        if whole and self.name in whole.features and recipe.bias_epochs is None:
            added = whole.places[inputs.bias_rows(with_added=False) : taught]
            return converged_logits(
                self.name, self.capacity, whole, inputs.label_names, self.seed, fitter.workers, added
            )
        torch.manual_seed(self.seed)
        features = inputs.features[self.name]
        if model.reads == "encoder" and isinstance(sentences := features, Ragged):
            encoder = classifier_for(inputs.start.with_top(recipe.top_layers).build()).to(fitter.workers.device)
            with evaluating(encoder):
                vectors = map_rows(
                    lambda rows: encoder.encode_alone(sentences.take(rows)), sentences.lengths, fitter.workers
                )
            features = standardise(self.name, vectors, taught)
        alone = Workers(fitter.workers.device)  # it is small, so each worker trains its own identical copy

        def new_bias() -> FeatureBias:
            return FeatureBias(model, self.capacity, features, inputs.label_names, alone).to(alone.device)

        if recipe.bias_epochs is None:
            return out_of_fold_logits(new_bias, inputs.labels, taught, self.seed)
        bias, batches = new_bias(), Batches(np.arange(taught), recipe.batch_size, recipe.bias_epochs, self.seed)
        optimise(BiasLearner(bias, inputs.labels), nn.Module(), batches, replace(recipe, precision="fp32"), alone)
        with evaluating(bias):
            return map_rows(bias, inputs.tokens.lengths, alone)

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        reads, tokens = find_bias_model(self.name).reads, sizes.tokens(self.rows)
        if reads != "pair":
            return Work(scored_tokens=tokens / 2 if reads == "encoder" else 0, share=sizes.share(recipe.top_layers))
        few = min(self.capacity, sizes.count(self.rows))
        return Work(
            recipe.steps(few, weak.EPOCHS), weak.EPOCHS * few * sizes.row_tokens, tokens, sizes.share(recipe.top_layers)
        )


def converged_logits(
    name: str,
    capacity: int,
    rows: BiasRows,
    labels: tuple[str, ...],
    seed: int,
    workers: Workers,
    also_taught: Sequence[int] | np.ndarray = (),
) -> np.ndarray:
    """For the rows that are asked about."""
    taught = np.union1d(np.arange(rows.taught), np.array(also_taught, int))
    order = np.r_[taught, np.setdiff1d(rows.places, taught)]
    features, alone = rows.features[name], Workers(workers.device)
    features = features.take(order) if isinstance(features, Ragged) else features[order]

    def new_bias() -> FeatureBias:
        return FeatureBias(find_bias_model(name), capacity, features, labels, alone).to(alone.device)

    torch.manual_seed(seed)
    place_of = np.zeros(len(rows.labels), int)
    place_of[order] = np.arange(len(order))
    return out_of_fold_logits(new_bias, rows.labels[order], len(taught), seed)[place_of[rows.places]]
