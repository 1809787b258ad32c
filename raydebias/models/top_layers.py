"""Freezes all of a model but its last layers and its head."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from raydebias.errors import require


def layers_of(model: Any) -> nn.ModuleList:
    """Its one stack of layers."""
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    stacks = [part for part in model.base_model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth]
    require(stacks and not model.config.is_encoder_decoder, "top_layers needs a model whose layers are one stack.")
    return max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters()))


def weights_above(model: Any, top: int) -> frozenset[str]:
    """The names of the weights that only the last `top` layers, or what follows them, use.

    No architecture is known by name: a weight is below if it has a gradient from what the first of those layers reads.
    """
    read: list[torch.Tensor] = []

    def note(_: nn.Module, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        read.extend(value for value in (*given, *named.values()) if torch.is_tensor(value) and value.requires_grad)

    layers, weights = layers_of(model), dict(model.named_parameters())
    require(top <= len(layers), f"top_layers is {top}, but the model has {len(layers)} layers.")
    with layers[-top].register_forward_pre_hook(note, with_kwargs=True), torch.enable_grad():
        model(input_ids=torch.arange(4, device=model.device)[None] % 2 + 2)
        gradients = torch.autograd.grad([value.sum() for value in read], list(weights.values()), allow_unused=True)
    lower = {id(weight) for weight in layers[:-top].parameters()}  # an expert that this row skipped has no gradient
    unused = (name for name, gradient in zip(weights, gradients, strict=True) if gradient is None)
    return frozenset(name for name in unused if id(weights[name]) not in lower)


def without_dropout_below(model: Any, top: int) -> None:
    """So that the frozen layers give a row the same states every time."""
    training = model.training
    model.base_model.eval()
    layers_of(model)[-top:].train(training)


@dataclass(frozen=True)
class Frozen:
    """What `freeze` leaves on a model."""

    top: int
    changed: frozenset[str]  # the weights that train, or that an earlier stage has changed
    lower_is_original: bool  # so the stored states are this model's


_ABOVE: dict[tuple[str, int], frozenset[str]] = {}  # finding them takes longer than a small trial's step


def freeze(model: Any, top: int, changed_before: frozenset[str]) -> None:
    if (key := (model.config.to_json_string(), top)) not in _ABOVE:
        _ABOVE[key] = weights_above(model, top)
    for name, weight in model.named_parameters():
        weight.requires_grad_(name in _ABOVE[key])
    model.raydebias_frozen = Frozen(top, _ABOVE[key] | changed_before, changed_before <= _ABOVE[key])


def frozen_part(model: Any) -> Frozen | None:
    return getattr(model, "raydebias_frozen", None)
