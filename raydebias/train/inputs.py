"""Everything that runs have in common, computed once: tokens, bias features and the starting model."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow

from raydebias.data.groups import GROUP, SHORTCUT
from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.models.bias import Corpus, find_bias_model
from raydebias.models.loading import InitialWeights
from raydebias.models.tokens import Ragged, tokenise
from raydebias.train.rows import Rows


@dataclass(frozen=True)
class Inputs:
    """`tokens`, `labels` and `features` cover the training, validation and further rows, then the generated pairs."""

    start: InitialWeights
    label_names: tuple[str, ...]
    training_rows: int
    tokens: Ragged
    labels: np.ndarray
    premises: pyarrow.Array
    hypotheses: pyarrow.Array
    features: dict[str, np.ndarray | Ragged]
    generated_kinds: np.ndarray
    further_rows: int = 0
    groups: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # from 0, or -1 where a row has none
    added_rows: int = 0  # generated pairs that `for_run` has put at the end of the training rows

    def bias_rows(self, with_added: bool) -> int:
        """How many of a run's training rows its bias model learns from."""
        return self.training_rows if with_added else self.training_rows - self.added_rows

    def for_run(self, wanted: Rows) -> "Inputs":
        """The rows of one run: those that it trains on, with its added pairs last, then the validation rows."""
        generated, further = len(self.labels) - len(self.generated_kinds), wanted.further
        own, changed = generated - self.further_rows, wanted != Rows()
        assert further <= self.further_rows
        added = generated + np.concatenate([np.arange(0), *(part.rows(self.generated_kinds) for part in wanted.added)])
        trained = np.r_[: self.training_rows if wanted.with_sample else 0, own : own + further, added]
        rows = np.r_[trained, self.training_rows : own]

        def part(values: Any) -> Any:
            if changed:
                return values[rows] if isinstance(values, np.ndarray) else values.take(rows)
            return values.span(0, own) if isinstance(values, Ragged) else values[:own]  # no copy

        return replace(
            self,
            training_rows=len(trained),
            tokens=part(self.tokens),
            labels=part(self.labels),
            groups=part(self.groups),
            premises=part(self.premises),
            hypotheses=part(self.hypotheses),
            features={name: part(values) for name, values in self.features.items()},
            further_rows=0,
            generated_kinds=self.generated_kinds[:0],
            added_rows=len(added),
        )


def prepare_inputs(
    start: InitialWeights,
    tokenizer: Any,
    labels: Sequence[str],
    train: Pairs,
    validation: Pairs,
    bias_models: Iterable[str],
    generated: Pairs | None = None,
    further: Pairs | None = None,
) -> Inputs:
    tokenizer = copy.copy(tokenizer)  # the caller's goes on to score, at the length that the exported model reads
    tokenizer.model_max_length = start.max_length or tokenizer.model_max_length
    validation = validation.take(row for row, label in enumerate(validation.label) if label in labels)
    generated = generated or Pairs("", [], [], [], {"kind": []})
    further = further or train.take([])
    premises = train.premise + validation.premise + further.premise + generated.premise
    hypotheses = train.hypothesis + validation.hypothesis + further.hypothesis + generated.hypothesis
    parses = [parse for pairs in (train, validation, further) for parse in pairs.extra.get("premise_parse", [])]
    parses += [f"( {premise} )" for premise in generated.premise]
    parts = (train, validation, further, generated)

    def column(name: str) -> list[str]:
        return [cell for pairs in parts for cell in pairs.extra.get(name, [""] * len(pairs))]

    numbers = {group: i for i, group in enumerate(dict.fromkeys([*train.group_sizes(), *further.group_sizes()]))}
    corpus = Corpus(
        premises,
        hypotheses,
        len(train),
        parses if len(parses) == len(premises) else None,
        tokenizer,
        start.embeddings(),
        {name: column(SHORTCUT + name) for name in train.shortcut_columns()},
    )
    features = {}
    for name in bias_models:
        if compute := find_bias_model(name).features:
            found = compute(corpus)
            require(len(found) == len(premises), f"{name} gave features for {len(found)} of {len(premises)} pairs.")
            features[name] = found if isinstance(found, Ragged) else standardise(name, found, len(train))
    ids = {label: i for i, label in enumerate(labels)}
    return Inputs(
        start,
        tuple(labels),
        len(train),
        tokenise(tokenizer, premises, hypotheses),
        np.array([ids[label] for label in train.label + validation.label + further.label + generated.label]),
        pyarrow.array(premises, pyarrow.large_string()),
        pyarrow.array(hypotheses, pyarrow.large_string()),
        features,
        np.array(generated.extra["kind"], str),
        len(further),
        np.array([numbers.get(group, -1) for group in column(GROUP)]),
    )


def standardise(name: str, features: np.ndarray, training_rows: int) -> np.ndarray:
    """Puts every feature on one scale, so that one learning rate suits every bias model."""
    features = np.asarray(features, np.float32).reshape(len(features), -1)
    require(np.isfinite(features).all(), f"The features of {name} are not all finite.")
    seen = features[:training_rows]
    spread = seen.std(axis=0, dtype=np.float64)
    return ((features - seen.mean(axis=0, dtype=np.float64)) / np.where(spread > 1e-6, spread, 1)).astype(np.float32)
