"""The `train` part of a study file."""

import math
from dataclasses import dataclass, replace

from raydebias.definitions.setting_keys import POSITIVE, SETTING_KEYS, Home, default_of, keys_in
from raydebias.errors import require, unknown

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
MAX_STEPS = 10_000_000  # of one run

RANK = "lora_rank"
TOP_LAYERS = "top_layers"
BIAS_LR = "bias_lr"
# A configuration may have its own value of each training setting, and so a search may draw one.
SEARCHABLE = tuple(key.name for key in keys_in(Home.RECIPE))
# Every run's record and its row of trials.csv have these.
TUNABLE = tuple(key.name for key in keys_in(Home.RECIPE) if key.recorded_for_every_run)

_BOUNDS = {key.name: key.bounds for key in keys_in(Home.RECIPE)} | {
    "max_grad_norm": POSITIVE,
    "bias_epochs": SETTING_KEYS["epochs"].bounds,
    "bias_rows": POSITIVE,
}
_USUAL_BIAS_LR = 1e-3


@dataclass(frozen=True)
class TrainConfig:
    epochs: int = default_of("epochs")
    batch_size: int = default_of("batch_size")  # summed over all workers
    lr: float | None = None  # None chooses a rate that suits the model
    weight_decay: float = default_of("weight_decay")
    warmup: float = default_of("warmup")
    max_grad_norm: float = 1.0
    bias_lr: float | None = None  # None fits a bias model first, and then trains it at a rate that suits its width
    bias_epochs: int | None = None  # of a frozen bias model; None fits it until it converges
    precision: str = "auto"
    score_in_fp32: bool = True  # False scores in the training precision
    top_layers: int | None = None  # None trains the whole model
    bias_rows: int | None = None  # the most training rows that a frozen bias model is fitted on

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _BOUNDS and value is not None:
                _BOUNDS[name].check(f"train.{name}", value)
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
        return (epochs or self.epochs) * math.ceil(rows / self.batch_size)

    def require_few_steps(self, rows: int) -> None:
        steps = self.steps(rows, max(self.epochs, self.bias_epochs or 0))
        require(
            steps <= MAX_STEPS,
            f"A run would take {steps:,} steps, and the limit is {MAX_STEPS:,}. Lower the epochs, or raise "
            "train.batch_size.",
        )
