"""Which of the words in `data.shortcut` a row has. It sees nothing else of the text."""

from raydebias.definitions.ranges import Range
from raydebias.models.bias._protocol import BiasModel, Corpus, bags
from raydebias.models.tokens import Ragged


def features(corpus: Corpus) -> Ragged:
    rows = [cell.splitlines() or [""] for cell in corpus.columns["words"]]
    return bags(rows, corpus.training_rows, 10_000)


DEFINITION = BiasModel(features, capacity=0, search=Range(4, 64, log=True), needs="shortcut")
