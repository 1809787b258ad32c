"""Gets a model ready to train. A study, its dry run, `doctor` and `train` all start here."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.models.checkpoints.behaviour import trying
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import InitialWeights, load_start, may_lack_precision, require_precision
from raydebias.models.memory_needs import host_bytes, require_room
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting


@dataclass(frozen=True)
class Hardware:
    """Where the training will run."""

    memory: int
    precision: str
    try_there: Callable[[Callable[[torch.device], None]], None]  # calls a function with a worker's device


@dataclass(frozen=True)
class Ready:
    start: InitialWeights
    tokenizer: Any  # to score with
    model: ModelConfig  # with the defaults that depend on the checkpoint, as is the recipe
    recipe: TrainConfig


def get_ready(
    model: ModelConfig,
    recipe: TrainConfig,
    labels: Sequence[str],
    train: Pairs,
    scored: Sequence[Pairs],
    hardware: Hardware | None,
    settings: Sequence[Setting],
) -> Ready:
    """Refuses a model that cannot train on that hardware or, where that is not known, cannot be loaded here."""
    tops = {setting.training(recipe).top_layers for setting in (Setting(), *settings)}
    most_layers = max(filter(None, tops)) if all(tops) else None
    in_two_precisions = bool(hardware and hardware.precision == "bf16" and recipe.score_in_fp32)
    require_room(model, hardware.memory if hardware else host_bytes(), bool(hardware), most_layers, in_two_precisions)
    start, tokenizer = load_start(model, labels, train, scored)
    for setting in settings:
        require(
            start.outputs or setting.from_baseline or not (setting.needs_start_logits or setting.interpolate < 1),
            f"{setting.name} keeps near the model that it starts from, and {model.name} is not trained for these "
            "labels. Start from a checkpoint that is, or give the setting from_baseline.",
        )
    if any(tops):
        with torch.random.fork_rng(devices=[]), trying(model.name, "train only its top layers"):
            start.with_top(max(filter(None, tops))).build()
    if hardware and may_lack_precision(start, hardware.precision):
        hardware.try_there(functools.partial(require_precision, model.name, start, tokenizer, hardware.precision))
    return Ready(start, tokenizer, replace(model, max_length=start.max_length), recipe.with_default_rate(start.rate))
