"""What a method is."""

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

SENTENCE_INPUTS = ("premise_vector", "hypothesis_vector", "classify")
GROUP_INPUTS = ("groups", "group_state")
ROW_INPUTS = ("logits", "labels", "bias_logits", "start_logits", "pooled", "prepared", "rows")
INPUTS = (*ROW_INPUTS, "head", "progress", *SENTENCE_INPUTS)
# A method's parameters are stored beside the setting's keys, and shown beside these columns of a run.
RESERVED = (*SETTING_KEYS, "seed", "stage", "config")


@dataclass(frozen=True)
class Parameter:
    """A number that a loss takes. It is searched only if it has a range."""

    default: float
    search: Range | None = None
    minimum: float = 0.0
    maximum: float = math.inf
    meaning: str = ""  # completes "NAME is …" in the report


RESTRAINTS = {
    "l2": Parameter(
        0.1, Range(0.01, 1, log=True), meaning="the penalty on the weights' distance from where they start"
    ),
    "checks": Parameter(6, maximum=100, meaning="how often the validation rows are scored, to keep the best weights"),
}


@dataclass(frozen=True)
class Preparation:
    """What a method may use before training. Everything covers the training rows, in order."""

    labels: ndarray
    hypotheses: Sequence[str]
    teacher_logits: Callable[[], ndarray]  # of a model trained with `none`; built once and shared
    premises: Sequence[str]
    _: KW_ONLY
    early_logits: Callable[[], ndarray]  # the same after a single epoch
    groups: Sequence[int]  # each row's, numbered from 0, if the training set has group_by
    parameters: Mapping[str, float]


@dataclass(frozen=True)
class HeldOut:
    """The fifth of the training rows that the model has not trained on, as its output layer sees them."""

    features: ndarray
    labels: ndarray
    groups: ndarray
    classes: int
    has_bias: bool  # the layer
    parameters: Mapping[str, float]


@dataclass(frozen=True)
class Method:
    """A loss, and what the training loop must supply for it.

    `loss` returns the scalar loss of the global batch. It is called with those of INPUTS and `parameters` that its
    signature names. docs/extending.md describes each field.
    """

    loss: Callable[..., Tensor]
    parameters: Mapping[str, Parameter] = field(default_factory=dict, kw_only=True)
    bias: Literal["detached", "joint", "frozen"] = field(default="detached", kw_only=True)
    several: Literal["product", "mixture"] = field(default="product", kw_only=True)
    head: Callable[[int, int], nn.Module] | None = field(default=None, kw_only=True)
    prepare: Callable[[Preparation], ndarray] | None = field(default=None, kw_only=True)
    sample: Callable[[Preparation], ndarray] | None = field(default=None, kw_only=True)
    finish: Callable[[Tensor, Tensor], Callable[[Tensor], Tensor]] | None = field(default=None, kw_only=True)
    refit: Callable[[HeldOut], tuple[ndarray, ndarray]] | None = field(default=None, kw_only=True)
    teachers: tuple[str, ...] = field(default=(), kw_only=True)  # those of a Preparation's logits that it asks for
    needs_groups: bool = field(default=False, kw_only=True)  # in the training rows
    restrained: bool = field(default=False, kw_only=True)  # training obeys its parameters of RESTRAINTS
    balanced_batch: int | None = field(default=None, kw_only=True)
    version: int = field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        for name in self.parameters:
            require(name not in (*INPUTS, *GROUP_INPUTS, *RESERVED), f"A method's parameter cannot be named {name!r}.")
            read_elsewhere = self.prepare or self.sample or self.refit or self.restrained
            require(name in self.arguments or read_elsewhere, f"The loss takes no argument for the parameter {name!r}.")
        require(
            not self.restrained or RESTRAINTS.keys() <= self.parameters.keys(),
            f"A restrained method needs the parameters {' and '.join(RESTRAINTS)}.",
        )
        known = (*INPUTS, *GROUP_INPUTS * self.needs_groups, *self.parameters)
        for name, argument in inspect.signature(self.loss).parameters.items():
            if name not in known and argument.default is argument.empty:
                raise unknown("loss argument", name, known)
        require(
            {"teacher_logits", "early_logits"}.issuperset(self.teachers),
            f"A method's teachers are teacher_logits or early_logits, not {self.teachers!r}.",
        )
        require(self.bias in ("detached", "joint", "frozen"), f"A method's bias cannot be {self.bias!r}.")
        require(self.several in ("product", "mixture"), f"A method's several cannot be {self.several!r}.")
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
