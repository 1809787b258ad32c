"""Pairs of a test set that the study also trained or selected on."""

from dataclasses import dataclass

from raydebias.data.task import pair_keys
from raydebias.record.folder import Record


@dataclass(frozen=True)
class Overlap:
    rows: int
    in_training: int
    in_selection: int

    @property
    def share(self) -> float:
        return max(self.in_training, self.in_selection) / self.rows

    def in_words(self, name: str, noun: str) -> str:
        counts = {"training": self.in_training, "selection": self.in_selection}
        listed = " and ".join(f"{count:,} are {role} {noun} too" for role, count in counts.items() if count)
        return f"Of the {self.rows:,} {noun} of {name}, {listed}."


def overlaps(record: Record) -> dict[str, Overlap]:
    """For each test set that has any."""
    data, found = record.spec.data, {}
    selected = {key for name in data.selection for key in pair_keys(record.sets[name].pairs)}
    for name in data.tests:
        about = record.manifest.splits[name]
        shared = sum(key in selected for key in pair_keys(record.sets[name].pairs))
        if shared or about.in_training:
            found[name] = Overlap(about.rows, about.in_training or 0, shared)
    return found
