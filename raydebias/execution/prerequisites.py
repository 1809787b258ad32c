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
        self.record, self.results, self.layers = record, results, layers
        self.failed: dict[Step, Fault] = {}
        self._stored = set(results.store.names())
        self._asked_for: dict[Step, list[Step]] = defaultdict(list)  # beyond each step's own `needs`
        self._remakes = Counter[Step]()

    def unmet(self, job: Job) -> list[Step]:
        needs = (*self.layers.steps(job.texts(self.layers)), *job.step.needs, *self._asked_for.get(job.step, ()))
        return [need for need in dict.fromkeys(needs) if self.results.name_of(need) not in self._stored]

    def note_stored(self, step: Step) -> None:
        self._stored.add(self.results.name_of(step))

    def note_missing(self, asker: Job, key: str) -> None:
        """A worker did not find a result, or found it damaged."""
        layers = {step.key: step for step in self.layers.steps(asker.texts(self.layers))}
        self._asked_for[asker.step].append(need := layers.get(key) or asker.step.need_with(key))
        if self.discard(need):
            self._remakes[need] += 1
        if self._remakes[need] > _MOST_REMAKES:
            raise StorageError(f"{self.results.name_of(need)} in {self.results.store} is damaged each time it is made.")

    def discard(self, step: Step) -> bool:
        """Returns whether it was stored."""
        if was_stored := (name := self.results.name_of(step)) in self._stored:
            self._stored.remove(name)
            self.results.store.remove(name)
        return was_stored

    def supply_from_folder(self, step: Step) -> bool:
        """Stores a run's kept weights, since the workers may see the storage and not the study's folder."""
        if not isinstance(step, ModelStep):
            return False
        runs = self.record.where(setting=step.setting, seed=step.seed)
        if kept := next(filter(None, map(self.record.weights, runs)), None):
            self.results.store.write(self.results.name_of(step), kept.read_bytes())
            self.note_stored(step)
        return bool(kept)
