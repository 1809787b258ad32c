"""The modules that the loop trains: they turn a batch of row numbers into a loss."""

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
_BY_ROW = (*ROW_INPUTS, "groups", "premise_vector", "hypothesis_vector")


class FeatureBias(nn.Module):
    """A bias model over stored features, or over the main encoder's reading of stored tokens."""

    def __init__(
        self,
        model: BiasModel,
        capacity: int,
        features: np.ndarray | Ragged,
        labels: tuple[str, ...],
        workers: Workers,
        encoder: Classifier | None = None,
        places: np.ndarray | None = None,  # where each row's features are, if not at the row's own number
    ) -> None:
        super().__init__()
        self.features, self.workers, self.places = features, workers, places
        self.shared = [encoder] if encoder else []  # in a list, so that its weights are not counted as this module's
        if encoder or isinstance(features, np.ndarray):
            width = encoder.width if encoder else np.shape(features[0])[0]
        else:
            width = int(features.values.max(initial=0)) + 1
        self.head = BiasHead(model, capacity, width, not encoder and isinstance(features, Ragged), labels)

    def forward(self, rows: np.ndarray) -> Tensor:
        if self.places is not None:
            rows = self.places[rows]
        if isinstance(self.features, np.ndarray):
            return self.head(to_device(self.features[rows], self.workers.device))
        if not self.shared:
            return self.head(self.features.take(rows))
        with evaluating(self.shared[0]):
            vectors = self.shared[0].encode_alone(self.features.take(rows))
        with torch.autocast(self.workers.device.type, enabled=False):
            return self.head(vectors.float())

    @property
    def uses_encoder(self) -> bool:
        return bool(self.shared)


class FrozenBias(nn.Module):
    uses_encoder = False

    def __init__(self, logits: np.ndarray, workers: Workers) -> None:
        super().__init__()
        self.logits, self.workers = logits, workers

    def forward(self, rows: np.ndarray) -> Tensor:
        return to_device(self.logits[rows], self.workers.device)


def combine(of_biases: list[Tensor], several: str) -> Tensor:
    """Several bias models' logits as one's: the product of their distributions, or the mean."""
    if len(of_biases) == 1:
        return of_biases[0]
    stacked = torch.stack(of_biases)
    return stacked.sum(0) if several == "product" else stacked.log_softmax(-1).logsumexp(0)


class BiasLearner(nn.Module):
    """A bias model alone, to be frozen afterwards. It is small, so each worker trains its own identical copy."""

    def __init__(self, bias: FeatureBias, labels: np.ndarray) -> None:
        super().__init__()
        self.bias, self.labels = bias, labels

    def forward(self, rows: np.ndarray, progress: float) -> dict[str, Tensor]:
        return {"loss": cross_entropy(self.bias(rows), to_device(self.labels[rows], self.bias.workers.device)).mean()}


class Learner(nn.Module):
    """The main model with its bias models and its method."""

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
        self.classifier, self.start_logits = classifier, start_logits
        self.biases = nn.ModuleList(biases)
        self.method = find_method(setting.method)
        self.head = self.method.head(classifier.width, len(inputs.label_names)) if self.method.head else None
        if self.method.needs_groups:
            self.groups = np.unique(inputs.groups[: inputs.training_rows], return_inverse=True)[1]
            self.group_state = nn.Buffer(torch.zeros(self.groups.max() + 1))
        self.prepared, self.setting, self.inputs = prepared, setting, inputs
        self.precision, self.workers = precision, workers
        self.drift: Drift | None = None
        self.stopping: EarlyStopping | None = None

    def forward(self, rows: np.ndarray, progress: float) -> dict[str, Tensor]:
        method, workers = self.method, self.workers
        own = workers.share_of(rows)
        labels = to_device(self.inputs.labels[rows], workers.device)
        with autocast(workers.device, self.precision):
            outputs = self._in_pieces(own)
        offered: dict[str, Any] = {
            name: workers.gather(output, len(rows))
            for name, output in outputs.items()
            if name in (*method.arguments, "logits")
        }
        offered |= {"labels": labels, "head": self.head, "progress": progress, **self.setting.parameters}
        offered["classify"] = getattr(self.classifier.model, "classify", None)
        if "rows" in method.arguments:
            offered["rows"] = to_device(rows, workers.device)
        if method.needs_groups:
            offered |= {"groups": to_device(self.groups[rows], workers.device), "group_state": self.group_state}
        if self.prepared is not None:
            offered["prepared"] = to_device(self.prepared[rows], workers.device)

        if self.start_logits is not None:
            offered["start_logits"] = to_device(self.start_logits[rows], workers.device)
        measures = {}
        if of_biases := [self._bias_logits(bias, own, len(rows)) for bias in self.biases]:
            together = combine(of_biases, method.several)
            losses = torch.stack([cross_entropy(logits, labels) for logits in of_biases])
            if (taught := self.inputs.bias_rows(self.setting.bias_augmented)) < self.inputs.training_rows:
                losses = losses * to_device(rows < taught, workers.device)
            measures["bias_loss"] = losses.mean(1).sum()
            sharpness = 1 - (1 - ANNEAL_TO) * progress if self.setting.anneal else 1.0
            offered["bias_logits"] = together if method.bias == "joint" else sharpness * together.detach()
        loss = self._anchored(offered, rows) if self.setting.anchor else self._methods_loss(offered)
        if self.drift:
            loss = loss + self.setting.parameters["l2"] / 2 * self.drift()
        if of_biases and method.bias != "joint" and not self.setting.frozen:
            measures["main_loss"], loss = loss, loss + measures["bias_loss"]
        return {"loss": loss, **measures}

    def _methods_loss(self, offered: dict[str, Any]) -> Tensor:
        return self.method.loss(**{name: value for name, value in offered.items() if name in self.method.arguments})

    def _anchored(self, offered: dict[str, Any], rows: np.ndarray) -> Tensor:
        """Ordinary rows stay near the starting model, and added rows have the method's loss. All weigh the same."""
        is_added, device = rows >= self.inputs.bias_rows(with_added=False), self.workers.device
        drift = divergence(offered["start_logits"], offered["logits"]) * to_device(~is_added, device)
        loss = self.setting.anchor * drift.mean()
        if is_added.any():
            added = to_device(np.flatnonzero(is_added), device)
            own = {name: value[added] if name in _BY_ROW else value for name, value in offered.items()}
            loss = loss + is_added.mean() * self._methods_loss(own)
        return loss

    def _in_pieces(self, rows: np.ndarray) -> dict[str, Tensor]:
        """The loss sees the whole batch. The backward pass computes each piece again, and adds its gradients."""

        def forward(piece: np.ndarray, _on_device: Tensor | None = None) -> dict[str, Tensor]:
            return self.classifier(self.inputs.tokens.take(piece))

        *earlier, last = np.array_split(rows, min(len(rows), self.workers.pieces))
        if not earlier:
            return forward(last)
        on_device = torch.empty(0, device=self.workers.device)  # says whose random state and autocast to restore
        parts = [*(checkpoint(forward, piece, on_device, use_reentrant=False) for piece in earlier), forward(last)]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def _bias_logits(self, bias: Any, own: np.ndarray, rows: int) -> Tensor:
        with autocast(self.workers.device, self.precision if bias.uses_encoder else "fp32"):
            return self.workers.gather(bias(own), rows)
