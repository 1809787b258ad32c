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
    """Holds each distinct pair once, so that a pair which is in several sets is predicted once."""

    tokens: Ragged
    rows: dict[str, np.ndarray]  # Where each set's pairs are in `tokens`.
    selection_rows: int  # The selection sets' pairs are the first so many.

    @staticmethod
    def of(sets: dict[str, Pairs], tokenizer: Any, selection: Sequence[str]) -> "TokenisedSets":
        """`selection` names the selection sets, which must come first in `sets`."""
        row_of_pair: dict[tuple[str, str], int] = {}
        rows = {}
        for name, pairs in sets.items():
            rows[name] = np.array([row_of_pair.setdefault(pair, len(row_of_pair)) for pair in pairs.texts()])
        premises, hypotheses = zip(*row_of_pair, strict=True)
        selection_rows = 1 + max(rows[name].max() for name in selection)
        return TokenisedSets(tokenise(tokenizer, premises, hypotheses), rows, selection_rows)

    def logits(self, fitted: Fitted, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        distinct_rows = np.unique(np.concatenate([self.rows[name] for name in names]))
        logits = fitted.logits(self.tokens.take(distinct_rows))
        return {name: logits[distinct_rows.searchsorted(self.rows[name])] for name in names}
