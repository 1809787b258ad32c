"""The workers of one run, and what they exchange. With one worker, nothing is exchanged."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

MOST_HALVINGS = 4  # of the pieces of a batch, after running out of memory


@dataclass(frozen=True)
class Workers:
    device: torch.device = torch.device("cpu")
    rank: int = 0
    size: int = 1
    pieces: int = 1  # in which a worker takes its share of a batch

    def share_of(self, rows: np.ndarray) -> np.ndarray:
        """This worker's rows. Shares are made equal with repeats, which `gather` drops."""
        share = -(-len(rows) // self.size)
        return np.resize(rows, share * self.size)[self.rank * share : (self.rank + 1) * share]

    def gather(self, own: Tensor, rows: int) -> Tensor:
        """Every worker's rows, so that a loss always sees the global batch."""
        own = own.float()
        if self.size == 1:
            return own
        parts = [torch.empty_like(own, memory_format=torch.contiguous_format) for _ in range(self.size)]
        dist.all_gather(parts, own.detach().contiguous())
        # Only this worker holds these rows' gradient, and DDP will divide it by the number of workers.
        parts[self.rank] = own.detach() + self.size * (own - own.detach())
        return torch.cat(parts)[:rows]

    def total(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def total_of_array(self, values: np.ndarray) -> np.ndarray:
        return values if self.size == 1 else self.total(torch.from_numpy(values).to(self.device)).cpu().numpy()

    def all_equal(self, number: int) -> bool:
        return self.all_agree(int(self.total(torch.tensor(number, device=self.device))) == number * self.size)

    def all_agree(self, answer: bool) -> bool:
        return int(self.total(torch.tensor(int(answer), device=self.device))) == self.size
