"""RUBi in log space (Karimi Mahabadi and Henderson)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._math import cross_entropy, log_probabilities
from raydebias.methods._protocol import Method

if TYPE_CHECKING:
    from torch import Tensor


def rubi_log(logits: Tensor, bias_logits: Tensor, labels: Tensor) -> Tensor:
    """CE(log p + log sigmoid(b)). No gradient reaches `bias_logits`."""
    mask = bias_logits.detach().float().softmax(-1).sigmoid()
    return cross_entropy(log_probabilities(logits) + mask.log(), labels).mean()


SHORT_NAME = "log RUBi"
DEFINITION = Method(rubi_log)
