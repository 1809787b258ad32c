"""Computes bias models' features, also for the whole training set, however few of its rows a run trains on."""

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
_PARSE = "premise_parse"
_LEAST_SPREAD = 1e-6  # A feature that varies less than this is a constant, and is not scaled.


def column(parts: Sequence[Pairs], name: str) -> list[str]:
    """That column of all the parts, one after another. A part that lacks it has empty cells."""
    return [cell for pairs in parts for cell in pairs.extra.get(name, [""] * len(pairs))]


def features_of(
    names: Iterable[str], parts: Sequence[Pairs], training_rows: int, tokenizer: Any, embeddings: np.ndarray | None
) -> Features:
    """Each named bias model's features, for the rows of all the parts. The first `training_rows` set their scale."""
    premises = [text for pairs in parts for text in pairs.premise]
    hypotheses = [text for pairs in parts for text in pairs.hypothesis]
    columns = {name: column(parts, SHORTCUT + name) for name in parts[0].shortcut_columns()}
    corpus = Corpus(premises, hypotheses, training_rows, _parses(parts, premises), tokenizer, embeddings, columns)
    features = {}
    for name in names:
        compute = find_bias_model(name).features
        if compute:
            values = compute(corpus)
            require(len(values) == len(premises), f"{name} gave features for {len(values)} of {len(premises)} pairs.")
            features[name] = values if isinstance(values, Ragged) else standardise(name, values, training_rows)
    return features


def _parses(parts: Sequence[Pairs], premises: list[str]) -> list[str] | None:
    """The premises' parses, if every set has them. An added pair has none, and counts as one bracket."""
    can_be_parsed = all(_PARSE in pairs.extra or "kind" in pairs.extra for pairs in parts if len(pairs))
    if not (_PARSE in parts[0].extra and can_be_parsed):
        return None
    return [parse or f"( {text} )" for parse, text in zip(column(parts, _PARSE), premises, strict=True)]


def standardise(name: str, features: np.ndarray, training_rows: int) -> np.ndarray:
    """Puts every feature on one scale, so that one learning rate suits every bias model."""
    features = np.asarray(features, np.float32).reshape(len(features), -1)
    require(np.isfinite(features).all(), f"The features of {name} are not all finite.")
    mean = features[:training_rows].mean(axis=0, dtype=np.float64)
    spread = features[:training_rows].std(axis=0, dtype=np.float64)
    return ((features - mean) / np.where(spread > _LEAST_SPREAD, spread, 1)).astype(np.float32)


@dataclass(frozen=True)
class BiasRows:
    """Features and labels of the rows that a bias model is fitted on, followed by any others that it must predict."""

    features: Features
    labels: np.ndarray
    training_rows: int
    places: np.ndarray  # Where each row that is to be predicted stands among all of these.

    @staticmethod
    def of(
        names: Iterable[str],
        train: Pairs,
        to_predict: Sequence[Pairs],
        labels: Sequence[str],
        tokenizer: Any,
        embeddings: np.ndarray | None,
    ) -> "BiasRows":
        """A row of `to_predict` that is also in `train` is held once."""

        def contents(pairs: Pairs) -> Iterable[tuple[str, ...]]:
            # Two rows with the same texts can differ in the columns that a bias model reads.
            columns = [column([pairs], SHORTCUT + name) for name in train.shortcut_columns()]
            return zip(pairs.premise, pairs.hypothesis, *columns, strict=True)

        place_in_train = {content: row for row, content in enumerate(contents(train))}
        parts = [train]
        places = []
        next_place = len(train)
        for pairs in to_predict:
            new_rows = []
            for row, content in enumerate(contents(pairs)):
                if content in place_in_train:
                    places.append(place_in_train[content])
                else:
                    places.append(next_place)
                    new_rows.append(row)
                    next_place += 1
            parts.append(pairs.take(new_rows))

        # A label that the training set lacks may have any number, since no such row is learnt from.
        label_numbers = {label: number for number, label in enumerate(labels)}
        row_labels = np.array([label_numbers.get(label, 0) for pairs in parts for label in pairs.label])
        features = features_of(names, parts, len(train), tokenizer, embeddings)
        return BiasRows(features, row_labels, len(train), np.array(places))

    def for_rows(self, rows: np.ndarray) -> "BiasRows":
        """The same features, with only those of the rows to be predicted."""
        return replace(self, places=self.places[rows])
