"""Puts a study's options into any architecture's config. The contract then checks that they took effect."""

import re
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from transformers import PreTrainedConfig

from raydebias.errors import RaydebiasError, cause_of, require

_DROPOUT = re.compile("dropout|pdrop")
_ONE_A_LAYER = re.compile("layer|window")
NO_LIMIT = 2**20


def set_dropout(config: Any, rate: float) -> None:
    for key, value in vars(config).items():
        if isinstance(value, PreTrainedConfig):
            set_dropout(value, rate)
        elif _DROPOUT.search(key) and (value is None or type(value) in (int, float)) and value != rate:  # not a bool
            try:
                setattr(config, key, float(rate))
            except StrictDataclassError as error:
                raise RaydebiasError(f"model.dropout does not apply to this model ({cause_of(error)}).") from error


def keep_layers(name: str, config: Any, layers: int) -> None:
    text = config.get_text_config()
    try:
        depth = text.num_hidden_layers
        text.num_hidden_layers = layers
    except (AttributeError, NotImplementedError):
        raise RaydebiasError(f"model.layers does not apply to {name}: its layers are not one stack.") from None
    require(layers <= depth, f"model.layers is {layers}, but {name} has fewer.")
    for key, value in vars(text).items():
        if _ONE_A_LAYER.search(key) and isinstance(value, list | tuple) and len(value) == depth:
            setattr(text, key, value[:layers])


def lend_pad_token(config: Any, tokenizer: Any) -> None:
    """A decoder finds the end of a row by its pad token. One that has none borrows a token that no pair holds."""
    text = config.get_text_config()
    if getattr(text, "pad_token_id", 0) is None:
        taken = {None, *tokenizer("a", "a")["input_ids"]}
        text.pad_token_id = next((i for i in (tokenizer.pad_token_id, tokenizer.eos_token_id) if i not in taken), None)
        if tokenizer.pad_token_id is None:
            tokenizer.pad_token_id = text.pad_token_id


def length_limit(model: Any) -> int:
    """The most tokens that a row may have."""
    text = model.config.get_text_config()
    positions = getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", 0)
    # RoBERTa and its kin number their positions from just after the pad token's id.
    skipped = (
        table.padding_idx + 1
        for name, table in model.named_modules()
        if name.endswith(".position_embeddings") and getattr(table, "padding_idx", None) is not None
    )
    return positions - max(skipped, default=0) if positions > 0 else NO_LIMIT
