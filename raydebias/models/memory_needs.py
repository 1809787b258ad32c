"""How much memory a model needs and a machine has, worked out without loading the model."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from raydebias.data.named_sets.sources import hub_answers
from raydebias.errors import RaydebiasError
from raydebias.models.adapters import adapted_layers
from raydebias.models.config import SCRATCH, ModelConfig
from raydebias.models.fast_path import packed_encoder
from raydebias.models.infersent import InferSentConfig
from raydebias.models.model_loader import SCRATCH_WORDS, from_scratch

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
_WEIGHT_BYTES = 4


class TooLarge(RaydebiasError):
    """The model does not fit this machine's memory."""


@dataclass(frozen=True)
class ModelSize:
    bytes: int  # in float32
    dense_weights: int  # all but the embedding tables
    layers: int
    width: int
    trained_bytes: int  # what a run keeps: with LoRA, about its adapters and head
    positions: int | None = None  # the most tokens that it reads
    has_fast_path: bool = False

    @property
    def training_bytes(self) -> int:
        """The weights, with a gradient and two moments for each that trains. Activations come on top."""
        return self.bytes + 3 * self.trained_bytes


def model_size(model: ModelConfig, top_layers: int | None = None) -> ModelSize | None:
    """The model's size, or None where only loading it would tell. A model from scratch counts at its largest."""
    architecture = _architecture_of(model)
    if architecture is None:
        return None
    try:
        with torch.device("meta"):
            skeleton = AutoModelForSequenceClassification.from_config(architecture, attn_implementation="eager")
    except ValueError:
        return None
    weights = sum(weight.numel() for weight in skeleton.state_dict().values())
    embeddings = sum(module.weight.numel() for module in skeleton.modules() if isinstance(module, torch.nn.Embedding))
    text_config = architecture.get_text_config()
    layers = getattr(text_config, "num_hidden_layers", 2)
    trained_weights = weights
    if top_layers:
        trained_weights = round((weights - embeddings) * min(1, top_layers / layers))
    if model.lora:
        head_weights = weights - skeleton.base_model.num_parameters()
        weights_per_rank = sum(sum(layer.weight.shape) for layer in adapted_layers(skeleton, model.lora).values())
        trained_weights = head_weights + model.lora.rank * weights_per_rank
    return ModelSize(
        bytes=_WEIGHT_BYTES * weights,
        dense_weights=weights - embeddings,
        layers=layers,
        width=getattr(text_config, "hidden_size", 0),
        trained_bytes=_WEIGHT_BYTES * trained_weights,
        positions=None if model.name == SCRATCH else getattr(text_config, "max_position_embeddings", None),
        has_fast_path=packed_encoder.covers(architecture),
    )


def _architecture_of(model: ModelConfig) -> Any | None:
    """transformers' config for the model that the study would build, or None if that cannot be read cheaply."""
    if model.vectors:
        return None
    if model.name == SCRATCH:
        return from_scratch(model, SCRATCH_WORDS).config
    is_offline = Path(model.name).is_dir() or not hub_answers()
    try:
        config = AutoConfig.from_pretrained(
            model.name, revision=model.revision, trust_remote_code=False, local_files_only=is_offline
        )
    except (OSError, ValueError):
        return None
    if model.layers:
        config.num_hidden_layers = model.layers
    if model.architecture == "infersent" and not isinstance(config, InferSentConfig):
        lent_width = getattr(config, "embedding_size", config.hidden_size)
        return InferSentConfig(vocab_size=config.vocab_size, embedding_size=lent_width, hidden_size=model.width or 512)
    return config


def host_bytes() -> int:
    """The machine's memory or, where that is less, the limit of this process's container or job."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents):
            for name in ("memory.max", "memory.limit_in_bytes"):  # in version 2, and in version 1
                with contextlib.suppress(OSError, ValueError):  # it has no such file, or says "max"
                    limits.append(int((CGROUPS / controllers / group.relative_to("/") / name).read_text()))
    return min(limits)


def free_host_bytes() -> int:
    """What other programs leave of the machine's memory, and this process of its container's."""
    import psutil

    return min(psutil.virtual_memory().available, host_bytes() - psutil.Process().memory_info().rss)


def memory_bytes(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else host_bytes()


def require_room(
    model: ModelConfig, memory: int, training: bool = True, top_layers: int | None = None, two_precisions: bool = False
) -> None:
    """Refuses a model that surely cannot fit here, or on a device with that much memory.

    With `two_precisions`, a LoRA run holds its frozen weights in bf16, and scores with a copy in float32.
    """
    size = model_size(model, top_layers)
    if size is None:
        return

    def require_within(needed: int, available: int, action: str, remedies: list[str]) -> None:
        if needed > available:
            raise TooLarge(
                f"{model.name} has {size.bytes / _WEIGHT_BYTES / 1e9:,.1f} billion weights. {action} needs at least "
                f"{needed / 1e9:,.1f} GB, and there is {available / 1e9:,.1f} GB. "
                f"Use {', '.join([*remedies, 'a smaller model'])} or more memory."
            )

    copies = 2 if training else 1  # before training, the model's behaviour is checked on a copy
    require_within(copies * size.bytes, host_bytes(), "Loading it", [])
    if not training:
        require_within(size.bytes, memory, "Scoring it", [])
    elif not model.lora:
        remedy = "resources.gpus=1 on a GPU" if top_layers else "model.lora.rank=8"
        require_within(size.training_bytes, memory, "Training it", [remedy])
    elif two_precisions:
        require_within(size.training_bytes + size.bytes // 2, memory, "Training it", ["train.score_in_fp32=false"])
    else:
        require_within(size.training_bytes, memory, "Training it", [])
