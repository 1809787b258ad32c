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

MOST_CURVE_POINTS = 200
_STEPS_BETWEEN_PAUSES = 10  # Reading the loss makes the host wait for a GPU, so it is not done at every step.


class Diverged(RaydebiasError):
    """Training gave numbers that are not finite."""


@dataclass
class History:
    """How far a training has come, and how it went."""

    steps: int
    step: int = 0
    seconds: float = 0.0
    resumed_at: list[int] = field(default_factory=list)
    curve: list[dict[str, float]] = field(default_factory=list)
    rungs: list[list[float]] = field(default_factory=list)  # Its selection scores at each stage of a race.


def rate_factors(steps: int, warmup: float) -> np.ndarray:
    """Each step's share of the peak rate: a linear warm-up and then a linear decay, as in transformers' Trainer."""
    warmup_steps = math.ceil(steps * warmup)
    step = np.arange(steps)
    return np.where(step < warmup_steps, step / max(1, warmup_steps), (steps - step) / max(1, steps - warmup_steps))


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
    """Minimises `learner(rows, progress)["loss"]`. `main` is the part of the learner that is the main model.

    A weight outside `main` is not clipped. It learns at its entry in `bias_rates`, or else at the recipe's bias rate.
    """
    keep_freed_memory()
    main_weights = [weight for weight in main.parameters() if weight.requires_grad]
    optimiser = _optimiser(learner, main_weights, config, bias_rates or {})
    scaler = torch.amp.GradScaler(workers.device.type, enabled=config.precision == "fp16")
    history = History(len(batches))
    if checkpoints:
        history = _resume(checkpoints, learner, optimiser, scaler, workers) or history
    forward = workers.in_step(learner, config.precision)

    factors = rate_factors(len(batches), config.warmup).tolist()
    steps_a_point = max(_STEPS_BETWEEN_PAUSES, -(-len(batches) // MOST_CURVE_POINTS))
    recent_losses: list[torch.Tensor] = []
    last_saved = time.monotonic()
    began = last_saved - history.seconds
    learner.train()
    for step, rows in batches.from_step(history.step):
        _seed_step(batches.seed, step, workers)
        for group in optimiser.param_groups:
            group["lr"] = group["peak_lr"] * factors[step]
        losses = forward(rows, step / max(1, len(batches) - 1))
        scaler.scale(losses["loss"]).backward()
        scaler.unscale_(optimiser)
        if main_weights:
            nn.utils.clip_grad_norm_(main_weights, config.max_grad_norm, foreach=True)
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        recent_losses.append(torch.stack(list(losses.values())).detach())

        history.step = step + 1
        is_last_step = history.step == len(batches)
        if history.step % _STEPS_BETWEEN_PAUSES and not is_last_step:
            continue
        if len(recent_losses) >= steps_a_point or is_last_step:
            _add_to_curve(history, list(losses), recent_losses)
            recent_losses.clear()
        history.seconds = time.monotonic() - began
        if watch:
            watch(history)
        # Every worker holds the same state, so the first saves it and the others need not know.
        may_save = workers.rank == 0 and not is_last_step
        if checkpoints and may_save and time.monotonic() - last_saved >= checkpoints.seconds:
            notes = {"history": vars(history), "scaler": scaler.state_dict()}
            checkpoints.save(history.step, learner, optimiser, notes)
            last_saved = time.monotonic()
    return history


def _optimiser(
    learner: nn.Module, main_weights: list[nn.Parameter], config: TrainConfig, bias_rates: Mapping[nn.Parameter, float]
) -> torch.optim.Optimizer:
    """AdamW, with weight decay on the main model's matrices alone."""
    matrices = [weight for weight in main_weights if weight.ndim > 1]
    vectors = [weight for weight in main_weights if weight.ndim <= 1]
    have_a_rate = {*main_weights, *bias_rates}
    others = [weight for weight in learner.parameters() if weight.requires_grad and weight not in have_a_rate]
    groups = [
        {"params": matrices, "peak_lr": config.rate, "weight_decay": config.weight_decay},
        {"params": vectors, "peak_lr": config.rate, "weight_decay": 0.0},
        {"params": others, "peak_lr": config.bias_rate, "weight_decay": 0.0},
        *({"params": [weight], "peak_lr": rate, "weight_decay": 0.0} for weight, rate in bias_rates.items()),
    ]
    return torch.optim.AdamW([group for group in groups if group["params"]], fused=True)


def _resume(
    checkpoints: Checkpoints,
    learner: nn.Module,
    optimiser: torch.optim.Optimizer,
    scaler: torch.amp.GradScaler,
    workers: Workers,
) -> History | None:
    """Restores the newest checkpoint, if there is one, and returns the history up to it."""
    history = None
    notes = checkpoints.restore(learner, optimiser)
    if notes:
        history = History(**notes["history"])
        history.resumed_at.append(history.step)
        scaler.load_state_dict(notes["scaler"])
    if not workers.all_equal(history.step if history else 0):
        raise StorageError(f"The workers read different checkpoints from {checkpoints.store}, which may lag on a node.")
    return history


def _seed_step(seed: int, step: int, workers: Workers) -> None:
    """Seeds dropout from the step's number, so that a resumed run draws what an unbroken one would."""
    step_seed = int(np.random.SeedSequence([seed, step, workers.rank]).generate_state(1)[0])
    torch.default_generator.manual_seed(step_seed)
    if workers.device.type == "cuda":
        torch.cuda.manual_seed(step_seed)


def _add_to_curve(history: History, loss_names: list[str], recent_losses: list[torch.Tensor]) -> None:
    means = dict(zip(loss_names, torch.stack(recent_losses).mean(0).tolist(), strict=True))
    if not math.isfinite(means["loss"]):
        raise Diverged(f"The loss became NaN or infinite by step {history.step}. Try a lower train.lr.")
    history.curve.append({"step": history.step, **means})
