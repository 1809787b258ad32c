"""Hands a stage's jobs out, records what comes back, and decides what a fault means."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from raydebias import sealed
from raydebias.errors import RaydebiasError, require
from raydebias.execution.trial import KEPT_WEIGHTS, OUTCOME, PROGRESS, STOPPED, Fault, is_done
from raydebias.plan.jobs import Job
from raydebias.record.ledger import Ledger
from raydebias.record.paths import LOGITS, WEIGHTS, cache_store, cached_weights, work_store
from raydebias.record.values import Run, Training
from raydebias.storage import StorageError

ATTEMPTS = 4
_ALIKE_TO_STOP, _FAILURES_TO_STOP = 3, 5  # in a row
_MOST_HALVINGS = 4
_MOST_WAITING = 16  # for other runs' weights; a trial that is drawn early learns from fewer results


def _alike(faults: list[Fault], count: int) -> bool:
    """Whether the last few are one fault. A message can hold a step or a size."""
    return len(faults) >= count and len({re.sub(r"\d+", "", fault.cause)[:80] for fault in faults[-count:]}) == 1


def stopped(failed: int, cause: str | None) -> RaydebiasError:
    return RaydebiasError(
        f"The last {failed} runs all failed, so the study stopped. The last cause: {cause} To try them again "
        "unchanged, add --retry-failed; with other settings, choose another --out."
    )


class Queue:
    def __init__(self, ledger: Ledger, jobs: Iterator[Job], finished: Callable[[Run], None]) -> None:
        self.ledger, self.record, self.jobs, self.finished = ledger, ledger.record, jobs, finished
        self.in_flight: dict[str, Job] = {}
        self._waiting: list[Job] = []
        self._faults: dict[str, list[Fault]] = defaultdict(list)
        self._failures: list[Fault] = []  # since the last run that worked
        self._halvings = 0  # that a run has needed, and so the next ones start with

    def _ready(self) -> Job | None:
        to_come = {*self.in_flight, *(job.run_id for job in self._waiting)}
        return next((job for job in self._waiting if to_come.isdisjoint(job.needs.values())), None)

    def has_next(self) -> bool:
        """Whether a job can start now. If none can and none is in flight, the stage is over."""
        while not self._ready() and len(self._waiting) < _MOST_WAITING and (job := next(self.jobs, None)):
            if is_done(self.ledger.store, job):
                self._complete(job)
            else:
                self._waiting.append(job)
        return bool(self._ready())

    def take(self) -> Job:
        job, cache = self._ready(), cache_store(self.ledger.store)
        assert job
        self._waiting.remove(job)
        for run_id in job.needs.values():
            kept = self.record.weights(self.record.runs[run_id])
            if kept and not sealed.is_intact(cache.read(cached_weights(run_id)) or b""):
                cache.write(cached_weights(run_id), kept.read_bytes())
        work = work_store(self.ledger.store, job.run_id)
        if (progress := work.read(PROGRESS)) is not None and not sealed.values_in(progress):
            work.remove(PROGRESS)
        if job.from_weights:  # the workers may see the storage and not the study's folder
            weights = self.record.paths.of_run(job.run_id, WEIGHTS).read_bytes()
            work.write(KEPT_WEIGHTS, weights)
        job = self.in_flight[job.run_id] = replace(job, halvings=max(job.halvings, self._halvings))
        return job

    def settle(self, job: Job, fault: Fault | None) -> None:
        del self.in_flight[job.run_id]
        if fault is None:
            self._halvings = max(self._halvings, job.halvings)
            return self._complete(job)
        if fault.out_of_memory and job.halvings < _MOST_HALVINGS:
            return self._waiting.insert(0, replace(job, halvings=job.halvings + 1))
        if fault.kind == "storage":
            raise StorageError(fault.cause)
        (faults := self._faults[job.run_id]).append(fault)
        if fault.kind == "diverged" or (fault.kind == "error" and _alike(faults, 2)) or len(faults) == ATTEMPTS:
            return self._fail(job, fault)
        return self._waiting.insert(0, job)

    def _complete(self, job: Job) -> None:
        work = work_store(self.ledger.store, job.run_id)
        if stopped_early := sealed.values_in(work.read(STOPPED)):
            self.finished(self.ledger.stop(self.record.runs[job.run_id], Training(**stopped_early)))
            return
        outcome, logits = sealed.values_in(work.read(OUTCOME)), sealed.arrays_in(work.read(LOGITS))
        if outcome is None or logits is None:
            raise StorageError(f"A finished run left no result in {work}. Do all nodes share that storage?")
        run, training = self.record.runs[job.run_id], Training(**outcome)
        weights = work.read(WEIGHTS) if job.keep_weights else None
        self._failures.clear()
        self.finished(self.ledger.complete(run, training, logits, weights))

    def _fail(self, job: Job, fault: Fault) -> None:
        run, work = self.record.runs[job.run_id], work_store(self.ledger.store, job.run_id)
        require(run.status != "complete", f"{run.config}, seed {run.seed}, could not score a new set: {fault.cause}")
        progress = sealed.values_in(work.read(PROGRESS)) or {}
        so_far = Training(seconds=progress.get("seconds", 0.0), curve=progress.get("curve", []))
        self.finished(self.ledger.fail(run, fault.cause, so_far))
        if fault.kind == "diverged":  # any other keeps its checkpoints, for --retry-failed
            work.clear()
        # Once something has worked, divergence is a finding about a setting.
        if fault.kind != "diverged" or not self.record.where(status="complete"):
            self._failures.append(fault)
        if _alike(self._failures, _ALIKE_TO_STOP) or len(self._failures) == _FAILURES_TO_STOP:
            raise stopped(len(self._failures), fault.cause)
