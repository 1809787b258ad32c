"""The `train` part of a study file."""

import math
from dataclasses import dataclass, replace

from raydebias.errors import require, unknown

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
# The fields that a setting may give a value of its own, and so a search may draw.
TUNABLE: dict[str, type] = {"lr": float, "epochs": int, "batch_size": int, "weight_decay": float, "warmup": float}
RANK, TOP_LAYERS, BIAS_LR = "lora_rank", "top_layers", "bias_lr"
SEARCHABLE = TUNABLE | {RANK: int, TOP_LAYERS: int, BIAS_LR: float}  # the baseline is tuned over all but the last
_MOST = {"epochs": 10_000, "bias_epochs": 10_000, "batch_size": 65_536}
_USUAL_BIAS_LR = 1e-3
MAX_STEPS = 10_000_000  # of a run


@dataclass(frozen=True)
class TrainConfig:
    epochs: int = 1
    batch_size: int = 32  # over all workers
    lr: float | None = None  # None suits the model
    weight_decay: float = 0.01
    warmup: float = 0.06
    max_grad_norm: float = 1.0
    bias_lr: float | None = None  # None fits a bias model first, and then trains it at a rate that suits its width
    bias_epochs: int | None = None  # of a frozen bias model; None fits it until it converges
    precision: str = "auto"
    score_in_fp32: bool = True  # or else in the training precision
    top_layers: int | None = None  # only so many, and the head, train
    bias_rows: int | None = None  # the most of the training set that a frozen bias model is fitted on

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "lr", "max_grad_norm", "bias_lr", "bias_epochs", TOP_LAYERS, "bias_rows"):
            if (value := getattr(self, name)) is not None:
                require(0 < value < math.inf, f"train.{name} must be above 0, not {value}.")
        for name, most in _MOST.items():
            value = getattr(self, name)
            require(value is None or value <= most, f"train.{name} must be at most {most:,}, not {value}.")
        for name in ("weight_decay", "warmup"):
            require(
                0 <= getattr(self, name) < 1, f"train.{name} must be at least 0 and under 1, not {getattr(self, name)}."
            )
        if self.precision not in PRECISIONS:
            raise unknown("train.precision", self.precision, PRECISIONS)

    def with_default_rate(self, rate: float) -> "TrainConfig":
        return replace(self, lr=self.lr or rate)

    @property
    def rate(self) -> float:
        assert self.lr, "with_default_rate comes first"
        return self.lr

    @property
    def bias_rate(self) -> float:
        """The rate of a bias model or a method's head that starts from random weights."""
        return self.bias_lr or _USUAL_BIAS_LR

    def steps(self, rows: int, epochs: int | None = None) -> int:
        return (epochs or self.epochs) * -(-rows // self.batch_size)

    def require_few_steps(self, rows: int) -> None:
        steps = self.steps(rows, max(self.epochs, self.bias_epochs or 0))
        require(
            steps <= MAX_STEPS,
            f"A run would take {steps:,} steps, and the limit is {MAX_STEPS:,}. Lower the epochs, or raise "
            "train.batch_size.",
        )
