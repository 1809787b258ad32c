"""The modules that the loop trains. Each turns a batch of row numbers into a loss."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from raydebias.methods import find_method
from raydebias.methods._math import cross_entropy, divergence
from raydebias.methods._protocol import ROW_INPUTS
from raydebias.models.bias import BiasModel
from raydebias.models.bias_network import BiasHead
from raydebias.models.classifier import Classifier
from raydebias.models.fast_path.kernels import to_device
from raydebias.models.tokens import Ragged
from raydebias.train.hardware import autocast
from raydebias.train.inputs import Inputs
from raydebias.train.predict import evaluating
from raydebias.train.regularisation import Drift, EarlyStopping
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

ANNEAL_TO = 0.8
_ARGUMENTS_BY_ROW = (*ROW_INPUTS, "groups", "premise_vector", "hypothesis_vector")


class FeatureBias(nn.Module):
    """A bias model over stored features or, with an `encoder`, over the main model's reading of stored tokens.

    `places` says where each row's features are, if not at the row's own number.
    """

    def __init__(
        self,
        model: BiasModel,
        capacity: int,
        features: np.ndarray | Ragged,
        labels: tuple[str, ...],
        workers: Workers,
        encoder: Classifier | None = None,
        places: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.features = features
        self.workers = workers
        self.places = places
        self._encoders = [encoder] if encoder else []  # A list keeps its weights from counting as this module's.
        if encoder:
            width = encoder.width
        elif isinstance(features, np.ndarray):
            width = np.shape(features[0])[0]
        else:
            width = int(features.values.max(initial=0)) + 1
        is_bag_of_ids = not encoder and isinstance(features, Ragged)
        self.head = BiasHead(model, capacity, width, is_bag_of_ids, labels)

    @property
    def uses_encoder(self) -> bool:
        return bool(self._encoders)

    def forward(self, rows: np.ndarray) -> Tensor:
        if self.places is not None:
            rows = self.places[rows]
        if isinstance(self.features, np.ndarray):
            return self.head(to_device(self.features[rows], self.workers.device))
        if not self.uses_encoder:
            return self.head(self.features.take(rows))
        (encoder,) = self._encoders
        with evaluating(encoder):
            vectors = encoder.encode_alone(self.features.take(rows))
        with torch.autocast(self.workers.device.type, enabled=False):
            return self.head(vectors.float())


class FrozenBias(nn.Module):
    """A bias model that was trained beforehand, and is now only its logits for each row."""

    uses_encoder = False

    def __init__(self, logits: np.ndarray, workers: Workers) -> None:
        super().__init__()
        self.logits = logits
        self.workers = workers

    def forward(self, rows: np.ndarray) -> Tensor:
        return to_device(self.logits[rows], self.workers.device)


def combine(logits_by_bias: list[Tensor], rule: str) -> Tensor:
    """Makes several bias models' logits into one's: the product of their distributions, or else the mean."""
    if len(logits_by_bias) == 1:
        return logits_by_bias[0]
    stacked = torch.stack(logits_by_bias)
    return stacked.sum(0) if rule == "product" else stacked.log_softmax(-1).logsumexp(0)


class BiasLearner(nn.Module):
    """A bias model alone, to be frozen afterwards. It is small, so each worker trains its own identical copy."""

    def __init__(self, bias: FeatureBias, labels: np.ndarray) -> None:
        super().__init__()
        self.bias = bias
        self.labels = labels

    def forward(self, rows: np.ndarray, progress: float) -> dict[str, Tensor]:
        labels = to_device(self.labels[rows], self.bias.workers.device)
        return {"loss": cross_entropy(self.bias(rows), labels).mean()}


class Learner(nn.Module):
    """The main model with its bias models and its method.

    `prepared` holds the values that the method worked out for each row before the training.
    """

    def __init__(
        self,
        classifier: Classifier,
        biases: list[FeatureBias | FrozenBias],
        prepared: np.ndarray | None,
        setting: Setting,
        inputs: Inputs,
        precision: str,
        workers: Workers,
        start_logits: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.classifier = classifier
        self.biases = nn.ModuleList(biases)
        self.prepared = prepared
        self.setting = setting
        self.inputs = inputs
        self.precision = precision
        self.workers = workers
        self.start_logits = start_logits
        self.method = find_method(setting.method)
        self.head = self.method.head(classifier.width, len(inputs.label_names)) if self.method.head else None
        if self.method.needs_groups:
            self.groups = np.unique(inputs.groups[: inputs.training_rows], return_inverse=True)[1]
            self.group_state = nn.Buffer(torch.zeros(self.groups.max() + 1))
        self.drift: Drift | None = None
        self.stopping: EarlyStopping | None = None

    def forward(self, rows: np.ndarray, progress: float) -> dict[str, Tensor]:
        """The loss on a batch, and its parts, for the curve. `progress` runs from 0 to 1 over the training."""
        arguments = self._loss_arguments(rows, progress)
        loss_parts = {}
        if self.biases:
            logits_by_bias = [self._bias_logits(bias, rows) for bias in self.biases]
            bias_logits = combine(logits_by_bias, self.method.several)
            loss_parts["bias_loss"] = self._bias_loss(logits_by_bias, arguments["labels"], rows)
            sharpness = 1 - (1 - ANNEAL_TO) * progress if self.setting.anneal else 1.0
            arguments["bias_logits"] = bias_logits if self.method.bias == "joint" else sharpness * bias_logits.detach()

        loss = self._anchored_loss(arguments, rows) if self.setting.anchor else self._methods_loss(arguments)
        if self.drift:
            loss = loss + self.setting.parameters["l2"] / 2 * self.drift()
        if self.biases and self.method.bias != "joint" and not self.setting.frozen:
            loss_parts["main_loss"] = loss
            loss = loss + loss_parts["bias_loss"]
        return {"loss": loss, **loss_parts}

    def _loss_arguments(self, rows: np.ndarray, progress: float) -> dict[str, Any]:
        """Runs the main model, and returns all that a loss may ask for by name, apart from the bias logits."""
        workers = self.workers
        labels = to_device(self.inputs.labels[rows], workers.device)
        with autocast(workers.device, self.precision):
            outputs = self._forward_in_pieces(workers.share_of(rows))
        arguments: dict[str, Any] = {
            name: workers.gather(output, len(rows))
            for name, output in outputs.items()
            if name in (*self.method.arguments, "logits")
        }
        arguments |= {"labels": labels, "head": self.head, "progress": progress, **self.setting.parameters}
        arguments["classify"] = getattr(self.classifier.model, "classify", None)
        if "rows" in self.method.arguments:
            arguments["rows"] = to_device(rows, workers.device)
        if self.method.needs_groups:
            arguments["groups"] = to_device(self.groups[rows], workers.device)
            arguments["group_state"] = self.group_state
        if self.prepared is not None:
            arguments["prepared"] = to_device(self.prepared[rows], workers.device)
        if self.start_logits is not None:
            arguments["start_logits"] = to_device(self.start_logits[rows], workers.device)
        return arguments

    def _forward_in_pieces(self, rows: np.ndarray) -> dict[str, Tensor]:
        """Holds one piece of the batch in memory at a time. The backward pass computes each earlier piece again."""

        def forward(piece: np.ndarray, _on_device: Tensor | None = None) -> dict[str, Tensor]:
            return self.classifier(self.inputs.tokens.take(piece))

        *earlier_pieces, last_piece = np.array_split(rows, min(len(rows), self.workers.pieces))
        if not earlier_pieces:
            return forward(last_piece)
        # This tensor tells `checkpoint` which device's random state and autocast to restore.
        on_device = torch.empty(0, device=self.workers.device)
        outputs = [checkpoint(forward, piece, on_device, use_reentrant=False) for piece in earlier_pieces]
        outputs.append(forward(last_piece))
        return {name: torch.cat([output[name] for output in outputs]) for name in outputs[0]}

    def _bias_logits(self, bias: Any, rows: np.ndarray) -> Tensor:
        with autocast(self.workers.device, self.precision if bias.uses_encoder else "fp32"):
            return self.workers.gather(bias(self.workers.share_of(rows)), len(rows))

    def _bias_loss(self, logits_by_bias: list[Tensor], labels: Tensor, rows: np.ndarray) -> Tensor:
        """The sum of the bias models' own losses. Added rows count only if the setting says so."""
        losses = torch.stack([cross_entropy(logits, labels) for logits in logits_by_bias])
        bias_training_rows = self.inputs.bias_training_rows(self.setting.bias_augmented)
        if bias_training_rows < self.inputs.training_rows:
            losses = losses * to_device(rows < bias_training_rows, self.workers.device)
        return losses.mean(1).sum()

    def _methods_loss(self, arguments: dict[str, Any]) -> Tensor:
        return self.method.loss(**{name: value for name, value in arguments.items() if name in self.method.arguments})

    def _anchored_loss(self, arguments: dict[str, Any], rows: np.ndarray) -> Tensor:
        """Keeps ordinary rows near the starting model, and gives added rows the method's loss. All weigh the same."""
        device = self.workers.device
        is_added = rows >= self.inputs.training_rows - self.inputs.added_rows
        divergences = divergence(arguments["start_logits"], arguments["logits"]) * to_device(~is_added, device)
        loss = self.setting.anchor * divergences.mean()
        if is_added.any():
            added = to_device(np.flatnonzero(is_added), device)
            of_added = {name: value[added] if name in _ARGUMENTS_BY_ROW else value for name, value in arguments.items()}
            loss = loss + is_added.mean() * self._methods_loss(of_added)
        return loss
