"""The training loop. Main models, teachers and frozen bias models all train here."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from raydebias.errors import RaydebiasError
from raydebias.io.storage import StorageError
from raydebias.train.batches import Batches
from raydebias.train.hardware import keep_freed_memory
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.workers import Workers

CURVE_POINTS = 200  # at most
_LEAST_STEPS_A_POINT = 10  # reading the loss makes the host wait for a GPU


class Diverged(RaydebiasError):
    """Training gave numbers that are not finite."""


@dataclass
class History:
    steps: int
    step: int = 0
    seconds: float = 0.0
    resumed_at: list[int] = field(default_factory=list)
    curve: list[dict[str, float]] = field(default_factory=list)
    rungs: list[list[float]] = field(default_factory=list)  # its scores in a race


def rate_factors(steps: int, warmup: float) -> np.ndarray:
    """Linear warm-up, then linear decay, as transformers' Trainer has them."""
    rising = math.ceil(steps * warmup)
    step = np.arange(steps)
    return np.where(step < rising, step / max(1, rising), (steps - step) / max(1, steps - rising))


def optimise(
    learner: nn.Module,
    main: nn.Module,
    batches: Batches,
    config: TrainConfig,
    workers: Workers,
    checkpoints: Checkpoints | None = None,
    watch: Callable[[History], None] | None = None,
    bias_rates: Mapping[nn.Parameter, float] | None = None,
) -> History:
    """Minimises `learner(rows, progress)["loss"]`.

    A weight outside `main` is not clipped. It learns at its entry in `bias_rates`, or else at the recipe's bias rate.
    """
    keep_freed_memory()
    main_weights = [weight for weight in main.parameters() if weight.requires_grad]
    optimiser = _optimiser(learner, main_weights, config, bias_rates or {})
    scaler = torch.amp.GradScaler(workers.device.type, enabled=config.precision == "fp16")
    history = History(len(batches))
    if checkpoints and (notes := checkpoints.restore(learner, optimiser)):
        history = History(**notes["history"])
        history.resumed_at.append(history.step)
        scaler.load_state_dict(notes["scaler"])
    if checkpoints and not workers.all_equal(history.step):
        raise StorageError(f"The workers read different checkpoints from {checkpoints.store}, which may lag on a node.")
    forward = workers.in_step(learner, config.precision)
    factors = rate_factors(len(batches), config.warmup).tolist()
    between_points = max(_LEAST_STEPS_A_POINT, -(-len(batches) // CURVE_POINTS))
    recent: list[torch.Tensor] = []
    saved = time.monotonic()
    began = saved - history.seconds
    learner.train()
    for step, rows in batches.from_step(history.step):
        _seed_step(batches.seed, step, workers)
        for group in optimiser.param_groups:
            group["lr"] = group["peak_lr"] * factors[step]
        measures = forward(rows, step / max(1, len(batches) - 1))
        scaler.scale(measures["loss"]).backward()
        scaler.unscale_(optimiser)
        if main_weights:
            nn.utils.clip_grad_norm_(main_weights, config.max_grad_norm, foreach=True)
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        recent.append(torch.stack(list(measures.values())).detach())

        history.step = step + 1
        last = history.step == len(batches)
        if history.step % _LEAST_STEPS_A_POINT and not last:
            continue
        if len(recent) >= between_points or last:
            means = dict(zip(measures, torch.stack(recent).mean(0).tolist(), strict=True))
            if not math.isfinite(means["loss"]):
                raise Diverged(f"The loss became NaN or infinite by step {history.step}. Try a lower train.lr.")
            history.curve.append({"step": history.step, **means})
            recent.clear()
        history.seconds = time.monotonic() - began
        if watch:
            watch(history)
        if checkpoints and not last and _due(workers, time.monotonic() - saved, checkpoints.seconds):
            checkpoints.save(
                history.step, learner, optimiser, {"history": vars(history), "scaler": scaler.state_dict()}
            )
            saved = time.monotonic()
    return history


def _due(workers: Workers, waited: float, seconds: float) -> bool:
    # Every worker holds the same state, so one saves it and the others need not know.
    return workers.rank == 0 and waited >= seconds


def _optimiser(
    learner: nn.Module, main: list[nn.Parameter], config: TrainConfig, bias_rates: Mapping[nn.Parameter, float]
) -> torch.optim.Optimizer:
    in_main = set(main)
    others = [weight for weight in learner.parameters() if weight.requires_grad and weight not in in_main]
    groups = [
        {"params": [w for w in main if w.ndim > 1], "peak_lr": config.rate, "weight_decay": config.weight_decay},
        {"params": [w for w in main if w.ndim <= 1], "peak_lr": config.rate, "weight_decay": 0.0},
        {"params": [w for w in others if w not in bias_rates], "peak_lr": config.bias_rate, "weight_decay": 0.0},
        *({"params": [weight], "peak_lr": rate, "weight_decay": 0.0} for weight, rate in bias_rates.items()),
    ]
    return torch.optim.AdamW([group for group in groups if group["params"]], fused=True)


def _seed_step(seed: int, step: int, workers: Workers) -> None:
    number = int(np.random.SeedSequence([seed, step, workers.rank]).generate_state(1)[0])
    torch.default_generator.manual_seed(number)
    if workers.device.type == "cuda":
        torch.cuda.manual_seed(number)
