"""Short jobs that find out what a worker can do. Each runs where a trial would."""

import hashlib
import platform
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from raydebias.errors import RaydebiasError, require
from raydebias.execution.trial import holding, worker_device
from raydebias.models.memory_needs import memory_bytes
from raydebias.spec.fields import Resources
from raydebias.steps.graph import Workbench
from raydebias.steps.training import Training
from raydebias.train.fit import Fitted
from raydebias.train.hardware import describe
from raydebias.train.inputs import Inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

_WARM_STEPS = 4
_TIMED_SECONDS = 6


class OtherVersions(RaydebiasError):
    """A node's libraries differ from the driver's, so its results would not be comparable."""


@dataclass(frozen=True)
class Timing:
    training: float  # seconds a row
    scoring: float  # seconds a row
    device: str


def hardware(resources: Resources) -> dict[str, str]:
    return describe(worker_device(resources))


def memory(resources: Resources) -> int:
    """Returns the bytes in a worker's share of its card or, without a card, in its node."""
    return int(memory_bytes(worker_device(resources)) * (resources.gpus or 1))


def try_on_device(resources: Resources, trial: Callable[[torch.device], None]) -> None:
    with holding(resources):
        trial(worker_device(resources))


def versions() -> dict[str, str]:
    """Returns the versions that must be the same on every node.

    A head may have torch's CPU build and its workers a CUDA one, so the build is left out.
    raydebias is usually installed from a clone, whose number stays as its code changes, so that code is hashed.
    """
    sources = sorted(Path(__file__).parents[1].rglob("[!.]*.py"))
    code = hashlib.sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()[:8]
    return {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "raydebias": f"{version('raydebias')}+{code}",
        **{name: version(name).partition("+")[0] for name in ("torch", "transformers")},
    }


def require_same_versions(node: str, on_node: dict[str, str], on_driver: dict[str, str]) -> None:
    differences = [
        f"{name} {on_node.get(name)} against {expected}"
        for name, expected in on_driver.items()
        if on_node.get(name) != expected
    ]
    if differences:
        raise OtherVersions(
            f"The node {node} differs from the driver: {'; '.join(differences)}. Install the same raydebias with the "
            "same constraints.txt on every node, and run the command again."
        )


def free_scratch_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def _train_one_epoch(inputs: Inputs, config: TrainConfig, resources: Resources, rows: np.ndarray) -> Fitted:
    workers = Workers(worker_device(resources), pieces=resources.pieces)
    bench = Workbench(inputs, replace(config, epochs=1), workers=workers)
    return Training(Setting(), 0, tuple(rows.tolist())).model(bench)


def train_once(inputs: Inputs, config: TrainConfig, resources: Resources) -> int | None:
    """Trains for one epoch, and returns the most GPU memory that this held."""
    with holding(resources):
        _train_one_epoch(inputs, config, resources, np.arange(inputs.training_rows))
        return torch.cuda.max_memory_reserved() if resources.gpus else None


def time_training(inputs: Inputs, config: TrainConfig, resources: Resources) -> Timing:
    all_rows = np.arange(inputs.training_rows)
    with holding(resources):
        warm_up = _train_one_epoch(inputs, config, resources, all_rows[: _WARM_STEPS * config.batch_size]).history
        steps = max(_WARM_STEPS, round(_TIMED_SECONDS * warm_up.steps / warm_up.seconds))
        rows = all_rows[: steps * config.batch_size]
        fitted = _train_one_epoch(inputs, config, resources, rows)
        began = time.monotonic()
        fitted.logits(inputs.tokens.take(rows))
        scoring = time.monotonic() - began
    return Timing(fitted.history.seconds / len(rows), scoring / len(rows), hardware(resources)["device"])


def exchange_gradients(workers: Workers) -> None:
    """Checks that a trial's workers reach each other: each sends other gradients, and all must get their mean."""
    layer = torch.nn.Linear(1024, 1024, bias=False, device=workers.device)
    features = torch.full((1, 1024), float(workers.rank + 1), device=workers.device)
    synchronised = workers.in_step(layer, "bf16")  # This needs a name, since its hooks last only as long as it does.
    synchronised(features).sum().backward()
    mean = torch.full_like(layer.weight, (workers.size + 1) / 2)
    arrived = layer.weight.grad is not None and torch.allclose(layer.weight.grad, mean, rtol=0.02)
    require(arrived, "The gradients that arrived are not the mean of those that were sent.")
