"""Plain cross-entropy: the baseline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._math import cross_entropy
from raydebias.methods._protocol import Method

if TYPE_CHECKING:
    from torch import Tensor


def none(logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits, labels).mean()


SHORT_NAME = "added rows alone"
DEFINITION = Method(none)
