"""Runs a study's jobs on its machine. A study's stages and the one run of `train` both go through here."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from raydebias.data.pairs import Pairs
from raydebias.execution.prerequisites import Prerequisites
from raydebias.execution.queue import Queue
from raydebias.execution.this_machine import Machine
from raydebias.execution.trial import Workload
from raydebias.models.memory_needs import model_size
from raydebias.plan.code_parts import users_definitions
from raydebias.plan.identity import steps_basis
from raydebias.plan.jobs import Job
from raydebias.plan.layer_storage import plan_layers
from raydebias.plan.sizes import StudySizes
from raydebias.record.ledger import Ledger
from raydebias.record.paths import cache_store
from raydebias.record.values import Run
from raydebias.spec.space import Space
from raydebias.steps.results import StepResults
from raydebias.study.prepared_study import PreparedStudy
from raydebias.study.run_metrics import RunMetrics
from raydebias.train.fit import OnProgress
from raydebias.train.inputs import Inputs, prepare_inputs
from raydebias.train.scored_sets import TokenisedSets


class JobRunner:
    """`validation` holds the rows on which a bias model is scored, and by which a method stops early."""

    def __init__(self, study: PreparedStudy, ledger: Ledger, machine: Machine, validation: Pairs) -> None:
        self.study = study
        self.ledger = ledger
        self.machine = machine
        self.validation = validation
        self.spec = ledger.record.spec
        self.slots = machine.slots(self.spec.resources)
        sizes = StudySizes.of(study.data.task, study.data.added)
        model = model_size(self.spec.model) if Space(self.spec).top_layers() else None
        self.layers, self.sizes, _ = plan_layers(self.spec, sizes, model, ledger.store.folder, self.slots)
        self._marker = uuid.uuid4().hex.encode()
        self._queue: Queue | None = None

    def check_storage(self) -> None:
        """Leaves a marker in the storage, which each worker must find there. It comes before any job."""
        self.machine.check_storage(self.ledger.store, self._marker)

    @cached_property
    def prerequisites(self) -> Prerequisites:
        record = self.ledger.record
        results = StepResults(cache_store(self.ledger.store), steps_basis(record.manifest))
        return Prerequisites(record, results, self.layers)

    def run(
        self,
        jobs: Iterator[Job],
        selection_sets: dict[str, Pairs],
        test_sets: dict[str, Pairs],
        on_finished: Callable[[Run], None] = lambda run: None,
        show_progress: OnProgress | None = None,
    ) -> None:
        """Runs the jobs, and the steps that they need. Workers are sent no sets but these."""
        first_job = next(jobs, None)
        if first_job is None:  # A finished stage tokenises nothing.
            return
        workload = self._workload(selection_sets, test_sets, show_progress)
        self.prerequisites.layers = workload.layers
        self._queue = Queue(self.ledger, self.prerequisites, itertools.chain([first_job], jobs), on_finished)
        if self._queue.has_next():
            self.machine.run(self._queue, workload)

    def runs_in_flight(self) -> list[str]:
        """The ids of the runs that workers have now. Other threads may ask."""
        jobs = list(self._queue.in_flight.values()) if self._queue else []
        return [job.id for job in jobs if job.run]

    @cached_property
    def _inputs(self) -> Inputs:
        study = self.study
        task = study.data.task
        return prepare_inputs(
            study.start,
            study.tokenizer,
            task.labels,
            task.train,
            self.validation,
            bias_models=sorted({name for setting in study.data.settings for name in setting.bias_models}),
            generated=study.data.added,
            further=task.further,
            bias_rows=study.bias_rows,
            converging=study.converging_bias_models,
        )

    def _workload(
        self, selection_sets: dict[str, Pairs], test_sets: dict[str, Pairs], show_progress: OnProgress | None
    ) -> Workload:
        study = self.study
        spec = self.spec
        workload = Workload(
            inputs=self._inputs,
            sets=TokenisedSets.of(selection_sets | test_sets, study.tokenizer, list(selection_sets)),
            recipe=replace(spec.train, precision=self.ledger.record.manifest.precision),
            resources=spec.resources,
            store=self.ledger.store,
            results=self.prerequisites.results,
            layers=self.layers,
            marker=self._marker,
            plugins=users_definitions(study.data.settings),
            selection_scores=RunMetrics(spec.data, study.data, spec.data.selection).selection_scores,
            show_progress=show_progress,
        )
        return replace(workload, layers=self.layers.for_texts(workload.texts))
