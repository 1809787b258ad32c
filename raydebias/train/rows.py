"""Which rows a run trains on, and how many rows and tokens that is. This module imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from raydebias.data.augment import Augmentation

_FORWARD_SHARE = 1 / 3  # The forward pass is this share of a layer's work in training.
_LAST_LAYER_TOKENS = 2  # The last layer computes only a row's first token, which costs about as much as so many.


@dataclass(frozen=True)
class Rows:
    """The rows that one run trains on."""

    with_sample: bool = True  # The sample is the study's training rows.
    further: int = 0  # So many ordinary rows follow the sample.
    added: tuple[Augmentation, ...] = ()


@dataclass(frozen=True)
class Sizes:
    """How much a study has to train on. Its methods count what one epoch of a run takes of that."""

    sample: int
    made: Mapping[str, int] | None = None  # The number of added pairs of each kind. None counts as enough for any run.
    row_tokens: float = 0  # The mean length of an ordinary row.
    added_tokens: float = 0  # The mean length of an added pair.
    all_tokens: float = 0  # The total over every row that any run can train on.
    layers: int = 1  # The model has so many.
    stored_tokens: Mapping[str, float] = field(default_factory=dict)  # The total of each text with stored layers.

    def share(self, top_layers: int | None) -> float:
        """The cost of training only `top_layers`, as a share of the cost of training the whole model."""
        if not (top_layers and self.row_tokens):
            return 1
        frozen_layers = 0 if self.stored_tokens else _FORWARD_SHARE * (self.layers - top_layers)
        last_layer = _LAST_LAYER_TOKENS / self.row_tokens
        return (frozen_layers + top_layers - 1 + last_layer) / (self.layers - 1 + last_layer)

    def ordinary(self, rows: Rows) -> int:
        return rows.further + (self.sample if rows.with_sample else 0)

    def added(self, rows: Rows) -> int:
        total = 0
        for addition in rows.added:
            if addition.replaces:  # An edit gives each row of the sample once.
                total += self.sample
                continue
            for kind, wanted in addition.shares().items():
                total += wanted if self.made is None else min(wanted, self.made.get(kind, 0))
        return total

    def count(self, rows: Rows) -> int:
        return self.ordinary(rows) + self.added(rows)

    def tokens(self, rows: Rows) -> float:
        return self.ordinary(rows) * self.row_tokens + self.added(rows) * self.added_tokens
