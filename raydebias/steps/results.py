"""Reads and writes steps' results in a study's storage, which the driver and every worker can reach."""

from dataclasses import dataclass

from raydebias.io import checksummed
from raydebias.io.files import digest
from raydebias.io.storage import Store
from raydebias.steps.graph import MissingStep, Step
from raydebias.train.fit import Arrays

_fetched_from_bucket: dict[tuple[Store, str], Arrays] = {}


@dataclass(frozen=True)
class StepResults:
    store: Store
    basis: str  # A hash of what all of a study's steps share: its data, model and recipe.

    def name_of(self, step: Step) -> str:
        """The name of the file that holds the step's result."""
        return digest([self.basis, step.key])

    def read(self, step: Step) -> Arrays:
        arrays = checksummed.arrays_in(self.store.read(self.name_of(step)))
        if arrays is None:
            raise MissingStep(step.key)
        return arrays

    def mapped(self, step: Step) -> Arrays:
        """Reads a result through a memory map, so that a node's workers share it and only its parts in use are held."""
        name = self.name_of(step)
        folder = self.store.folder
        arrays = checksummed.mapped(folder / name) if folder else self._mapped_from_bucket(name)
        if arrays is None:
            raise MissingStep(step.key)
        return arrays

    def write(self, step: Step, arrays: Arrays) -> None:
        self.store.write(self.name_of(step), checksummed.from_arrays(arrays))

    def _mapped_from_bucket(self, name: str) -> Arrays | None:
        """Fetches the file to this node's disk, once for each process."""
        key = (self.store, name)
        if key not in _fetched_from_bucket:
            arrays = checksummed.spilled(self.store.read(name))
            if arrays:
                _fetched_from_bucket[key] = arrays
        return _fetched_from_bucket.get(key)
