"""Which rows a run trains on, and how many that is. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from raydebias.data.augment import Augmentation

_FORWARD_SHARE = 1 / 3
_LAST_LAYER_TOKENS = 2  # it computes only a row's first token, but on smaller matrices


@dataclass(frozen=True)
class Rows:
    with_sample: bool = True  # the study's training rows
    further: int = 0  # ordinary rows that follow those
    added: tuple[Augmentation, ...] = ()


@dataclass(frozen=True)
class Sizes:
    """What a study has to train on."""

    sample: int  # its training rows
    made: Mapping[str, int] | None = None  # the added pairs of each kind. None counts as enough for any run
    row_tokens: float = 0
    added_tokens: float = 0
    all_tokens: float = 0  # of every row that any run can train on
    layers: int = 1  # of the model
    stored_tokens: Mapping[str, float] = field(default_factory=dict)  # of the texts whose frozen layers are stored

    def share(self, top_layers: int | None) -> float:
        """Of the whole model's work on a token. The last layer costs as much as a few tokens of a row."""
        if not (top_layers and self.row_tokens):
            return 1
        frozen = 0 if self.stored_tokens else _FORWARD_SHARE * (self.layers - top_layers)
        last = _LAST_LAYER_TOKENS / self.row_tokens
        return (frozen + top_layers - 1 + last) / (self.layers - 1 + last)

    def ordinary(self, rows: Rows) -> int:
        return rows.further + (self.sample if rows.with_sample else 0)

    def added(self, rows: Rows) -> int:
        asked = [share for part in rows.added if not part.replaces for share in part.shares().items()]
        new = sum(count if self.made is None else min(count, self.made.get(kind, 0)) for kind, count in asked)
        return new + sum(self.sample for part in rows.added if part.replaces)

    def count(self, rows: Rows) -> int:
        """In one epoch, as are `tokens`."""
        return self.ordinary(rows) + self.added(rows)

    def tokens(self, rows: Rows) -> float:
        return self.ordinary(rows) * self.row_tokens + self.added(rows) * self.added_tokens
