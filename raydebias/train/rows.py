"""Which rows a run trains on, and how many that is. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass

from raydebias.data.augment import Augmentation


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

    def ordinary(self, rows: Rows) -> int:
        return rows.further + (self.sample if rows.with_sample else 0)

    def added(self, rows: Rows) -> int:
        asked = [share for addition in rows.added for share in addition.shares().items()]
        return sum(count if self.made is None else min(count, self.made.get(kind, 0)) for kind, count in asked)

    def count(self, rows: Rows) -> int:
        """In one epoch, as are `tokens`."""
        return self.ordinary(rows) + self.added(rows)

    def tokens(self, rows: Rows) -> float:
        return self.ordinary(rows) * self.row_tokens + self.added(rows) * self.added_tokens
