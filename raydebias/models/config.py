"""The `model` part of a study file."""

import math
import re
from dataclasses import dataclass, replace

from raydebias.definitions.setting_keys import SETTING_KEYS
from raydebias.errors import require, unknown

SCRATCH = "scratch"
ARCHITECTURES = ("transformer", "infersent")
MAX_LENGTH = 8192
MAX_LAYERS = 256
NEW_HEAD = ("new",)  # the value of `labels` that replaces a trained head
# The value of `labels` for an older folder, whose runs kept a head only if its labels were spelt like the data's.
IF_SPELT_ALIKE = ("",)
TEXT_NAMES = re.compile(r"\{(premise|hypothesis|text)\}")  # the places for texts in a template or a prompt


@dataclass(frozen=True)
class Lora:
    rank: int = 8
    alpha: float | None = None  # None is twice the rank
    dropout: float = 0.05
    targets: tuple[str, ...] = ()  # the ends of linear layers' names; none means all that are inside the layers

    def __post_init__(self) -> None:
        SETTING_KEYS["lora_rank"].bounds.check("model.lora.rank", self.rank)
        require(0 < self.scale < math.inf, f"model.lora.alpha must be above 0, not {self.alpha}.")
        require(0 <= self.dropout < 1, f"model.lora.dropout must be at least 0 and under 1, not {self.dropout}.")

    @property
    def scale(self) -> float:
        return 2.0 if self.alpha is None else self.alpha / self.rank

    def with_rank(self, rank: int) -> "Lora":
        """These adapters with another rank and the same scale."""
        return replace(self, rank=rank, alpha=self.scale * rank)


def template_parts(template: str) -> tuple[str, str, str]:
    """The parts of a template that come before, between and after the texts."""
    names = TEXT_NAMES.findall(template)
    require(
        names in (["premise", "hypothesis"], ["text"]),
        f"model.template needs {{premise}} and then {{hypothesis}}, or else {{text}}, once each, not {template!r:.80}.",
    )
    start, *middle, end = TEXT_NAMES.split(template)[::2]
    return start, "".join(middle), end


@dataclass(frozen=True)
class ModelConfig:
    name: str = "google/bert_uncased_L-2_H-128_A-2"  # a hub id, a folder or `scratch`
    revision: str | None = None
    architecture: str = "transformer"
    labels: tuple[str, ...] = ()  # a trained head's outputs in order, where it does not name them, or `new`
    trained_on: tuple[str, ...] = ()  # data sets, such as snli, beyond those that the checkpoint's card lists
    max_length: int | None = None  # of a training row; None is as much as the model takes
    dropout: float | None = None  # None keeps the model's own
    layers: int | None = None  # keep only the first layers
    width: int | None = None  # of a model from scratch, or of InferSent's LSTM
    vectors: str | None = None  # InferSent's GloVe-format file; without it, `name` lends its embedding table
    template: str | None = None  # joins the texts; None gives a decoder the default, and "" keeps the tokenizer's way
    lora: Lora | None = None
    gradient_checkpointing: bool | None = None  # less memory, more time, and the same weights

    def __post_init__(self) -> None:
        if self.architecture not in ARCHITECTURES:
            raise unknown("model.architecture", self.architecture, ARCHITECTURES)
        require(
            self.max_length is None or 8 <= self.max_length <= MAX_LENGTH,
            f"model.max_length must be from 8 to {MAX_LENGTH}, not {self.max_length}.",
        )
        require(0 <= (self.dropout or 0) < 1, f"model.dropout must be at least 0 and under 1, not {self.dropout}.")
        require(
            self.layers is None or 0 < self.layers <= MAX_LAYERS,
            f"model.layers must be at least 1 and at most {MAX_LAYERS}, not {self.layers}.",
        )
        require(
            self.width is None or (0 < self.width <= 8192 and self.width % 4 == 0),
            f"model.width must be a multiple of 4 up to 8192, not {self.width}.",
        )
        if self.template:
            template_parts(self.template)
        if self.architecture == "infersent" or self.name == SCRATCH:
            for option in ("template", "lora", "gradient_checkpointing"):
                require(not getattr(self, option), f"model.{option} applies only to a pretrained transformer.")
        if self.architecture == "infersent":
            require(self.layers is None, "model.layers does not apply to InferSent.")
        else:
            require(self.vectors is None, "model.vectors applies only to architecture: infersent.")
            require(
                self.width is None or self.name == SCRATCH, f"model.width cannot change the pretrained {self.name}."
            )
