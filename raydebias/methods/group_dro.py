"""Group distributionally robust optimisation (Sagawa et al. 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._math import cross_entropy
from raydebias.methods._protocol import RESTRAINTS, Method, Parameter
from raydebias.methods.group_balanced import equal_groups

if TYPE_CHECKING:
    from torch import Tensor


def group_dro(logits: Tensor, labels: Tensor, groups: Tensor, group_state: Tensor, eta: float = 0.01) -> Tensor:
    """sum(q L), with L each group's mean CE in the batch. `group_state` holds log q, which first grows by eta L."""
    in_group = (groups[:, None] == groups.new_tensor(range(len(group_state)))).float()
    group_losses = cross_entropy(logits, labels) @ in_group / in_group.sum(0).clamp(min=1)
    group_state.copy_((group_state + eta * group_losses.detach()).log_softmax(0))
    return group_state.exp() @ group_losses


SHORT_NAME = "group DRO"
DEFINITION = Method(
    group_dro,
    parameters={
        "eta": Parameter(
            0.01, Range(0.001, 0.1, log=True), meaning="how fast weight moves to the groups with the highest loss"
        ),
        **RESTRAINTS,
    },
    sample=equal_groups,
    needs_groups=True,
    restrained=True,
)
