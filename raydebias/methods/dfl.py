"""Debiased focal loss (Karimi Mahabadi and Henderson)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._math import cross_entropy, log_miss
from raydebias.methods._protocol import Method, Parameter

if TYPE_CHECKING:
    from torch import Tensor


def dfl(logits: Tensor, bias_logits: Tensor, labels: Tensor, gamma: float = 2.0) -> Tensor:
    """The plain mean of (1 - b[y])^gamma CE(z). No gradient reaches `bias_logits`."""
    weights = (gamma * log_miss(bias_logits, labels)).exp()
    return (weights * cross_entropy(logits, labels)).mean()


SHORT_NAME = "focal loss"
DEFINITION = Method(
    dfl,
    parameters={
        "gamma": Parameter(
            2.0, Range(0, 5), meaning="how sharply the loss plays down the rows that the bias model gets right"
        )
    },
    several="mixture",
)
