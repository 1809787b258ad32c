"""One training of the main model, given all that had to be made first."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from raydebias.methods import HeldOut, Method, find_method
from raydebias.models import adapters
from raydebias.models.bias import find_bias_model
from raydebias.models.classifier import Classifier, classifier_for
from raydebias.models.initial_weights import InitialWeights, weights_of
from raydebias.models.tokens import Ragged
from raydebias.train import bias_quality, output_layer
from raydebias.train.batches import Batches, in_proportion
from raydebias.train.converged_bias import following_rates
from raydebias.train.hardware import autocast
from raydebias.train.inputs import Inputs
from raydebias.train.learner import FeatureBias, FrozenBias, Learner, combine
from raydebias.train.loop import Diverged, History, optimise, rate_factors
from raydebias.train.predict import map_rows, predict
from raydebias.train.recipe import TrainConfig
from raydebias.train.regularisation import Drift, EarlyStopping
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting
from raydebias.train.used_words import only_used_words
from raydebias.train.workers import Workers

FINISH_ROWS = 4096  # A method's last step, and the bias model's metrics, use so many of the training rows.
HELD_OUT_OF = 5  # A method that fits the output layer again holds out one row in so many.

Arrays = dict[str, np.ndarray]
# It is called every few steps, with the history and a function that gives the model as it is so far.
OnProgress = Callable[[History, Callable[[], "Fitted"]], None]


@dataclass(frozen=True)
class Fitted:
    """A trained model, ready to predict."""

    classifier: Classifier
    history: History
    workers: Workers
    precision: str  # It predicts in this precision.
    bias_metrics: dict[str, float] = field(default_factory=dict)
    finish: Callable[[torch.Tensor], torch.Tensor] | None = None  # The method's last step, outside the network.

    @property
    def bias_accuracy(self) -> float | None:
        return self.bias_metrics.get(bias_quality.ACCURACY)

    def logits(self, tokens: Ragged) -> np.ndarray:
        logits = predict(self.classifier, tokens, self.workers, self.precision)
        if self.finish:
            logits = self.finish(torch.from_numpy(logits)).detach().numpy()
        if not np.isfinite(logits).all():
            raise Diverged("The trained model's outputs are NaN or infinite. Try a lower train.lr.")
        return logits


@dataclass(frozen=True)
class Supplied:
    """What earlier steps have made for a training."""

    start: InitialWeights
    bias_logits: Mapping[str, np.ndarray] = field(default_factory=dict)  # Each frozen bias model's, by name.
    prepared: np.ndarray | None = None  # The method's value for each row, which its loss reads.
    draws: np.ndarray | None = None  # How often the method draws each ordinary row.
    start_logits: np.ndarray | None = None
    bias_weights: Mapping[str, Arrays] = field(default_factory=dict)  # What each unfrozen bias model starts from.


@dataclass(frozen=True)
class Fitter:
    """Trains the main model on one run's rows, or builds it again from its weights."""

    inputs: Inputs
    recipe: TrainConfig  # This is the study's, with its rate and precision settled. A setting may depart from it.
    seed: int
    workers: Workers
    checkpoints: Checkpoints | None
    watch: OnProgress | None

    def fit(self, setting: Setting, supplied: Supplied, rows: np.ndarray | None = None) -> Fitted:
        """Trains on `rows` or, by default, on the rows that the setting's method takes."""
        if rows is not None:
            return self._train(setting, supplied, rows)
        refit = find_method(setting.method).refit
        if refit:
            held_rows, other_rows = self._hold_out_of_each_group()
            fitted = self._train(setting, supplied, other_rows)
            self._refit_output_layer(fitted, refit, setting, held_rows)
            return fitted
        if supplied.draws is not None:  # The run draws as many ordinary rows as ever, and then takes every added pair.
            rows = np.r_[in_proportion(supplied.draws), len(supplied.draws) : self.inputs.training_rows]
        return self._train(setting, supplied, rows)

    def restore(self, setting: Setting, weights: Arrays) -> Fitted:
        """Builds the model that `fit` gave, from its weights. With no weights, that is the checkpoint as it came."""
        classifier = self._classifier_from(setting, weights)
        return self._ready_to_predict(setting, classifier, History(0), self._batches(setting, None))

    def _train(self, setting: Setting, supplied: Supplied, rows: np.ndarray | None) -> Fitted:
        recipe = setting.training(self.recipe)
        torch.manual_seed(self.seed)
        classifier = classifier_for(supplied.start.with_top(recipe.top_layers).build())
        if supplied.start.lora and recipe.precision == "bf16":
            adapters.freeze_in_bf16(classifier)
        biases = [self._bias(name, setting, supplied, classifier) for name in setting.bias_models]
        learner = Learner(
            classifier,
            biases,
            supplied.prepared,
            setting,
            self.inputs,
            recipe.precision,
            self.workers,
            supplied.start_logits,
        )
        learner.to(self.workers.device)

        bias_rates = {}
        for name, bias in zip(setting.bias_models, biases, strict=True):
            if isinstance(bias, FeatureBias) and supplied.bias_weights.get(name):
                bias_rates.update(following_rates(bias))
        batches = self._batches(setting, rows)
        total_decay = np.prod(1 - recipe.rate * recipe.weight_decay * rate_factors(len(batches), recipe.warmup))

        def watch(history: History) -> None:
            if learner.stopping:
                learner.stopping.check(history)
            if self.watch:
                self.watch(history, lambda: self._ready_to_predict(setting, classifier, history, batches))

        with only_used_words(classifier, self._training_token_ids(biases), float(total_decay)):
            self._add_regularisation(learner, setting, recipe.precision)
            history = optimise(learner, classifier, batches, recipe, self.workers, self.checkpoints, watch, bias_rates)
            if learner.stopping:
                learner.stopping.restore_best()
        bias_metrics = self._bias_metrics(biases, find_method(setting.method), _finish_rows(batches))
        return replace(self._ready_to_predict(setting, classifier, history, batches), bias_metrics=bias_metrics)

    def _batches(self, setting: Setting, rows: np.ndarray | None) -> Batches:
        recipe = setting.training(self.recipe)
        rows = np.arange(self.inputs.training_rows) if rows is None else rows
        balance_by = self.inputs.labels[rows] if find_method(setting.method).balanced_batch else None
        return Batches(rows, recipe.batch_size, recipe.epochs, self.seed, balance_by)

    def _bias(
        self, name: str, setting: Setting, supplied: Supplied, classifier: Classifier
    ) -> FeatureBias | FrozenBias:
        """Builds one of the setting's bias models: frozen, from converged weights, or from random ones."""
        if setting.frozen:
            return FrozenBias(supplied.bias_logits[name], self.workers)
        model = find_bias_model(name)
        capacity = setting.bias_capacity or 0
        labels = self.inputs.label_names
        whole_set = self.inputs.whole_set
        converged_weights = supplied.bias_weights.get(name)
        if whole_set and converged_weights:
            bias = FeatureBias(model, capacity, whole_set.features[name], labels, self.workers, places=whole_set.places)
            bias.load_state_dict({key: torch.tensor(array) for key, array in converged_weights.items()})
            return bias
        encoder = classifier if model.reads == "encoder" else None
        return FeatureBias(model, capacity, self.inputs.features[name], labels, self.workers, encoder)

    def _training_token_ids(self, biases: list[FeatureBias | FrozenBias]) -> list[np.ndarray]:
        """The ids that the main model embeds in training. A hypothesis alone can keep words that its pair loses."""
        bias_texts = [bias.features for bias in biases if isinstance(bias, FeatureBias) and bias.uses_encoder]
        return [
            texts.values[: texts.offsets[self.inputs.training_rows], 0]
            for texts in (self.inputs.tokens, *bias_texts)
            if isinstance(texts, Ragged)
        ]

    def _add_regularisation(self, learner: Learner, setting: Setting, precision: str) -> None:
        """Gives the learner the penalty and the early stopping that the setting asks for."""
        if not learner.method.restrained:
            return

        def logits_of(rows: np.ndarray) -> np.ndarray:
            return predict(learner.classifier, self.inputs.tokens.take(rows), self.workers, precision)

        if setting.parameters.get("l2"):
            learner.drift = Drift(learner.classifier)
        checks = round(setting.parameters.get("checks", 0))
        if checks:
            learner.stopping = EarlyStopping(learner.classifier, self.inputs, checks, logits_of)

    def _hold_out_of_each_group(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns a random fifth of the training rows of each group and label, and the other rows."""
        shuffled = np.random.RandomState(self.seed).permutation(self.inputs.training_rows)
        by_group = shuffled[np.lexsort((self.inputs.labels[shuffled], self.inputs.groups[shuffled]))]
        held_rows = by_group[::HELD_OUT_OF]
        return held_rows, np.setdiff1d(by_group, held_rows)

    def _refit_output_layer(self, fitted: Fitted, refit: Callable, setting: Setting, held_rows: np.ndarray) -> None:
        inputs = self.inputs
        model = fitted.classifier.model
        classes = len(inputs.label_names)
        name, layer = output_layer.find(model, classes)
        features = output_layer.inputs_of(model, name, lambda: fitted.logits(inputs.tokens.take(held_rows)))
        has_offset = layer.bias is not None
        labels = inputs.labels[held_rows]
        groups = inputs.groups[held_rows]
        output_layer.assign(layer, *refit(HeldOut(features, labels, groups, classes, has_offset, setting.parameters)))

    def _classifier_from(self, setting: Setting, weights: Arrays) -> Classifier:
        start = self.inputs.start.after(weights) if weights else replace(self.inputs.start, lora=None)
        model = start.with_top(setting.training(self.recipe).top_layers).build()
        return classifier_for(model).to(self.workers.device)

    def _ready_to_predict(self, setting: Setting, classifier: Classifier, history: History, batches: Batches) -> Fitted:
        """Puts the classifier in the precision that it scores in, and fits the method's last step, if it has one."""
        if self.recipe.score_in_fp32 and any(weight.dtype == torch.bfloat16 for weight in classifier.parameters()):
            classifier = self._classifier_from(setting, weights_of(classifier.model))
        precision = "fp32" if self.recipe.score_in_fp32 else self.recipe.precision
        fitted = Fitted(classifier, history, self.workers, precision)
        fit_last_step = find_method(setting.method).finish
        if fit_last_step is None:
            return fitted
        sample = _finish_rows(batches)
        logits = torch.from_numpy(fitted.logits(self.inputs.tokens.take(sample)))
        return replace(fitted, finish=fit_last_step(logits, torch.from_numpy(self.inputs.labels[sample])))

    def _bias_metrics(
        self, biases: list[FeatureBias | FrozenBias], method: Method, sample: np.ndarray
    ) -> dict[str, float]:
        """Scores the bias models together on the validation rows, and on a `sample` of the training rows."""
        labels = self.inputs.labels
        validation_rows = np.arange(self.inputs.training_rows, len(labels))
        if not biases or not len(validation_rows):
            return {}
        validation_logits = self._combined_bias_logits(biases, method, validation_rows)
        sample_logits = self._combined_bias_logits(biases, method, sample)
        if method.finish and method.bias == "joint":  # Like the main head, it was trained only through that last step.
            last_step = method.finish(sample_logits, torch.from_numpy(labels[sample]))
            validation_logits = last_step(validation_logits).detach()
            sample_logits = last_step(sample_logits).detach()
        metrics = bias_quality.on_validation_rows(validation_logits.numpy(), labels[validation_rows])
        share_against = bias_quality.share_against(sample_logits.numpy(), labels[sample])
        metrics[bias_quality.ROWS_AGAINST] = round(share_against * self.inputs.training_rows)
        return metrics

    @torch.no_grad()
    def _combined_bias_logits(
        self, biases: list[FeatureBias | FrozenBias], method: Method, rows: np.ndarray
    ) -> torch.Tensor:
        encoder_is_in_bf16 = self.inputs.start.lora and self.recipe.precision == "bf16"

        def logits_of(batch: np.ndarray) -> torch.Tensor:
            logits_by_bias = []
            for bias in biases:
                with autocast(self.workers.device, "bf16" if bias.uses_encoder and encoder_is_in_bf16 else "fp32"):
                    logits_by_bias.append(bias(rows[batch]))
            return combine(logits_by_bias, method.several)

        return torch.from_numpy(map_rows(logits_of, self.inputs.tokens.lengths[rows], self.workers))


def _finish_rows(batches: Batches) -> np.ndarray:
    """A sample of the training rows: the first of the epoch that would come after the last."""
    return batches.order(batches.epochs)[:FINISH_ROWS]
