"""Which rows each step trains on: a function of the seed, whatever the number of workers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


def in_proportion(weights: np.ndarray) -> np.ndarray:
    """As many row numbers as there are weights. Each row occurs as often as its share says, to within one."""
    ends = np.cumsum(weights, dtype=np.float64)
    return ends.searchsorted((np.arange(len(weights)) + 0.5) * ends[-1] / len(weights), "right")


@dataclass(frozen=True)
class Batches:
    rows: np.ndarray
    size: int
    epochs: int
    seed: int
    balance_by: np.ndarray | None = None  # each row's label, to give every batch equal classes

    @property
    def per_epoch(self) -> int:
        return -(-len(self.rows) // self.size)

    def __len__(self) -> int:
        return self.epochs * self.per_epoch

    def order(self, epoch: int) -> np.ndarray:
        # RandomState's stream is frozen across numpy's releases.
        random = np.random.RandomState([self.seed, epoch])
        if self.balance_by is None:
            return random.permutation(self.rows)
        total = self.per_epoch * self.size  # a short last batch would be too small to fit anything on
        classes = [random.permutation(self.rows[self.balance_by == label]) for label in np.unique(self.balance_by)]
        return np.column_stack([np.resize(rows, -(-total // len(classes))) for rows in classes]).ravel()[:total]

    def from_step(self, start: int) -> Iterator[tuple[int, np.ndarray]]:
        for epoch in range(start // self.per_epoch, self.epochs):
            order = self.order(epoch)
            for batch in range(max(0, start - epoch * self.per_epoch), self.per_epoch):
                yield epoch * self.per_epoch + batch, order[batch * self.size : (batch + 1) * self.size]
