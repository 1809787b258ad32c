"""Steps' results in a study's storage, which the driver and every worker reach."""

from dataclasses import dataclass

from raydebias import sealed
from raydebias.files import digest
from raydebias.steps.graph import MissingStep, Step
from raydebias.storage import Store
from raydebias.train.fit import Arrays


@dataclass(frozen=True)
class StepResults:
    store: Store
    basis: str  # a hash of what all of a study's steps share: its data, model and recipe

    def name_of(self, step: Step) -> str:
        return digest([self.basis, step.key])

    def read(self, step: Step) -> Arrays:
        if (arrays := sealed.arrays_in(self.store.read(self.name_of(step)))) is None:
            raise MissingStep(step.key)
        return arrays

    def write(self, step: Step, arrays: Arrays) -> None:
        self.store.write(self.name_of(step), sealed.from_arrays(arrays))
