"""How large a model is, without loading it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from raydebias.data.sources import hub_answers
from raydebias.models.config import SCRATCH, ModelConfig
from raydebias.models.infersent import InferSentConfig
from raydebias.models.loading import SCRATCH_WORDS, from_scratch


@dataclass(frozen=True)
class ModelSize:
    bytes: int  # in float32
    dense_weights: int  # all but the embedding tables
    layers: int
    width: int


def model_size(model: ModelConfig) -> ModelSize | None:
    """A model from scratch counts at its largest. None where only loading the model would tell."""
    if model.vectors:
        return None
    if model.name == SCRATCH:
        shape = from_scratch(model, SCRATCH_WORDS).config
    else:
        offline = Path(model.name).is_dir() or not hub_answers()
        options = {"revision": model.revision, "trust_remote_code": False, "local_files_only": offline}
        try:
            shape = AutoConfig.from_pretrained(model.name, **options)
        except (OSError, ValueError):
            return None
        if model.layers:
            shape.num_hidden_layers = model.layers
        if model.architecture == "infersent" and not isinstance(shape, InferSentConfig):
            width = getattr(shape, "embedding_size", shape.hidden_size)
            shape = InferSentConfig(vocab_size=shape.vocab_size, embedding_size=width, hidden_size=model.width or 512)
    try:
        with torch.device("meta"):
            built = AutoModelForSequenceClassification.from_config(shape, attn_implementation="eager")
    except ValueError:
        return None
    weights, text = sum(weight.numel() for weight in built.state_dict().values()), shape.get_text_config()
    tables = sum(each.weight.numel() for each in built.modules() if isinstance(each, torch.nn.Embedding))
    layers, width = getattr(text, "num_hidden_layers", 2), getattr(text, "hidden_size", 0)
    return ModelSize(4 * weights, weights - tables, layers, width)
