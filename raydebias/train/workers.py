"""The workers of one run, and what they exchange. With one worker, nothing is exchanged."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

MOST_HALVINGS = 4  # Work that runs out of memory is tried again with pieces of half the size, so many times.


def _mean_in_16_bits(worker_count: int, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """Averages gradients in bfloat16, whose range is float32's, so that small ones need no scaling.

    torch's own hook for this refuses the gloo backend.
    """
    gradients = bucket.buffer()
    exchange = dist.all_reduce((gradients / worker_count).bfloat16(), async_op=True)
    return exchange.get_future().then(lambda summed: gradients.copy_(summed.value()[0]))


@dataclass(frozen=True)
class Workers:
    """This process's place among a run's workers. All of them must make the same calls, in the same order."""

    device: torch.device = torch.device("cpu")
    rank: int = 0
    size: int = 1
    pieces: int = 1  # A worker takes its share of a batch in so many pieces.

    def share_of(self, rows: np.ndarray) -> np.ndarray:
        """This worker's part of a batch. The parts are made equal with repeated rows, which `gather` drops."""
        rows_each = -(-len(rows) // self.size)
        padded = np.resize(rows, rows_each * self.size)
        return padded[self.rank * rows_each : (self.rank + 1) * rows_each]

    def gather(self, local: Tensor, rows: int) -> Tensor:
        """Joins every worker's outputs into the batch's `rows`, so that a loss always sees the whole batch."""
        local = local.float()
        if self.size == 1:
            return local
        parts = [torch.empty_like(local, memory_format=torch.contiguous_format) for _ in range(self.size)]
        dist.all_gather(parts, local.detach().contiguous())
        # Only this worker holds these rows' gradient, and DDP will divide it by the number of workers.
        parts[self.rank] = local.detach() + self.size * (local - local.detach())
        return torch.cat(parts)[:rows]

    def in_step(self, learner: nn.Module, precision: str) -> nn.Module:
        """Wraps the learner so that its gradients are the mean of all workers'. Mixed precision sends 16 bits."""
        if self.size == 1:
            return learner
        for weight in learner.parameters():  # DDP's own start would overwrite frozen weights, which may be read-only.
            if weight.requires_grad:
                dist.broadcast(weight.data, 0)
        wrapped = DistributedDataParallel(learner, find_unused_parameters=True, init_sync=False)
        if precision != "fp32":
            wrapped.register_comm_hook(self.size, _mean_in_16_bits)
        return wrapped

    def total(self, values: Tensor) -> Tensor:
        """Sums the tensor over all workers, in place."""
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def total_of_array(self, values: np.ndarray) -> np.ndarray:
        if self.size == 1:
            return values
        return self.total(torch.from_numpy(values).to(self.device)).cpu().numpy()

    def all_equal(self, number: int) -> bool:
        total = int(self.total(torch.tensor(number, device=self.device)))
        return self.all_agree(total == number * self.size)

    def all_agree(self, answer: bool) -> bool:
        """Whether every worker's answer is true."""
        return int(self.total(torch.tensor(int(answer), device=self.device))) == self.size
