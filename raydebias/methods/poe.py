"""Product of experts (Karimi Mahabadi and Henderson)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._math import cross_entropy, log_probabilities
from raydebias.methods._protocol import Method, Parameter

if TYPE_CHECKING:
    from torch import Tensor


def poe(logits: Tensor, bias_logits: Tensor, labels: Tensor, alpha: float = 1.0) -> Tensor:
    """CE(log p + alpha log b). No gradient reaches `bias_logits`."""
    product = log_probabilities(logits) + alpha * log_probabilities(bias_logits.detach())
    return cross_entropy(product, labels).mean()


SHORT_NAME = "product of experts"
DEFINITION = Method(
    poe,
    parameters={"alpha": Parameter(1.0, meaning="the weight of the bias model in the product; at 0 training is plain")},
)
