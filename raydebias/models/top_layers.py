"""Freezes all of a model but its last layers and its head."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from raydebias.errors import require


def layers_of(model: Any) -> nn.ModuleList:
    """The model's one stack of layers."""
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    stacks = [part for part in model.base_model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth]
    require(stacks and not model.config.is_encoder_decoder, "top_layers needs a model whose layers are one stack.")
    return max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters()))


def weights_above(model: Any, top: int) -> frozenset[str]:
    """The names of the weights that only the last `top` layers, or what follows them, use.

    No architecture is known by name: a weight is below if it has a gradient from what the first of those layers reads.
    """
    layers = layers_of(model)
    require(top <= len(layers), f"top_layers is {top}, but the model has {len(layers)} layers.")
    weights = dict(model.named_parameters())
    top_inputs: list[torch.Tensor] = []

    def note_inputs(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        top_inputs.extend(
            value for value in (*args, *kwargs.values()) if torch.is_tensor(value) and value.requires_grad
        )

    with layers[-top].register_forward_pre_hook(note_inputs, with_kwargs=True), torch.enable_grad():
        model(input_ids=torch.tensor([[2, 3, 2, 3]], device=model.device))
        sums = [value.sum() for value in top_inputs]
        gradients = torch.autograd.grad(sums, list(weights.values()), allow_unused=True)
    without_gradient = (name for name, gradient in zip(weights, gradients, strict=True) if gradient is None)
    # A lower layer's expert that this row skipped has no gradient either.
    in_lower_layers = {id(weight) for weight in layers[:-top].parameters()}
    return frozenset(name for name in without_gradient if id(weights[name]) not in in_lower_layers)


def without_dropout_below(model: Any, top: int) -> None:
    """Turns dropout off in the frozen layers, so that they give a row the same states every time."""
    is_training = model.training
    model.base_model.eval()
    layers_of(model)[-top:].train(is_training)


@dataclass(frozen=True)
class Frozen:
    """Which part of a model `freeze` has frozen."""

    top: int
    changed: frozenset[str]  # the weights that train, or that an earlier stage has changed
    lower_is_original: bool  # if so, the stored states are valid for this model


# Finding these takes longer than a small trial's step. The key is the model's configuration and its top layers.
_known_weights_above: dict[tuple[str, int], frozenset[str]] = {}


def freeze(model: Any, top: int, changed_before: frozenset[str]) -> None:
    """Lets only the last `top` layers and the head train. `changed_before` names what an earlier stage has changed."""
    key = (model.config.to_json_string(), top)
    if key not in _known_weights_above:
        _known_weights_above[key] = weights_above(model, top)
    trainable = _known_weights_above[key]
    for name, weight in model.named_parameters():
        weight.requires_grad_(name in trainable)
    model.raydebias_frozen = Frozen(top, trainable | changed_before, lower_is_original=changed_before <= trainable)


def frozen_part(model: Any) -> Frozen | None:
    return getattr(model, "raydebias_frozen", None)
