"""The learning rate that suits a model, for a study that gives none. docs/models.md has the rule."""

import math
from typing import Any

from raydebias.models.infersent import InferSentConfig

_BASE_RATE, _BASE_WIDTH, _BASE_LAYERS = 2e-5, 768, 12  # the usual rate for BERT-base and RoBERTa-base
_INFERSENT_RATE, _INFERSENT_WIDTH = 1e-3, 512
_HIGHEST = 3e-3
_TRAINED_SHARE, _HIGHEST_IF_TRAINED = 1 / 3, 1e-4
_LORA_FACTOR = 10


def suited_rate(config: Any, keeps_head: bool = False, has_adapters: bool = False) -> float:
    """A step of Adam changes a layer's output in proportion to its width, and the layers' changes add up as noise."""
    if isinstance(config, InferSentConfig):
        rate = _INFERSENT_RATE * math.sqrt(_INFERSENT_WIDTH / config.hidden_size)
    else:
        text = config.get_text_config()
        width, layers = getattr(text, "hidden_size", _BASE_WIDTH), getattr(text, "num_hidden_layers", _BASE_LAYERS)
        rate = _BASE_RATE * _BASE_WIDTH / width * math.sqrt(_BASE_LAYERS / layers)
    if keeps_head:
        rate = min(rate * _TRAINED_SHARE, _HIGHEST_IF_TRAINED)
    if has_adapters:
        rate *= _LORA_FACTOR
    return float(f"{min(rate, _HIGHEST):.0e}")
