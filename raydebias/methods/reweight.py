"""Example reweighting (Clark et al. 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._math import cross_entropy, log_miss
from raydebias.methods._protocol import Method

if TYPE_CHECKING:
    from torch import Tensor


def reweight(logits: Tensor, bias_logits: Tensor, labels: Tensor) -> Tensor:
    """sum((1 - b[y]) CE(z)) / sum(1 - b[y]). No gradient reaches `bias_logits`."""
    weights = log_miss(bias_logits, labels).softmax(0)
    return (weights * cross_entropy(logits, labels)).sum()


SHORT_NAME = "reweighting"
DEFINITION = Method(reweight, bias="frozen", several="mixture")
