"""How much of the hypothesis is found in the premise: the features behind HANS's three heuristics."""

import math

import numpy as np

from raydebias.data.pairs import words
from raydebias.models.bias._protocol import BiasModel, Corpus
from raydebias.models.tokens import tokenise


def word_features(premise: list[str], hypothesis: list[str]) -> list[float]:
    shared = len(set(premise) & set(hypothesis))
    return [
        shared == len(set(hypothesis)),
        f" {' '.join(hypothesis)} " in f" {' '.join(premise)} ",
        shared / max(1, len(set(premise))),
        shared / max(1, len(set(hypothesis))),
        math.log((1 + len(premise)) / (1 + len(hypothesis))),
    ]


def is_subtree(parse: str, hypothesis: list[str]) -> bool:
    """Whether a bracket of a binary parse holds just the hypothesis. Parses split clitics, so letters are compared."""
    wanted = "".join(hypothesis)
    open_brackets = [""]
    for token in parse.split():
        if token == "(":
            open_brackets.append("")
            continue
        closes_bracket = token == ")" and len(open_brackets) > 1
        letters = open_brackets.pop() if closes_bracket else "".join(words(token))
        if letters == wanted:
            return True
        open_brackets[-1] += letters
    return False


def cosine_features(corpus: Corpus, embeddings: np.ndarray) -> np.ndarray:
    """Returns the mean, largest and least of each hypothesis token's best cosine with a premise token."""
    unit_vectors = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-9)
    premises = tokenise(corpus.tokenizer, corpus.premises, special=False)
    hypotheses = tokenise(corpus.tokenizer, corpus.hypotheses, special=False)
    summaries = np.zeros((len(premises), 3))
    for row in np.flatnonzero(premises.lengths * hypotheses.lengths).tolist():
        cosines = unit_vectors[hypotheses[row][:, 0]] @ unit_vectors[premises[row][:, 0]].T
        best = cosines.max(axis=1).tolist()
        summaries[row] = sum(best) / len(best), max(best), min(best)
    return summaries


def features(corpus: Corpus) -> np.ndarray:
    premises = [words(text) for text in corpus.premises]
    hypotheses = [words(text) for text in corpus.hypotheses]
    columns = [np.array([word_features(*pair) for pair in zip(premises, hypotheses, strict=True)])]
    if corpus.premise_parses:
        columns.append(np.array([is_subtree(*pair) for pair in zip(corpus.premise_parses, hypotheses, strict=True)]))
    if corpus.embeddings is not None:
        columns.append(cosine_features(corpus, corpus.embeddings))
    return np.column_stack(columns)


DEFINITION = BiasModel(features, capacity=6, layers=(1, 1), detects="entailment", needs="pair")
