"""Leaves out the rows that would add to a word's tie with their label (z-filtering; Wu et al. 2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._protocol import Method, Preparation
from raydebias.methods.none import none

if TYPE_CHECKING:
    from numpy import ndarray

WORDS_PER_LABEL, ROUNDS = 20, 20


def unbiased_rows(training: Preparation) -> ndarray:
    """In rounds, a row is kept unless it has one of its label's words of highest z among the rows kept so far."""
    import numpy as np

    from raydebias.data.artifacts import word_test, words_in
    from raydebias.data.pairs import Pairs

    pairs = Pairs("", list(training.premises), list(training.hypotheses), list(map(str, training.labels)))
    kept = np.zeros(len(pairs), bool)
    for rows in np.array_split(np.random.RandomState(0).permutation(len(pairs)), ROUNDS):
        so_far, batch = pairs.take(np.flatnonzero(kept).tolist()), pairs.take(rows.tolist())
        top = word_test(so_far).top(WORDS_PER_LABEL) if len(so_far.label_set()) > 1 else {}
        telling = {label: {entry["word"] for entry in own if entry["z"] > 0} for label, own in top.items()}
        found = zip(words_in(batch), batch.label, strict=True)
        kept[rows] = [present.isdisjoint(telling.get(label, ())) for present, label in found]
    return kept


SHORT_NAME = "z-filtering"
DEFINITION = Method(none, sample=unbiased_rows)
