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

from raydebias.execution import race
from raydebias.io import checksummed
from raydebias.io.storage import StorageError, Store
from raydebias.models.fast_path import state_cache
from raydebias.models.initial_weights import weights_of
from raydebias.models.tokens import Ragged
from raydebias.plan.jobs import Job
from raydebias.record.paths import LOGITS, WEIGHTS, step_work_store, work_store
from raydebias.record.values import Outcome
from raydebias.spec.fields import Resources
from raydebias.steps.graph import Workbench
from raydebias.steps.model_step import ModelStep
from raydebias.steps.results import StepResults
from raydebias.steps.stored_layers import SELECTION, TESTS, TRAINING, LayerPlan, texts_in
from raydebias.train import hardware
from raydebias.train.fit import Fitted, OnProgress
from raydebias.train.inputs import Inputs
from raydebias.train.loop import History
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.scored_sets import TokenisedSets
from raydebias.train.workers import Workers

MARKER, PROGRESS, OUTCOME, FAULT = ".raydebias-storage-check", "progress.json", "outcome.json", "fault.json"
STOPPED = "stopped.json"
_PROGRESS_SECONDS = 3


@dataclass(frozen=True)
class Workload:
    """What every job of a stage needs. On a cluster it is put in the object store once."""

    inputs: Inputs
    sets: TokenisedSets
    recipe: TrainConfig
    resources: Resources
    store: Store
    results: StepResults
    layers: LayerPlan
    marker: bytes
    plugins: dict[tuple[str, str], Any]
    selection_scores: Callable[[dict[str, np.ndarray]], list[float]]  # from logits, for a race
    show_progress: OnProgress | None = None  # for jobs that run in the driver's process

    @property
    def texts(self) -> dict[str, Ragged]:
        tokens, first_test = self.sets.tokens, self.sets.selection_rows
        texts = {SELECTION: tokens.span(0, first_test), TESTS: tokens.span(first_test, len(tokens))}
        return texts_in(self.inputs) | texts

    def for_job(self, job: Job) -> "Workload":
        """With the stored states of the texts that the job runs the model on."""
        read, texts, stored = job.texts(self.layers), self.texts, (self.results.mapped, self.marker.hex())
        inputs = self.layers.attached_to(self.inputs, *stored) if TRAINING in read else self.inputs
        scored = {name: texts[name] for name in (SELECTION, TESTS) if name in read}
        tokens = self.layers.attached(scored, self.sets.tokens, *stored)
        return replace(self, inputs=inputs, sets=replace(self.sets, tokens=tokens))


def check_storage(store: Store, marker: bytes) -> None:
    if store.read(MARKER) != marker:
        raise StorageError(
            f"The node {socket.gethostname()} cannot see the storage at {store}. "
            "Pass --storage with a folder that every node mounts, or a bucket URI."
        )


def worker_device(resources: Resources) -> torch.device:
    return hardware.gpu_device() if resources.gpus else torch.device("cpu")


def work_of(store: Store, job: Job) -> Store:
    return work_store(store, job.id) if job.run else step_work_store(store, job.id)


def is_done(store: Store, job: Job) -> bool:
    """A driver that was killed may have left a finished run unrecorded."""
    work = work_of(store, job)
    if checksummed.values_in(work.read(STOPPED)):
        return True
    if not (
        checksummed.values_in(work.read(OUTCOME))
        and set(job.sets) <= set(checksummed.arrays_in(work.read(LOGITS)) or ())
    ):
        return False
    return not job.keeps_weights or (weights := work.read(WEIGHTS)) is None or bool(checksummed.arrays_in(weights))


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
    if job.halvings:  # it has run out of memory
        state_cache.release()
    with holding(load.resources):
        _Trial(load.for_job(job), job, replace(workers, pieces=load.resources.pieces * 2**job.halvings), node).run()


class _Trial:
    """All of a job's workers go through it together, and only the first one writes."""

    def __init__(self, load: Workload, job: Job, workers: Workers, node: str) -> None:
        self.load, self.job, self.workers, self.node = load, job, workers, node
        self.work = work_of(load.store, job)
        self.began, self.reported = time.monotonic(), -np.inf

    def run(self) -> None:
        load, job = self.load, self.job
        checkpoints = Checkpoints(self.work / "checkpoints", load.resources.checkpoint_seconds)
        bench = Workbench(
            load.inputs, load.recipe, load.results.read, self.workers, checkpoints, self._watch, load.texts
        )
        if job.run and isinstance(job.step, ModelStep):
            try:
                self._score(job.step.model(bench))
            except race.Outraced as lost:
                self._report(STOPPED, lost.history)
        else:
            result = job.step.make(bench)
            if self.workers.rank == 0:
                load.results.write(job.step, result)
            self._report(OUTCOME, History(0))

    def _watch(self, history: History, model_so_far: Callable[[], Fitted]) -> None:
        self.began = min(self.began, time.monotonic() - history.seconds)  # time trained before a checkpoint counts
        if self.workers.rank == 0 and time.monotonic() - self.reported > _PROGRESS_SECONDS:
            self.work.write(PROGRESS, json.dumps({**vars(history), "node": self.node, "pid": os.getpid()}).encode())
            self.reported = time.monotonic()
        if self.load.show_progress:
            self.load.show_progress(history, model_so_far)
        if self.job.rivals is not None:
            load, sets = self.load, self.job.sets
            race.judge(history, self.job.rivals, lambda: load.selection_scores(load.sets.logits(model_so_far(), sets)))

    def _score(self, fitted: Fitted) -> None:
        job, workers = self.job, self.workers
        logits, nodes = self.load.sets.logits(fitted, job.sets), [self.node] * workers.size
        if workers.size > 1:
            torch.distributed.all_gather_object(nodes, self.node)
        if workers.rank:
            return
        self.work.remove(OUTCOME)
        self.work.write(LOGITS, checksummed.from_arrays(logits))
        if job.keeps_weights:
            self.work.write(WEIGHTS, checksummed.from_arrays(weights_of(fitted.classifier.model)))
        if job.is_shared:
            self.load.results.write(job.step, weights_of(fitted.classifier.model))
        self._report(
            OUTCOME,
            fitted.history,
            hardware={"device": hardware.describe(workers.device)["device"], "nodes": len(set(nodes))},
            metrics=fitted.bias_metrics,
            exportable=fitted.finish is None,
        )

    def _report(self, name: str, history: History, **more: Any) -> None:
        if self.workers.rank == 0:
            past: dict[str, Any] = {"curve": history.curve, "resumed_at": history.resumed_at, "rungs": history.rungs}
            outcome = Outcome(seconds=time.monotonic() - self.began, workers=self.workers.size, **past, **more)
            self.work.write(name, checksummed.from_values(asdict(outcome)))
