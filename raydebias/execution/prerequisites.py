"""The driver's account of the steps that jobs wait for: which are stored, which have failed, and where to get one."""

from collections import Counter, defaultdict

from raydebias.execution.job_fault import Fault
from raydebias.io.storage import StorageError
from raydebias.plan.jobs import Job
from raydebias.record.folder import Record
from raydebias.steps.graph import Step
from raydebias.steps.model_step import ModelStep
from raydebias.steps.results import StepResults
from raydebias.steps.stored_layers import LayerPlan

_MOST_REMAKES = 3


class Prerequisites:
    def __init__(self, record: Record, results: StepResults, layers: LayerPlan) -> None:
        self.record = record
        self.results = results
        self.layers = layers
        self.failed: dict[Step, Fault] = {}
        self._stored = set(results.store.names())
        self._asked_for: dict[Step, list[Step]] = defaultdict(list)  # what each step asked for beyond its `needs`
        self._remakes = Counter[Step]()

    def unmet(self, job: Job) -> list[Step]:
        """Lists the steps that the job needs and that are not stored yet."""
        needs = (*self.layers.steps(job.texts(self.layers)), *job.step.needs, *self._asked_for.get(job.step, ()))
        return [need for need in dict.fromkeys(needs) if self.results.name_of(need) not in self._stored]

    def note_stored(self, step: Step) -> None:
        self._stored.add(self.results.name_of(step))

    def note_missing(self, job: Job, key: str) -> None:
        """Notes that a job did not find the step with that key, or found it damaged, so that it is made again."""
        layer_steps = {step.key: step for step in self.layers.steps(job.texts(self.layers))}
        need = layer_steps.get(key) or job.step.need_with(key)
        self._asked_for[job.step].append(need)
        if self.discard(need):
            self._remakes[need] += 1
        if self._remakes[need] > _MOST_REMAKES:
            raise StorageError(f"{self.results.name_of(need)} in {self.results.store} is damaged each time it is made.")

    def discard(self, step: Step) -> bool:
        """Deletes a step's result, and returns whether there was one."""
        name = self.results.name_of(step)
        if name not in self._stored:
            return False
        self._stored.remove(name)
        self.results.store.remove(name)
        return True

    def supply_from_folder(self, step: Step) -> bool:
        """Copies the step's weights to the storage if a run has kept them, and returns whether one has.

        The workers may see the storage and not the study's folder.
        """
        if not isinstance(step, ModelStep):
            return False
        runs = self.record.where(setting=step.setting, seed=step.seed)
        weights_file = next(filter(None, map(self.record.weights, runs)), None)
        if not weights_file:
            return False
        self.results.store.write(self.results.name_of(step), weights_file.read_bytes())
        self.note_stored(step)
        return True
