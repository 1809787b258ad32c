"""The learning rate that suits a model, for a study that gives none. docs/models.md has the rule."""

import math
from typing import Any

from raydebias.models.infersent import InferSentConfig

# Rates are scaled from the usual ones for BERT-base and for InferSent.
_BASE_RATE = 2e-5
_BASE_WIDTH = 768
_BASE_LAYERS = 12
_INFERSENT_RATE = 1e-3
_INFERSENT_WIDTH = 512
_HIGHEST = 3e-3
_TRAINED_SHARE = 1 / 3
_HIGHEST_IF_TRAINED = 1e-4
_LORA_FACTOR = 10


def suited_rate(config: Any, keeps_head: bool = False, has_adapters: bool = False) -> float:
    """The rate, to one digit.

    A step of Adam changes a layer's output in proportion to its width, and the layers' changes add up as noise does.
    """
    if isinstance(config, InferSentConfig):
        rate = _INFERSENT_RATE * math.sqrt(_INFERSENT_WIDTH / config.hidden_size)
    else:
        text_config = config.get_text_config()
        width = getattr(text_config, "hidden_size", _BASE_WIDTH)
        layers = getattr(text_config, "num_hidden_layers", _BASE_LAYERS)
        rate = _BASE_RATE * _BASE_WIDTH / width * math.sqrt(_BASE_LAYERS / layers)
    if keeps_head:
        rate = min(rate * _TRAINED_SHARE, _HIGHEST_IF_TRAINED)
    if has_adapters:
        rate *= _LORA_FACTOR
    return float(f"{min(rate, _HIGHEST):.0e}")
