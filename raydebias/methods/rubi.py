"""RUBi: the bias model's logits mask the main model's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._math import cross_entropy
from raydebias.methods._protocol import Method

if TYPE_CHECKING:
    from torch import Tensor


def rubi(logits: Tensor, bias_logits: Tensor, labels: Tensor) -> Tensor:
    """CE(z sigmoid(u)). No gradient reaches `bias_logits`."""
    mask = bias_logits.detach().float().sigmoid()
    return cross_entropy(logits.float() * mask, labels).mean()


SHORT_NAME = "RUBi"
DEFINITION = Method(rubi)
