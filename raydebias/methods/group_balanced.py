"""Plain cross-entropy, with every group drawn equally often."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._protocol import Method, Preparation
from raydebias.methods.none import none

if TYPE_CHECKING:
    from numpy import ndarray


def equal_groups(training: Preparation) -> ndarray:
    """Row weights under which every group has the same total."""
    import numpy as np

    return 1 / np.bincount(training.groups)[training.groups]


SHORT_NAME = "group balancing"
DEFINITION = Method(none, sample=equal_groups, needs_groups=True)
