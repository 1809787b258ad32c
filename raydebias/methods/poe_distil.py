"""Distils what a product of experts converges to into an ordinary model. It is this project's own variant."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._math import divergence, log_probabilities
from raydebias.methods._protocol import Method, Parameter

if TYPE_CHECKING:
    from torch import Tensor


def poe_distil(logits: Tensor, bias_logits: Tensor, start_logits: Tensor, alpha: float = 1.0) -> Tensor:
    """KL(softmax(z0 - alpha log b) || p), with z0 the logits of the model before training. It reads no label."""
    target = start_logits.float() - alpha * log_probabilities(bias_logits)
    return divergence(target, logits).mean()


SHORT_NAME = "distilled product"
DEFINITION = Method(
    poe_distil,
    parameters={
        "alpha": Parameter(1.0, Range(0, 1.5), meaning="how much of the bias model is taken off the starting model")
    },
    bias="frozen",
)
