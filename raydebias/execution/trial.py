"""A job, as a worker runs it. It reads the workload and writes the storage, and touches nothing else."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from raydebias import sealed
from raydebias.analysis.scores import Scorer, measured
from raydebias.data.objective import Objective
from raydebias.data.pairs import Pairs
from raydebias.errors import cause_of
from raydebias.models.loading import weights_of
from raydebias.models.tokens import Ragged, tokenise
from raydebias.plan.jobs import Job
from raydebias.record.paths import LOGITS, WEIGHTS, cache_store, cached_weights, work_store
from raydebias.record.values import Training
from raydebias.spec.fields import Resources
from raydebias.storage import StorageError, Store
from raydebias.train import hardware
from raydebias.train.checkpoints import Checkpoints
from raydebias.train.fit import Fitted, Fitter
from raydebias.train.inputs import Inputs
from raydebias.train.loop import Diverged, History
from raydebias.train.race import Outraced, Race
from raydebias.train.recipe import TrainConfig
from raydebias.train.workers import Workers

MARKER, PROGRESS, OUTCOME, FAULT = ".raydebias-storage-check", "progress.json", "outcome.json", "fault.json"
KEPT_WEIGHTS, STOPPED = "kept.safetensors", "stopped.json"
_PROGRESS_SECONDS = 3


@dataclass(frozen=True)
class TokenisedSets:
    """The only sets that a stage can score. Sets overlap, so each distinct pair is predicted once."""

    tokens: Ragged
    rows: dict[str, np.ndarray]

    @staticmethod
    def of(sets: dict[str, Pairs], tokenizer: Any) -> "TokenisedSets":
        place: dict[tuple[str, str], int] = {}
        rows = {name: np.array([place.setdefault(pair, len(place)) for pair in sets[name].texts()]) for name in sets}
        premises, hypotheses = zip(*place, strict=True)
        return TokenisedSets(tokenise(tokenizer, premises, hypotheses), rows)

    def logits(self, fitted: Fitted, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        needed = np.unique(np.concatenate([self.rows[name] for name in names]))
        distinct = fitted.logits(self.tokens.take(needed))
        return {name: distinct[needed.searchsorted(self.rows[name])] for name in names}


@dataclass(frozen=True)
class Workload:
    """What every job of a stage needs. On a cluster it is put in the object store once."""

    inputs: Inputs
    sets: TokenisedSets
    config: TrainConfig
    resources: Resources
    store: Store
    marker: bytes
    plugins: dict[tuple[str, str], Any]
    scorers: dict[str, Scorer]  # of the selection sets, for a race
    objectives: tuple[Objective, Objective]


@dataclass(frozen=True)
class Fault:
    kind: str  # diverged, storage, error or died
    cause: str
    out_of_memory: bool = False

    @staticmethod
    def of(error: BaseException) -> "Fault":
        kind = "diverged" if isinstance(error, Diverged) else "storage" if isinstance(error, StorageError) else "error"
        full = isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)
        advice = "Out of memory. Raise resources.pieces, or lower model.max_length or resources.max_concurrent. " * full
        return Fault(kind, advice + cause_of(error), full)


def check_storage(store: Store, marker: bytes) -> None:
    if store.read(MARKER) != marker:
        raise StorageError(
            f"The node {socket.gethostname()} cannot see the storage at {store}. "
            "Pass --storage with a folder that every node mounts, or a bucket URI."
        )


def worker_device(resources: Resources) -> torch.device:
    return hardware.gpu_device() if resources.gpus else torch.device("cpu")


def is_done(store: Store, job: Job) -> bool:
    """A driver that was killed may have left a finished job unrecorded."""
    work = work_store(store, job.run_id)
    if sealed.values_in(work.read(STOPPED)):
        return True
    if not (sealed.values_in(work.read(OUTCOME)) and set(job.sets) <= set(sealed.arrays_in(work.read(LOGITS)) or ())):
        return False
    return not job.keep_weights or (weights := work.read(WEIGHTS)) is None or bool(sealed.arrays_in(weights))


@contextlib.contextmanager
def holding(resources: Resources) -> Iterator[None]:
    """Keeps a worker to its threads and its share of a card's memory, which Ray counts but does not enforce."""
    before = torch.get_num_threads()
    torch.set_num_threads(resources.cpus)
    if resources.gpus:
        torch.cuda.set_per_process_memory_fraction(float(resources.gpus), worker_device(resources))
    try:
        yield
    finally:
        torch.set_num_threads(before)
        hardware.release_memory()


def work(load: Workload, job: Job, workers: Workers, node: str) -> None:
    check_storage(load.store, load.marker)
    store, workers = (
        work_store(load.store, job.run_id),
        replace(workers, pieces=load.resources.pieces * 2**job.halvings),
    )
    began = reported = time.monotonic()
    earlier: list[float] = []

    def watch(history: History) -> None:
        nonlocal reported
        if workers.rank == 0 and (not earlier or time.monotonic() - reported > _PROGRESS_SECONDS):
            store.write(PROGRESS, json.dumps({**vars(history), "node": node, "pid": os.getpid()}).encode())
            reported = time.monotonic()
        if not earlier:  # time trained before a checkpoint counts too
            earlier.append(max(0.0, history.seconds - (time.monotonic() - began)))

    def scores(fitted: Fitted) -> list[float]:
        metrics = measured(load.scorers, load.sets.logits(fitted, tuple(load.scorers)))
        return [each.of(metrics) for each in load.objectives]

    def race(history: History, so_far: Callable[[], Fitted]) -> None:
        if job.rivals is not None:
            Race(job.rivals).judge(history, lambda: scores(so_far()))

    def reported_as(history: History, **more: Any) -> bytes:
        seconds = time.monotonic() - began + sum(earlier)
        past: dict[str, Any] = {"curve": history.curve, "resumed_at": history.resumed_at, "rungs": history.rungs}
        return sealed.from_values(asdict(Training(seconds=seconds, workers=workers.size, **past, **more)))

    checkpoints = Checkpoints(store / "checkpoints", load.resources.checkpoint_seconds)
    cache, needs = cache_store(load.store), {config: cached_weights(run_id) for config, run_id in job.needs.items()}
    fitter = Fitter(load.inputs, load.config, job.seed, workers, checkpoints, cache, needs)
    with holding(load.resources):
        if job.from_weights and (kept := sealed.arrays_in(store.read(KEPT_WEIGHTS))):
            fitted = fitter.restore(job.setting, kept)
        else:
            try:
                fitted = fitter.fit(job.setting, watch, None, race)
            except Outraced as lost:
                if workers.rank == 0:
                    store.write(STOPPED, reported_as(lost.history))
                return
        logits = load.sets.logits(fitted, job.sets)
    nodes = [node] * workers.size
    if workers.size > 1:
        torch.distributed.all_gather_object(nodes, node)
    if workers.rank:
        return
    store.remove(OUTCOME)
    store.write(LOGITS, sealed.from_arrays(logits))
    places = [(store, WEIGHTS)] * job.keep_weights + [(cache, cached_weights(job.run_id))] * job.shares_weights
    for place, name in places:
        place.write(name, sealed.from_arrays(weights_of(fitted.classifier.model)))
    outcome = reported_as(
        fitted.history,
        hardware={"device": hardware.describe(workers.device)["device"], "nodes": len(set(nodes))},
        metrics={} if fitted.bias_accuracy is None else {"bias/accuracy": fitted.bias_accuracy},
        exportable=fitted.finish is None,
    )
    store.write(OUTCOME, outcome)
