"""The values of the columns that a set names as its shortcut. It never sees the text."""

from raydebias.definitions.ranges import Range
from raydebias.models.bias._protocol import BiasModel, Corpus, bags
from raydebias.models.tokens import Ragged


def features(corpus: Corpus) -> Ragged:
    rows = [list(enumerate(values)) for values in zip(*corpus.columns.values(), strict=True)]
    return bags(rows, corpus.training_rows, 10_000)


DEFINITION = BiasModel(features, capacity=0, search=Range(4, 64, log=True), needs="columns")
