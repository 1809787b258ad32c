"""Everything that runs have in common, computed once: tokens, bias features and the starting model."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow

from raydebias.data.groups import GROUP
from raydebias.data.pairs import Pairs
from raydebias.models.bias import find_bias_model
from raydebias.models.initial_weights import InitialWeights
from raydebias.models.tokens import Ragged, tokenise
from raydebias.train.bias_rows import BiasRows, column, features_of
from raydebias.train.recipe import TrainConfig
from raydebias.train.rows import Rows
from raydebias.train.setting import Setting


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
    whole_set: BiasRows | None = None  # for bias models that are fitted until they converge
    source_rows: np.ndarray | None = None  # where a run's rows stood before `for_run`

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
            whole_set=self.whole_set and self.whole_set.asking(rows),
            source_rows=rows,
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
    frozen: tuple[Pairs, list[str]] | None = None,
) -> Inputs:
    tokenizer = copy.copy(tokenizer)  # the caller's goes on to score, at the length that the exported model reads
    tokenizer.model_max_length = start.max_length or tokenizer.model_max_length
    validation = validation.take(row for row, label in enumerate(validation.label) if label in labels)
    generated = generated or Pairs("", [], [], [], {"kind": []})
    further = further or train.take([])
    premises = train.premise + validation.premise + further.premise + generated.premise
    hypotheses = train.hypothesis + validation.hypothesis + further.hypothesis + generated.hypothesis
    parts = (train, validation, further, generated)

    groups = dict.fromkeys(group for pairs in (train, further, validation) for group in pairs.group_sizes())
    numbers = {group: number for number, group in enumerate(groups)}
    features = features_of(bias_models, parts, len(train), tokenizer, start.embeddings())
    whole_set = frozen and BiasRows.of(frozen[1], frozen[0], parts, labels, tokenizer, start.embeddings())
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
        np.array([numbers.get(group, -1) for group in column(parts, GROUP)]),
        whole_set=whole_set,
    )


def converging_bias_models(
    rows: Pairs, settings: Iterable[Setting], recipe: TrainConfig
) -> tuple[Pairs, list[str]] | None:
    """Those rows, with the bias models that are fitted on them. One that needs the main model keeps to a run's rows."""
    converging = {
        name
        for setting in settings
        for name in setting.bias_models
        if (recipe.bias_epochs if setting.frozen else setting.training(recipe).bias_lr) is None
    }
    names = sorted(name for name in converging if find_bias_model(name).reads == "features")
    return (rows, names) if names else None
