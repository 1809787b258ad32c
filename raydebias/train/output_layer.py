"""Reads what a model's output layer is given, and gives the layer other weights."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from raydebias.errors import require


def find(model: nn.Module, classes: int) -> tuple[str, nn.Linear]:
    """The name and the module of the last linear layer that has one output for each class."""
    layers = [
        (name, module)
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and module.out_features == classes
    ]
    require(layers, "This method replaces the model's linear output layer, and the model has none.")
    return layers[-1]


def inputs_of(model: nn.Module, name: str, logits: Callable[[], np.ndarray]) -> np.ndarray:
    """The named layer's inputs, which are what `logits` returns while that layer is taken out of the model."""
    layer = model.get_submodule(name)
    model.set_submodule(name, nn.Identity())
    try:
        return logits()
    finally:
        model.set_submodule(name, layer)


@torch.no_grad()
def assign(layer: nn.Linear, weight: np.ndarray, bias: np.ndarray) -> None:
    layer.weight.copy_(torch.from_numpy(weight))
    if layer.bias is not None:
        layer.bias.copy_(torch.from_numpy(bias))
