"""Confidence regularisation (Utama et al. 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._math import log_miss, log_probabilities
from raydebias.methods._protocol import Method

if TYPE_CHECKING:
    from torch import Tensor


def conf_reg(logits: Tensor, bias_logits: Tensor, labels: Tensor, prepared: Tensor) -> Tensor:
    """Cross-entropy against targets proportional to t^(1 - b[y]), where t is the softmax of `prepared`.

    `prepared` holds the teacher's logits.
    """
    exponents = log_miss(bias_logits, labels).exp()[:, None]
    targets = (exponents * log_probabilities(prepared.detach())).softmax(-1)
    return -(targets * log_probabilities(logits)).sum(-1).mean()


SHORT_NAME = "confidence regularisation"
DEFINITION = Method(
    conf_reg,
    bias="frozen",
    several="mixture",
    prepare=lambda training: training.teacher_logits(),
    teachers=("teacher_logits",),
)
