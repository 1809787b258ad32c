"""Pieces that several losses share. All work in float32 and in log space.

In the losses' docstrings, z is the main model's logits and p their softmax, u is the bias model's logits and b their
softmax, y is the label, and CE is the cross-entropy against y.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def log_probabilities(logits: Tensor) -> Tensor:
    return logits.float().log_softmax(-1)


def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    """Each row's cross-entropy."""
    return -log_probabilities(scores).gather(-1, labels[:, None])[:, 0]


def divergence(target: Tensor, logits: Tensor) -> Tensor:
    """Each row's KL(softmax target || softmax logits). No gradient reaches the target."""
    log_target = log_probabilities(target.detach())
    return (log_target.exp() * (log_target - log_probabilities(logits))).sum(-1)


def log_miss(bias_logits: Tensor, labels: Tensor) -> Tensor:
    """Each row's log(1 - b[y]). It sums the other classes, so that it stays finite when b[y] rounds to 1."""
    wrong_classes = log_probabilities(bias_logits.detach()).scatter(-1, labels[:, None], -1e30)
    return wrong_classes.logsumexp(-1)


def reverse_gradient(value: Tensor, scale: float) -> Tensor:
    """Returns the same value, but multiplies its gradient by -scale."""
    return value.detach() - scale * (value - value.detach())
