"""Turns a study's `model` into its initial weights and tokenizer: from a checkpoint, word vectors or scratch."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.models import adapters, vocabulary
from raydebias.models.checkpoints import output_labels, overrides, pair_template, text_coverage
from raydebias.models.checkpoints.behaviour import BehaviourCheck, trying
from raydebias.models.checkpoints.files import (
    commit_of,
    load_checkpoint,
    load_config,
    load_tokenizer,
    ready_to_score,
    tokenizer_files,
)
from raydebias.models.classifier import POOLS_LAST
from raydebias.models.config import IF_SPELT_ALIKE, MAX_LENGTH, NEW_HEAD, SCRATCH, ModelConfig
from raydebias.models.fast_path import packed_encoder
from raydebias.models.infersent import InferSentConfig
from raydebias.models.initial_weights import InitialWeights, weights_of

SCRATCH_WORDS = 20_000
_LEAST_SCRATCH_LENGTH = 128
_SPECIAL_TOKENS_IN_PAIR = 3
_LOW_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16}


def load_start(
    config: ModelConfig, labels: Sequence[str], train: Pairs, others: Sequence[Pairs] = ()
) -> tuple[InitialWeights, Any]:
    """The starting model, and the tokenizer to score with.

    `others` only widen the vocabulary read from a file of vectors, and the length of a model from scratch.
    """
    if not config.vectors and config.name != SCRATCH:
        # Loading and checking both draw random numbers, and a caller's own must not depend on that.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return _from_checkpoint(config, labels, train)
    if config.vectors:
        texts = (text for pairs in (train, *others) for text in (*pairs.premise, *pairs.hypothesis))
        tokenizer, embeddings = vocabulary.read_vectors(Path(config.vectors), vocabulary.count_words(texts))
        length = config.max_length or MAX_LENGTH
        start = _infersent(config, embeddings)
    else:
        counts = vocabulary.count_words((*train.premise, *train.hypothesis))
        tokenizer = vocabulary.word_tokenizer(word for word, count in counts.most_common(SCRATCH_WORDS) if count > 1)
        length = config.max_length or length_to_cover([train, *others])
        start = from_scratch(replace(config, max_length=length), len(tokenizer))
    _require_no_output_names(config)
    _set_labels_and_dropout(start, config, labels)
    tokenizer.model_max_length = length
    return replace(start, max_length=length, tokenizer_files=tokenizer_files(tokenizer)), tokenizer


def load_description(folder: Path) -> InitialWeights:
    """Reads the files of a `description`, and none that a user has put beside them."""
    names = tokenizer_files(load_tokenizer(str(folder)))
    files = {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
    return InitialWeights(load_config(str(folder)), tokenizer_files=files)


def length_to_cover(sets: Sequence[Pairs]) -> int:
    """A power of two that holds the words of the longest pair."""
    texts = (pair for pairs in sets for pair in pairs.texts())
    tokens = vocabulary.most_words(texts, _LEAST_SCRATCH_LENGTH - _SPECIAL_TOKENS_IN_PAIR) + _SPECIAL_TOKENS_IN_PAIR
    return min(MAX_LENGTH, 1 << (tokens - 1).bit_length())


def _require_no_output_names(config: ModelConfig) -> None:
    require(
        config.labels in ((), NEW_HEAD, IF_SPELT_ALIKE),
        f"{config.name} has no trained head here, so it has no outputs for --model-labels or model.labels to name.",
    )


def may_lack_precision(start: InitialWeights, precision: str) -> bool:
    """Whether the model has to be tried in that precision. The fast path and InferSent run in every one."""
    runs_in_any = packed_encoder.covers(start.config) or isinstance(start.config, InferSentConfig)
    return precision in _LOW_PRECISIONS and not runs_in_any


def require_precision(name: str, start: InitialWeights, tokenizer: Any, precision: str, device: torch.device) -> None:
    """Refuses a checkpoint that cannot run in a training precision."""
    if may_lack_precision(start, precision):
        with torch.random.fork_rng(devices=[]):
            model = _built_for_checking(name, start).to(device)
        BehaviourCheck(name, model, tokenizer).require_precision(precision, _LOW_PRECISIONS[precision])


def _built_for_checking(name: str, start: InitialWeights) -> Any:
    with trying(name, "be built with these options"):
        return start.quickly_built()


def _set_labels_and_dropout(start: InitialWeights, config: ModelConfig, labels: Sequence[str]) -> None:
    start.config.id2label = dict(enumerate(labels))
    start.config.label2id = {label: output for output, label in enumerate(labels)}
    start.config.problem_type = "single_label_classification"
    if config.dropout is not None:
        overrides.set_dropout(start.config, config.dropout)


def _infersent(config: ModelConfig, table: np.ndarray, commit: str | None = None) -> InitialWeights:
    architecture = InferSentConfig(
        vocab_size=len(table), embedding_size=table.shape[1], hidden_size=config.width or 512
    )
    return InitialWeights(architecture, {"embeddings.weight": table}, commit)


def from_scratch(config: ModelConfig, words: int) -> InitialWeights:
    """A small untrained BERT or InferSent, with a vocabulary of so many words."""
    width = config.width or 32
    if config.architecture == "infersent":
        return _infersent(config, np.random.RandomState(0).randn(words, width).astype(np.float32))
    return InitialWeights(
        transformers.BertConfig(
            vocab_size=words,
            hidden_size=width,
            intermediate_size=2 * width,
            num_hidden_layers=config.layers or 2,
            num_attention_heads=4,
            max_position_embeddings=config.max_length or _LEAST_SCRATCH_LENGTH,
            initializer_range=width**-0.5,
        )
    )


def _from_checkpoint(config: ModelConfig, labels: Sequence[str], train: Pairs) -> tuple[InitialWeights, Any]:
    commit = commit_of(config.name, config.revision)
    # Using a tokenizer overwrites its stored settings, so the one that is exported is never used.
    model, export_tokenizer, missing = load_checkpoint(config.name, commit, config.layers)
    if config.max_length:  # a longer one than the tokenizer's own is a change that the user asks for
        export_tokenizer.model_max_length = max(export_tokenizer.model_max_length, config.max_length)
    tokenizer = copy.deepcopy(export_tokenizer)
    ready_to_score(model, tokenizer)
    text_coverage.require_known_words(config.name, tokenizer, train.premise, train.hypothesis)
    if config.architecture == "infersent" and not isinstance(model.config, InferSentConfig):
        _require_no_output_names(config)
        start = _infersent(config, _lent_embeddings(config.name, model, tokenizer, missing), commit)
        _set_labels_and_dropout(start, config, labels)
        tokenizer.model_max_length = max(tokenizer.model_max_length, config.max_length or 0)
        export_tokenizer.model_max_length = tokenizer.model_max_length
    else:
        start = _with_options(config, labels, commit, model, tokenizer, missing)
        start = _checked(start, config, tokenizer)
    if start.template:
        export_tokenizer.backend_tokenizer.post_processor = tokenizer.backend_tokenizer.post_processor
    if export_tokenizer.pad_token_id != tokenizer.pad_token_id:
        export_tokenizer.pad_token_id = tokenizer.pad_token_id
    if export_tokenizer.padding_side != tokenizer.padding_side:
        export_tokenizer.padding_side = export_tokenizer.init_kwargs["padding_side"] = tokenizer.padding_side
    length = _training_length(config, tokenizer)
    return replace(start, max_length=length, tokenizer_files=tokenizer_files(export_tokenizer)), tokenizer


def _training_length(config: ModelConfig, tokenizer: Any) -> int:
    return config.max_length or min(tokenizer.model_max_length, MAX_LENGTH)


def _with_options(
    config: ModelConfig, labels: Sequence[str], commit: str | None, model: Any, tokenizer: Any, missing: set[str]
) -> InitialWeights:
    """The checkpoint with the study's options. The tokenizer gets its template and pad token in place."""
    limit = overrides.length_limit(model)
    length = _training_length(config, tokenizer)
    require(length <= limit, f"model.max_length is {length}, but {config.name} takes {limit}.")
    template = pair_template.template_for(tokenizer, config.template, is_tuned=not missing)
    if template:
        pair_template.apply(tokenizer, template)
        room = length - tokenizer.num_special_tokens_to_add(pair=True)
        require(room >= 4, f"model.template leaves {max(0, room)} of model.max_length's tokens for the texts.")
    if config.lora:
        adapters.adapted_layers(model, config.lora)  # refuses targets that the model lacks
    recomputes = bool(config.gradient_checkpointing)
    require(model.supports_gradient_checkpointing or not recomputes, f"{config.name} has no gradient checkpointing.")
    weights, outputs = _weights_for_labels(config, model, missing, labels)
    start = InitialWeights(
        model.config, weights, commit, template, config.lora, gradient_checkpointing=recomputes, outputs=outputs
    )
    _set_labels_and_dropout(start, config, labels)
    overrides.lend_pad_token(start.config, tokenizer)
    return start


