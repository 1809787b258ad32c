"""Learned mixin, with an entropy penalty (Clark et al. 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._math import cross_entropy, log_probabilities
from raydebias.methods._protocol import Method, Parameter

if TYPE_CHECKING:
    from torch import Tensor, nn


def gate(width: int, classes: int) -> nn.Module:
    from torch import nn

    return nn.Sequential(nn.Linear(width, 1), nn.Softplus())


def learned_mixin(
    logits: Tensor, bias_logits: Tensor, labels: Tensor, pooled: Tensor, head: nn.Module, h: float = 0.03
) -> Tensor:
    """CE(log p + g log b) + h entropy(softmax(g log b)), with g = head(pooled)."""
    gated_bias = log_probabilities(head(pooled) * log_probabilities(bias_logits.detach()))
    entropy = -(gated_bias.exp() * gated_bias).sum(-1)
    return (cross_entropy(log_probabilities(logits) + gated_bias, labels) + h * entropy).mean()


SHORT_NAME = "learned mixin"
DEFINITION = Method(
    learned_mixin,
    parameters={"h": Parameter(0.03, Range(0, 0.1), meaning="the penalty for ignoring the bias model")},
    bias="frozen",
    head=gate,
)
