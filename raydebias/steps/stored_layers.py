"""What the frozen lower layers give for each token. It never changes, so it is computed once, in shards."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from raydebias.models.fast_path import packed_encoder
from raydebias.models.tokens import Ragged, StoredStates
from raydebias.steps.graph import Step, Work, Workbench
from raydebias.train.fit import Arrays
from raydebias.train.hardware import autocast
from raydebias.train.inputs import Inputs
from raydebias.train.predict import evaluating, similar_lengths
from raydebias.train.recipe import TrainConfig
from raydebias.train.rows import Sizes

# These name the texts that the main model runs on. A bias model's own texts go by that model's name.
TRAINING, SELECTION, TESTS = "training", "selection", "tests"
BYTES_A_VALUE = 2


def texts_in(inputs: Inputs) -> dict[str, Ragged]:
    """The tokens that a training can run the main model on, by name."""
    of_bias_models = {name: features for name, features in inputs.features.items() if isinstance(features, Ragged)}
    return of_bias_models | {TRAINING: inputs.tokens}


@dataclass(frozen=True)
class StoredLayers(Step):
    """The frozen layers' states for one shard of some texts, which is every `shards`-th row.

    The result has an array for each number of top layers in `tops`. An array has no columns where float16 cannot hold
    the states, and those layers are then computed at every use.
    """

    reads_training_rows = False  # It makes the stored layers, so it waits for none.

    texts: str
    shard: int
    shards: int
    tops: tuple[int, ...]
    tokens_hash: str  # It covers all the texts, since a row's states are found by its place among them.

    def make(self, bench: Workbench) -> Arrays:
        workers = bench.workers
        all_tokens = bench.texts[self.texts]
        tokens = all_tokens.take(np.arange(self.shard, len(all_tokens), self.shards))
        token_positions = Ragged(np.arange(len(tokens.values)), tokens.offsets)
        encoder = bench.inputs.start.with_top(self.tops[0]).build().base_model.to(workers.device)
        shape = (len(tokens.values), encoder.config.hidden_size)
        states_by_top = {top: np.zeros(shape, np.float16) for top in self.tops}

        precision = "fp32" if bench.recipe.score_in_fp32 else bench.precision
        with evaluating(encoder), autocast(workers.device, precision):
            for rows in similar_lengths(tokens.lengths, workers)[workers.rank :: workers.size]:
                positions = token_positions.take(rows).values
                for top, states in packed_encoder.lower_states(encoder, tokens.take(rows), self.tops).items():
                    states_by_top[top][positions] = states[: len(positions)].half().cpu().numpy()

        result = {}
        for top, local_states in states_by_top.items():
            all_states = workers.total_of_array(local_states)  # Each worker has filled in its own rows.
            result[str(top)] = all_states if np.isfinite(all_states).all() else all_states[:, :0]
        return result

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        frozen_share = (sizes.layers - self.tops[0]) / max(1, sizes.layers - 1)
        return Work(scored_tokens=sizes.stored_tokens.get(self.texts, 0) / self.shards, share=frozen_share)


@dataclass(frozen=True)
class LayerPlan:
    """Which layers a study stores. With no `tops`, it stores none, and frozen layers are computed at every use."""

    tops: tuple[int, ...] = ()  # The numbers of top layers that runs train, in rising order.
    shards: int = 1
    bias_texts: tuple[str, ...] = ()  # The bias models that run the main model on texts of their own.
    tokens_hashes: Mapping[str, str] = field(default_factory=dict)  # They are keyed by text. An estimate needs none.

    def for_texts(self, texts: Mapping[str, Ragged]) -> "LayerPlan":
        """The same plan, with steps that are tied to these tokens."""
        return replace(self, tokens_hashes={name: tokens.digest() for name, tokens in texts.items() if self.tops})

    def steps(self, texts: Iterable[str]) -> tuple[StoredLayers, ...]:
        """The steps that store the layers of the named texts."""
        if not self.tops:
            return ()
        return tuple(
            StoredLayers(name, shard, self.shards, self.tops, self.tokens_hashes.get(name, ""))
            for name in texts
            for shard in range(self.shards)
        )

    def texts_for(self, step: Step, scores: bool, scores_tests: bool) -> list[str]:
        """The names of the texts that the main model runs on, in a job that makes `step` and may then score sets."""
        is_read = {TRAINING: step.reads_training_rows, SELECTION: scores, TESTS: scores_tests}
        is_read |= dict.fromkeys(self.bias_texts, step.reads_training_rows)
        return [name for name in is_read if is_read[name]]

    def attached_to(self, inputs: Inputs, mapped: Callable[[Step], Arrays], marker: str) -> Inputs:
        """The inputs, with the stored states of the training rows and of the bias models' own texts."""
        texts = texts_in(inputs)

        def with_states(name: str) -> Ragged:
            return self.attached({name: texts[name]}, texts[name], mapped, marker)

        tokens = with_states(TRAINING)
        features = inputs.features | {name: with_states(name) for name in self.bias_texts}
        return replace(inputs, tokens=tokens, features=features)

    def attached(
        self, texts: Mapping[str, Ragged], joined: Ragged, mapped: Callable[[Step], Arrays], marker: str
    ) -> Ragged:
        """Gives `joined`, which starts with those texts one after another, their stored states.

        `mapped` reads a step's result. `marker` is unique to this command, so that a card's cache mixes up no two.
        """
        shards: list[Mapping[int, np.ndarray]] = []
        shard_of_row = np.zeros(len(joined), int)
        start_in_shard = np.zeros(len(joined), int)
        first_row = 0
        for name, tokens in texts.items():
            for step in self.steps([name]):
                rows = np.arange(step.shard, len(tokens), step.shards)
                lengths = tokens.lengths[rows]
                shard_of_row[first_row + rows] = len(shards)
                start_in_shard[first_row + rows] = lengths.cumsum() - lengths
                shards.append({int(top): states for top, states in mapped(step).items()})
            first_row += len(tokens)
        if not shards:
            return joined
        overflowed = {top for shard in shards for top, states in shard.items() if not states.shape[1]}
        shards = [{top: states for top, states in shard.items() if top not in overflowed} for shard in shards]
        shard_names = tuple(f"{marker} {step.key}" for step in self.steps(texts))
        return replace(joined, stored=StoredStates(shard_names, shards, shard_of_row, start_in_shard))