def _checked(start: InitialWeights, config: ModelConfig, tokenizer: Any) -> InitialWeights:
    """Checks that the model can be scored and trained, and notes in its config how it takes batches."""
    check = BehaviourCheck(config.name, _built_for_checking(config.name, start), tokenizer)
    start.config.update(check.require_scoring())
    is_new_decoder = getattr(start.config, POOLS_LAST, False) and not start.outputs
    if is_new_decoder and tokenizer.padding_side == "left" and not check.pads_rightly():
        tokenizer.padding_side = "right"  # or a batch in `pipeline` would not give the study's scores
    if config.layers is not None:
        check.require_fewer_layers(load_checkpoint(config.name, start.commit)[0], config.layers)
    drawn = frozenset(check.model.state_dict().keys() - start.weights.keys())
    check.require_training(config, drawn)
    return replace(start, drawn=drawn)


def _lent_embeddings(name: str, model: Any, tokenizer: Any, missing: set[str]) -> np.ndarray:
    """A transformer's embedding table, scaled for InferSent."""
    require(
        "token_type_ids" in tokenizer.model_input_names,
        f"InferSent needs a tokenizer that marks the two sentences, as BERT's does. {name}'s does not.",
    )
    weight = model.get_input_embeddings().weight
    is_missing = any(parameter is weight for key, parameter in model.named_parameters() if key in missing)
    require(not is_missing, f"{name} lacks the embedding table that InferSent takes.")
    table = weight.detach().numpy()
    # GloVe's entries are about ten times a transformer's, and an LSTM learns slowly from such small ones.
    return table * (0.4 / table.std())


def _weights_for_labels(
    config: ModelConfig, model: Any, missing: set[str], labels: Sequence[str]
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """The checkpoint's weights, and the names of its outputs if its head is kept. That is put in `labels`' order."""
    weights = {key: array for key, array in weights_of(model).items() if key not in missing}
    label_axes = output_labels.label_axes(model.config)
    if missing.issuperset(label_axes):
        _require_no_output_names(config)
    elif outputs := output_labels.kept_outputs(config.name, model.config, config.labels, labels):
        order = np.argsort(output_labels.places(outputs, labels))
        return output_labels.reordered(weights, label_axes, order), outputs
    return {key: array for key, array in weights.items() if key not in label_axes}, ()
