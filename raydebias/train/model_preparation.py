"""Loads a model to train, and checks that it can. A study, its dry run and `doctor` all load theirs here."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.models.checkpoints.behaviour import trying
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import InitialWeights
from raydebias.models.memory_needs import host_bytes, require_room
from raydebias.models.model_loader import load_start, may_lack_precision, require_precision
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting


@dataclass(frozen=True)
class Hardware:
    """What a worker that will do the training has."""

    memory: int
    precision: str
    try_there: Callable[[Callable[[torch.device], None]], None]  # It calls a function with the worker's device.


def prepare_model(
    model: ModelConfig,
    recipe: TrainConfig,
    labels: Sequence[str],
    train: Pairs,
    scored: Sequence[Pairs],
    hardware: Hardware | None,
    settings: Sequence[Setting],
) -> tuple[InitialWeights, Any]:
    """Returns the starting weights, and the tokenizer to score with.

    It refuses a model that cannot train on that hardware or, where the hardware is not known, cannot be loaded here.
    """
    top_layers = {setting.training(recipe).top_layers for setting in (Setting(), *settings)}
    most_top_layers = max(filter(None, top_layers), default=None)
    most_trained_layers = most_top_layers if all(top_layers) else None
    in_two_precisions = bool(hardware and hardware.precision == "bf16" and recipe.score_in_fp32)
    memory = hardware.memory if hardware else host_bytes()
    require_room(model, memory, bool(hardware), most_trained_layers, in_two_precisions)

    start, tokenizer = load_start(model, labels, train, scored)
    for setting in settings:
        keeps_near_start = setting.needs_start_logits or setting.interpolate < 1
        require(
            start.outputs or setting.from_baseline or not keeps_near_start,
            f"{setting.name} keeps near the model that it starts from, and {model.name} is not trained for these "
            "labels. Start from a checkpoint that is, or give the setting from_baseline.",
        )
    if most_top_layers:
        with torch.random.fork_rng(devices=[]), trying(model.name, "train only its top layers"):
            start.with_top(most_top_layers).build()
    if hardware and may_lack_precision(start, hardware.precision):
        hardware.try_there(functools.partial(require_precision, model.name, start, tokenizer, hardware.precision))
    return start, tokenizer
