"""Just train twice (Liu et al. 2021): the rows that a briefly trained model gets wrong count lambda times."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.definitions.ranges import Range
from raydebias.methods._protocol import RESTRAINTS, Method, Parameter, Preparation
from raydebias.methods.none import none

if TYPE_CHECKING:
    from numpy import ndarray


def mistakes_again(training: Preparation) -> ndarray:
    """Row weights of lambda where the early model is wrong, and of 1 elsewhere."""
    is_wrong = training.early_logits().argmax(1) != training.labels
    return 1 + (training.parameters["lambda"] - 1) * is_wrong


SHORT_NAME = "just train twice"
DEFINITION = Method(
    none,
    parameters={
        "lambda": Parameter(
            10,
            Range(1, 316, log=True),
            minimum=1,
            meaning="how many times more often it trains on the rows that an early model gets wrong",
        ),
        **RESTRAINTS,
    },
    sample=mistakes_again,
    teachers=("early_logits",),
    restrained=True,
)
