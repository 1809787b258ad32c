"""Leaves out the rows that would add to a word's tie with their label (z-filtering; Wu et al. 2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raydebias.methods._protocol import Method, Preparation
from raydebias.methods.none import none

if TYPE_CHECKING:
    from numpy import ndarray

WORDS_PER_LABEL = 20
ROUNDS = 20


def unbiased_rows(training: Preparation) -> ndarray:
    """Which rows to train on. The rows are judged in rounds, each against the rows that were kept before it.

    A row is kept unless it has one of the words with the highest z for its label.
    """
    import numpy as np

    from raydebias.data.artifacts import word_test, words_in
    from raydebias.data.pairs import Pairs

    pairs = Pairs("", list(training.premises), list(training.hypotheses), list(map(str, training.labels)))
    kept = np.zeros(len(pairs), bool)
    for rows in np.array_split(np.random.RandomState(0).permutation(len(pairs)), ROUNDS):
        kept_pairs = pairs.take(np.flatnonzero(kept).tolist())
        top_words = word_test(kept_pairs).top(WORDS_PER_LABEL) if len(kept_pairs.label_set()) > 1 else {}
        telling_words = {
            label: {entry["word"] for entry in entries if entry["z"] > 0} for label, entries in top_words.items()
        }
        batch = pairs.take(rows.tolist())
        kept[rows] = [
            row_words.isdisjoint(telling_words.get(label, ()))
            for row_words, label in zip(words_in(batch), batch.label, strict=True)
        ]
    return kept


SHORT_NAME = "z-filtering"
DEFINITION = Method(none, sample=unbiased_rows)
