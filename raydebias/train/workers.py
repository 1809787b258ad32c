"""The workers of one run, and what they exchange. With one worker, nothing is exchanged."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

MOST_HALVINGS = 4  # of the pieces of a batch, after running out of memory


def _mean_in_16_bits(workers: int, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """bfloat16 has float32's range, so small gradients need no scaling. torch's own hook for it refuses gloo."""
    gradients = bucket.buffer()
    sending = dist.all_reduce((gradients / workers).bfloat16(), async_op=True)
    return sending.get_future().then(lambda summed: gradients.copy_(summed.value()[0]))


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

    def in_step(self, learner: nn.Module, precision: str) -> nn.Module:
        """The learner, with gradients that are the mean of all workers'. Mixed precision sends them in 16 bits."""
        if self.size == 1:
            return learner
        for weight in learner.parameters():  # DDP would also overwrite frozen weights, which may be read-only
            if weight.requires_grad:
                dist.broadcast(weight.data, 0)
        shared = DistributedDataParallel(learner, find_unused_parameters=True, init_sync=False)
        if precision != "fp32":
            shared.register_comm_hook(self.size, _mean_in_16_bits)
        return shared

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
