"""The pairs of a test set that the study also trained or selected on."""

from dataclasses import dataclass

from raydebias.data.leaks import SeenPairs
from raydebias.record.folder import Record


@dataclass(frozen=True)
class Overlap:
    """How many of one test set's rows the study had met before."""

    rows: int
    in_training: int
    in_selection: int
    near_added: int  # they have a sentence of an added pair
    left_out: int  # they count towards no score

    @property
    def share(self) -> float:
        return max(self.in_training, self.in_selection, self.left_out) / self.rows

    def in_words(self, set_name: str, noun: str) -> str:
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
        return f"Of the {self.rows:,} {noun} of {set_name}, {listed}. {outcome}"


def overlaps(record: Record) -> dict[str, Overlap]:
    """The overlap of each test set that has any."""
    data = record.spec.data
    selection_pairs = SeenPairs(record.stored_sets[set_name].pairs for set_name in data.selection)
    by_set = {}
    for set_name in data.tests:
        split = record.manifest.splits[set_name]
        overlap = Overlap(
            rows=split.rows,
            in_training=split.in_training or 0,
            in_selection=len(selection_pairs.rows_of(record.stored_sets[set_name])),
            near_added=split.near_added or 0,
            left_out=len(split.left_out or ()),
        )
        if overlap.in_training or overlap.in_selection or overlap.near_added:
            by_set[set_name] = overlap
    return by_set
