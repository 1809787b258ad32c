"""Hands jobs out once the steps that they need are stored, records what comes back, and decides what a fault means."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from raydebias.errors import RaydebiasError, require
from raydebias.execution.job_fault import Fault, FaultKind
from raydebias.execution.prerequisites import Prerequisites
from raydebias.execution.trial import OUTCOME, PROGRESS, STOPPED, is_done, work_of
from raydebias.io import checksummed
from raydebias.io.storage import StorageError
from raydebias.plan.jobs import Job
from raydebias.record.ledger import Ledger
from raydebias.record.paths import LOGITS, WEIGHTS
from raydebias.record.values import Outcome, Run, Status
from raydebias.steps.graph import Step
from raydebias.steps.model_step import Restored
from raydebias.train.workers import MOST_HALVINGS

ATTEMPTS = 4
_ALIKE_TO_STOP = 3  # A study stops after this many failures in a row with one cause,
_FAILURES_TO_STOP = 5  # or after this many with any.
_MOST_WAITING_RUNS = 16  # A trial that is drawn early learns from fewer results.


def _alike(faults: list[Fault], count: int) -> bool:
    """Says whether the last `count` faults have one cause. Numbers are ignored, since a message can name a step."""
    causes = {re.sub(r"\d+", "", fault.cause)[:80] for fault in faults[-count:]}
    return len(faults) >= count and len(causes) == 1


def stopped(failed: int, cause: str | None) -> RaydebiasError:
    return RaydebiasError(
        f"The last {failed} runs all failed, so the study stopped. The last cause: {cause} To try them again "
        "unchanged, add --retry-failed; with other settings, choose another --out."
    )


class Queue:
    def __init__(
        self, ledger: Ledger, needs: Prerequisites, jobs: Iterator[Job], on_finished: Callable[[Run], None]
    ) -> None:
        self.ledger = ledger
        self.record = ledger.record
        self.needs = needs
        self.jobs = jobs
        self.on_finished = on_finished
        self.in_flight: dict[str, Job] = {}
        self._waiting: list[Job] = []
        self._faults: dict[str, list[Fault]] = defaultdict(list)  # of each job's attempts
        self._failures: list[Fault] = []  # since the last run that worked
        self._halvings = 0  # Once a job has had to halve its batches to fit the memory, later jobs start that way.
        self._seconds_before: dict[Step, float] = defaultdict(float)  # spent on a step's needs

    def has_next(self) -> bool:
        """Says whether a job can start now. If none can and none is in flight, the stage is over."""
        while not self._first_ready():
            if sum(bool(waiting.run) for waiting in self._waiting) >= _MOST_WAITING_RUNS:
                return False
            job = next(self.jobs, None)
            if not job:
                return False
            if job.run and self.record.runs.get(job.id) != job.run:
                self.ledger.save(job.run)  # A study that is killed then takes this run up again.
            if is_done(self.ledger.store, job):
                self._complete(job)
            else:
                self._waiting.append(job)
        return True

    def _first_ready(self) -> Job | None:
        """Finds the first waiting job whose needs are all stored.

        On the way, a step that no job is making gets a job, just ahead of the first one that needs it.
        """
        place = 0
        while place < len(self._waiting):
            job = self._waiting[place]
            unmet = self.needs.unmet(job)
            if not unmet:
                return job
            faults_of_needs = [self.needs.failed[step] for step in unmet if step in self.needs.failed]
            planned = {other.step for other in (*self._waiting, *self.in_flight.values())}
            unplanned = [step for step in unmet if step not in planned]
            if faults_of_needs:
                self._fail(self._waiting.pop(place), faults_of_needs[0])
                place = 0
            elif unplanned:
                new_jobs = [Job(step) for step in unplanned if not self.needs.supply_from_folder(step)]
                self._waiting[place:place] = new_jobs
            else:
                place += 1
        return None

    def take(self) -> Job:
        """Hands out the job that `has_next` found."""
        job = self._first_ready()
        assert job
        self._waiting.remove(job)
        work_of(self.ledger.store, job).remove(PROGRESS)
        is_shared = job.is_shared or bool(self._waiting_for(job.step))
        job = replace(job, is_shared=is_shared, halvings=max(job.halvings, self._halvings))
        self.in_flight[job.id] = job
        return job

    def _waiting_for(self, step: Step) -> list[Job]:
        return [job for job in self._waiting if step in self.needs.unmet(job)]

    def settle(self, job: Job, fault: Fault | None) -> None:
        """Takes a job back when it ends, and records its result, queues it again or fails it."""
        del self.in_flight[job.id]
        if fault is None:
            self._halvings = max(self._halvings, job.halvings)
            self._note_result(job)
        elif fault.kind == FaultKind.STORAGE:
            raise StorageError(fault.cause)
        elif fault.kind == FaultKind.MISSING_STEP:
            self.needs.note_missing(job, fault.cause)
            self._waiting.insert(0, job)
        elif fault.out_of_memory and job.halvings < MOST_HALVINGS:
            self._waiting.insert(0, replace(job, halvings=job.halvings + 1))
        else:
            faults = self._faults[job.id]
            faults.append(fault)
            is_lasting = fault.kind == FaultKind.DIVERGED or (fault.kind == FaultKind.ERROR and _alike(faults, 2))
            if is_lasting or len(faults) == ATTEMPTS:
                self._fail(job, fault)
            else:
                self._waiting.insert(0, job)

    def _note_result(self, job: Job) -> None:
        work = work_of(self.ledger.store, job)
        if job.run is None:  # A bare step's time counts towards the first run that waited for it.
            seconds = (checksummed.values_in(work.read(OUTCOME)) or {}).get("seconds", 0.0)
            if waiting_jobs := self._waiting_for(job.step):
                self._seconds_before[waiting_jobs[0].step] += seconds + self._seconds_before.pop(job.step, 0)
            work.clear()
        if job.is_shared and not work.read(STOPPED):
            self.needs.note_stored(job.step)
        if isinstance(job.step, Restored):  # Its source is a copy of kept weights, and is cheap to store again.
            self.needs.discard(job.step.source)
        if job.run:
            self._complete(job)

    def _complete(self, job: Job) -> None:
        run = self.record.runs[job.id]
        work = work_of(self.ledger.store, job)
        if stopped_early := checksummed.values_in(work.read(STOPPED)):
            self.on_finished(self.ledger.stop(run, Outcome(**stopped_early)))
            return
        reported = checksummed.values_in(work.read(OUTCOME))
        logits = checksummed.arrays_in(work.read(LOGITS))
        if reported is None or logits is None:
            raise StorageError(f"A finished run left no result in {work}. Do all nodes share that storage?")
        seconds = reported["seconds"] + self._seconds_before.pop(job.step, 0)
        outcome = Outcome(**reported | {"seconds": seconds})
        self._failures.clear()
        weights = work.read(WEIGHTS) if job.keeps_weights else None
        self.on_finished(self.ledger.complete(run, outcome, logits, weights))

    def _fail(self, job: Job, fault: Fault) -> None:
        """Gives up on a job. Every job that waits for its step then fails with the same cause."""
        self.needs.failed[job.step] = fault
        work = work_of(self.ledger.store, job)
        progress = checksummed.values_in(work.read(PROGRESS)) or {}
        if fault.kind == FaultKind.DIVERGED:  # After any other fault the checkpoints stay, for --retry-failed.
            work.clear()
        if job.run is None:
            return
        run = self.record.runs[job.id]
        require(
            run.status != Status.COMPLETE, f"{run.config}, seed {run.seed}, could not score a new set: {fault.cause}"
        )
        so_far = Outcome(seconds=progress.get("seconds", 0.0), curve=progress.get("curve", []))
        self.on_finished(self.ledger.fail(run, fault.cause, so_far))
        # Once something has worked, divergence is a finding about a setting.
        if fault.kind != FaultKind.DIVERGED or not self.record.where(status=Status.COMPLETE):
            self._failures.append(fault)
        if _alike(self._failures, _ALIKE_TO_STOP) or len(self._failures) == _FAILURES_TO_STOP:
            raise stopped(len(self._failures), fault.cause)
