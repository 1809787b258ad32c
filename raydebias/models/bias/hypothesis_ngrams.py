"""The hypothesis's words and bigrams, through a narrow linear layer as in fastText."""

import itertools

from raydebias.data.pairs import words
from raydebias.definitions.ranges import Range
from raydebias.models.bias._protocol import BiasModel, Corpus, bags
from raydebias.models.tokens import Ragged


def features(corpus: Corpus) -> Ragged:
    rows = [[*row, *itertools.pairwise(row)] for row in map(words, corpus.hypotheses)]
    return bags(rows, corpus.training_rows, 20_000)


DEFINITION = BiasModel(features, capacity=10, search=Range(4, 64, log=True), activation="none", needs="pair")
