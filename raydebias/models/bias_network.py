"""The network that turns a bias model's features into logits."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn

from raydebias.models.bias import BiasModel
from raydebias.models.fast_path.kernels import to_device
from raydebias.models.tokens import Ragged


class _BagLayer(nn.Module):
    """A linear layer over word counts, given as lists of word ids."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.01 * torch.randn(words, width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, bags: Ragged) -> Tensor:
        ids = to_device(bags.values, self.bias.device)
        starts = to_device(bags.offsets[:-1], self.bias.device)
        return nn.functional.embedding_bag(ids, self.weight, starts, mode="sum") + self.bias


_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "none": nn.Identity}


class BiasHead(nn.Module):
    """A perceptron whose hidden layers are shares of `capacity` wide. With `bags`, it reads lists of word ids."""

    def __init__(self, model: BiasModel, capacity: int, inputs: int, bags: bool, labels: tuple[str, ...]) -> None:
        super().__init__()
        hidden_widths = [max(1, round(capacity * share)) for share in model.layers] if capacity else []
        # A model that detects one label has two outputs: that label, and the rest. Any other has one for each label.
        detects_one = model.detects in labels
        widths = [*hidden_widths, 2 if detects_one else len(labels)]
        layers: list[nn.Module] = [(_BagLayer if bags else nn.Linear)(inputs, widths[0])]
        for width_in, width_out in itertools.pairwise(widths):
            layers += [_ACTIVATIONS[model.activation](), nn.Linear(width_in, width_out)]
        self.layers = nn.Sequential(*layers)
        is_rest = np.array([label != model.detects for label in labels])
        self.output_of_label = nn.Buffer(torch.tensor(is_rest).long() if detects_one else torch.arange(len(labels)))
        # The other labels share their output's probability equally. These are the logarithms of the shares.
        self.shares = nn.Buffer(torch.tensor(-math.log(is_rest.sum()) * is_rest * detects_one).float())

    def forward(self, features: Tensor | Ragged) -> Tensor:
        return self.layers(features).index_select(1, self.output_of_label) + self.shares
