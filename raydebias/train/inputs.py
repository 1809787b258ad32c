"""Everything that a study's runs have in common, computed once: tokens, bias features and the starting model."""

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
    """Each array has the training rows, the validation rows, the further rows and the generated pairs, in that order.

    `for_run` cuts them to the rows of one run.
    """

    start: InitialWeights
    label_names: tuple[str, ...]
    training_rows: int
    tokens: Ragged
    labels: np.ndarray
    premises: pyarrow.Array
    hypotheses: pyarrow.Array
    features: dict[str, np.ndarray | Ragged]  # They are keyed by bias model.
    generated_kinds: np.ndarray
    further_rows: int = 0
    groups: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # A row with no group has -1.
    added_rows: int = 0  # `for_run` puts so many generated pairs at the end of the training rows.
    whole_set: BiasRows | None = None  # Bias models that train until they converge are fitted on this.
    source_rows: np.ndarray | None = None  # Where each of a run's rows stood before `for_run`.

    def bias_training_rows(self, with_added: bool) -> int:
        """How many of a run's training rows its bias model learns from."""
        return self.training_rows if with_added else self.training_rows - self.added_rows

    def for_run(self, wanted: Rows) -> "Inputs":
        """The rows of one run: those that it trains on, with its added pairs last, then the validation rows."""
        assert wanted.further <= self.further_rows
        first_generated = len(self.labels) - len(self.generated_kinds)
        first_further = first_generated - self.further_rows

        sample = np.arange(self.training_rows if wanted.with_sample else 0)
        further = first_further + np.arange(wanted.further)
        added = [first_generated + addition.rows(self.generated_kinds) for addition in wanted.added]
        trained = np.concatenate([sample, further, *added])
        rows = np.concatenate([trained, np.arange(self.training_rows, first_further)])

        def cut(values: Any) -> Any:
            if wanted == Rows():  # These rows come first, so they need no copy.
                return values.span(0, first_further) if isinstance(values, Ragged) else values[:first_further]
            return values[rows] if isinstance(values, np.ndarray) else values.take(rows)

        return replace(
            self,
            training_rows=len(trained),
            tokens=cut(self.tokens),
            labels=cut(self.labels),
            groups=cut(self.groups),
            premises=cut(self.premises),
            hypotheses=cut(self.hypotheses),
            features={name: cut(values) for name, values in self.features.items()},
            further_rows=0,
            generated_kinds=self.generated_kinds[:0],
            added_rows=sum(map(len, added)),
            whole_set=self.whole_set and self.whole_set.for_rows(rows),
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
    bias_rows: Pairs | None = None,
    converging: Sequence[str] = (),
) -> Inputs:
    """Tokenises the rows, and computes the bias models' features. Those in `converging` are fitted on `bias_rows`."""
    tokenizer = copy.copy(tokenizer)  # The caller's goes on to score, at the length that the exported model reads.
    tokenizer.model_max_length = start.max_length or tokenizer.model_max_length

    validation = validation.take(row for row, label in enumerate(validation.label) if label in labels)
    generated = generated or Pairs("", [], [], [], {"kind": []})
    further = further or train.take([])
    parts = (train, validation, further, generated)
    premises = [text for pairs in parts for text in pairs.premise]
    hypotheses = [text for pairs in parts for text in pairs.hypothesis]

    label_numbers = {label: number for number, label in enumerate(labels)}
    group_names = dict.fromkeys(group for pairs in (train, further, validation) for group in pairs.group_sizes())
    group_numbers = {group: number for number, group in enumerate(group_names)}

    features = features_of(bias_models, parts, len(train), tokenizer, start.embeddings())
    whole_set = None
    if bias_rows is not None and converging:
        whole_set = BiasRows.of(converging, bias_rows, parts, labels, tokenizer, start.embeddings())
    return Inputs(
        start=start,
        label_names=tuple(labels),
        training_rows=len(train),
        tokens=tokenise(tokenizer, premises, hypotheses),
        labels=np.array([label_numbers[label] for pairs in parts for label in pairs.label]),
        premises=pyarrow.array(premises, pyarrow.large_string()),
        hypotheses=pyarrow.array(hypotheses, pyarrow.large_string()),
        features=features,
        generated_kinds=np.array(generated.extra["kind"], str),
        further_rows=len(further),
        groups=np.array([group_numbers.get(group, -1) for group in column(parts, GROUP)]),
        whole_set=whole_set,
    )


def converging_bias_models(settings: Iterable[Setting], recipe: TrainConfig) -> list[str]:
    """The settings' bias models that are fitted on the whole training set until they converge.

    A bias model that needs the main model keeps to a run's rows, as does one whose epochs or rate the user has set.
    """
    names = set()
    for setting in settings:
        schedule_set_by_user = recipe.bias_epochs if setting.frozen else setting.training(recipe).bias_lr
        if schedule_set_by_user is None:
            names.update(setting.bias_models)
    return sorted(name for name in names if find_bias_model(name).reads == "features")
