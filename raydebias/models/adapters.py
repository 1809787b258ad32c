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
# An adapter is the product of a matrix that goes down to its rank and one that goes back up. These are peft's names.
_DOWN = ".lora_A."
_UP = ".lora_B."
_ADAPTER_NAME = "default"


def has_adapters(model: Any) -> bool:
    return hasattr(model, "peft_config")


def adapted_layers(model: Any, lora: Lora) -> dict[str, Any]:
    """The linear layers that get adapters: those inside the stacks of layers, or only those that `targets` names."""
    in_a_stack = re.compile(rf"{model.base_model_prefix}\.(.+\.)?\d+\.")
    candidates = {
        name: module
        for name, module in model.named_modules()
        if type(module) in (torch.nn.Linear, Conv1D) and in_a_stack.match(name)
    }
    valid_targets = ", ".join(sorted({name.rpartition(".")[2] for name in candidates}))
    for target in lora.targets:
        require(
            any(name.endswith(f".{target}") for name in candidates),
            f"model.lora.targets: {target!r} is not one of {valid_targets}.",
        )
    require(candidates, "model.lora does not apply to this model: it has no stack of linear layers.")
    endings = tuple(f".{target}" for target in lora.targets) or ("",)
    return {name: module for name, module in candidates.items() if name.endswith(endings)}


def _peft_config(model: Any, lora: Lora, **peft_options: Any) -> Any:
    from peft import LoraConfig

    layers = adapted_layers(model, lora)
    return LoraConfig(
        r=lora.rank,
        lora_alpha=lora.scale * lora.rank,
        lora_dropout=lora.dropout,
        target_modules=list(layers),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
        **peft_options,
    )


def add(model: Any, lora: Lora, pretrained_names: Collection[str]) -> None:
    """Puts adapters into the model, and freezes its pretrained weights except the head's."""
    from peft import inject_adapter_in_model
    from peft.tuners.lora import LoraLayer

    body_prefix = f"{model.base_model_prefix}."
    head_weights = [
        weight
        for name, weight in model.named_parameters()
        if name not in pretrained_names or not name.startswith(body_prefix)
    ]
    inject_adapter_in_model(_peft_config(model, lora), model)
    for weight in head_weights:
        weight.requires_grad_()
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            layer.forward = functools.partial(_forward_in_place, layer)


def _forward_in_place(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """Computes what peft's layer does, but adds the adapter's product in place, which saves passes over the output."""
    base = layer.base_layer
    rows = inputs.flatten(0, -2)
    output = rows @ (base.weight if isinstance(base, Conv1D) else base.weight.T)
    if base.bias is not None:
        output.add_(base.bias.to(output.dtype))
    narrowed = layer.lora_A[_ADAPTER_NAME](layer.lora_dropout[_ADAPTER_NAME](rows))
    up_weight = layer.lora_B[_ADAPTER_NAME].weight.T.to(output.dtype)
    output.addmm_(narrowed, up_weight, alpha=layer.scaling[_ADAPTER_NAME])
    return output.unflatten(0, inputs.shape[:-1])


def freeze_in_bf16(model: Any) -> None:
    for weight in model.parameters():
        if not weight.requires_grad and weight.ndim > 1:  # norms keep float32
            weight.data = weight.data.bfloat16()


def shaped_like(lora: Lora, weights: Arrays) -> Lora:
    """`lora` with the rank of the adapters among the weights, if there are any."""
    for name, array in weights.items():
        if _DOWN in name:
            return lora.with_rank(len(array))
    return lora


def between(start: Arrays, end: Arrays, share: float) -> Arrays:
    """The weights that lie `share` of the way. An adapter is a product, so a mix of two needs both of their ranks."""

    def mixed(name: str, at_start: np.ndarray | None, at_end: np.ndarray) -> np.ndarray:
        if at_start is None:  # the start has no adapter
            return share * at_end if _UP in name else at_end
        if _DOWN in name:
            return np.concatenate([at_start, at_end])
        if _UP in name:
            return np.concatenate([(1 - share) * at_start, share * at_end], axis=1)
        return at_start + share * (at_end - at_start) if at_end.dtype.kind == "f" else at_end

    return {name: mixed(name, start.get(name), array) for name, array in end.items()}


def as_peft_model(base: Any, lora: Lora, weights: Arrays) -> Any:
    """The trained model as peft's own class, which can merge or save the adapter."""
    from peft import get_peft_model

    head = {name: torch.tensor(array) for name, array in weights.items() if _DOWN not in name and _UP not in name}
    load_into(base, head)
    # peft saves a module called `classifier` or `score` as one, so a head's parts cannot be listed singly.
    body_prefix = f"{base.base_model_prefix}."
    modules = {name.rpartition(".")[0] if name.startswith(body_prefix) else name.partition(".")[0] for name in head}
    config = _peft_config(base, shaped_like(lora, weights), modules_to_save=sorted(modules), task_type="SEQ_CLS")
    model = get_peft_model(base, config)
    load_into(base, {name: torch.tensor(array) for name, array in weights.items() if name not in head})
    return model


def save_alone(peft_model: Any, base_name: str, commit: str | None, folder: Path) -> None:
    """Saves the adapter and head without the base model. The config beside them has the labels and the pad token."""
    peft_model.save_pretrained(folder, save_embedding_layers=False)
    peft_model.config.save_pretrained(folder)
    path = folder / "adapter_config.json"
    adapter_config = json.loads(path.read_text())
    # peft writes a set in any order, and an export must be the same each time.
    for key in ("target_modules", "modules_to_save"):
        adapter_config[key] = sorted(set(adapter_config[key]))
    base = str(Path(base_name).resolve()) if Path(base_name).is_dir() else base_name
    write_json(path, adapter_config | {"base_model_name_or_path": base, "revision": commit})
