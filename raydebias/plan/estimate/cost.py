"""What a study will take, before it starts: steps, tokens, disk, GPU memory, hours and money."""

import math
from dataclasses import dataclass
from pathlib import Path

from raydebias.models.memory_needs import ModelSize
from raydebias.plan.estimate.forecast import Forecast
from raydebias.plan.estimate.gradient_exchange import LINK_BYTES_A_SECOND, gradient_bytes, waiting_seconds
from raydebias.plan.estimate.memory import gpu_bytes
from raydebias.plan.estimate.study_plan import StudyPlan
from raydebias.plan.estimate.time_left import SCORING
from raydebias.plan.layer_storage import plan_layers
from raydebias.plan.sizes import StudySizes
from raydebias.record.folder import Record
from raydebias.spec.fields import StudySpec
from raydebias.steps.graph import Step, Work
from raydebias.train.resuming import KEPT
from raydebias.train.setting import Setting

_GPU_FLOPS, _CORE_FLOPS, GPU_STEP_SECONDS = 20e12, 100e9, 0.03  # a small batch cannot fill a card
_START_SECONDS, _RUN_SECONDS, _RAY_TRAIN_SECONDS = 35, 0.5, 20


@dataclass(frozen=True)
class Speed:
    """One worker's seconds a token, on its share of a batch."""

    training: float
    scoring: float
    basis: str


@dataclass(frozen=True)
class CostEstimate:
    """Counts are of the whole study. Hours and cost are of what is left."""

    total_runs: int
    total_steps: int
    total_tokens: int  # trained on
    disk_bytes: int | None
    stored_layers_bytes: int | None  # what the frozen layers give for every row
    stores_layers: bool  # or else they are computed at every use
    gpu_bytes: int | None  # a worker's
    gradient_bytes: int | None  # that several workers exchange at each step
    hours: float | None
    hours_basis: str
    cost: float | None

    def in_words(self, *only: str) -> list[str]:
        """All its lines, or those with these headings."""
        work = f"{self.total_runs:,} runs, {self.total_steps:,} steps and {self.total_tokens:,} tokens of training"
        kept = "stored until the study ends" if self.stores_layers else "too much for the disk, so they are recomputed"
        lines = {
            "Work": f"about {work}",
            "Disk": self.disk_bytes and f"up to {self.disk_bytes / 1e9:,.1f} GB, with checkpoints",
            "Layers": self.stored_layers_bytes
            and f"about {self.stored_layers_bytes / 1e9:,.2f} GB from the frozen layers, {kept}",
            "GPU": self.gpu_bytes and f"about {self.gpu_bytes / 1e9:.1f} GB a worker at the longest batch, by formula",
            "Link": self.gradient_bytes
            and f"up to {self.gradient_bytes / 1e6:,.0f} MB of gradients a step between a trial's workers, at an "
            f"assumed {LINK_BYTES_A_SECOND / 1e9:g} GB/s",
            "Time": f"{'unknown' if self.hours is None else _duration(self.hours)}, {self.hours_basis}",
            "Cost": self.cost is not None and f"about {self.cost:,.2f}, in the price's currency",
        }
        return [f"  {name + ':':8} {text}" for name, text in lines.items() if text and (name in only or not only)]


def _duration(hours: float) -> str:
    return f"about {hours:,.1f} hours" if hours > 1.5 else f"about {math.ceil(60 * hours)} min"


def gpu_step_seconds(spec: StudySpec, sizes: StudySizes, model: ModelSize) -> float:
    """What a whole batch would take one card that it filled."""
    return 6 * model.dense_weights * sizes.training.row_tokens * spec.train.batch_size / _GPU_FLOPS


def assumed_speed(spec: StudySpec, sizes: StudySizes, model: ModelSize) -> Speed:
    resources = spec.resources
    if resources.gpus:
        step_tokens = sizes.training.row_tokens * spec.train.batch_size / (resources.workers or 1)
        seconds = max(6 * model.dense_weights / _GPU_FLOPS / resources.gpus, GPU_STEP_SECONDS / step_tokens)
        rate = f"{_GPU_FLOPS / 1e12:g} TFLOP/s a GPU and at least {1000 * GPU_STEP_SECONDS:g} ms a step"
    else:
        seconds, rate = 6 * model.dense_weights / _CORE_FLOPS / resources.cpus, f"{_CORE_FLOPS / 1e9:g} GFLOP/s a core"
    return Speed(seconds, SCORING * seconds, f"not measured: it assumes {rate}")


def disk_bytes(plan: StudyPlan, model: ModelSize) -> int:
    """A checkpoint holds the weights and two moments."""
    return (plan.weights_bytes or 0) + plan.trials_at_once * KEPT * 3 * model.trained_bytes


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
    """A trial that may take up to `widest` workers does so only on idle cards, so it is priced with its usual ones."""
    runs, workers = plan.search_runs, plan.workers
    layers, sizes, stored_bytes = plan_layers(spec, sizes, model, storage, plan.trials_at_once)
    hours, basis = None, "since the model's size is not known"

    gradients = gradient_bytes(spec, model) if model and max(workers, widest) > 1 else 0

    def work(step: Step) -> Work:
        return step.work(sizes.training, spec.train)

    if speed:
        starting = _RUN_SECONDS + (_RAY_TRAIN_SECONDS if max(workers, widest) > 1 else 0)

        def making(step: Step) -> float:
            done = work(step)
            training = done.share * done.trained_tokens * speed.training / workers
            waiting = waiting_seconds(gradients * done.optimiser_steps, workers, training)
            return starting + training + waiting + done.share * done.scored_tokens * speed.scoring / workers

        def scoring(sets: tuple[str, ...], setting: Setting) -> float:
            share = sizes.training.share(setting.training_layers(spec.train))
            return share * sizes.scored_tokens(sets) * speed.scoring / workers

        seconds = Forecast(spec, record, making, scoring, layers)
        hours, basis = (_START_SECONDS + seconds.left(runs) / plan.trials_at_once) / 3600, speed.basis
    return CostEstimate(
        total_runs=round(Forecast(spec, None, scoring=lambda *_: 1).left(runs)),
        total_steps=round(Forecast(spec, None, lambda step: work(step).optimiser_steps).left(runs)),
        total_tokens=round(Forecast(spec, None, lambda step: work(step).trained_tokens).left(runs)),
        disk_bytes=disk_bytes(plan, model) + (stored_bytes if layers.tops else 0) if model else None,
        stored_layers_bytes=stored_bytes or None,
        stores_layers=bool(layers.tops),
        gpu_bytes=gpu_bytes(spec, sizes, model) if model and spec.resources.gpus else None,
        gradient_bytes=gradients or None,
        hours=hours,
        hours_basis=basis,
        cost=None if hours is None or price is None else hours * price,
    )
