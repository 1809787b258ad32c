"""A study from its open record to its report: search, confirm, publish."""

import shutil
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rich.console import Console

from raydebias.analysis.findings import Findings
from raydebias.analysis.scores import Scorer
from raydebias.analysis.selection import to_interpolate
from raydebias.execution.machine import Machine
from raydebias.execution.queue import Queue, stopped
from raydebias.execution.trial import MARKER, TokenisedSets, Workload
from raydebias.plan.clock import Clock
from raydebias.plan.database import SearchDatabase
from raydebias.plan.identity import users_definitions
from raydebias.plan.jobs import Job, confirm_jobs, interpolations, search_jobs, sets_of
from raydebias.plan.search import Search
from raydebias.record.lock import reporting
from raydebias.record.values import Run
from raydebias.report.tables import write_trials
from raydebias.spec.space import Space
from raydebias.study.budget import Budget
from raydebias.study.monitor import Monitor
from raydebias.study.opening import OpenStudy
from raydebias.study.publish import publish
from raydebias.train.config import Setting
from raydebias.train.inputs import Inputs, prepare_inputs


class Conductor:
    def __init__(self, study: OpenStudy, machine: Machine, console: Console, budget: Budget) -> None:
        self.study, self.machine, self.console, self.budget = study, machine, console, budget
        self._cut_short = False
        self.ledger, self.record, self.spec = study.ledger, study.ledger.record, study.ledger.record.spec
        clock = Clock(self.record, study.task, study.generated, machine.slots(self.spec.resources))
        self.monitor = Monitor(self.ledger, console, clock, live=machine.has_workers)
        self.marker = uuid.uuid4().hex.encode()

    def run(self, retry_failed: bool) -> Findings:
        ledger, record = self.ledger, self.record
        if retry_failed:
            ledger.retry_failed()
        write_trials(record)
        try:
            with self.monitor.watching():
                self.machine.check_storage(ledger.store, self.marker)
                ledger.back_up()
                search = Search(Space(self.spec), record)
                self.database = SearchDatabase(search)
                self._run_stage("search", search_jobs(ledger, self._affordable(search.settings())))
                self._close_search()
                mixed = [(setting, "interpolated") for setting in interpolations(record)]
                self._run_stage("search", search_jobs(ledger, mixed))
                self._run_stage("confirm", confirm_jobs(ledger))
            ledger.clear_work()
            ledger.store.remove(MARKER)
            with reporting(record.folder):
                findings = publish(record, self.console, self.monitor.tracker)
            ledger.back_up()
            return findings
        finally:
            shutil.rmtree(record.paths.scratch, ignore_errors=True)

    @cached_property
    def inputs(self) -> Inputs:
        study, task = self.study, self.study.task
        bias_models = sorted({name for setting in study.settings for name in setting.bias_models})
        held = study.sets[self.spec.data.validation]
        return prepare_inputs(
            study.start, study.tokenizer, task.labels, task.train, held, bias_models, study.generated, task.further
        )

    def _affordable(self, settings: Iterator[tuple[Setting, str]]) -> Iterator[tuple[Setting, str]]:
        """Trials, for as long as one more would leave time to confirm. The baseline and the grid always run."""
        for setting, origin in settings:
            if self.budget.hours and origin in ("default", "sampled"):
                self._cut_short = not self.budget.allows(self.monitor.seconds_left(len(self.record.searched()) + 1))
            if self._cut_short:
                return
            yield setting, origin

    def _run_stage(self, stage: str, jobs: Iterator[Job]) -> None:
        queue = self.monitor.queue = Queue(self.ledger, jobs, self._finished)
        if queue.has_next():
            study, spec = self.study, self.spec
            # The search's workers are never sent a test set.
            sets = TokenisedSets.of({name: study.sets[name] for name in sets_of(spec, stage)}, study.tokenizer)
            config, own = (
                replace(spec.train, precision=self.record.manifest.precision),
                users_definitions(study.settings),
            )
            raced = spec.data.selection * spec.search.racing
            scorers = {name: Scorer(study.task.sets[name], study.task.labels, spec.data.collapse) for name in raced}
            store, objectives = self.ledger.store, spec.data.objectives
            load = Workload(self.inputs, sets, config, spec.resources, store, self.marker, own, scorers, objectives)
            self.machine.run(queue, load)

    def _finished(self, run: Run) -> None:
        write_trials(self.record)
        self.database.add(run)
        self.monitor.announce(run)
        if run.stage == "search" and self.spec.search.interpolate:  # a dominated trial will never be interpolated
            wanted = to_interpolate(self.record)
            trials = self.record.where(status="complete", is_trial=True, is_second_stage=True)
            self.ledger.stop_sharing([each for each in trials if each not in wanted])

    def _close_search(self) -> None:
        record, done = self.record, self.record.searched()
        if not record.where(status="complete"):
            raise stopped(len(done), done[-1].cause)
        self.database.save_importances()
        planned = record.manifest.search_runs
        if self._cut_short:
            note = f"The time budget ended the search after {len(done)} of {planned} runs. The same command goes on."
            record.manifest = replace(record.manifest, warnings=(*record.manifest.warnings, note))
            self.console.print(note)
        elif len(done) < planned:
            self.console.print(f"The search ended after {len(done)} runs: no method has anything left to vary.")
        record.manifest = replace(record.manifest, search_runs=len(done))
        record.save_manifest()
        self.ledger.back_up()
