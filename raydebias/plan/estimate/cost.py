"""What a study will take, before it starts: steps, tokens, disk, GPU memory, hours and money."""

import math
from dataclasses import dataclass
from pathlib import Path

from raydebias.models.memory_needs import ModelSize
from raydebias.plan.estimate.forecast import Forecast, SetNames
from raydebias.plan.estimate.gradient_exchange import LINK_BYTES_A_SECOND, gradient_bytes, waiting_seconds
from raydebias.plan.estimate.memory import gpu_bytes
from raydebias.plan.estimate.study_plan import StudyPlan
from raydebias.plan.estimate.time_left import SCORING_SHARE
from raydebias.plan.layer_storage import plan_layers
from raydebias.plan.sizes import StudySizes
from raydebias.record.folder import Record
from raydebias.spec.fields import StudySpec
from raydebias.steps.graph import Step, Work
from raydebias.train.resuming import KEPT
from raydebias.train.setting import Setting

GPU_STEP_SECONDS = 0.03  # the least that a step takes, since a small batch cannot fill a card
_GPU_FLOPS = 20e12
_CORE_FLOPS = 100e9
_FLOPS_A_WEIGHT = 6  # to train on one token
_START_SECONDS = 35  # before a study's first job
_RUN_SECONDS = 0.5  # to start each job
_RAY_TRAIN_SECONDS = 20  # to start each job that may have several workers
_COPIES_IN_A_CHECKPOINT = 3  # the weights, and AdamW's two moments


@dataclass(frozen=True)
class Speed:
    """One worker's seconds a token, on its share of a batch."""

    training: float
    scoring: float
    basis: str  # how the speed is known, in words


@dataclass(frozen=True)
class CostEstimate:
    """What a study takes. The counts are of the whole study, and the hours and cost are of what is left."""

    total_runs: int
    total_steps: int
    total_tokens: int  # that are trained on
    disk_bytes: int | None
    stored_layers_bytes: int | None  # what the frozen layers give for every row
    stores_layers: bool  # otherwise they are computed at every use
    gpu_bytes: int | None  # of one worker
    gradient_bytes: int | None  # that several workers exchange at each step
    hours: float | None
    hours_basis: str
    cost: float | None

    def in_words(self, *headings: str) -> list[str]:
        """Returns the lines with these headings, or all the lines if none is given."""
        lines = self._lines_by_heading()
        return [f"  {heading + ':':8} {text}" for heading, text in lines.items() if heading in headings or not headings]

    def _lines_by_heading(self) -> dict[str, str]:
        work = f"{self.total_runs:,} runs, {self.total_steps:,} steps and {self.total_tokens:,} tokens of training"
        lines = {"Work": f"about {work}"}
        if self.disk_bytes:
            lines["Disk"] = f"up to {self.disk_bytes / 1e9:,.1f} GB, with checkpoints"
        if self.stored_layers_bytes:
            fate = "too much for the disk, so they are recomputed"
            if self.stores_layers:
                fate = "stored until the study ends"
            lines["Layers"] = f"about {self.stored_layers_bytes / 1e9:,.2f} GB from the frozen layers, {fate}"
        if self.gpu_bytes:
            lines["GPU"] = f"about {self.gpu_bytes / 1e9:.1f} GB a worker at the longest batch, by formula"
        if self.gradient_bytes:
            lines["Link"] = (
                f"up to {self.gradient_bytes / 1e6:,.0f} MB of gradients a step between a trial's workers, at an "
                f"assumed {LINK_BYTES_A_SECOND / 1e9:g} GB/s"
            )
        lines["Time"] = f"{_duration(self.hours)}, {self.hours_basis}"
        if self.cost is not None:
            lines["Cost"] = f"about {self.cost:,.2f}, in the price's currency"
        return lines


def _duration(hours: float | None) -> str:
    if hours is None:
        return "unknown"
    return f"about {hours:,.1f} hours" if hours > 1.5 else f"about {math.ceil(60 * hours)} min"


