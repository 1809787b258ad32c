"""One run from start to trained model, with whatever it needs trained first."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import nn

from raydebias import sealed
from raydebias.errors import require
from raydebias.files import digest
from raydebias.methods import HeldOut, Method, Preparation, find_method
from raydebias.models import adapters
from raydebias.models.bias import find_bias_model, weak
from raydebias.models.classifier import Classifier, classifier_for
from raydebias.models.loading import InitialWeights, weights_of
from raydebias.models.tokens import Ragged
from raydebias.storage import Store
from raydebias.train import output_layer
from raydebias.train.batches import Batches, in_proportion
from raydebias.train.checkpoints import Checkpoints
from raydebias.train.config import Setting
from raydebias.train.converged_bias import out_of_fold_logits
from raydebias.train.hardware import autocast, best_precision
from raydebias.train.inputs import Inputs, standardise
from raydebias.train.learner import BiasLearner, FeatureBias, FrozenBias, Learner, bias_rows, combine
from raydebias.train.loop import Diverged, History, optimise, rate_factors
from raydebias.train.predict import evaluating, map_rows, predict
from raydebias.train.recipe import RANK, TrainConfig
from raydebias.train.used_words import only_used_words
from raydebias.train.workers import Workers

FINISH_ROWS, _HELD_OUT_OF = 4096, 5

Arrays = dict[str, np.ndarray]
Watch = Callable[[History], None] | None
Look = Callable[[History, Callable[[], "Fitted"]], None] | None  # a watch that can ask for the model so far


def _finish_rows(batches: Batches) -> np.ndarray:
    return batches.order(batches.epochs)[:FINISH_ROWS]


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    history: History
    workers: Workers
    precision: str  # of its predictions
    bias_accuracy: float | None = None  # on the validation rows
    finish: Callable[[torch.Tensor], torch.Tensor] | None = None

    def logits(self, tokens: Ragged) -> np.ndarray:
        logits = predict(self.classifier, tokens, self.workers, self.precision)
        if self.finish:
            logits = self.finish(torch.from_numpy(logits)).detach().numpy()
        if not np.isfinite(logits).all():
            raise Diverged("The trained model's outputs are NaN or infinite. Try a lower train.lr.")
        return logits


@dataclass(frozen=True)
class Fitter:
    """Trains settings on one set of inputs, with one recipe and seed."""

    inputs: Inputs
    config: TrainConfig
    seed: int
    workers: Workers = Workers()
    checkpoints: Checkpoints | None = None
    cache: Store | None = None  # weights, teachers and frozen bias models, shared among runs
    cached_as: Mapping[str, str] = field(default_factory=dict)  # where other runs leave their weights, by setting
    watch_earlier: Watch = None  # those of them that have to be trained here

    def fit(self, setting: Setting, watch: Watch = None, rows: np.ndarray | None = None, look: Look = None) -> Fitted:
        """What a run needs first (a baseline, teacher or frozen bias model) keeps the study's recipe, to be shared."""
        start = self.inputs.start.with_rank(setting.recipe.get(RANK))
        if setting.from_baseline:
            start = start.after(first := self._weights(Setting(), start))
        if setting.interpolate < 1:
            end = self._weights(setting.trained, start)
            return self.restore(setting, adapters.between(first, end, setting.interpolate))
        return self._for(setting)._fit(setting, start, watch, rows, look)

    def restore(self, setting: Setting, weights: Arrays) -> Fitted:
        """The model that `fit` gave, from its kept weights."""
        own = self._for(setting)
        return own._finished(setting, self._restored(weights), History(0), own._batches(setting, None))

    def _restored(self, weights: Arrays) -> Classifier:
        return classifier_for(self.inputs.start.after(weights).build()).to(self.workers.device)

    def _for(self, setting: Setting) -> "Fitter":
        precision = best_precision(self.workers.device) if self.config.precision == "auto" else self.config.precision
        inputs = self.inputs.for_run(setting.added, setting.further_rows, setting.replaces_rows)
        config = replace(self.config.with_default_rate(inputs.start.rate), precision=precision)
        return replace(self, config=config, inputs=inputs)

    def _batches(self, setting: Setting, rows: np.ndarray | None) -> Batches:
        config = setting.training(self.config)
        rows = np.arange(self.inputs.training_rows) if rows is None else rows
        classes = self.inputs.labels[rows] if find_method(setting.method).balanced_batch else None
        return Batches(rows, config.batch_size, config.epochs, self.seed, classes)

    def _fit(
        self, setting: Setting, start: InitialWeights, watch: Watch, rows: np.ndarray | None = None, look: Look = None
    ) -> Fitted:
        if rows is None and (refit := find_method(setting.method).refit):
            return self._refitted(refit, setting, start, watch)
        inputs, workers, config = self.inputs, self.workers, setting.training(self.config)
        frozen = {name: self._frozen_logits(name, setting) for name in setting.bias_models if setting.frozen}
        teachers_start = start if setting.replaces_rows else inputs.start
        prepared = self._prepared(setting, "prepare", inputs.training_rows, teachers_start)
        rows = self._sampled(setting, teachers_start) if rows is None else rows

        torch.manual_seed(self.seed)
        classifier = classifier_for(start.build())
        if start.lora and config.precision == "bf16":
            adapters.freeze_in_bf16(classifier)
        biases = [
            FrozenBias(frozen[name], workers) if setting.frozen else self._joint_bias(name, setting, classifier)
            for name in setting.bias_models
        ]
        learner = Learner(classifier, biases, prepared, setting, inputs, config.precision, workers).to(workers.device)
        batches = self._batches(setting, rows)
        # The hypothesis alone can keep words that truncation cuts from the pair.
        read = [inputs.tokens, *(bias.features for bias in biases if isinstance(bias, FeatureBias) and bias.shared)]
        ids = [each.values[: each.offsets[inputs.training_rows], 0] for each in read if isinstance(each, Ragged)]
        decay = np.prod(1 - config.rate * config.weight_decay * rate_factors(len(batches), config.warmup))

        def each_few_steps(history: History) -> None:
            if watch:
                watch(history)
            if look:
                look(history, lambda: self._finished(setting, classifier, history, batches))

        with only_used_words(classifier, ids, float(decay)):
            history = optimise(learner, classifier, batches, config, workers, self.checkpoints, each_few_steps)
        bias_accuracy = self._bias_accuracy(biases, find_method(setting.method), _finish_rows(batches))
        return replace(self._finished(setting, classifier, history, batches), bias_accuracy=bias_accuracy)

    def _refitted(self, refit: Callable, setting: Setting, start: InitialWeights, watch: Watch) -> Fitted:
        """Trains on four fifths of each group's rows. The output layer then comes from the rest."""
        inputs, classes = self.inputs, len(self.inputs.label_names)
        shuffled = np.random.RandomState(self.seed).permutation(inputs.training_rows)
        by_group = shuffled[np.lexsort((inputs.labels[shuffled], inputs.groups[shuffled]))]
        held = by_group[::_HELD_OUT_OF]
        fitted = self._fit(setting, start, watch, np.setdiff1d(by_group, held))
        name, layer = output_layer.find(model := fitted.classifier.model, classes)
        features = output_layer.inputs_of(model, name, lambda: fitted.logits(inputs.tokens.take(held)))
        about = inputs.labels[held], inputs.groups[held], classes, layer.bias is not None, setting.parameters
        output_layer.assign(layer, *refit(HeldOut(features, *about)))
        return fitted

    def _finished(self, setting: Setting, classifier: Classifier, history: History, batches: Batches) -> Fitted:
        if self.config.score_in_fp32 and any(weight.dtype == torch.bfloat16 for weight in classifier.parameters()):
            classifier = self._restored(weights_of(classifier.model))
        fitted = Fitted(
            classifier, history, self.workers, "fp32" if self.config.score_in_fp32 else self.config.precision
        )
        if (finish := find_method(setting.method).finish) is None:
            return fitted
        sample = _finish_rows(batches)
        logits = torch.from_numpy(fitted.logits(self.inputs.tokens.take(sample)))
        return replace(fitted, finish=finish(logits, torch.from_numpy(self.inputs.labels[sample])))

    def _joint_bias(self, name: str, setting: Setting, classifier: Classifier) -> FeatureBias:
        model, inputs = find_bias_model(name), self.inputs
        encoder = classifier if model.reads == "encoder" else None
        return FeatureBias(
            model, setting.bias_capacity or 0, inputs.features[name], inputs.label_names, self.workers, encoder
        )

    def _bias_accuracy(
        self, biases: list[FeatureBias | FrozenBias], method: Method, sample: np.ndarray
    ) -> float | None:
        labels, lengths = self.inputs.labels, self.inputs.tokens.lengths
        held = np.arange(self.inputs.training_rows, len(labels))
        if not biases or not len(held):
            return None

        def run(bias: FeatureBias | FrozenBias, rows: np.ndarray) -> torch.Tensor:
            in_bf16 = bias.uses_encoder and self.inputs.start.lora and self.config.precision == "bf16"
            with autocast(self.workers.device, "bf16" if in_bf16 else "fp32"):  # as the frozen weights are held
                return bias(rows)

        @torch.no_grad()
        def logits(rows: np.ndarray) -> torch.Tensor:
            def together(part: np.ndarray) -> torch.Tensor:
                return combine([run(bias, rows[part]) for bias in biases], method.several)

            return torch.from_numpy(map_rows(together, lengths[rows], self.workers))

        scores = logits(held)
        if method.finish and method.bias == "joint":  # like the main head, it was trained only through that step
            scores = method.finish(logits(sample), torch.from_numpy(labels[sample]))(scores)
        return float((scores.argmax(1).numpy() == labels[held]).mean())

    def _cached(self, what: object, build: Callable[["Fitter"], Arrays], key: str | None = None) -> Arrays:
        inputs = self.inputs
        key = key or digest([what, inputs.digest, inputs.start.config.to_dict(), asdict(self.config), self.seed])
        stored = sealed.arrays_in(self.cache.read(key)) if self.cache else None
        # Another run may store it between two workers' looks, and building needs them all.
        if self.workers.all_agree(stored is not None) and stored:
            return stored
        own = self.checkpoints and replace(self.checkpoints, store=self.checkpoints.store / key)
        built = build(replace(self, checkpoints=own))
        if self.cache and self.workers.rank == 0:
            self.cache.write(key, sealed.from_arrays(built))
        return built

    def _weights(self, setting: Setting, start: InitialWeights) -> Arrays:
        def build(fitter: Fitter) -> Arrays:
            return weights_of(fitter._fit(setting, start, self.watch_earlier).classifier.model)

        return self._for(setting)._cached(["weights", setting.values()], build, self.cached_as.get(setting.name))

    def _sampled(self, setting: Setting, teachers_start: InitialWeights) -> np.ndarray | None:
        """The ordinary rows as the method draws them, which takes as many steps, and then every added pair."""
        ordinary = self.inputs.training_rows - self.inputs.added_rows
        if (weights := self._prepared(setting, "sample", ordinary, teachers_start)) is None:
            return None
        require(
            weights.shape == (ordinary,) and weights.min() >= 0 and 0 < weights.sum() < np.inf,
            f"{setting.method} must give each of the {ordinary:,} rows a weight of 0 or more, and keep at least one.",
        )
        return np.r_[in_proportion(weights), ordinary : self.inputs.training_rows]

    def _prepared(self, setting: Setting, step: str, rows: int, teachers_start: InitialWeights) -> np.ndarray | None:
        """What the method's `prepare` or `sample` gives for the first rows."""
        inputs, method = self.inputs, find_method(setting.method)
        if (prepare := getattr(method, step)) is None:
            return None

        def teach(fitter: Fitter) -> Arrays:
            return {"logits": fitter._fit(Setting(), teachers_start, None).logits(inputs.tokens)}

        def logits_after(epochs: int) -> np.ndarray:
            return replace(self, config=replace(self.config, epochs=epochs))._cached("teacher", teach)["logits"][:rows]

        def build(_: Fitter) -> Arrays:
            premises, hypotheses = (texts[:rows].to_pylist() for texts in (inputs.premises, inputs.hypotheses))
            training = Preparation(
                inputs.labels[:rows],
                hypotheses,
                partial(logits_after, self.config.epochs),
                premises,
                early_logits=partial(logits_after, 1),
                groups=inputs.groups[:rows].tolist(),
                parameters=setting.parameters,
            )
            return {"values": np.ascontiguousarray(prepare(training), np.float32)}

        return self._cached([step, setting.method, method.version, setting.parameters], build)["values"]

    def _frozen_logits(self, name: str, setting: Setting) -> np.ndarray:
        capacity, taught = setting.bias_capacity or 0, bias_rows(self.inputs, setting)
        what = ["frozen", name, find_bias_model(name).version, capacity, taught]
        return self._cached(what, lambda fitter: {"logits": fitter._train_alone(name, capacity, taught)})["logits"]

    def _train_alone(self, name: str, capacity: int, taught: int) -> np.ndarray:
        """The logits, for every row, of a bias model trained on the first `taught`."""
        inputs, model = self.inputs, find_bias_model(name)
        if model.reads == "pair":
            few = np.random.RandomState(self.seed).permutation(taught)[:capacity]
            briefly = replace(self, config=replace(self.config, epochs=weak.EPOCHS))
            return briefly.fit(Setting(), rows=few).logits(inputs.tokens)
        torch.manual_seed(self.seed)
        features = inputs.features[name]
        if model.reads == "encoder" and isinstance(sentences := features, Ragged):
            encoder = classifier_for(inputs.start.build()).to(self.workers.device)
            with evaluating(encoder):
                vectors = map_rows(
                    lambda rows: encoder.encode_alone(sentences.take(rows)), sentences.lengths, self.workers
                )
            features = standardise(name, vectors, taught)
        alone = Workers(self.workers.device)

        def new_bias() -> FeatureBias:
            return FeatureBias(model, capacity, features, inputs.label_names, alone).to(alone.device)

        if self.config.bias_epochs is None:
            return out_of_fold_logits(new_bias, inputs.labels, taught, self.seed)
        bias = new_bias()
        batches = Batches(np.arange(taught), self.config.batch_size, self.config.bias_epochs, self.seed)
        optimise(BiasLearner(bias, inputs.labels), nn.Module(), batches, replace(self.config, precision="fp32"), alone)
        with evaluating(bias):
            return map_rows(bias, inputs.tokens.lengths, alone)
