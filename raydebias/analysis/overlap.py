"""What a report says of the pairs of a test set that the study also trained or selected on."""

from dataclasses import dataclass

from raydebias.data.leaks import SeenPairs
from raydebias.record.folder import Record


@dataclass(frozen=True)
class Overlap:
    rows: int
    in_training: int
    in_selection: int
    near_added: int  # they have a sentence of an added pair
    left_out: int

    @property
    def share(self) -> float:
        return max(self.in_training, self.in_selection, self.left_out) / self.rows

    def in_words(self, name: str, noun: str) -> str:
        counts = {
            f"are training {noun} too": self.in_training,
            f"are selection {noun} too": self.in_selection,
            "share a sentence with the added pairs": self.near_added,
        }
        listed = " and ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
        if self.left_out:
            outcome = f"The score is of the other {self.rows - self.left_out:,}."
        else:
            outcome = "The score includes them, as a published one does, so it is no held-out score."
        return f"Of the {self.rows:,} {noun} of {name}, {listed}. {outcome}"


def overlaps(record: Record) -> dict[str, Overlap]:
    """For each test set that has any."""
    data, found = record.spec.data, {}
    selected = SeenPairs(record.stored_sets[name].pairs for name in data.selection)
    for name in data.tests:
        about = record.manifest.splits[name]
        counts = about.in_training or 0, len(selected.rows_of(record.stored_sets[name])), about.near_added or 0
        if any(counts):
            found[name] = Overlap(about.rows, *counts, len(about.left_out or ()))
    return found
