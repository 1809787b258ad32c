"""Gets a model ready to train. A study, its dry run, `doctor` and `train` all start here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from raydebias.data.pairs import Pairs
from raydebias.models.config import ModelConfig
from raydebias.models.loading import InitialWeights, load_start, require_precision
from raydebias.models.size import host_bytes, require_room
from raydebias.train.recipe import TrainConfig


@dataclass(frozen=True)
class Hardware:
    """Where the training will run."""

    memory: int
    precision: str
    trial_device: torch.device  # one here that is like it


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
) -> Ready:
    """Refuses a model that cannot train on that hardware or, where that is not known, cannot be loaded here."""
    require_room(model, hardware.memory if hardware else host_bytes(), training=bool(hardware))
    start, tokenizer = load_start(model, labels, train, scored)
    if hardware:
        require_precision(model.name, start, tokenizer, hardware.precision, hardware.trial_device)
    return Ready(start, tokenizer, replace(model, max_length=start.max_length), recipe.with_default_rate(start.rate))
