"""Loads a starting model once, into plain arrays that workers can share without reaching the hub."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoModelForSequenceClassification

from raydebias.data.pairs import Pairs, canonical
from raydebias.errors import require
from raydebias.models import adapters, coverage, options, packed, template, vocabulary
from raydebias.models.checkpoint import commit_of, load_checkpoint, load_tokenizer, save_description, save_model
from raydebias.models.classifier import POOLS_LAST
from raydebias.models.config import SCRATCH, Lora, ModelConfig
from raydebias.models.contract import Contract, trying
from raydebias.models.infersent import InferSentConfig

__all__ = [
    "InitialWeights", "load_checkpoint", "load_start", "load_tokenizer", "require_precision", "save_description",
    "save_model", "weights_of",
]  # fmt: skip

SCRATCH_WORDS = 20_000
_LOW_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class InitialWeights:
    """A model before training. Whatever `weights` lacks is drawn from the run's seed."""

    config: Any
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    commit: str | None = None
    template: str = ""  # that its tokenizer was given
    lora: Lora | None = None
    adapter: dict[str, np.ndarray] = field(default_factory=dict)  # with the head, where a run has trained them
    gradient_checkpointing: bool = False

    def build(self) -> Any:
        if self.lora:
            model = self.quickly_built()
            adapters.add(model, adapters.shaped_like(self.lora, self.adapter), self.weights)
        else:
            model = AutoModelForSequenceClassification.from_config(copy.deepcopy(self.config), dtype=torch.float32)
        model.load_state_dict(_tensors(self.adapter if self.lora else self.weights), strict=False)
        if self.gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        return model

    def quickly_built(self) -> Any:
        """With no adapters. It draws only the new weights, so a seed gives others than in `build`."""
        architecture = transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING[type(self.config)]
        return architecture.from_pretrained(
            None, config=copy.deepcopy(self.config), state_dict=_tensors(self.weights), dtype=torch.float32
        )

    def after(self, trained: dict[str, np.ndarray]) -> "InitialWeights":
        """With what `weights_of` gave for a run from here."""
        return replace(self, adapter=trained) if self.lora else replace(self, weights=trained)

    def with_rank(self, rank: int | None) -> "InitialWeights":
        return replace(self, lora=self.lora.with_rank(rank)) if self.lora and rank else self

    def merged(self, trained: dict[str, np.ndarray]) -> Any:
        """The stock model with a run's adapter added into its weights."""
        assert self.lora
        return adapters.wrapped(self.quickly_built(), self.lora, trained).merge_and_unload()

    def embeddings(self) -> np.ndarray | None:
        """The pretrained input embeddings, if any."""
        words = getattr(self.config.get_text_config(), "vocab_size", None)
        return next((array for array in self.weights.values() if array.ndim == 2 and len(array) == words), None)

    def digest(self) -> str:
        hashed = hashlib.sha256()
        for name in sorted(self.weights):
            hashed.update(np.ascontiguousarray(self.weights[name]).data)
        return hashed.hexdigest()[:16]


def _tensors(weights: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in weights.items()}


def weights_of(model: Any) -> dict[str, np.ndarray]:
    """Of a model with adapters, only those that train."""
    tensors = model.state_dict()
    if adapters.has_adapters(model):
        tensors = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}


def load_start(
    config: ModelConfig, labels: Sequence[str], train: Pairs, others: Sequence[Pairs] = ()
) -> tuple[InitialWeights, Any]:
    """The starting model and its tokenizer. `others` only widen the vocabulary read from a file of vectors."""
    if config.vectors:
        texts = (text for pairs in (train, *others) for text in (*pairs.premise, *pairs.hypothesis))
        tokenizer, table = vocabulary.read_vectors(Path(config.vectors), vocabulary.count_words(texts))
        start = _infersent(config, table)
    elif config.name == SCRATCH:
        counts = vocabulary.count_words((*train.premise, *train.hypothesis))
        tokenizer = vocabulary.word_tokenizer(word for word, count in counts.most_common(SCRATCH_WORDS) if count > 1)
        start = from_scratch(config, len(tokenizer))
    else:
        # Loading and the trial both draw random numbers, and a caller's own must not depend on that.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return _pretrained(config, labels, train)
    _configure(start, tokenizer, config, labels)
    return start, tokenizer


def require_precision(name: str, start: InitialWeights, tokenizer: Any, precision: str, device: torch.device) -> None:
    """Refuses a checkpoint that cannot run in a training precision. Our own forward passes run in all of them."""
    if precision in _LOW_PRECISIONS and not (packed.covers(start.config) or isinstance(start.config, InferSentConfig)):
        with torch.random.fork_rng(devices=[]):
            model = _for_trial(name, start).to(device)
        Contract(name, model, tokenizer).require_precision(precision, _LOW_PRECISIONS[precision])


