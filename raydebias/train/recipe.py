"""The `train` part of a study file."""

import math
from dataclasses import dataclass

from raydebias.errors import require, unknown

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
# The fields that a setting may give a value of its own, and so a search may draw.
TUNABLE: dict[str, type] = {"lr": float, "epochs": int, "batch_size": int, "weight_decay": float, "warmup": float}
RANK = "lora_rank"
SEARCHABLE = TUNABLE | {RANK: int}  # the baseline is tuned over these too


@dataclass(frozen=True)
class TrainConfig:
    epochs: int = 1
    batch_size: int = 32  # over all workers
    lr: float = 3e-4
    weight_decay: float = 0.01
    warmup: float = 0.06
    max_grad_norm: float = 1.0
    bias_lr: float = 1e-3
    bias_epochs: int = 2  # of a frozen bias model
    precision: str = "auto"
    score_in_fp32: bool = True  # or else in the training precision

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "lr", "max_grad_norm", "bias_lr", "bias_epochs"):
            require(0 < getattr(self, name) < math.inf, f"train.{name} must be above 0, not {getattr(self, name)}.")
        for name in ("weight_decay", "warmup"):
            require(
                0 <= getattr(self, name) < 1, f"train.{name} must be at least 0 and under 1, not {getattr(self, name)}."
            )
        if self.precision not in PRECISIONS:
            raise unknown("train.precision", self.precision, PRECISIONS)
