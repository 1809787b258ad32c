"""Takes a study with an open folder through its stages: the search, the confirmation and the report."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from dataclasses import replace

from rich.console import Console

from raydebias.analysis.findings import Findings
from raydebias.analysis.selection import can_interpolate, to_interpolate
from raydebias.analysis.throttling import Throttled
from raydebias.errors import RaydebiasError
from raydebias.execution.queue import stopped
from raydebias.execution.this_machine import Machine
from raydebias.execution.trial import MARKER
from raydebias.plan.estimate.forecast import steps_of
from raydebias.plan.estimate.time_left import Clock
from raydebias.plan.jobs import FOLLOW_UPS, Job, ablation_jobs, confirm_jobs, search_jobs, sets_of
from raydebias.plan.optuna_database import SearchDatabase
from raydebias.plan.search import SearchPlanner
from raydebias.record.ledger import Ledger
from raydebias.record.lock import reporting
from raydebias.record.trials_table import write_trials
from raydebias.record.values import PROBE, Origin, Run, Stage, Status
from raydebias.spec.space import Space
from raydebias.study.bias_logits import save_bias_logits
from raydebias.study.budget import Budget
from raydebias.study.job_runner import JobRunner
from raydebias.study.monitor import Monitor
from raydebias.study.prepared_study import PreparedStudy
from raydebias.study.publish import publish
from raydebias.train.setting import Setting


class Stages:
    def __init__(
        self, study: PreparedStudy, ledger: Ledger, machine: Machine, console: Console, budget: Budget
    ) -> None:
        self.study = study
        self.ledger = ledger
        self.record = ledger.record
        self.spec = ledger.record.spec
        self.console = console
        self.budget = budget
        self.runner = JobRunner(study, ledger, machine, study.scored_sets[self.spec.data.validation])
        clock = Clock(self.record, self.runner.sizes, self.runner.slots, self.runner.layers)
        self.monitor = Monitor(ledger, console, clock, self.runner.runs_in_flight, live=machine.has_workers)
        self._ran_out_of_time = False
        self._write_trials_now_and_then = Throttled(lambda: write_trials(self.record))

    def run(self, retry_failed: bool) -> Findings:
        """Runs whatever the record lacks, writes the report, and returns the findings."""
        if retry_failed:
            self.ledger.retry_failed()
        write_trials(self.record)
        try:
            with self.monitor.watching():
                self.runner.check_storage()
                self.ledger.back_up()
                self._search()
                self._follow_up()
                self._confirm()
            return self._report()
        finally:
            shutil.rmtree(self.record.paths.scratch, ignore_errors=True)

    def _search(self) -> None:
        """Runs the baseline, the grid and the trials, with the search's seed."""
        record = self.record
        planner = SearchPlanner(Space(self.spec), record)
        self.database = SearchDatabase(planner)
        self._run_jobs(Stage.SEARCH, search_jobs(record, self._while_time_allows(planner.settings())))

        searched = record.searched()
        if not record.where(status=Status.COMPLETE):
            raise stopped(len(searched), searched[-1].cause)
        self.database.save_importances()
        planned = record.manifest.search_runs
        if self._ran_out_of_time:
            note = (
                f"The time budget ended the search after {len(searched)} of {planned} runs. The same command goes on."
            )
            record.manifest = replace(record.manifest, warnings=(*record.manifest.warnings, note))
            self.console.print(note)
        elif len(searched) < planned:
            self.console.print(f"The search ended after {len(searched)} runs: no method has anything left to vary.")
        record.manifest = replace(record.manifest, search_runs=len(searched))
        record.save_manifest()
        self.ledger.back_up()

    def _follow_up(self) -> None:
        """Runs what the trials' results suggest, such as the best trial with more layers."""
        for origin, settings_of in FOLLOW_UPS.items():
            settings = [(setting, origin) for setting in settings_of(self.record)]
            self._run_jobs(Stage.SEARCH, search_jobs(self.record, settings))

    def _confirm(self) -> None:
        """Trains the chosen configurations with fresh seeds and scores them on the test sets, then the ablations."""
        self._run_jobs(Stage.CONFIRM, itertools.chain(confirm_jobs(self.record), ablation_jobs(self.record)))

    def _report(self) -> Findings:
        save_bias_logits(self.study, self.record)
        self.ledger.clear_work()
        self.ledger.store.remove(MARKER)
        with reporting(self.record.folder):
            findings = publish(self.record, self.console, self.monitor.tracker)
        self.ledger.back_up()
        return findings

    def _while_time_allows(self, settings: Iterator[tuple[Setting, Origin]]) -> Iterator[tuple[Setting, Origin]]:
        """Yields trials for as long as one more would leave time to confirm. The baseline and the grid always run."""
        seconds_with_one_more = Throttled(lambda: self.monitor.seconds_left(len(self.record.searched()) + 1))
        for setting, origin in settings:
            if self.budget.hours and origin in (Origin.DEFAULT, Origin.SAMPLED):
                self._ran_out_of_time = not self.budget.allows(seconds_with_one_more())
            if self._ran_out_of_time:
                return
            yield setting, origin

    def _run_jobs(self, stage: Stage, jobs: Iterator[Job]) -> None:
        """The search's workers are never sent a test set."""
        sets = self.study.scored_sets
        if self.study.probe:
            sets[PROBE] = self.study.probe.pairs
        selection_sets = {name: sets[name] for name in self.spec.data.selection}
        test_sets = {name: sets[name] for name in sets_of(self.spec, stage) if name not in selection_sets}
        try:
            self.runner.run(jobs, selection_sets, test_sets, self._on_finished)
        finally:
            with contextlib.suppress(OSError, RaydebiasError):  # A full disk gets its own message.
                write_trials(self.record)

    def _on_finished(self, run: Run) -> None:
        self._write_trials_now_and_then()
        self.database.add(run)
        self.monitor.announce(run)
        if run.stage == Stage.SEARCH and self.spec.search.interpolate:
            self._discard_dominated_weights()

    def _discard_dominated_weights(self) -> None:
        """Frees the stored weights of trials that others beat, since those will never be interpolated."""
        on_frontier = to_interpolate(self.record)
        dominated = [
            trial
            for trial in self.record.where(status=Status.COMPLETE, is_trial=True)
            if can_interpolate(self.record, trial.setting) and trial not in on_frontier
        ]
        for step in steps_of(dominated):
            self.runner.prerequisites.discard(step)
