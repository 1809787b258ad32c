"""A trial, as a worker runs it. It reads the object store and writes the storage, and touches nothing else."""

import json
import os
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import ray
import safetensors.numpy
import torch

from raydebias import plugins
from raydebias.analysis.record import LOGITS, WEIGHTS
from raydebias.data.pairs import Pairs
from raydebias.errors import RaydebiasError, cause_of
from raydebias.models.loading import weights_of
from raydebias.models.tokens import Ragged, tokenise
from raydebias.spec.fields import Resources
from raydebias.storage import StorageError, Store
from raydebias.train import hardware
from raydebias.train.checkpoints import Checkpoints
from raydebias.train.config import Setting, TrainConfig
from raydebias.train.fit import Fitter
from raydebias.train.inputs import Inputs
from raydebias.train.loop import Diverged, History
from raydebias.train.team import Team

RETRIES = 3  # after a worker or its node dies
MARKER, PROGRESS, OUTCOME = ".storage-check", "progress.json", "outcome.json"
_PROGRESS_SECONDS = 3


@dataclass(frozen=True)
class Scored:
    """The only sets that a stage can score. Sets overlap, so each distinct pair is predicted once."""

    tokens: Ragged
    rows: dict[str, np.ndarray]

    @staticmethod
    def of(sets: dict[str, Pairs], tokenizer: Any) -> "Scored":
        place: dict[tuple[str, str], int] = {}
        rows = {name: np.array([place.setdefault(pair, len(place)) for pair in sets[name].texts()]) for name in sets}
        premises, hypotheses = zip(*place, strict=True)
        return Scored(tokenise(tokenizer, premises, hypotheses), rows)


@dataclass(frozen=True)
class Shared:
    """What every trial of a stage needs. It is put in the object store once."""

    inputs: Inputs
    scored: Scored
    config: TrainConfig
    resources: Resources
    store: Store
    marker: bytes
    plugins: dict[tuple[str, str], Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    run_id: str
    setting: Setting
    seed: int
    keep_weights: bool


def work_store(store: Store, run_id: str) -> Store:
    return store / "trials" / run_id / "work"


def check_storage(store: Store, marker: bytes) -> None:
    if store.read(MARKER) != marker:
        raise StorageError(
            f"The node {ray.util.get_node_ip_address()} cannot see the storage at {store}. "
            "Pass --storage with a folder that every node mounts, or a bucket URI."
        )


def worker_device(resources: Resources) -> torch.device:
    return hardware.local_device() if resources.gpus else torch.device("cpu")


def run_trial(config: dict[str, Any], shared_ref: list[ray.ObjectRef]) -> dict[str, Any]:
    """Tune's trial function. An error is an answer, so Tune retries only the trials whose process died."""
    shared, job = ray.get(shared_ref[0]), config["job"]
    try:
        # A driver that was killed may have left a finished run unrecorded.
        if work_store(shared.store, job.run_id).read(OUTCOME) is None:
            if shared.resources.workers == 1:
                _work(shared, job, Team(worker_device(shared.resources)))
            else:
                _work_together(shared_ref[0], shared.resources, job)
    except StorageError as error:
        return {"stop": str(error)}
    except Exception as error:
        return {"failed": failure_cause(error)}
    finally:
        hardware.release_memory()
    return {"complete": True}


def _out_of_memory(error: BaseException) -> bool:
    kinds = (MemoryError, torch.OutOfMemoryError, ray.exceptions.OutOfMemoryError)
    return isinstance(error, kinds) or "can't allocate memory" in str(error)


def failure_cause(error: BaseException) -> str:
    if _out_of_memory(error):
        return f"Out of memory. Lower train.batch_size or resources.max_concurrent. ({cause_of(error)})"
    return cause_of(error)


def _work_together(shared_ref: ray.ObjectRef, resources: Resources, job: Job) -> None:
    import tempfile

    import ray.train
    from ray.train.torch import TorchTrainer

    scaling = ray.train.ScalingConfig(
        num_workers=resources.workers, use_gpu=bool(resources.gpus), resources_per_worker={"CPU": resources.cpus}
    )
    for _ in range(1 + RETRIES):
        # Train's own folder holds nothing that is needed later, so a new one each time keeps it from resuming.
        with tempfile.TemporaryDirectory(prefix="raydebias-") as scratch:
            trainer = TorchTrainer(
                _train_worker,
                train_loop_config={"shared": shared_ref, "job": job},
                scaling_config=scaling,
                run_config=ray.train.RunConfig(name=job.run_id, storage_path=scratch),
            )
            try:
                trainer.fit()
                return
            except ray.train.TrainingFailedError as error:
                causes = list(getattr(error, "worker_failures", {}).values()) or [error]
        for cause in causes:
            if isinstance(cause, Diverged | StorageError) or _out_of_memory(cause):
                raise cause
    raise RaydebiasError(f"Its workers failed {1 + RETRIES} times, last with {cause_of(causes[0])}")


def _train_worker(config: dict[str, Any]) -> None:
    import ray.train.torch

    shared, context = ray.get(config["shared"]), ray.train.get_context()
    device = ray.train.torch.get_device() if shared.resources.gpus else torch.device("cpu")
    _work(shared, config["job"], Team(device, context.get_world_rank(), context.get_world_size()))


def _work(shared: Shared, job: Job, team: Team) -> None:
    check_storage(shared.store, shared.marker)
    plugins.shipped.update(shared.plugins)
    torch.set_num_threads(shared.resources.cpus)
    store = work_store(shared.store, job.run_id)
    began = reported = time.monotonic()
    earlier: list[float] = []
    where = {"node": ray.util.get_node_ip_address(), "pid": os.getpid()}

    def watch(history: History) -> None:
        nonlocal reported
        if team.rank == 0 and (not earlier or time.monotonic() - reported > _PROGRESS_SECONDS):
            store.write(PROGRESS, json.dumps({**vars(history), **where}).encode())
            reported = time.monotonic()
        if not earlier:  # time trained before a checkpoint counts too
            earlier.append(max(0.0, history.seconds - (time.monotonic() - began)))

    checkpoints = Checkpoints(store / "checkpoints", shared.resources.checkpoint_seconds)
    fitter = Fitter(shared.inputs, shared.config, job.seed, team, checkpoints, shared.store / "cache")
    fitted = fitter.fit(job.setting, watch)
    distinct = fitted.logits(shared.scored.tokens)
    logits = {name: distinct[rows] for name, rows in shared.scored.rows.items()}
    nodes = [where["node"]] * team.size
    if team.size > 1:
        torch.distributed.all_gather_object(nodes, where["node"])
    if team.rank:
        return
    store.write(LOGITS, safetensors.numpy.save(logits))
    # A method's last step is not part of the weights, so they alone would not give the recorded scores.
    if job.keep_weights and fitted.finish is None:
        store.write(WEIGHTS, safetensors.numpy.save(weights_of(fitted.classifier.model)))
    outcome = {
        "seconds": time.monotonic() - began + sum(earlier),
        "workers": team.size,
        "hardware": {"device": hardware.describe(team.device)["device"], "nodes": len(set(nodes))},
        "curve": fitted.history.curve,
        "resumed_at": fitted.history.resumed_at,
        "metrics": {} if fitted.bias_accuracy is None else {"bias/accuracy": fitted.bias_accuracy},
    }
    store.write(OUTCOME, json.dumps(outcome).encode())
