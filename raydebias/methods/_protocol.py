"""The classes that a method is declared with, and those that its functions are given."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from raydebias.definitions.ranges import Range
from raydebias.definitions.setting_keys import SETTING_KEYS
from raydebias.errors import require, unknown

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor, nn

# These are the arguments that the training loop can pass to a loss.
SENTENCE_INPUTS = ("premise_vector", "hypothesis_vector", "classify")
GROUP_INPUTS = ("groups", "group_state")
ROW_INPUTS = ("logits", "labels", "bias_logits", "start_logits", "pooled", "prepared", "rows")
INPUTS = (*ROW_INPUTS, "head", "progress", *SENTENCE_INPUTS)
# A method's parameters are stored beside the setting's keys, and shown beside these columns of a run.
RESERVED = (*SETTING_KEYS, "seed", "stage", "config")


@dataclass(frozen=True)
class Parameter:
    """A number that a loss takes. The search draws it only if it has a range, here or in the study file."""

    default: float
    search: Range | None = None
    minimum: float = 0.0
    maximum: float = math.inf
    meaning: str = ""  # completes "NAME is …" in the report


# A method with `restrained` has these parameters, which keep it from overfitting the rows that it favours.
RESTRAINTS = {
    "l2": Parameter(
        0.1, Range(0.01, 1, log=True), meaning="the penalty on the weights' distance from where they start"
    ),
    "checks": Parameter(6, maximum=100, meaning="how often the validation rows are scored, to keep the best weights"),
}


@dataclass(frozen=True)
class Preparation:
    """What a method may use before training. Each sequence has an entry for every training row, in order."""

    labels: ndarray
    hypotheses: Sequence[str]
    teacher_logits: Callable[[], ndarray]  # from a model trained with `none`, which all runs share
    premises: Sequence[str]
    _: KW_ONLY
    early_logits: Callable[[], ndarray]  # from such a model after a single epoch
    groups: Sequence[int]  # numbered from 0, if the training set has group_by
    parameters: Mapping[str, float]


@dataclass(frozen=True)
class HeldOut:
    """The fifth of the training rows that the model has not trained on, as its output layer sees them."""

    features: ndarray
    labels: ndarray
    groups: ndarray
    classes: int
    has_bias: bool  # whether the output layer has a bias term
    parameters: Mapping[str, float]


@dataclass(frozen=True)
class Method:
    """A loss, and what the training loop must supply for it.

    `loss` returns the scalar loss of the global batch. It is called with those of INPUTS and `parameters` that its
    signature names. docs/extending.md describes each field.
    """

    loss: Callable[..., Tensor]
    _: KW_ONLY
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    bias: Literal["detached", "joint", "frozen"] = "detached"
    several: Literal["product", "mixture"] = "product"  # how several bias models combine
    head: Callable[[int, int], nn.Module] | None = None
    prepare: Callable[[Preparation], ndarray] | None = None
    sample: Callable[[Preparation], ndarray] | None = None
    finish: Callable[[Tensor, Tensor], Callable[[Tensor], Tensor]] | None = None
    refit: Callable[[HeldOut], tuple[ndarray, ndarray]] | None = None
    teachers: tuple[str, ...] = ()  # which of a Preparation's logits the method asks for
    needs_groups: bool = False
    restrained: bool = False  # training obeys the parameters in RESTRAINTS
    balanced_batch: int | None = None
    version: int = 1

    def __post_init__(self) -> None:
        self._check_parameters()
        self._check_loss_arguments()
        require(
            {"teacher_logits", "early_logits"}.issuperset(self.teachers),
            f"A method's teachers are teacher_logits or early_logits, not {self.teachers!r}.",
        )
        require(self.bias in ("detached", "joint", "frozen"), f"A method's bias cannot be {self.bias!r}.")
        require(self.several in ("product", "mixture"), f"A method's several cannot be {self.several!r}.")

    def _check_parameters(self) -> None:
        read_outside_loss = self.prepare or self.sample or self.refit or self.restrained
        for name in self.parameters:
            require(name not in (*INPUTS, *GROUP_INPUTS, *RESERVED), f"A method's parameter cannot be named {name!r}.")
            require(
                name in self.arguments or read_outside_loss, f"The loss takes no argument for the parameter {name!r}."
            )
        if self.restrained:
            require(
                RESTRAINTS.keys() <= self.parameters.keys(),
                f"A restrained method needs the parameters {' and '.join(RESTRAINTS)}.",
            )

    def _check_loss_arguments(self) -> None:
        group_inputs = GROUP_INPUTS if self.needs_groups else ()
        offered = (*INPUTS, *group_inputs, *self.parameters)
        for name, argument in inspect.signature(self.loss).parameters.items():
            if name not in offered and argument.default is argument.empty:
                raise unknown("loss argument", name, offered)
        require(("head" in self.arguments) == (self.head is not None), "A loss takes head only if the method has one.")
        require(
            ("prepared" in self.arguments) == (self.prepare is not None),
            "A loss takes prepared only if the method has prepare.",
        )

    @cached_property
    def arguments(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.loss).parameters)

    @property
    def uses_bias(self) -> bool:
        return "bias_logits" in self.arguments
