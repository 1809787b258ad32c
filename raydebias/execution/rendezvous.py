"""Joins a trial's workers that share a node, with no socket beyond loopback.

Ray Train would have them meet at torch's TCP store, which listens on every interface and asks for no password.
"""

import os
import sys
import tempfile

import torch.distributed
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig

from raydebias.train.workers import Workers

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


class _NoProcessGroup(Backend):
    share_cuda_visible_devices = True  # as in Ray's own backend for torch; NCCL needs to see the other workers' cards


class WorkersMeetThemselves(TorchConfig):
    """Keeps Ray Train from making the process group, which `meet_on_this_node` then makes."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoProcessGroup


def meet_on_this_node(workers: Workers) -> None:
    """Joins the workers through a file that only this user can read. torch deletes it with the process group."""
    os.environ |= {"GLOO_SOCKET_IFNAME": _LOOPBACK, "NCCL_SOCKET_IFNAME": f"={_LOOPBACK}"}
    for variable in ("NCCL_COMM_ID", "NCCL_RAS_ADDR", "NCCL_OOB_NET_ENABLE"):  # Each would overrule the interface.
        os.environ.pop(variable, None)
    path = None
    if workers.rank == 0:
        descriptor, path = tempfile.mkstemp(prefix="raydebias-workers-")
        os.close(descriptor)
    store = torch.distributed.FileStore(broadcast_from_rank_zero(path), workers.size)
    backend = "nccl" if workers.device.type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=workers.rank, world_size=workers.size)
