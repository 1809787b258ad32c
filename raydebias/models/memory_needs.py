"""How large a model is, and whether it fits, without loading it."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from raydebias.data.named_sets.sources import hub_answers
from raydebias.errors import RaydebiasError
from raydebias.models.adapters import adapted_layers
from raydebias.models.config import SCRATCH, ModelConfig
from raydebias.models.fast_path import packed_encoder
from raydebias.models.infersent import InferSentConfig
from raydebias.models.initial_weights import SCRATCH_WORDS, from_scratch

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class TooLarge(RaydebiasError):
    """For this machine."""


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
    tables = sum(module.weight.numel() for module in built.modules() if isinstance(module, torch.nn.Embedding))
    layers, width = getattr(text, "num_hidden_layers", 2), getattr(text, "hidden_size", 0)
    positions = None if model.name == SCRATCH else getattr(text, "max_position_embeddings", None)
    trained = weights
    if top_layers:
        trained = round((weights - tables) * min(1, top_layers / layers))
    if model.lora:
        sides = sum(sum(layer.weight.shape) for layer in adapted_layers(built, model.lora).values())
        trained = weights - built.base_model.num_parameters() + model.lora.rank * sides
    return ModelSize(
        4 * weights, weights - tables, layers, width, 4 * trained, positions, has_fast_path=packed_encoder.covers(shape)
    )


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
    if (size := model_size(model, top_layers)) is None:
        return

    def require_within(needed: int, has: int, doing: str, remedies: list[str]) -> None:
        if needed > has:
            raise TooLarge(
                f"{model.name} has {size.bytes / 4e9:,.1f} billion weights. {doing} needs at least {needed / 1e9:,.1f} "
                f"GB, and there is {has / 1e9:,.1f} GB. Use {', '.join([*remedies, 'a smaller model'])} or more memory."
            )

    require_within((1 + training) * size.bytes, host_bytes(), "Loading it", [])  # training tries it on a copy
    if training:
        needed, remedies = size.training_bytes, ["resources.gpus=1 on a GPU" if top_layers else "model.lora.rank=8"]
        if model.lora:
            needed += size.bytes // 2 if two_precisions else 0
            remedies = ["train.score_in_fp32=false"] if two_precisions else []
        require_within(needed, memory, "Training it", remedies)
    else:
        require_within(size.bytes, memory, "Scoring it", [])
