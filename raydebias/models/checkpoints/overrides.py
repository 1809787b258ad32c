"""Puts a study's options into any architecture's config. `behaviour.py` then checks that they took effect."""

import re
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from transformers import PreTrainedConfig

from raydebias.errors import RaydebiasError, cause_of, require

_DROPOUT_KEY = re.compile("dropout|pdrop")
_PER_LAYER_KEY = re.compile("layer|window")
NO_LIMIT = 2**20


def set_dropout(config: Any, rate: float) -> None:
    for key, value in vars(config).items():
        is_rate = value is None or type(value) in (int, float)  # a bool is a switch
        if isinstance(value, PreTrainedConfig):
            set_dropout(value, rate)
        elif _DROPOUT_KEY.search(key) and is_rate and value != rate:
            try:
                setattr(config, key, float(rate))
            except StrictDataclassError as error:
                raise RaydebiasError(f"model.dropout does not apply to this model ({cause_of(error)}).") from error


def keep_layers(name: str, config: Any, layers: int) -> None:
    """Cuts the config down to its first layers, with any list that has an entry for each layer."""
    text_config = config.get_text_config()
    try:
        depth = text_config.num_hidden_layers
        text_config.num_hidden_layers = layers
    except (AttributeError, NotImplementedError):
        raise RaydebiasError(f"model.layers does not apply to {name}: its layers are not one stack.") from None
    require(layers <= depth, f"model.layers is {layers}, but {name} has fewer.")
    for key, value in vars(text_config).items():
        if _PER_LAYER_KEY.search(key) and isinstance(value, list | tuple) and len(value) == depth:
            setattr(text_config, key, value[:layers])


def lend_pad_token(config: Any, tokenizer: Any) -> None:
    """A decoder finds the end of a row by its pad token. One that has none borrows a token that no pair holds."""
    text_config = config.get_text_config()
    if getattr(text_config, "pad_token_id", 0) is not None:
        return
    unusable = {None, *tokenizer("a", "a")["input_ids"]}
    candidates = (tokenizer.pad_token_id, tokenizer.eos_token_id)
    text_config.pad_token_id = next((token_id for token_id in candidates if token_id not in unusable), None)
    if tokenizer.pad_token_id is None:
        tokenizer.pad_token_id = text_config.pad_token_id


def length_limit(model: Any) -> int:
    """The most tokens that a row may have."""
    text_config = model.config.get_text_config()
    positions = getattr(text_config, "max_position_embeddings", None) or getattr(text_config, "max_seq_len", 0)
    if positions <= 0:
        return NO_LIMIT
    # RoBERTa and its kin number their positions from just after the pad token's id.
    skipped_positions = (
        table.padding_idx + 1
        for name, table in model.named_modules()
        if name.endswith(".position_embeddings") and getattr(table, "padding_idx", None) is not None
    )
    return positions - max(skipped_positions, default=0)