def gpu_step_seconds(spec: StudySpec, sizes: StudySizes, model: ModelSize) -> float:
    """Returns the time that one card would take for a whole batch, if that batch filled it."""
    return _FLOPS_A_WEIGHT * model.dense_weights * sizes.training.row_tokens * spec.train.batch_size / _GPU_FLOPS


def assumed_speed(spec: StudySpec, sizes: StudySizes, model: ModelSize) -> Speed:
    resources = spec.resources
    flops_a_token = _FLOPS_A_WEIGHT * model.dense_weights
    if resources.gpus:
        step_tokens = sizes.training.row_tokens * spec.train.batch_size / (resources.workers or 1)
        seconds = max(flops_a_token / _GPU_FLOPS / resources.gpus, GPU_STEP_SECONDS / step_tokens)
        rate = f"{_GPU_FLOPS / 1e12:g} TFLOP/s a GPU and at least {1000 * GPU_STEP_SECONDS:g} ms a step"
    else:
        seconds = flops_a_token / _CORE_FLOPS / resources.cpus
        rate = f"{_CORE_FLOPS / 1e9:g} GFLOP/s a core"
    return Speed(seconds, SCORING_SHARE * seconds, f"not measured: it assumes {rate}")


def disk_bytes(plan: StudyPlan, model: ModelSize) -> int:
    """Returns the most that the kept weights and the running trials' checkpoints take."""
    checkpoint_bytes = _COPIES_IN_A_CHECKPOINT * model.trained_bytes
    return (plan.weights_bytes or 0) + plan.trials_at_once * KEPT * checkpoint_bytes


def estimate(
    spec: StudySpec,
    plan: StudyPlan,
    record: Record | None,
    sizes: StudySizes,
    model: ModelSize | None,
    speed: Speed | None,
    price: float | None,
    storage: Path | None,
    widest: int,
) -> CostEstimate:
    """A trial may take up to `widest` workers, but only on idle cards, so it is timed with its usual number."""
    layers, sizes, stored_bytes = plan_layers(spec, sizes, model, storage, plan.trials_at_once)
    may_have_several_workers = max(plan.workers, widest) > 1
    gradients = gradient_bytes(spec, model) if model and may_have_several_workers else 0

    def work_of(step: Step) -> Work:
        return step.work(sizes.training, spec.train)

    def hours_left(speed: Speed) -> float:
        starting = _RUN_SECONDS + (_RAY_TRAIN_SECONDS if may_have_several_workers else 0)

        def seconds_to_make(step: Step) -> float:
            work = work_of(step)
            training = work.share * work.trained_tokens * speed.training / plan.workers
            waiting = waiting_seconds(gradients * work.optimiser_steps, plan.workers, training)
            scoring = work.share * work.scored_tokens * speed.scoring / plan.workers
            return starting + training + waiting + scoring

        def seconds_to_score(sets: SetNames, setting: Setting) -> float:
            share = sizes.training.share(setting.training_layers(spec.train))
            return share * sizes.scored_tokens(sets) * speed.scoring / plan.workers

        seconds = Forecast(spec, record, seconds_to_make, seconds_to_score, layers).left(plan.search_runs)
        return (_START_SECONDS + seconds / plan.trials_at_once) / 3600

    hours = hours_left(speed) if speed else None
    runs = Forecast(spec, None, scoring=lambda *_: 1)
    steps = Forecast(spec, None, making=lambda step: work_of(step).optimiser_steps)
    tokens = Forecast(spec, None, making=lambda step: work_of(step).trained_tokens)
    return CostEstimate(
        total_runs=round(runs.left(plan.search_runs)),
        total_steps=round(steps.left(plan.search_runs)),
        total_tokens=round(tokens.left(plan.search_runs)),
        disk_bytes=disk_bytes(plan, model) + (stored_bytes if layers.tops else 0) if model else None,
        stored_layers_bytes=stored_bytes or None,
        stores_layers=bool(layers.tops),
        gpu_bytes=gpu_bytes(spec, sizes, model) if model and spec.resources.gpus else None,
        gradient_bytes=gradients or None,
        hours=hours,
        hours_basis=speed.basis if speed else "since the model's size is not known",
        cost=None if hours is None or price is None else hours * price,
    )
