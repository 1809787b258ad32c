"""Pieces that several losses share. All work in float32 and in log space."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def log_probabilities(logits: Tensor) -> Tensor:
    return logits.float().log_softmax(-1)


def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    """One value a row."""
    return -log_probabilities(scores).gather(-1, labels[:, None])[:, 0]


def divergence(target: Tensor, logits: Tensor) -> Tensor:
    """KL(softmax target || softmax logits), one value a row. No gradient reaches the target."""
    wanted = log_probabilities(target.detach())
    return (wanted.exp() * (wanted - log_probabilities(logits))).sum(-1)


def log_miss(bias_logits: Tensor, labels: Tensor) -> Tensor:
    """log(1 - b[y]), summed over the other classes so that it stays finite when b[y] rounds to 1."""
    others = log_probabilities(bias_logits.detach()).scatter(-1, labels[:, None], -1e30)
    return others.logsumexp(-1)


def reverse_gradient(value: Tensor, scale: float) -> Tensor:
    """The same value, whose gradient is multiplied by -scale."""
    return value.detach() - scale * (value - value.detach())
