"""The main model's encoder on the hypothesis alone. No gradient reaches the encoder."""

from raydebias.models.bias._protocol import BiasModel, Corpus
from raydebias.models.tokens import Ragged, tokenise


def features(corpus: Corpus) -> Ragged:
    return tokenise(corpus.tokenizer, corpus.hypotheses)


DEFINITION = BiasModel(features, capacity=384, layers=(1, 0.5), reads="encoder", needs="pair")
