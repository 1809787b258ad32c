"""A study from its open record to its report: search, confirm, publish."""

import contextlib
import itertools
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rich.console import Console

from raydebias.analysis.findings import Findings
from raydebias.analysis.selection import can_interpolate, to_interpolate
from raydebias.analysis.throttling import Throttled
from raydebias.errors import RaydebiasError
from raydebias.execution.prerequisites import Prerequisites
from raydebias.execution.queue import Queue, stopped
from raydebias.execution.this_machine import Machine
from raydebias.execution.trial import MARKER, Workload
from raydebias.models.memory_needs import model_size
from raydebias.plan.code_parts import users_definitions
from raydebias.plan.estimate.forecast import steps_of
from raydebias.plan.estimate.time_left import Clock
from raydebias.plan.identity import steps_basis
from raydebias.plan.jobs import FOLLOW_UPS, Job, ablation_jobs, confirm_jobs, search_jobs, sets_of
from raydebias.plan.layer_storage import plan_layers
from raydebias.plan.optuna_database import SearchDatabase
from raydebias.plan.search import SearchPlanner
from raydebias.plan.sizes import StudySizes
from raydebias.record.lock import reporting
from raydebias.record.paths import cache_store
from raydebias.record.trials_table import write_trials
from raydebias.record.values import Origin, Run, Stage, Status
from raydebias.spec.space import Space
from raydebias.steps.results import StepResults
from raydebias.study.bias_logits import save_bias_logits
from raydebias.study.budget import Budget
from raydebias.study.monitor import Monitor
from raydebias.study.open_folder import OpenStudy
from raydebias.study.publish import publish
from raydebias.study.run_metrics import Measure
from raydebias.train.inputs import Inputs, converging_bias_models, prepare_inputs
from raydebias.train.scored_sets import TokenisedSets
from raydebias.train.setting import Setting


class Conductor:
    def __init__(self, study: OpenStudy, machine: Machine, console: Console, budget: Budget) -> None:
        self.study, self.machine, self.console, self.budget = study, machine, console, budget
        self._cut_short = False
        self.ledger, self.record, self.spec = study.ledger, study.ledger.record, study.ledger.record.spec
        slots, sizes = machine.slots(self.spec.resources), StudySizes.of(study.data.task, study.data.added)
        model = model_size(self.spec.model) if Space(self.spec).top_layers() else None
        self.layers, sizes, _ = plan_layers(self.spec, sizes, model, self.ledger.store.folder, slots)
        clock = Clock(self.record, sizes, slots, self.layers)
        self.monitor = Monitor(self.ledger, console, clock, live=machine.has_workers)
        self.marker = uuid.uuid4().hex.encode()
        self._write_trials = Throttled(lambda: write_trials(self.record))

    def run(self, retry_failed: bool) -> Findings:
        ledger, record = self.ledger, self.record
        if retry_failed:
            ledger.retry_failed()
        write_trials(record)
        try:
            with self.monitor.watching():
                self.machine.check_storage(ledger.store, self.marker)
                ledger.back_up()
                self.needs = Prerequisites(
                    record, StepResults(cache_store(ledger.store), steps_basis(record.manifest)), self.layers
                )
                search = SearchPlanner(Space(self.spec), record)
                self.database = SearchDatabase(search)
                self._run_stage(Stage.SEARCH, search_jobs(record, self._affordable(search.settings())))
                self._close_search()
                for origin, settings_of in FOLLOW_UPS.items():
                    due = [(setting, origin) for setting in settings_of(record)]
                    self._run_stage(Stage.SEARCH, search_jobs(record, due))
                self._run_stage(Stage.CONFIRM, itertools.chain(confirm_jobs(record), ablation_jobs(record)))
            save_bias_logits(self.study)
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
        study, task = self.study, self.study.data.task
        bias_models = sorted({name for setting in study.data.settings for name in setting.bias_models})
        held = study.sets[self.spec.data.validation]
        return prepare_inputs(
            study.start,
            study.tokenizer,
            task.labels,
            task.train,
            held,
            bias_models,
            study.data.added,
            task.further,
            converging_bias_models(task.rows_for_bias(self.spec.train.bias_rows), study.data.settings, self.spec.train),
        )

    def _affordable(self, settings: Iterator[tuple[Setting, Origin]]) -> Iterator[tuple[Setting, Origin]]:
        """Trials, for as long as one more would leave time to confirm. The baseline and the grid always run."""
        with_one_more = Throttled(lambda: self.monitor.seconds_left(len(self.record.searched()) + 1))
        for setting, origin in settings:
            if self.budget.hours and origin in (Origin.DEFAULT, Origin.SAMPLED):
                self._cut_short = not self.budget.allows(with_one_more())
            if self._cut_short:
                return
            yield setting, origin

    def _run_stage(self, stage: Stage, jobs: Iterator[Job]) -> None:
        if (first := next(jobs, None)) is None:  # a finished stage tokenises nothing
            return
        load = self._workload(stage)
        self.needs.layers = load.layers
        queue = self.monitor.queue = Queue(self.ledger, self.needs, itertools.chain([first], jobs), self._finished)
        if queue.has_next():
            try:
                self.machine.run(queue, load)
            finally:
                with contextlib.suppress(OSError, RaydebiasError):  # a full disk has its own message
                    write_trials(self.record)

    def _workload(self, stage: Stage) -> Workload:
        """The search's workers are never sent a test set."""
        study, spec = self.study, self.spec
        load = Workload(
            inputs=self.inputs,
            sets=TokenisedSets.of(
                {name: study.sets[name] for name in sets_of(spec, stage)}, study.tokenizer, spec.data.selection
            ),
            recipe=replace(spec.train, precision=self.record.manifest.precision),
            resources=spec.resources,
            store=self.ledger.store,
            results=self.needs.results,
            layers=self.layers,
            marker=self.marker,
            plugins=users_definitions(study.data.settings),
            selection_scores=Measure(spec.data, study.data, spec.data.selection).selection_scores,
        )
        return replace(load, layers=self.layers.for_texts(load.texts))

    def _finished(self, run: Run) -> None:
        self._write_trials()
        self.database.add(run)
        self.monitor.announce(run)
        if run.stage == Stage.SEARCH and self.spec.search.interpolate:  # a dominated trial will never be interpolated
            wanted = to_interpolate(self.record)
            trials = self.record.where(status=Status.COMPLETE, is_trial=True)
            trials = [trial for trial in trials if can_interpolate(self.record, trial.setting)]
            for step in steps_of(trial for trial in trials if trial not in wanted):
                self.needs.discard(step)

    def _close_search(self) -> None:
        record, done = self.record, self.record.searched()
        if not record.where(status=Status.COMPLETE):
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
