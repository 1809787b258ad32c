"""One interface to the main models: the fast path, any other Hugging Face classifier, and InferSent."""

import inspect
from enum import StrEnum
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from raydebias.models.adapters import has_adapters
from raydebias.models.fast_path import deberta_attention, packed_decoder, packed_encoder
from raydebias.models.fast_path.kernels import to_device
from raydebias.models.gradient_checkpointing import recomputes_activations
from raydebias.models.infersent import InferSent
from raydebias.models.tokens import Ragged
from raydebias.models.top_layers import frozen_part, without_dropout_below

# What `checkpoints/behaviour.py` finds out about a model is kept in its config, and so reaches every worker.
BATCHING = "raydebias_batching"
POOLS_LAST = "raydebias_pools_last"
WIDTH = "raydebias_pooled_width"
BEHAVIOUR_KEYS = (BATCHING, POOLS_LAST, WIDTH)


class Batching(StrEnum):
    """Which rows may share a forward pass, fastest first."""

    END_TO_END = "end to end"  # only a decoder's rows can lie so
    PADDED = "padded"
    EQUAL_LENGTHS = "equal lengths"
    SINGLE_ROWS = "single rows"


def without_cache(model: Any) -> dict[str, bool]:
    """The argument that `pipeline` gives a decoder, which would otherwise keep its states for generating."""
    return {"use_cache": False} if "use_cache" in inspect.signature(model.forward).parameters else {}


class Classifier(nn.Module):
    """Runs the stock forward pass. Returns `logits`, and `pooled`: the first token's state, or a decoder's last."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.text_config = model.config.get_text_config()
        self.width: int = getattr(model.config, WIDTH, getattr(self.text_config, "hidden_size", 0))
        self.batching = Batching(getattr(model.config, BATCHING, Batching.PADDED))
        self.pools_last: bool = getattr(model.config, POOLS_LAST, False)
        self.arguments = {"output_hidden_states": True, **without_cache(model)}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        frozen = frozen_part(self.model)
        if frozen:
            without_dropout_below(self.model, frozen.top)
        return self

    def padded(self, tokens: Ragged) -> dict[str, Tensor]:
        """The stock model's arguments for the rows, padded on the right."""
        index, is_real = tokens.grid()
        cells = tokens.values[index]
        inputs = {
            "input_ids": np.where(is_real, cells[..., 0], getattr(self.text_config, "pad_token_id", 0) or 0),
            "attention_mask": is_real.astype(np.int64),
        }
        if cells.shape[-1] > 1:
            inputs["token_type_ids"] = cells[..., 1]
        return {name: to_device(array, self.model.device) for name, array in inputs.items()}

    def forward(self, tokens: Ragged) -> dict[str, Tensor]:
        if self.batching is Batching.PADDED and not self.model.config.is_encoder_decoder:
            return self._one_pass(tokens)
        pass_keys = self._pass_keys(tokens)
        passes = [np.flatnonzero(pass_keys == key) for key in np.unique(pass_keys)]
        outputs = [self._one_pass(tokens.take(rows)) for rows in passes]
        first_order = to_device(np.concatenate(passes).argsort(), self.model.device)
        return {name: torch.cat([output[name] for output in outputs])[first_order] for name in outputs[0]}

    def _pass_keys(self, tokens: Ragged) -> np.ndarray:
        """A number for each row. Rows with the same one can share a forward pass."""
        if self.batching is Batching.EQUAL_LENGTHS:
            return tokens.lengths
        if self.batching is Batching.PADDED:
            # An encoder-decoder needs as many end marks in each row of a batch, and a text can hold one.
            is_end_mark = np.isin(tokens.values[:, 0], getattr(self.text_config, "eos_token_id", -1))
            return np.add.reduceat(is_end_mark, tokens.offsets[:-1], dtype=int)
        return np.arange(len(tokens))

    def _one_pass(self, tokens: Ragged) -> dict[str, Tensor]:
        output = self.model(**self.padded(tokens), **self.arguments)
        states = (output.get("hidden_states") or output["encoder_hidden_states"])[-1]
        if not self.pools_last:
            return {"logits": output.logits, "pooled": states[:, 0]}
        rows, last_places = to_device(np.stack([np.arange(len(tokens)), tokens.lengths - 1]), states.device)
        return {"logits": output.logits, "pooled": states[rows, last_places]}

    def encode_alone(self, sentences: Ragged) -> Tensor:
        """A vector for each single sentence, for a bias model that reads the main model's encoder."""
        return self(sentences)["pooled"]


class PackedClassifier(Classifier):
    """Runs a BERT-shaped encoder on the fast path."""

    def forward(self, tokens: Ragged) -> dict[str, Tensor]:
        model = self.model
        pooled = packed_encoder.first_token_states(model.base_model, tokens, frozen_part(model))
        states = pooled[:, None]
        if model.config.model_type == "bert":
            states = model.dropout(model.bert.pooler(states))
        elif model.config.model_type == deberta_attention.MODEL_TYPE:
            states = model.dropout(model.pooler(states))
        return {"logits": model.classifier(states), "pooled": pooled}


class DecoderClassifier(Classifier):
    """Runs a decoder with its rows laid end to end."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        packed_decoder.use_quick_modules(model)

    def forward(self, tokens: Ragged) -> dict[str, Tensor]:
        pooled = packed_decoder.last_token_states(self.model.base_model, tokens)
        return {"logits": self.model.score(pooled), "pooled": pooled}


class SentenceClassifier(Classifier):
    """Runs InferSent, and also returns each sentence's own vector."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.width *= 2

    def forward(self, tokens: Ragged) -> dict[str, Tensor]:
        index, is_real = tokens.grid()
        type_ids = tokens.values[index, 1]
        longest = tuple(int((is_real & (type_ids == sentence)).sum(1).max()) for sentence in (0, 1))
        premise, hypothesis = self.model.sentences(**self.padded(tokens), longest=longest)
        return {
            "logits": self.model.classify(premise, hypothesis),
            "pooled": premise * hypothesis,
            "premise_vector": premise,
            "hypothesis_vector": hypothesis,
        }

    def encode_alone(self, sentences: Ragged) -> Tensor:
        inputs = self.padded(sentences)
        return self.model.encode(inputs["input_ids"], inputs["attention_mask"].bool(), int(sentences.lengths.max()))


def classifier_for(model: Any) -> Classifier:
    """The fastest classifier that gives this model's own results."""
    if isinstance(model, InferSent):
        return SentenceClassifier(model)
    if getattr(model.config, BATCHING, None) == Batching.END_TO_END:
        return DecoderClassifier(model)
    # The packed pass reads the layers' weights, and calls none of them.
    needs_stock_pass = hasattr(model.config, BATCHING) or has_adapters(model) or recomputes_activations(model)
    if packed_encoder.covers(model.config) and not needs_stock_pass:
        return PackedClassifier(model)
    return Classifier(model)
