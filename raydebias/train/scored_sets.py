"""The sets that a stage of a study can score, as tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.data.pairs import Pairs
from raydebias.models.tokens import Ragged, tokenise
from raydebias.train.fit import Fitted


@dataclass(frozen=True)
class TokenisedSets:
    """Sets overlap, so each distinct pair is predicted once."""

    tokens: Ragged
    rows: dict[str, np.ndarray]
    selection_rows: int  # those of the selection sets come first

    @staticmethod
    def of(sets: dict[str, Pairs], tokenizer: Any, selection: Sequence[str]) -> "TokenisedSets":
        place: dict[tuple[str, str], int] = {}
        rows = {name: np.array([place.setdefault(pair, len(place)) for pair in sets[name].texts()]) for name in sets}
        premises, hypotheses = zip(*place, strict=True)
        return TokenisedSets(
            tokenise(tokenizer, premises, hypotheses), rows, 1 + max(rows[name].max() for name in selection)
        )

    def logits(self, fitted: Fitted, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        needed = np.unique(np.concatenate([self.rows[name] for name in names]))
        distinct = fitted.logits(self.tokens.take(needed))
        return {name: distinct[needed.searchsorted(self.rows[name])] for name in names}
