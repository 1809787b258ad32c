"""Adversarial training pairs with a random premise (Belinkov et al. 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._math import cross_entropy, reverse_gradient
from raydebias.methods._protocol import Method, Parameter

if TYPE_CHECKING:
    from collections.abc import Callable

    from torch import Tensor


def adv_dat(
    logits: Tensor,
    labels: Tensor,
    premise_vector: Tensor,
    hypothesis_vector: Tensor,
    classify: Callable[[Tensor, Tensor], Tensor],
    share: float = 0.4,
    reversal: float = 1.0,
) -> Tensor:
    """CE(z), but a share of the rows gets another row's premise, detached, and a reversed hypothesis gradient."""
    # Batches are shuffled, so the first rows and their neighbours' premises are a random draw.
    swapped_rows = round(share * len(labels))
    other_premises = premise_vector.detach().roll(1, 0)
    swapped_logits = classify(other_premises, reverse_gradient(hypothesis_vector, reversal))
    swapped_loss = cross_entropy(swapped_logits, labels)[:swapped_rows].sum()
    ordinary_loss = cross_entropy(logits, labels)[swapped_rows:].sum()
    return (swapped_loss + ordinary_loss) / len(labels)


SHORT_NAME = "adversarial data"
DEFINITION = Method(
    adv_dat,
    parameters={
        "share": Parameter(0.4, Range(0.05, 0.8), maximum=1, meaning="the share of rows that get a random premise"),
        "reversal": Parameter(1.0, Range(0.05, 1), meaning="the strength of the adversary's reversed gradient"),
    },
)
