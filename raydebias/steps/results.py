"""Steps' results in a study's storage, which the driver and every worker reach."""

from dataclasses import dataclass

from raydebias.io import checksummed
from raydebias.io.files import digest
from raydebias.io.storage import Store
from raydebias.steps.graph import MissingStep, Step
from raydebias.train.fit import Arrays

_fetched: dict[tuple[Store, str], Arrays] = {}


@dataclass(frozen=True)
class StepResults:
    store: Store
    basis: str  # a hash of what all of a study's steps share: its data, model and recipe

    def name_of(self, step: Step) -> str:
        return digest([self.basis, step.key])

    def read(self, step: Step) -> Arrays:
        if (arrays := checksummed.arrays_in(self.store.read(self.name_of(step)))) is None:
            raise MissingStep(step.key)
        return arrays

    def mapped(self, step: Step) -> Arrays:
        """As `read`, but a node's workers share one copy, and only the parts in use are in memory."""
        name, folder = self.name_of(step), self.store.folder
        if folder:
            arrays = checksummed.mapped(folder / name)
        else:  # a bucket's file is fetched once for each process
            if (self.store, name) not in _fetched and (found := checksummed.spilled(self.store.read(name))):
                _fetched[self.store, name] = found
            arrays = _fetched.get((self.store, name))
        if arrays is None:
            raise MissingStep(step.key)
        return arrays

    def write(self, step: Step, arrays: Arrays) -> None:
        self.store.write(self.name_of(step), checksummed.from_arrays(arrays))
