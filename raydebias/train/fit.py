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

FINISH_ROWS, HELD_OUT_OF = 4096, 5
Arrays = dict[str, np.ndarray]
OnProgress = Callable[
    [History, Callable[[], "Fitted"]], None
]  # is called every few steps, and can ask for the model so far


def _finish_rows(batches: Batches) -> np.ndarray:
    return batches.order(batches.epochs)[:FINISH_ROWS]


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    history: History
    workers: Workers
    precision: str  # of its predictions
    bias_metrics: dict[str, float] = field(default_factory=dict)
    finish: Callable[[torch.Tensor], torch.Tensor] | None = None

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
    bias_logits: Mapping[str, np.ndarray] = field(default_factory=dict)  # of each frozen bias model
    prepared: np.ndarray | None = None  # by the method, for its loss
    draws: np.ndarray | None = None  # how often the method draws each ordinary row
    start_logits: np.ndarray | None = None
    bias_weights: Mapping[str, Arrays] = field(default_factory=dict)  # that each other bias model starts from


@dataclass(frozen=True)
class Fitter:
    inputs: Inputs  # cut to the run's rows
    config: TrainConfig  # the study's, with its rate and precision settled
    seed: int
    workers: Workers
    checkpoints: Checkpoints | None
    watch: OnProgress | None

    def fit(self, setting: Setting, supplied: Supplied, rows: np.ndarray | None = None) -> Fitted:
        """On `rows` or, by default, on those that the method takes."""
        if rows is None and (refit := find_method(setting.method).refit):
            held, others = self._held_out_fifth()
            return self._with_new_output_layer(self._train(setting, supplied, others), refit, setting, held)
        if rows is None and supplied.draws is not None:  # as many steps as ever, and then every added pair
            rows = np.r_[in_proportion(supplied.draws), len(supplied.draws) : self.inputs.training_rows]
        return self._train(setting, supplied, rows)

    def restore(self, setting: Setting, weights: Arrays) -> Fitted:
        """The model that `fit` gave, from its weights."""
        return self._finished(setting, self._restored(setting, weights), History(0), self._batches(setting, None))

    def _train(self, setting: Setting, supplied: Supplied, rows: np.ndarray | None) -> Fitted:
        inputs, workers, config = self.inputs, self.workers, setting.training(self.config)
        torch.manual_seed(self.seed)
        classifier = classifier_for(supplied.start.with_top(config.top_layers).build())
        if supplied.start.lora and config.precision == "bf16":
            adapters.freeze_in_bf16(classifier)
        biases = [self._bias(name, setting, supplied, classifier) for name in setting.bias_models]
        learner = Learner(
            classifier, biases, supplied.prepared, setting, inputs, config.precision, workers, supplied.start_logits
        )
        learner.to(workers.device)
        bias_rates = {
            weight: rate
            for name, bias in zip(setting.bias_models, biases, strict=True)
            if isinstance(bias, FeatureBias) and supplied.bias_weights.get(name)
            for weight, rate in following_rates(bias).items()
        }
        batches = self._batches(setting, rows)
        # The hypothesis alone can keep words that truncation cuts from the pair.
        read = [inputs.tokens, *(bias.features for bias in biases if isinstance(bias, FeatureBias) and bias.shared)]
        ids = [texts.values[: texts.offsets[inputs.training_rows], 0] for texts in read if isinstance(texts, Ragged)]
        decay = np.prod(1 - config.rate * config.weight_decay * rate_factors(len(batches), config.warmup))

        def watch(history: History) -> None:
            if learner.stopping:
                learner.stopping.check(history)
            if self.watch:
                self.watch(history, lambda: self._finished(setting, classifier, history, batches))

        with only_used_words(classifier, ids, float(decay)):
            self._restrain(learner, setting, config.precision)
            history = optimise(learner, classifier, batches, config, workers, self.checkpoints, watch, bias_rates)
            if learner.stopping:
                learner.stopping.go_back()
        bias_metrics = self._bias_metrics(biases, find_method(setting.method), _finish_rows(batches))
        return replace(self._finished(setting, classifier, history, batches), bias_metrics=bias_metrics)

    def _restrain(self, learner: Learner, setting: Setting, precision: str) -> None:
        def logits(rows: np.ndarray) -> np.ndarray:
            return predict(learner.classifier, self.inputs.tokens.take(rows), self.workers, precision)

        if learner.method.restrained and setting.parameters.get("l2"):
            learner.drift = Drift(learner.classifier)
        if learner.method.restrained and (checks := round(setting.parameters.get("checks", 0))):
            learner.stopping = EarlyStopping(learner.classifier, self.inputs, checks, logits)

    def _restored(self, setting: Setting, weights: Arrays) -> Classifier:
        start = self.inputs.start.after(weights) if weights else replace(self.inputs.start, lora=None)
        return classifier_for(start.with_top(setting.training(self.config).top_layers).build()).to(self.workers.device)

    def _batches(self, setting: Setting, rows: np.ndarray | None) -> Batches:
        config = setting.training(self.config)
        rows = np.arange(self.inputs.training_rows) if rows is None else rows
        classes = self.inputs.labels[rows] if find_method(setting.method).balanced_batch else None
        return Batches(rows, config.batch_size, config.epochs, self.seed, classes)

    def _held_out_fifth(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each group's rows, and then the others."""
        shuffled = np.random.RandomState(self.seed).permutation(self.inputs.training_rows)
        by_group = shuffled[np.lexsort((self.inputs.labels[shuffled], self.inputs.groups[shuffled]))]
        return by_group[::HELD_OUT_OF], np.setdiff1d(by_group, by_group[::HELD_OUT_OF])

    def _with_new_output_layer(self, fitted: Fitted, refit: Callable, setting: Setting, held: np.ndarray) -> Fitted:
        inputs, classes = self.inputs, len(self.inputs.label_names)
        name, layer = output_layer.find(model := fitted.classifier.model, classes)
        features = output_layer.inputs_of(model, name, lambda: fitted.logits(inputs.tokens.take(held)))
        about = inputs.labels[held], inputs.groups[held], classes, layer.bias is not None, setting.parameters
        output_layer.assign(layer, *refit(HeldOut(features, *about)))
        return fitted

    def _finished(self, setting: Setting, classifier: Classifier, history: History, batches: Batches) -> Fitted:
        if self.config.score_in_fp32 and any(weight.dtype == torch.bfloat16 for weight in classifier.parameters()):
            classifier = self._restored(setting, weights_of(classifier.model))
        precision = "fp32" if self.config.score_in_fp32 else self.config.precision
        fitted = Fitted(classifier, history, self.workers, precision)
        if (finish := find_method(setting.method).finish) is None:
            return fitted
        sample = _finish_rows(batches)
        logits = torch.from_numpy(fitted.logits(self.inputs.tokens.take(sample)))
        return replace(fitted, finish=finish(logits, torch.from_numpy(self.inputs.labels[sample])))

    def _bias(
        self, name: str, setting: Setting, supplied: Supplied, classifier: Classifier
    ) -> FeatureBias | FrozenBias:
        if setting.frozen:
            return FrozenBias(supplied.bias_logits[name], self.workers)
        model, inputs = find_bias_model(name), self.inputs
        encoder = classifier if model.reads == "encoder" else None
        capacity = setting.bias_capacity or 0
        if not (inputs.whole_set and supplied.bias_weights.get(name)):
            return FeatureBias(model, capacity, inputs.features[name], inputs.label_names, self.workers, encoder)
        features, places = inputs.whole_set.features[name], inputs.whole_set.places
        bias = FeatureBias(model, capacity, features, inputs.label_names, self.workers, places=places)
        bias.load_state_dict({key: torch.tensor(array) for key, array in supplied.bias_weights[name].items()})
        return bias

    def _bias_metrics(
        self, biases: list[FeatureBias | FrozenBias], method: Method, sample: np.ndarray
    ) -> dict[str, float]:
        labels, lengths = self.inputs.labels, self.inputs.tokens.lengths
        held = np.arange(self.inputs.training_rows, len(labels))
        if not biases or not len(held):
            return {}

        def run(bias: FeatureBias | FrozenBias, rows: np.ndarray) -> torch.Tensor:
            in_bf16 = bias.uses_encoder and self.inputs.start.lora and self.config.precision == "bf16"
            with autocast(self.workers.device, "bf16" if in_bf16 else "fp32"):  # as the frozen weights are held
                return bias(rows)

        @torch.no_grad()
        def logits(rows: np.ndarray) -> torch.Tensor:
            def together(part: np.ndarray) -> torch.Tensor:
                return combine([run(bias, rows[part]) for bias in biases], method.several)

            return torch.from_numpy(map_rows(together, lengths[rows], self.workers))

        on_held, on_sample = logits(held), logits(sample)
        if method.finish and method.bias == "joint":  # like the main head, it was trained only through that step
            finish = method.finish(on_sample, torch.from_numpy(labels[sample]))
            on_held, on_sample = finish(on_held).detach(), finish(on_sample).detach()
        against = bias_quality.share_against(on_sample.numpy(), labels[sample])
        rows_against = {bias_quality.ROWS_AGAINST: round(against * self.inputs.training_rows)}
        return bias_quality.on_validation_rows(on_held.numpy(), labels[held]) | rows_against
