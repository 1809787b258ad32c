"""RUBi on the bias model's probabilities (Karimi Mahabadi and Henderson)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._math import cross_entropy
from raydebias.methods._protocol import Method

if TYPE_CHECKING:
    from torch import Tensor


def rubi_norm(logits: Tensor, bias_logits: Tensor, labels: Tensor) -> Tensor:
    """CE(z sigmoid(b)). No gradient reaches `bias_logits`."""
    mask = bias_logits.detach().float().softmax(-1).sigmoid()
    return cross_entropy(logits.float() * mask, labels).mean()


SHORT_NAME = "normalised RUBi"
DEFINITION = Method(rubi_norm)
