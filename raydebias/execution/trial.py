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

MARKER = ".raydebias-storage-check"  # The driver writes this file, and a worker that reads it sees the same storage.
# The files that a job writes in its folder in the storage:
PROGRESS = "progress.json"
OUTCOME = "outcome.json"
STOPPED = "stopped.json"
FAULT = "fault.json"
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
        tokens = self.sets.tokens
        first_test_row = self.sets.selection_rows
        scored = {SELECTION: tokens.span(0, first_test_row), TESTS: tokens.span(first_test_row, len(tokens))}
        return texts_in(self.inputs) | scored

    def for_job(self, job: Job) -> "Workload":
        """Returns the workload with the frozen layers' stored output for the texts that the job reads."""
        names_read = job.texts(self.layers)
        texts = self.texts
        session = self.marker.hex()
        inputs = self.inputs
        if TRAINING in names_read:
            inputs = self.layers.attached_to(self.inputs, self.results.mapped, session)
        scored = {name: texts[name] for name in (SELECTION, TESTS) if name in names_read}
        tokens = self.layers.attached(scored, self.sets.tokens, self.results.mapped, session)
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
    """Returns the job's own folder in the storage."""
    return work_store(store, job.id) if job.run else step_work_store(store, job.id)


def is_done(store: Store, job: Job) -> bool:
    """Says whether the job's whole result is in the storage, as when a driver was killed before recording it."""
    work = work_of(store, job)
    if checksummed.values_in(work.read(STOPPED)):
        return True
    if not checksummed.values_in(work.read(OUTCOME)):
        return False
    scored_sets = checksummed.arrays_in(work.read(LOGITS)) or ()
    if not set(job.sets) <= set(scored_sets):
        return False
    weights = work.read(WEIGHTS) if job.keeps_weights else None
    return weights is None or bool(checksummed.arrays_in(weights))


@contextlib.contextmanager
def holding(resources: Resources) -> Iterator[None]:
    """Keeps a worker to its threads and its share of a card's memory, which Ray counts but does not enforce."""
    threads_before = torch.get_num_threads()
    torch.set_num_threads(resources.cpus)
    if resources.gpus:
        torch.cuda.set_per_process_memory_fraction(float(resources.gpus), worker_device(resources))
    try:
        yield
    finally:
        torch.set_num_threads(threads_before)
        hardware.release_memory()


def work(workload: Workload, job: Job, workers: Workers, node: str) -> None:
    """Runs one job on one of its workers."""
    check_storage(workload.store, workload.marker)
    if job.halvings:  # A job has run out of memory.
        state_cache.release()
    with holding(workload.resources):
        pieces = workload.resources.pieces * 2**job.halvings
        _Trial(workload.for_job(job), job, replace(workers, pieces=pieces), node).run()


class _Trial:
    """One attempt at a job. All of the job's workers go through it together, and only the first one writes."""

    def __init__(self, workload: Workload, job: Job, workers: Workers, node: str) -> None:
        self.workload = workload
        self.job = job
        self.workers = workers
        self.node = node
        self.work = work_of(workload.store, job)
        self.began = time.monotonic()
        self.reported_at = -np.inf

    def run(self) -> None:
        workload = self.workload
        job = self.job
        checkpoints = Checkpoints(self.work / "checkpoints", workload.resources.checkpoint_seconds)
        bench = Workbench(
            workload.inputs,
            workload.recipe,
            workload.results.read,
            self.workers,
            checkpoints,
            self._watch,
            workload.texts,
        )
        if job.run and isinstance(job.step, ModelStep):
            try:
                self._score(job.step.model(bench))
            except race.Outraced as lost:
                self._report(STOPPED, lost.history)
        else:
            result = job.step.make(bench)
            if self.workers.rank == 0:
                workload.results.write(job.step, result)
            self._report(OUTCOME, History(0))

    def _watch(self, history: History, model_so_far: Callable[[], Fitted]) -> None:
        # The time that was trained before a checkpoint counts too.
        self.began = min(self.began, time.monotonic() - history.seconds)
        if self.workers.rank == 0 and time.monotonic() - self.reported_at > _PROGRESS_SECONDS:
            progress = {**vars(history), "node": self.node, "pid": os.getpid()}
            self.work.write(PROGRESS, json.dumps(progress).encode())
            self.reported_at = time.monotonic()
        if self.workload.show_progress:
            self.workload.show_progress(history, model_so_far)
        if self.job.rivals is not None:
            race.judge(history, self.job.rivals, lambda: self._selection_scores(model_so_far()))

    def _selection_scores(self, fitted: Fitted) -> list[float]:
        return self.workload.selection_scores(self.workload.sets.logits(fitted, self.job.sets))

    def _score(self, fitted: Fitted) -> None:
        job = self.job
        workers = self.workers
        logits = self.workload.sets.logits(fitted, job.sets)
        nodes = [self.node] * workers.size
        if workers.size > 1:
            torch.distributed.all_gather_object(nodes, self.node)
        if workers.rank != 0:
            return
        self.work.remove(OUTCOME)
        self.work.write(LOGITS, checksummed.from_arrays(logits))
        if job.keeps_weights:
            self.work.write(WEIGHTS, checksummed.from_arrays(weights_of(fitted.classifier.model)))
        if job.is_shared:
            self.workload.results.write(job.step, weights_of(fitted.classifier.model))
        self._report(
            OUTCOME,
            fitted.history,
            hardware={"device": hardware.describe(workers.device)["device"], "nodes": len(set(nodes))},
            metrics=fitted.bias_metrics,
            exportable=fitted.finish is None,
        )

    def _report(self, file_name: str, history: History, **other_fields: Any) -> None:
        if self.workers.rank != 0:
            return
        outcome = Outcome(
            seconds=time.monotonic() - self.began,
            workers=self.workers.size,
            curve=history.curve,
            resumed_at=history.resumed_at,
            rungs=history.rungs,
            **other_fields,
        )
        self.work.write(file_name, checksummed.from_values(asdict(outcome)))
