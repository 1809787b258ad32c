"""What a bias model is."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np

from raydebias.definitions.ranges import Range
from raydebias.errors import require
from raydebias.models.tokens import Ragged


@dataclass(frozen=True)
class Corpus:
    """The training pairs, the validation pairs on which a bias model is scored, then any generated pairs."""

    premises: Sequence[str]
    hypotheses: Sequence[str]
    training_rows: int
    premise_parses: Sequence[str] | None = None  # binary parses, where every row has one
    tokenizer: Any = None
    embeddings: np.ndarray | None = None  # the main model's pretrained input embeddings
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the shortcut's; empty where a row lacks one


@dataclass(frozen=True)
class BiasModel:
    """`features` returns an array with a row a pair. docs/extending.md describes each field."""

    features: Callable[[Corpus], np.ndarray | Ragged] | None
    _: KW_ONLY
    capacity: int = 0
    search: Range = Range(4, 1024, log=True)
    layers: tuple[float, ...] = (1,)
    activation: Literal["tanh", "relu", "none"] = "tanh"
    detects: str | None = None
    reads: Literal["features", "encoder", "pair"] = "features"
    version: int = 1
    needs: Literal["text", "pair", "columns", "shortcut"] = "text"  # of the data

    def __post_init__(self) -> None:
        require(
            self.activation in ("tanh", "relu", "none"), f"A bias model's activation cannot be {self.activation!r}."
        )


def bags(rows: Sequence[Sequence[Hashable]], training_rows: int, size: int) -> Ragged:
    """Turns each row's items into ids, keeping only the `size` items that are commonest in the training rows."""
    counts = Counter(item for row in rows[:training_rows] for item in row)
    ids = {item: rank for rank, (item, _) in enumerate(counts.most_common(size))}
    return Ragged.of([[ids[item] for item in row if item in ids] for row in rows])
