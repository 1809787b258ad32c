"""Mixed-capacity ensemble."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._math import cross_entropy, log_probabilities
from raydebias.methods._protocol import Method, Parameter

if TYPE_CHECKING:
    from torch import Tensor


def mce(logits: Tensor, bias_logits: Tensor, labels: Tensor, w: float = 0.5) -> Tensor:
    """CE(log p + log b) + w CE(log b). The first term trains both models; the uniform prior cancels."""
    joint = log_probabilities(logits) + log_probabilities(bias_logits)
    return (cross_entropy(joint, labels) + w * cross_entropy(bias_logits, labels)).mean()


SHORT_NAME = "mixed-capacity ensemble"
DEFINITION = Method(
    mce,
    parameters={
        "w": Parameter(
            0.5, Range(0.05, 2, log=True), meaning="the weight of the bias model's own loss beside the ensemble's"
        )
    },
    bias="joint",
)
