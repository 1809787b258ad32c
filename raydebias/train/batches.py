"""Says which rows each step trains on. That depends on the seed, and not on the number of workers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


def in_proportion(weights: np.ndarray) -> np.ndarray:
    """As many row numbers as there are weights. Each row occurs as often as its share says, to within one."""
    cumulative = np.cumsum(weights, dtype=np.float64)
    evenly_spaced = (np.arange(len(weights)) + 0.5) * cumulative[-1] / len(weights)
    return cumulative.searchsorted(evenly_spaced, "right")


@dataclass(frozen=True)
class Batches:
    rows: np.ndarray
    size: int
    epochs: int
    seed: int
    balance_by: np.ndarray | None = None  # With each row's label, every batch has equal numbers of each class.

    @property
    def per_epoch(self) -> int:
        return -(-len(self.rows) // self.size)

    def __len__(self) -> int:
        return self.epochs * self.per_epoch

    def order(self, epoch: int) -> np.ndarray:
        """The rows in the order in which that epoch takes them."""
        random = np.random.RandomState([self.seed, epoch])  # RandomState's stream is the same in every numpy release.
        if self.balance_by is None:
            return random.permutation(self.rows)
        total_rows = self.per_epoch * self.size  # A short last batch would be too small to fit anything on.
        rows_by_class = [
            random.permutation(self.rows[self.balance_by == label]) for label in np.unique(self.balance_by)
        ]
        rows_a_class = -(-total_rows // len(rows_by_class))
        interleaved = np.column_stack([np.resize(rows, rows_a_class) for rows in rows_by_class]).ravel()
        return interleaved[:total_rows]

    def from_step(self, first_step: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each step's number and rows, from `first_step` to the end."""
        for epoch in range(first_step // self.per_epoch, self.epochs):
            order = self.order(epoch)
            steps_before = epoch * self.per_epoch
            for batch in range(max(0, first_step - steps_before), self.per_epoch):
                yield steps_before + batch, order[batch * self.size : (batch + 1) * self.size]
