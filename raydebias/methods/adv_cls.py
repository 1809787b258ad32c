"""An adversarial hypothesis-only classifier (Belinkov et al. 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._math import cross_entropy, reverse_gradient
from raydebias.methods._protocol import Method, Parameter

if TYPE_CHECKING:
    from torch import Tensor, nn


def adversary(width: int, classes: int) -> nn.Module:
    from torch import nn

    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, classes))


def adv_cls(
    logits: Tensor,
    labels: Tensor,
    hypothesis_vector: Tensor,
    head: nn.Module,
    weight: float = 1.0,
    reversal: float = 1.0,
) -> Tensor:
    """CE(z) + weight CE(a), where the adversary a reads the hypothesis's encoding through a gradient reversal."""
    adversary_logits = head(reverse_gradient(hypothesis_vector, reversal))
    return (cross_entropy(logits, labels) + weight * cross_entropy(adversary_logits, labels)).mean()


SHORT_NAME = "adversarial classifier"
DEFINITION = Method(
    adv_cls,
    parameters={
        "weight": Parameter(1.0, Range(0.05, 1), meaning="the weight of the adversary's loss"),
        "reversal": Parameter(1.0, Range(0.05, 1), meaning="the strength of the adversary's reversed gradient"),
    },
    head=adversary,
)
