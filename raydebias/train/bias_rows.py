"""The whole training set's features, on which a bias model is fitted however few rows a run trains on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raydebias.data.groups import SHORTCUT
from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.models.bias import Corpus, find_bias_model
from raydebias.models.tokens import Ragged

Features = dict[str, np.ndarray | Ragged]


def column(parts: Sequence[Pairs], name: str) -> list[str]:
    return [cell for pairs in parts for cell in pairs.extra.get(name, [""] * len(pairs))]


def features_of(
    names: Iterable[str], parts: Sequence[Pairs], training_rows: int, tokenizer: Any, embeddings: np.ndarray | None
) -> Features:
    """Each bias model's, for the parts one after another. An added pair has no parse, and counts as one bracket."""
    premises, hypotheses = ([text for pairs in parts for text in getattr(pairs, side)] for side in _SIDES)
    parses = None
    if "premise_parse" in parts[0].extra:
        parses = [parse or f"( {text} )" for parse, text in zip(column(parts, "premise_parse"), premises, strict=True)]
    if not all("premise_parse" in pairs.extra or "kind" in pairs.extra for pairs in parts if len(pairs)):
        parses = None
    columns = {name: column(parts, SHORTCUT + name) for name in parts[0].shortcut_columns()}
    corpus, features = Corpus(premises, hypotheses, training_rows, parses, tokenizer, embeddings, columns), {}
    for name in names:
        if compute := find_bias_model(name).features:
            found = compute(corpus)
            require(len(found) == len(premises), f"{name} gave features for {len(found)} of {len(premises)} pairs.")
            features[name] = found if isinstance(found, Ragged) else standardise(name, found, training_rows)
    return features


_SIDES = ("premise", "hypothesis")


def standardise(name: str, features: np.ndarray, training_rows: int) -> np.ndarray:
    """Puts every feature on one scale, so that one learning rate suits every bias model."""
    features = np.asarray(features, np.float32).reshape(len(features), -1)
    require(np.isfinite(features).all(), f"The features of {name} are not all finite.")
    seen = features[:training_rows]
    spread = seen.std(axis=0, dtype=np.float64)
    return ((features - seen.mean(axis=0, dtype=np.float64)) / np.where(spread > 1e-6, spread, 1)).astype(np.float32)


@dataclass(frozen=True)
class BiasRows:
    """The rows to fit on, and then others. `places` says where each row that is asked about stands among them all."""

    features: Features
    labels: np.ndarray
    taught: int
    places: np.ndarray

    @staticmethod
    def of(
        names: Iterable[str], whole: Pairs, asked: Sequence[Pairs], labels: Sequence[str], *model: Any
    ) -> "BiasRows":
        """`model` is the tokenizer and the embeddings."""

        def contents(pairs: Pairs) -> Iterable[tuple[str, ...]]:
            """Two rows with one text can differ in the columns that a bias model reads."""
            columns = [column([pairs], SHORTCUT + name) for name in whole.shortcut_columns()]
            return zip(pairs.premise, pairs.hypothesis, *columns, strict=True)

        known = {content: row for row, content in enumerate(contents(whole))}
        others, places = list[Pairs](), list[int]()
        for pairs in asked:
            first, found = len(whole) + sum(map(len, others)), [known.get(content) for content in contents(pairs)]
            others.append(pairs.take(row for row, place in enumerate(found) if place is None))
            fresh = iter(range(first, first + len(others[-1])))
            places += [next(fresh) if place is None else place for place in found]
        parts, ids = [whole, *others], {label: i for i, label in enumerate(labels)}
        gold = np.array([ids.get(label, 0) for pairs in parts for label in pairs.label])  # a coarse one is not learnt
        return BiasRows(features_of(names, parts, len(whole), *model), gold, len(whole), np.array(places))

    def asking(self, rows: np.ndarray) -> "BiasRows":
        return replace(self, places=self.places[rows])
