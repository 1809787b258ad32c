"""The network that turns a bias model's features into logits."""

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
        ids, starts = (to_device(array, self.bias.device) for array in (bags.values, bags.offsets[:-1]))
        return nn.functional.embedding_bag(ids, self.weight, starts, mode="sum") + self.bias


class BiasHead(nn.Module):
    def __init__(self, model: BiasModel, capacity: int, inputs: int, bags: bool, labels: tuple[str, ...]) -> None:
        super().__init__()
        widths = [max(1, round(capacity * share)) for share in model.layers] if capacity else []
        # One label against the rest has two outputs. Without that label, the bias model tells all of them apart.
        detects = model.detects in labels
        sizes = [inputs, *widths, 2 if detects else len(labels)]
        layers: list[nn.Module] = [(_BagLayer if bags else nn.Linear)(sizes[0], sizes[1])]
        for before, after in zip(sizes[1:], sizes[2:], strict=False):
            layers += [
                {"tanh": nn.Tanh, "relu": nn.ReLU, "none": nn.Identity}[model.activation](),
                nn.Linear(before, after),
            ]
        self.layers = nn.Sequential(*layers)
        rest = np.array([label != model.detects for label in labels])
        self.output_of_label = nn.Buffer(torch.tensor(rest).long() if detects else torch.arange(len(labels)))
        self.shares = nn.Buffer(torch.tensor(-math.log(rest.sum()) * rest * detects).float())

    def forward(self, features: Tensor | Ragged) -> Tensor:
        return self.layers(features).index_select(1, self.output_of_label) + self.shares