def _for_trial(name: str, start: InitialWeights) -> Any:
    with trying(name, "be built with these options"):
        return start.quickly_built()


def _configure(start: InitialWeights, tokenizer: Any, config: ModelConfig, labels: Sequence[str]) -> None:
    start.config.id2label = dict(enumerate(labels))
    start.config.label2id = {label: i for i, label in enumerate(labels)}
    start.config.problem_type = "single_label_classification"
    if config.dropout is not None:
        options.set_dropout(start.config, config.dropout)
    tokenizer.model_max_length = config.max_length


def _infersent(config: ModelConfig, table: np.ndarray, commit: str | None = None) -> InitialWeights:
    shape = InferSentConfig(vocab_size=len(table), embedding_size=table.shape[1], hidden_size=config.width or 512)
    return InitialWeights(shape, {"embeddings.weight": table}, commit)


def from_scratch(config: ModelConfig, words: int) -> InitialWeights:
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
            max_position_embeddings=config.max_length,
            initializer_range=width**-0.5,
        )
    )


def _pretrained(config: ModelConfig, labels: Sequence[str], train: Pairs) -> tuple[InitialWeights, Any]:
    name, commit = config.name, commit_of(config.name, config.revision)
    model, tokenizer, missing = load_checkpoint(name, commit, config.layers)
    coverage.require_known_words(name, tokenizer, train.premise, train.hypothesis)
    weights = {key: array for key, array in weights_of(model).items() if key not in missing}
    if config.architecture == "infersent" and not isinstance(model.config, InferSentConfig):
        start = _infersent(config, _lent_table(name, model, tokenizer, missing), commit)
        _configure(start, tokenizer, config, labels)
        return start, tokenizer
    limit = options.length_limit(model)
    require(config.max_length <= limit, f"model.max_length is {config.max_length}, but {name} takes {limit}.")
    if joined := template.template_for(tokenizer, config.template, is_tuned=not missing):
        template.apply(tokenizer, joined)
        room = config.max_length - tokenizer.num_special_tokens_to_add(pair=True)
        require(room >= 4, f"model.template leaves {max(0, room)} of model.max_length's tokens for the texts.")
    if config.lora:
        adapters.adapted_layers(model, config.lora)
    checkpointing = bool(config.gradient_checkpointing)
    require(model.supports_gradient_checkpointing or not checkpointing, f"{name} has no gradient checkpointing.")
    weights = _for_labels(model, weights, labels)
    start = InitialWeights(model.config, weights, commit, joined, config.lora, gradient_checkpointing=checkpointing)
    _configure(start, tokenizer, config, labels)
    options.lend_pad_token(start.config, tokenizer)

    contract = Contract(name, _for_trial(name, start), tokenizer)
    start.config.update(contract.require_scoring())
    if getattr(start.config, POOLS_LAST, False):  # padding on the left would move a batch's positions in `pipeline`
        tokenizer.padding_side = tokenizer.init_kwargs["padding_side"] = "right"
    if config.layers is not None:
        contract.require_fewer_layers(load_checkpoint(name, commit)[0], config.layers)
    contract.require_training(config, contract.model.state_dict().keys() - start.weights.keys())
    return start, tokenizer


def _lent_table(name: str, model: Any, tokenizer: Any, missing: set[str]) -> np.ndarray:
    require(
        "token_type_ids" in tokenizer.model_input_names,
        f"InferSent needs a tokenizer that marks the two sentences, as BERT's does. {name}'s does not.",
    )
    weight = model.get_input_embeddings().weight
    lacking = (each for key, each in model.named_parameters() if key in missing)
    require(all(each is not weight for each in lacking), f"{name} lacks the embedding table that InferSent takes.")
    table = weight.detach().numpy()
    # GloVe's entries are about ten times a transformer's, and an LSTM learns slowly from such small ones.
    return table * (0.4 / table.std())


def _for_labels(model: Any, weights: dict[str, np.ndarray], labels: Sequence[str]) -> dict[str, np.ndarray]:
    """A tuned checkpoint keeps its weights for each label only if they can be matched to `labels` by name."""
    known = [canonical(model.config.id2label[i]) for i in range(model.config.num_labels)]
    # They are the ones that grow with the number of labels.
    wider = copy.deepcopy(model.config)
    wider.num_labels += 1
    with torch.device("meta"):
        grown = AutoModelForSequenceClassification.from_config(wider).state_dict()
    kept = {}
    for name, array in weights.items():
        axes = np.flatnonzero(np.not_equal(array.shape, grown[name].shape))
        if not len(axes):
            kept[name] = array
        elif sorted(known) == sorted(labels):
            kept[name] = array.take([known.index(label) for label in labels], axes[0])
    return kept
