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

TRAINING, SELECTION, TESTS = "training", "selection", "tests"  # a bias model's own texts go by its name
BYTES_A_VALUE = 2


def texts_in(inputs: Inputs) -> dict[str, Ragged]:
    of_bias_models = {name: features for name, features in inputs.features.items() if isinstance(features, Ragged)}
    return of_bias_models | {TRAINING: inputs.tokens}


@dataclass(frozen=True)
class StoredLayers(Step):
    """Of every `shards`-th row of some texts. It has an array for each number of top layers.

    An array has no columns where float16 cannot hold the states. Those layers are then computed at every use.
    """

    reads_training_rows = False  # it waits for no stored layers

    texts: str
    shard: int
    shards: int
    tops: tuple[int, ...]
    tokens_hash: str  # of all the texts, since a row's states are found by its place among them

    def make(self, bench: Workbench) -> Arrays:
        whole, workers = bench.texts[self.texts], bench.workers
        tokens = whole.take(np.arange(self.shard, len(whole), self.shards))
        base = bench.inputs.start.with_top(self.tops[0]).build().base_model.to(workers.device)
        by_top = {top: np.zeros((len(tokens.values), base.config.hidden_size), np.float16) for top in self.tops}
        places = Ragged(np.arange(len(tokens.values)), tokens.offsets)
        with evaluating(base), autocast(workers.device, "fp32" if bench.recipe.score_in_fp32 else bench.precision):
            for rows in similar_lengths(tokens.lengths, workers)[workers.rank :: workers.size]:
                for top, states in packed_encoder.lower_states(base, tokens.take(rows), self.tops).items():
                    by_top[top][places.take(rows).values] = states[: tokens.lengths[rows].sum()].half().cpu().numpy()
        totals = {str(top): workers.total_of_array(states) for top, states in by_top.items()}
        return {top: states if np.isfinite(states).all() else states[:, :0] for top, states in totals.items()}

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        lower = (sizes.layers - self.tops[0]) / max(1, sizes.layers - 1)
        return Work(scored_tokens=sizes.stored_tokens.get(self.texts, 0) / self.shards, share=lower)


@dataclass(frozen=True)
class LayerPlan:
    """Which layers a study stores. With no `tops`, it stores none, and frozen layers are computed at every use."""

    tops: tuple[int, ...] = ()  # in rising order
    shards: int = 1
    bias_texts: tuple[str, ...] = ()
    tokens_hashes: Mapping[str, str] = field(default_factory=dict)  # by text. An estimate needs none

    def for_texts(self, texts: Mapping[str, Ragged]) -> "LayerPlan":
        return replace(self, tokens_hashes={name: tokens.digest() for name, tokens in texts.items() if self.tops})

    def steps(self, texts: Iterable[str]) -> tuple[StoredLayers, ...]:
        shards = range(self.shards if self.tops else 0)
        return tuple(
            StoredLayers(name, shard, self.shards, self.tops, self.tokens_hashes.get(name, ""))
            for name in texts
            for shard in shards
        )

    def texts_for(self, step: Step, scores: bool, scores_tests: bool) -> list[str]:
        """Those that a step runs the model on."""
        wanted = {TRAINING: step.reads_training_rows, SELECTION: scores, TESTS: scores_tests}
        wanted |= dict.fromkeys(self.bias_texts, step.reads_training_rows)
        return [name for name, is_read in wanted.items() if is_read]

    def attached_to(self, inputs: Inputs, mapped: Callable[[Step], Arrays], run: str) -> Inputs:
        """With the stored states of the training rows, and of the bias models' own texts."""
        texts = texts_in(inputs)
        stored = {
            name: self.attached({name: texts[name]}, texts[name], mapped, run) for name in (TRAINING, *self.bias_texts)
        }
        return replace(inputs, tokens=stored.pop(TRAINING), features=inputs.features | stored)

    def attached(
        self, texts: Mapping[str, Ragged], whole: Ragged, mapped: Callable[[Step], Arrays], run: str
    ) -> Ragged:
        """`whole`, which is those texts one after another, with their stored states. `run` is this command's mark."""
        pieces: list[Mapping[int, np.ndarray]] = []
        piece_of, starts, first = np.zeros(len(whole), int), np.zeros(len(whole), int), 0
        for name, tokens in texts.items():
            for step in self.steps([name]):
                rows = np.arange(step.shard, len(tokens), step.shards)
                piece_of[first + rows], lengths = len(pieces), tokens.lengths[rows]
                starts[first + rows] = lengths.cumsum() - lengths
                pieces.append({int(top): states for top, states in mapped(step).items()})
            first += len(tokens)
        overflowed = {top for piece in pieces for top, states in piece.items() if not states.shape[1]}
        pieces = [{top: states for top, states in piece.items() if top not in overflowed} for piece in pieces]
        names = tuple(f"{run} {step.key}" for step in self.steps(texts))
        return replace(whole, stored=StoredStates(names, pieces, piece_of, starts)) if pieces else whole
