"""LoRA adapters, through peft. A model with them trains only the adapters and its head."""

import functools
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

from raydebias.errors import require
from raydebias.io.files import write_json
from raydebias.models.config import Lora
from raydebias.models.weight_fit import load_into

Arrays = dict[str, np.ndarray]
_DOWN, _UP, _NAME = ".lora_A.", ".lora_B.", "default"


def has_adapters(model: Any) -> bool:
    return hasattr(model, "peft_config")


def adapted_layers(model: Any, lora: Lora) -> dict[str, Any]:
    """The linear layers inside the stacks of layers: all of them, or those that `targets` names."""
    inside = {
        name: module
        for name, module in model.named_modules()
        if type(module) in (torch.nn.Linear, Conv1D) and re.match(rf"{model.base_model_prefix}\.(.+\.)?\d+\.", name)
    }
    for target in lora.targets:
        listed = ", ".join(sorted({name.rpartition(".")[2] for name in inside}))
        require(
            any(name.endswith(f".{target}") for name in inside),
            f"model.lora.targets: {target!r} is not one of {listed}.",
        )
    require(inside, "model.lora does not apply to this model: it has no stack of linear layers.")
    ends = tuple(f".{target}" for target in lora.targets) or ("",)
    return {name: module for name, module in inside.items() if name.endswith(ends)}


def _peft_config(model: Any, lora: Lora, **more: Any) -> Any:
    from peft import LoraConfig

    layers = adapted_layers(model, lora)
    return LoraConfig(
        r=lora.rank,
        lora_alpha=lora.scale * lora.rank,
        lora_dropout=lora.dropout,
        target_modules=list(layers),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
        **more,
    )


def add(model: Any, lora: Lora, pretrained: Collection[str]) -> None:
    """Freezes the pretrained weights, but for the head's."""
    from peft import inject_adapter_in_model
    from peft.tuners.lora import LoraLayer

    body = f"{model.base_model_prefix}."
    head = [weight for name, weight in model.named_parameters() if name not in pretrained or not name.startswith(body)]
    inject_adapter_in_model(_peft_config(model, lora), model)
    for weight in head:
        weight.requires_grad_()
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            layer.forward = functools.partial(_adapted, layer)


def _adapted(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """As peft's own layer, but the adapter's product is added in place, which saves passes over the result."""
    base, rows = layer.base_layer, inputs.flatten(0, -2)
    result = rows @ (base.weight if isinstance(base, Conv1D) else base.weight.T)
    if base.bias is not None:
        result.add_(base.bias.to(result.dtype))
    narrow = layer.lora_A[_NAME](layer.lora_dropout[_NAME](rows))
    result.addmm_(narrow, layer.lora_B[_NAME].weight.T.to(result.dtype), alpha=layer.scaling[_NAME])
    return result.unflatten(0, inputs.shape[:-1])


def freeze_in_bf16(model: Any) -> None:
    for weight in model.parameters():
        if not weight.requires_grad and weight.ndim > 1:  # norms keep float32
            weight.data = weight.data.bfloat16()


def shaped_like(lora: Lora, weights: Arrays) -> Lora:
    return next((lora.with_rank(len(array)) for name, array in weights.items() if _DOWN in name), lora)


def between(start: Arrays, end: Arrays, share: float) -> Arrays:
    """The weights that lie `share` of the way. An adapter is a product, so a mix of two needs both of their ranks."""

    def mixed(name: str, first: np.ndarray | None, last: np.ndarray) -> np.ndarray:
        if first is None:  # the start has no adapter
            return share * last if _UP in name else last
        if _DOWN in name:
            return np.concatenate([first, last])
        if _UP in name:
            return np.concatenate([(1 - share) * first, share * last], axis=1)
        return first + share * (last - first) if last.dtype.kind == "f" else last

    return {name: mixed(name, start.get(name), last) for name, last in end.items()}


def wrapped(base: Any, lora: Lora, weights: Arrays) -> Any:
    """The trained model as peft's own class, which can merge or save the adapter."""
    from peft import get_peft_model

    head = {name: torch.tensor(array) for name, array in weights.items() if _DOWN not in name and _UP not in name}
    load_into(base, head)
    # peft saves a module called `classifier` or `score` as one, so a head's parts cannot be listed singly.
    body = f"{base.base_model_prefix}."
    saved = sorted({name.rpartition(".")[0] if name.startswith(body) else name.partition(".")[0] for name in head})
    config = _peft_config(base, shaped_like(lora, weights), modules_to_save=saved, task_type="SEQ_CLS")
    model = get_peft_model(base, config)
    load_into(base, {name: torch.tensor(array) for name, array in weights.items() if name not in head})
    return model


def save_alone(model: Any, base_name: str, commit: str | None, folder: Path) -> None:
    """`model` is from `wrapped`. The config beside the adapter has the labels and the pad token."""
    model.save_pretrained(folder, save_embedding_layers=False)
    model.config.save_pretrained(folder)
    written = json.loads((path := folder / "adapter_config.json").read_text())
    # peft writes a set in any order, and an export must be the same each time.
    written |= {key: sorted(set(written[key])) for key in ("target_modules", "modules_to_save")}
    base = str(Path(base_name).resolve()) if Path(base_name).is_dir() else base_name
    write_json(path, written | {"base_model_name_or_path": base, "revision": commit})
