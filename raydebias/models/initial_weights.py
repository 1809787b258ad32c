"""A model before training, as plain arrays that workers share and build their models from without reaching the hub."""

import copy
import hashlib
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoModelForSequenceClassification

from raydebias.io.files import write_if_changed
from raydebias.models import adapters
from raydebias.models.config import Lora
from raydebias.models.default_rate import suited_rate
from raydebias.models.fast_path import packed_encoder
from raydebias.models.gradient_checkpointing import recompute_activations
from raydebias.models.top_layers import freeze, frozen_part
from raydebias.models.weight_fit import load_into, require_fit


@dataclass(frozen=True)
class InitialWeights:
    """A model before training. Whatever `weights` lacks is drawn from the run's seed."""

    config: Any
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    commit: str | None = None
    template: str = ""  # the one that its tokenizer was given
    lora: Lora | None = None
    adapter: dict[str, np.ndarray] = field(default_factory=dict)  # with the head, where a run has trained them
    gradient_checkpointing: bool = False
    drawn: frozenset[str] | None = None  # the names that `weights` may lack. None allows any
    max_length: int | None = None  # of a training row
    outputs: tuple[str, ...] = ()  # a kept head's labels, in the checkpoint's order and spelling
    tokenizer_files: dict[str, bytes] = field(default_factory=dict)  # what an exported model is saved with
    top_layers: int | None = None  # if set, only so many of the last layers train
    changed: frozenset[str] = frozenset()  # the weights that are no longer the checkpoint's

    @property
    def rate(self) -> float:
        return suited_rate(self.config, bool(self.outputs), bool(self.lora))

    def build(self) -> Any:
        """The model, ready to train."""
        if self.lora:
            model = self.quickly_built()
            adapters.add(model, adapters.shaped_like(self.lora, self.adapter), self.weights)
            load_into(model, _tensors(self.adapter), weights_of(model) if self.adapter else ())
        elif self.top_layers:
            model = self._with_frozen_layers(self.top_layers)
        else:
            model = AutoModelForSequenceClassification.from_config(copy.deepcopy(self.config), dtype=torch.float32)
            load_into(model, _tensors(self.weights), self._needed_by(model))
        if self.gradient_checkpointing:
            recompute_activations(model)
        return model

    def _with_frozen_layers(self, top_layers: int) -> Any:
        """A model whose frozen weights stay in the arrays that a node's trials share, which may be read-only.

        Only the fast path's models share them, since those are known never to write to a weight in a forward pass.
        """
        is_shared = packed_encoder.covers(self.config)
        model = self.quickly_built(is_shared)
        freeze(model, top_layers, self.changed)
        if is_shared:
            for tensor in (*model.buffers(), *(weight for weight in model.parameters() if weight.requires_grad)):
                tensor.data = tensor.data.clone()
        return model

    def quickly_built(self, is_shared: bool = False) -> Any:
        """The model without adapters. This draws only the new weights, so a seed gives other values than in `build`."""
        architecture = transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING[type(self.config)]
        tensors = _views(self.weights) if is_shared else _tensors(self.weights)
        model = architecture.from_pretrained(
            None, config=copy.deepcopy(self.config), state_dict=tensors, dtype=torch.float32
        )
        require_fit(model, self.weights, self._needed_by(model))
        return model

    def _needed_by(self, model: Any) -> set[str]:
        return set() if self.drawn is None else model.state_dict().keys() - self.drawn

    def after(self, trained: dict[str, np.ndarray]) -> "InitialWeights":
        """The start of a later stage. `trained` is what `weights_of` gave for a run that started here."""
        if self.lora:
            return replace(self, adapter=trained)
        return replace(self, weights=self.weights | trained, drawn=frozenset(), changed=self.changed.union(trained))

    def with_top(self, layers: int | None) -> "InitialWeights":
        return replace(self, top_layers=layers)

    def save_tokenizer(self, folder: Path) -> None:
        for name, content in self.tokenizer_files.items():
            write_if_changed(folder / name, content)

    def description(self) -> dict[str, bytes]:
        """The checkpoint's files, but for its weights."""
        return {"config.json": self.config.to_json_string().encode(), **self.tokenizer_files}

    def with_rank(self, rank: int | None) -> "InitialWeights":
        return replace(self, lora=self.lora.with_rank(rank)) if self.lora and rank else self

    def merged(self, trained: dict[str, np.ndarray]) -> Any:
        """The stock model with a run's adapter added into its weights."""
        assert self.lora
        return adapters.as_peft_model(self.quickly_built(), self.lora, trained).merge_and_unload()

    def embeddings(self) -> np.ndarray | None:
        """The pretrained input embeddings, if any."""
        vocab_size = getattr(self.config.get_text_config(), "vocab_size", None)
        return next((array for array in self.weights.values() if array.ndim == 2 and len(array) == vocab_size), None)

    def digest(self) -> str:
        hashed = hashlib.sha256()
        for name in sorted(self.weights):
            hashed.update(np.ascontiguousarray(self.weights[name]).data)
        return hashed.hexdigest()[:16]


def _tensors(weights: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in weights.items()}


def _views(weights: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return {name: torch.from_numpy(array) for name, array in weights.items()}


def weights_of(model: Any) -> dict[str, np.ndarray]:
    """The model's weights as arrays. With adapters or frozen layers, it leaves out those still the checkpoint's."""
    tensors = model.state_dict()
    if adapters.has_adapters(model):
        tensors = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    elif frozen := frozen_part(model):
        tensors = {name: tensor for name, tensor in tensors.items() if name in frozen.changed}
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}
